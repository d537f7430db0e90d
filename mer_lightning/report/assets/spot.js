const REPLAY_MARGIN = 0.3, NEW_EVENT_REACH = 0.2;  // seconds
const FILTERS = {
  all: (event) => !event.deleted,
  unchecked: (event) => !event.deleted && !event.checked,
  checked: (event) => !event.deleted && event.checked,
  warned: (event) => !event.deleted && Boolean(event.model?.warning),
  deleted: (event) => event.deleted,
};
const corrections = makeCorrections(draw);
const { inTurn } = corrections;
const player = makePlayer(DATA.player, drawFrame);
const view = makeView(byId("timeline"), {
  clicked: (time, event) => (event ? goTo(event) : player.seek(frameAt(time))),
  moved: remember,
  focus: () => TIMES[player.frame()],
});
const USUALLY_HIDDEN = DATA.events.some((event) => event.label !== NONE) ? [NONE] : [];
let chosenNumber = null, hiddenLabels = new Set();

const numbered = (number) => corrections.events().find((event) => event.number === number);
const chosen = () => numbered(chosenNumber);
const passes = (event) => FILTERS[byId("shown-state").value](event) && !hiddenLabels.has(event.label);
/** The chosen event stays listed, even where a change has put it outside the filter. */
const listed = () => corrections.events().filter((event) => passes(event) || event.number === chosenNumber);
const neighbour = (step) => listed()[chosen() ? listed().indexOf(chosen()) + step : 0];

function draw() {
  const all = corrections.events(), events = listed(), event = chosen();
  drawTable(events, event);
  drawChosen(event, all);
  drawFilter(all.filter(byId("shown-state").value === "deleted" ? FILTERS.deleted : FILTERS.all), hiddenLabels);
  drawKeeping(corrections);
  view.show(events.filter((one) => !one.deleted), event);
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  byId("none-listed").hidden = !all.length || events.length > 0;
  byId("hint").hidden = true;
  drawFrame();
}

function drawFrame() {
  const position = player.shown(), event = chosen();
  if (document.activeElement !== byId("frame")) byId("frame").value = numberOf(position);
  byId("clock").textContent = clock(TIMES[position], 3);
  byId("play").disabled = byId("speed").disabled = !player.isReady();
  byId("play").lastChild.textContent = player.isPlaying() ? "Pause" : "Play";
  byId("replay").disabled = !player.isReady() || !event;
  for (const mark of MARKS) byId(mark).setAttribute("aria-pressed", event?.[mark] === position);
  view.follow(TIMES[position]);
}

function hint(text) {
  Object.assign(byId("hint"), { textContent: text, hidden: false });
}

function choose(event) {
  chosenNumber = event?.number ?? null;
  draw();
  revealRow();
}

function goTo(event) {
  if (!event) return;
  choose(event);
  player.show(event.apex);
  view.reveal(event);
  remember();
}

/** Keeps the event, the zoom and the filter in the address. */
function remember() {
  const address = new URLSearchParams({ ...(chosen() && { event: chosenNumber }), ...view.address() });
  if (byId("shown-state").value !== "all") address.set("show", byId("shown-state").value);
  const hidden = JSON.stringify([...hiddenLabels]);
  if (hidden !== JSON.stringify(USUALLY_HIDDEN)) address.set("hide", hidden);
  history.replaceState(null, "", `#${address}`);
}

function recall() {
  const address = new URLSearchParams(location.hash.slice(1)), [number, from, to] = ["event", "from", "to"].map((name) => Number(address.get(name)));
  byId("shown-state").value = Object.hasOwn(FILTERS, address.get("show")) ? address.get("show") : "all";
  try {
    hiddenLabels = new Set(JSON.parse(address.get("hide")) ?? USUALLY_HIDDEN);
  } catch {
    hiddenLabels = new Set(USUALLY_HIDDEN);
  }
  const events = corrections.events().filter(passes);
  choose(numbered(number) ?? events.find((event) => !event.checked) ?? events[0]);
  player.show(chosen()?.apex ?? 0);
  view.recall(from, to);
}

function filter() {
  if (chosen() && passes(chosen())) choose(chosen());
  else {
    choose(null);
    goTo(listed()[0]);
  }
  remember();
}

async function change(changes) {
  if (chosen()) choose(await corrections.correct(chosen(), { ...changes, deleted: false }));
}

const move = (mark, position) => chosen() && change(withMark(chosen(), mark, position));

async function confirmChosen() {
  if (!chosen().label) return hint("Give this event a label first.");
  if (!chosen().deleted) await change({});
  goTo(neighbour(1));
}

async function deleteChosen() {
  const event = chosen(), next = neighbour(1);
  if (event.deleted) return corrections.reset(event);
  await corrections.correct(event, { deleted: true });
  if (!event.model) choose(null);
  goTo(next && corrections.events().find((one) => one.onset === next.onset && one.offset === next.offset));
}

async function add() {
  const now = TIMES[player.frame()];
  const marks = withMark({ onset: frameAt(now - NEW_EVENT_REACH), offset: frameAt(now + NEW_EVENT_REACH) }, "apex", player.frame());
  goTo(await corrections.correct({ ...marks, label: "", deleted: false }, {}));
}

