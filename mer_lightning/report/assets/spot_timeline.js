/** Draws the motion, and under it a lane for each class, from `view.from` to `view.to` seconds. */
function makeTimeline(svg, data) {
  const TOP = 20, LANE = 20, AXIS = 22, RIGHT = 2, NARROWEST_MARK = 3;
  const TICK_SECONDS = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
  let elapsed = 0;
  const times = data.motion.steps.map((step) => (elapsed += step) / 1000);
  const percents = data.motion.values.map((value) => (value === null ? null : value / 100));
  let view, left, width, floor, bottom, playhead, dragged;

  const x = (time) => left + ((time - view.from) / (view.to - view.from)) * width;
  const within = (time) => Math.max(view.from, Math.min(view.to, time));
  const isShown = (start, end) => end >= view.from && start <= view.to;

  function add(tag, attributes, text = "", parent = svg) {
    const node = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return node;
  }

  function extent(start, end, least = 0) {
    const from = x(within(start)), to = x(within(end)), spare = Math.max(0, least - (to - from));
    return { x: from - spare / 2, width: to - from + spare };
  }

  function drawAxis() {
    const span = view.to - view.from, step = TICK_SECONDS.find((seconds) => (seconds / span) * width > 64) ?? span;
    for (let i = Math.ceil(view.from / step); i * step <= view.to; i++) {
      const at = x(i * step), anchor = at > left + width - 24 ? "end" : "middle";
      add("line", { class: "grid", x1: at, x2: at, y1: TOP, y2: bottom + 4 });
      add("text", { class: "tick", x: at, y: bottom + 17, "text-anchor": anchor }, clock(i * step, step < 0.1 ? 2 : step < 1 ? 1 : 0));
    }
  }

  /** The highest point in each column of pixels, so that no peak is lost. Null is a gap. */
  function peaks() {
    const points = [];
    for (let i = placeOf(view.from, times); i < times.length && times[i] <= view.to; i++) {
      const point = percents[i] === null ? null : [x(times[i]), percents[i]], last = points.at(-1);
      if (point && last && Math.floor(last[0]) === Math.floor(point[0])) last[1] = Math.max(last[1], point[1]);
      else points.push(point);
    }
    return points;
  }

  function drawMotion() {
    const points = peaks(), highest = points.reduce((most, point) => Math.max(most, point?.[1] ?? 0), 0);
    const top = [1, 2, 3, 4, 6, 8, 10, 14, 20, 30, 40, 50, 60].find((round) => round >= highest) ?? Math.ceil(highest);
    const y = (percent) => floor - (percent / top) * (floor - TOP);
    add("text", { x: left, y: 12 }, "motion that returns (% of eye distance)");
    for (const percent of [0, top / 2, top]) {
      add("line", { class: "grid", x1: left, x2: left + width, y1: y(percent), y2: y(percent) });
      add("text", { x: left - 6, y: y(percent) + 3, "text-anchor": "end" }, percent);
    }
    const steps = points.map((point, i) => (point ? `${points[i - 1] ? "L" : "M"}${point[0].toFixed(1)} ${y(point[1]).toFixed(1)}` : ""));
    add("path", { class: "curve", d: steps.join("") });
  }

  const laneTop = (lane) => floor + 6 + LANE * data.lanes.indexOf(lane);

  function drawLanes() {
    const most = Math.floor((left - 6) / 6.2);  // letters
    for (const lane of data.lanes) {
      const y = laneTop(lane), name = lane.length > most ? `${lane.slice(0, most - 1)}…` : lane;
      add("line", { class: "grid", x1: left, x2: left + width, y1: y + LANE, y2: y + LANE });
      add("title", {}, lane, add("text", { class: "lane-name", x: left - 6, y: y + 14, "text-anchor": "end" }, name));
    }
  }

  function drawEvent(event, index, isChosen) {
    const state = (isChosen ? " chosen" : "") + (event.quiet ? " quiet" : "");
    add("rect", { class: `band${state}`, ...extent(event.start, event.end, isChosen ? 5 : 0), y: TOP, height: floor - TOP });
    for (const lane of event.lanes) {
      const fill = COLOURS[data.lanes.indexOf(lane) % COLOURS.length], box = extent(event.start, event.end, NARROWEST_MARK);
      const mark = add("rect", { class: `mark${state}`, "data-event": index + 1, fill, ...box, y: laneTop(lane) + 3, height: LANE - 6 });
      add("title", {}, `Event ${index + 1} at ${clock(event.time, 2)}: ${event.lanes.join(" + ")}`, mark);
    }
  }

  function draw(newView, chosen) {
    const isNarrow = svg.clientWidth < 500, longest = Math.max(3, ...data.lanes.map((lane) => lane.length));
    view = newView;
    left = Math.min(12 + 6.2 * longest, isNarrow ? 76 : 130);
    width = svg.clientWidth - left - RIGHT;
    floor = TOP + (isNarrow ? 100 : Math.max(90, 250 - LANE * data.lanes.length));
    bottom = floor + 6 + LANE * data.lanes.length;
    svg.setAttribute("height", bottom + AXIS);
    svg.replaceChildren();
    for (const [start, end] of data.noFace) {
      if (isShown(start, end)) add("rect", { class: "no-face", ...extent(start, end, 1), y: TOP, height: bottom - TOP });
    }
    drawAxis();
    drawLanes();
    data.events.forEach((event, index) => isShown(event.start, event.end) && drawEvent(event, index, index === chosen));
    drawMotion();
    dragged = add("rect", { class: "dragged", y: TOP, height: bottom - TOP });
    playhead = add("line", { class: "playhead", y1: TOP, y2: bottom, visibility: "hidden" });
  }

  function showPlayhead(time) {
    playhead.setAttribute("transform", `translate(${x(time)})`);
    playhead.setAttribute("visibility", isShown(time, time) ? "visible" : "hidden");
  }

  function showDrag(one, other) {
    const box = extent(Math.min(one, other), Math.max(one, other));
    dragged.setAttribute("x", box.x);
    dragged.setAttribute("width", box.width);
  }

  const secondsIn = (pixels) => (pixels / width) * (view.to - view.from);
  const timeAt = (pointer) => within(view.from + secondsIn(pointer.clientX - svg.getBoundingClientRect().left - left));
  return { draw, showPlayhead, showDrag, secondsIn, timeAt };
}

/** As a player shows it, with this many decimals. */
function clock(time, decimals) {
  const rounded = Number(time.toFixed(decimals)), minutes = Math.floor(rounded / 60), hours = Math.floor(minutes / 60);
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes % 60).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}
