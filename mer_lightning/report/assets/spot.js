const byId = (id) => document.getElementById(id);
const SECONDS = Math.max(DATA.seconds, 0.001), SHORTEST_VIEW = 0.5, AROUND_AN_EVENT = 5, REPLAY_MARGIN = 0.3;  // seconds
const CLICK_REACH = 6, READABLE_EVENT = 8;  // pixels
const rows = [...document.querySelectorAll("#events tbody tr")];
const timeline = makeTimeline(byId("timeline"), DATA);
let view = { from: 0, to: SECONDS }, chosen = -1;
let isPlayheadShown = true;  // once the user has moved away from it, the timeline stays there
timeline.draw(view, chosen);
const player = makePlayer(DATA.player, (hasMoved) => queueMicrotask(() => followVideo(hasMoved)));
const span = () => view.to - view.from;

function draw() {
  timeline.draw(view, chosen);
  followVideo(false);
  const spare = SECONDS - span(), isWhole = spare < 1e-6;
  byId("pan").value = isWhole ? 0 : view.from / spare;
  byId("pan").disabled = byId("all").disabled = byId("zoom-out").disabled = isWhole;
  byId("previous").disabled = chosen <= 0;
  byId("next").disabled = chosen >= rows.length - 1;
}

function followVideo(hasMoved) {
  byId("play").hidden = !player.isReady();
  byId("play").classList.toggle("playing", player.isPlaying());
  byId("replay").hidden = !player.isReady() || chosen < 0;
  if (!player.isReady()) return;
  const time = player.now(), slack = timeline.secondsIn(2);
  if (hasMoved && (time < view.from - slack || time > view.to + slack) && isPlayheadShown) {
    setView(time - span() / 10, span());
    remember();
  }
  isPlayheadShown = view.from - slack <= time && time <= view.to + slack;
  timeline.showPlayhead(time);
}

function setView(from, length) {
  length = Math.min(SECONDS, Math.max(SHORTEST_VIEW, length));
  from = Math.max(0, Math.min(SECONDS - length, from));
  view = { from, to: from + length };
  draw();
}

/** The time `fixed` stays in its place. */
function zoom(factor, fixed) {
  const length = Math.max(SHORTEST_VIEW, span() * factor);
  setView(fixed - ((fixed - view.from) / span()) * length, length);
}

function zoomAtFocus(factor) {
  const candidates = [player.isReady() ? player.now() : NaN, DATA.events[chosen]?.time, view.from + span() / 2];
  zoom(factor, candidates.find((time) => view.from <= time && time <= view.to));
  remember();
}

function choose(index) {
  rows[chosen]?.removeAttribute("aria-current");
  chosen = index;
  const row = rows[index], [onset, apex] = [...row.querySelectorAll("img")].map((image) => image.src);
  row.setAttribute("aria-current", "true");
  const answer = element("b", {}, row.querySelector(".answer").textContent);
  const units = row.querySelector(".units")?.textContent;
  byId("caption").replaceChildren(`Event ${index + 1} of ${rows.length} at ${row.querySelector(".at").textContent}: `, answer, units ? `, action units ${units}` : "");
  byId("chosen").querySelectorAll("img").forEach((image, i) => (image.src = i % 2 ? apex : onset));
  for (const name of ["onset", "apex"]) byId(name).nextElementSibling.textContent = `${name}, frame ${row.dataset[name]}`;
  byId("chosen").hidden = false;
  player.show(DATA.events[index].time);
}

/** Chooses it, and moves the timeline only if it cannot be made out there. */
function goTo(index) {
  choose(index);
  const { start, end } = DATA.events[index];
  const isSpeck = end - start < timeline.secondsIn(READABLE_EVENT) && span() > end - start + 2 * AROUND_AN_EVENT;
  const length = isSpeck ? end - start + 2 * AROUND_AN_EVENT : Math.max(span(), 1.5 * (end - start));
  if (isSpeck || start < view.from || end > view.to) setView((start + end - length) / 2, length);
  else draw();
  remember();
}