async function finish() {
  const open = corrections.events().find(needsChecking);
  if (corrections.stored().finished) return corrections.send({ finished: false });
  if (open) {
    goTo(open);
    return hint("Confirm, label or delete this event first.");
  }
  await corrections.send({ finished: true });
  location.href = corrections.stored().next;
}

/** A typed label that differs from a known one only in its capitals is that one. */
function typedLabel(text) {
  const typed = text.trim().replace(/\s+/g, " "), known = [NONE, ...CLASSES, ...corrections.events().map((event) => event.label)];
  return known.find((label) => label.toLowerCase() === typed.toLowerCase()) ?? typed;
}

const CLICKS = {
  back: () => player.show(player.frame() - 1),
  forward: () => player.show(player.frame() + 1),
  play: player.toggle,
  replay: () => player.play(frameAt(TIMES[chosen().onset] - REPLAY_MARGIN), frameAt(TIMES[chosen().offset] + REPLAY_MARGIN)),
  previous: () => goTo(neighbour(-1)),
  next: () => goTo(neighbour(1)),
  confirm: confirmChosen,
  delete: deleteChosen,
  reset: () => corrections.reset(chosen()),
  undo: () => corrections.undo().then(goTo),
  redo: () => corrections.redo().then(goTo),
  add,
  finish,
};
for (const [id, act] of Object.entries(CLICKS)) byId(id).onclick = () => inTurn(act);

/** Calls `act` with a whole number that was typed, and puts anything else back as it was. */
function onNumber(input, act) {
  input.onchange = () => {
    const typed = input.value.trim();
    input.blur();
    inTurn(/^\d+$/.test(typed) ? () => act(positionOf(Number(typed))) : draw);
  };
}

for (const mark of MARKS) {
  byId(mark).onclick = () => inTurn(() => player.show(chosen()[mark]));
  byId(`set-${mark}`).onclick = () => inTurn(() => move(mark, player.frame()));
  onNumber(byId(`${mark}-frame`), async (position) => {
    await move(mark, position);
    player.show(chosen()[mark]);
  });
}
onNumber(byId("frame"), player.show);
byId("labels").onclick = ({ target }) => target.closest("button") && inTurn(() => change({ label: target.closest("button").value }));
byId("typed").onchange = ({ target }) => {
  const label = typedLabel(target.value);
  target.value = "";
  if (label) inTurn(() => change({ label }));
};
byId("subject").onchange = ({ target }) => {
  const subject = target.value.trim();
  target.blur();
  inTurn(() => corrections.send({ subject }));
};
byId("speed").onchange = ({ target }) => player.setSpeed(Number(target.value));
byId("shown-state").onchange = filter;
byId("shown-labels").onchange = ({ target }) => {
  if (!hiddenLabels.delete(target.value)) hiddenLabels.add(target.value);
  filter();
};
byId("events").onclick = ({ target }) => {
  inTurn(() => goTo(numbered(Number(target.closest("[data-event]")?.dataset.event))));
  byId("screen").scrollIntoView({ block: "nearest" });
};

// After the mouse has used a control, the keys go back to the page. One that was reached by Tab keeps them.
const isText = (node) => node.matches("input[type=text]");
addEventListener("pointerup", () => setTimeout(() => document.activeElement.matches("button, summary, input:not([type=text])") && document.activeElement.blur()));
addEventListener("change", ({ target }) => target.matches("select") && target.blur());
addEventListener("focusin", ({ target }) => isText(target) && (target.dataset.before = target.value));

/** The key as `data-keys` spells it, such as `shift+q`. Signs and digits need Shift on some keyboards. */
function spelt({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const name = key === " " ? "space" : key.toLowerCase(), isShifted = shiftKey && /^[a-z]/.test(name);
  return `${altKey ? "alt+" : ""}${ctrlKey || metaKey ? "ctrl+" : ""}${isShifted ? "shift+" : ""}${name}`;
}

onkeydown = (press) => {
  const key = spelt(press), { target } = press;
  if (isText(target)) {
    if (key === "escape") target.value = target.dataset.before;
    if (key === "escape" || key === "enter") target.blur();
    return;
  }
  const isOwn = target.matches("select, [type=range]") || (target.matches("button, summary, input") && ["enter", "space"].includes(key));
  if (isOwn) return;
  const control = [...document.querySelectorAll("[data-keys]")].find((node) => node.dataset.keys.split(" ").includes(key));
  const choice = IS_SERVED && choicesAmong(corrections.events()).find((one) => one.key === key);
  const leap = { "shift+arrowleft": -10, "shift+arrowright": 10 }[key];
  if (!(control || choice || leap)) return;
  press.preventDefault();
  if (press.repeat && !key.includes("arrow")) return;  // a key held down must not confirm events unseen
  if (leap) inTurn(() => player.show(player.frame() + leap));
  else if (choice) inTurn(() => change({ label: choice.label }));
  else if (control.closest("[hidden]")) return;
  else if (isText(control)) control.focus();
  else control.click();
};
onhashchange = recall;
if (IS_SERVED) {
  onfocus = () => inTurn(corrections.send);  // another tab or a spreadsheet may have changed the table
  inTurn(() => corrections.send().finally(recall));
} else recall();
