/** Draws the motion, and under it a lane for each label, from `view.from` to `view.to` seconds. */
function makeTimeline(svg, data) {
  const TOP = 20, ROW = 14, LANE_MARGIN = 4, CURVE = 64, AXIS = 22, RIGHT = 2, NARROWEST_MARK = 3;
  const TICK_SECONDS = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
  let elapsed = 0;
  const times = data.motion.steps.map((step) => (elapsed += step) / 1000);
  const percents = data.motion.values.map((value) => (value === null ? null : value / 100));
  let view, lanes, left, width, floor, bottom, playhead, dragged;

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
    add("text", { x: left, y: 12 }, `motion (% of eye distance)${data.noFace.length ? "; grey: no face" : ""}`);
    for (const percent of [0, top / 2, top]) {
      add("line", { class: "grid", x1: left, x2: left + width, y1: y(percent), y2: y(percent) });
      add("text", { x: left - 6, y: y(percent) + 3, "text-anchor": "end" }, percent);
    }
    const steps = points.map((point, i) => (point ? `${points[i - 1] ? "L" : "M"}${point[0].toFixed(1)} ${y(point[1]).toFixed(1)}` : ""));
    add("path", { class: "curve", d: steps.join("") });
  }

  /** Lanes from `top` down. Events that overlap get a row each, so that all can be clicked. */
  function stacked(events, top) {
    return lanesFor(events).map((name) => {
      const ends = [], marks = [];
      for (const event of events.filter((one) => lanesOf(one.label).includes(name))) {
        const free = ends.findIndex((end) => end < event.onset), row = free < 0 ? ends.length : free;
        ends[row] = event.offset;
        marks.push({ event, y: top + LANE_MARGIN + ROW * row });
      }
      const lane = { name, marks, top };
      top += LANE_MARGIN + ROW * Math.max(1, ends.length);
      return { ...lane, bottom: top };
    });
  }

  function drawLane({ name, marks, top, bottom }, chosen) {
    const most = Math.floor((left - 6) / 6.2);  // letters
    const short = name.length > most ? `${name.slice(0, most - 1)}…` : name;
    add("line", { class: "grid", x1: left, x2: left + width, y1: bottom, y2: bottom });
    add("title", {}, name, add("text", { class: "lane-name", x: left - 6, y: top + 13, "text-anchor": "end" }, short));
    for (const { event, y } of marks) {
      const start = TIMES[event.onset], end = TIMES[event.offset];
      if (!isShown(start, end)) continue;
      const state = (event === chosen ? " chosen" : "") + (event.checked || !IS_SERVED ? " checked" : "");
      const box = { ...extent(start, end, NARROWEST_MARK), y, height: ROW - 3 };
      const mark = add("rect", { class: `mark${state}`, "data-event": event.number, fill: colourOf(name), ...box });
      add("title", {}, `Event ${event.number} at ${clock(TIMES[event.apex], 2)}: ${nameOf(event)}`, mark);
    }
  }

  function drawChosen(event) {
    const [start, apex, end] = MARKS.map((mark) => TIMES[event[mark]]);
    if (isShown(start, end)) add("rect", { class: "band", ...extent(start, end, 5), y: TOP, height: bottom - TOP });
    if (isShown(apex, apex)) add("line", { class: "apex", x1: x(apex), x2: x(apex), y1: TOP, y2: bottom });
  }

  /** The `events` are in the order of their onsets. */
  function draw(newView, events, chosen) {
    view = newView;
    floor = TOP + CURVE;
    lanes = stacked(events, floor + 4);
    const longest = Math.max(3, ...lanes.map(({ name }) => name.length));
    left = Math.min(14 + 6.2 * longest, svg.clientWidth < 500 ? 76 : 130);
    width = svg.clientWidth - left - RIGHT;
    bottom = lanes.at(-1)?.bottom ?? floor;
    svg.setAttribute("height", bottom + AXIS);
    svg.replaceChildren();
    for (const [start, end] of data.noFace) {
      if (isShown(start, end)) add("rect", { class: "no-face", ...extent(start, end, 1), y: TOP, height: bottom - TOP });
    }
    drawAxis();
    if (chosen) drawChosen(chosen);
    lanes.forEach((lane) => drawLane(lane, chosen));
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