function clickAt(time, mark) {
  const distances = DATA.events.map((event) => Math.max(event.start - time, time - event.end, 0));
  const nearest = mark ? mark.dataset.event - 1 : distances.indexOf(Math.min(...distances));
  // Within the chosen event, a click on the curve picks a frame.
  const isEvent = mark || (nearest !== chosen && distances[nearest] < timeline.secondsIn(CLICK_REACH));
  if (isEvent) goTo(nearest);
  else player.seek(time);
}

function remember() {
  const address = new URLSearchParams(chosen < 0 ? {} : { event: chosen + 1 });
  if (!byId("all").disabled) Object.entries(view).forEach(([name, time]) => address.set(name, time.toFixed(3)));
  history.replaceState(null, "", `#${address}`);
}

function recall() {
  const address = new URLSearchParams(location.hash.slice(1)), [event, from, to] = ["event", "from", "to"].map((name) => Number(address.get(name)));
  if (rows.length) choose(rows[event - 1] ? event - 1 : Math.max(0, DATA.events.findIndex(({ quiet }) => !quiet)));
  if (Number.isFinite(to - from) && to > from) setView(from, to - from);
  else setView(0, SECONDS);
}

/** The stage stays above the table, if that leaves room for the table. */
function fit() {
  const stage = byId("stage"), isPinned = stage.offsetHeight < 0.62 * innerHeight && innerWidth > 760;
  stage.classList.toggle("pinned", isPinned);
  byId("events")?.style.setProperty("--above", isPinned ? `${stage.offsetHeight + 24}px` : "0px");
}

let pressed = null, wheelTimer;
Object.assign(byId("timeline"), {
  onpointerdown(pointer) {
    if (pointer.button) return;
    pressed = { x: pointer.clientX, time: timeline.timeAt(pointer), mark: pointer.target.closest(".mark") };
    this.setPointerCapture(pointer.pointerId);
  },
  onpointermove: (pointer) => pressed && timeline.showDrag(pressed.time, timeline.timeAt(pointer)),
  onpointercancel() {
    pressed = null;
    draw();
  },
  onpointerup(pointer) {
    if (!pressed) return;
    const { x, time, mark } = pressed, end = timeline.timeAt(pointer);
    pressed = null;
    timeline.showDrag(time, time);
    if (Math.abs(pointer.clientX - x) <= CLICK_REACH) return clickAt(time, mark);
    setView(Math.min(time, end), Math.abs(end - time));
    remember();
  },
  onwheel(wheel) {
    // A pinch on a touchpad comes as Ctrl and the wheel. The wheel alone scrolls the page.
    if (wheel.ctrlKey) zoom(Math.exp(Math.max(-50, Math.min(50, wheel.deltaY)) / 100), timeline.timeAt(wheel));
    else if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) setView(view.from + timeline.secondsIn(wheel.deltaX), span());
    else return;
    wheel.preventDefault();
    clearTimeout(wheelTimer);
    wheelTimer = setTimeout(remember, 200);  // browsers limit how often the address may change
  },
});
byId("pan").oninput = () => setView(byId("pan").value * (SECONDS - span()), span());
byId("pan").onchange = remember;
byId("zoom-in").onclick = () => zoomAtFocus(1 / 3);
byId("zoom-out").onclick = () => zoomAtFocus(3);
byId("all").onclick = () => zoomAtFocus(1e9);
byId("previous").onclick = () => goTo(chosen - 1);
byId("next").onclick = () => goTo(chosen + 1);
byId("onset").onclick = () => player.show(DATA.events[chosen].start);
byId("apex").onclick = () => player.show(DATA.events[chosen].time);
byId("play").onclick = player.toggle;
byId("replay").onclick = () => player.play(DATA.events[chosen].start - REPLAY_MARGIN, DATA.events[chosen].end + REPLAY_MARGIN);
rows.forEach((row, index) => (row.onclick = () => {
  goTo(index);
  if (!byId("stage").classList.contains("pinned")) byId("stage").scrollIntoView();
}));
onhashchange = recall;
onresize = () => { draw(); fit(); };
new ResizeObserver(fit).observe(byId("stage"));
recall();
