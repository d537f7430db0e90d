// Draws the table of events, the chosen event and the notices. What their buttons do is in spot.js.
const LONGEST_MICRO = 0.5;  // seconds

/** The face at one of an event's marks. The page holds those of the model's marks, and the server makes any other. */
const pictureOf = (event, mark) => (event.model?.[mark] === event[mark] && event.model.pictures[mark]) || (IS_SERVED && `face/${event[mark]}`);

function lengthOf(event) {
  const milliseconds = Math.round(1000 * (TIMES[event.offset] - TIMES[event.onset]));
  return `${milliseconds} ms, ${milliseconds <= 1000 * LONGEST_MICRO ? "micro" : "macro"}`;
}

function stateOf(event) {
  if (event.deleted) return "deleted";
  if (!event.checked) return IS_SERVED ? "unchecked" : "predicted";
  if (!event.model) return "added";
  return [...MARKS, "label"].every((name) => event[name] === event.model[name]) ? "confirmed" : "changed";
}

function withColour(node, label) {
  node.style.setProperty("--colour", colourOf(label));
  return node;
}

function rowOf(event) {
  const face = (mark) => (pictureOf(event, mark) ? element("img", { loading: "lazy", src: pictureOf(event, mark), alt: mark }) : element("span"));
  const line = (className, text) => (text ? [element("div", { className }, text)] : []);
  const small = (text) => element("span", { className: "soft" }, text);
  const frames = `frames ${MARKS.map((mark) => numberOf(event[mark])).join(", ")}`;
  const row = element("div", { className: `${stateOf(event)}${event.label === NONE ? " quiet" : ""}` },
    element("div", { className: "when" }, element("button", {}, event.number), ...line("", clock(TIMES[event.apex], 2))),
    element("div", { className: "pair" }, face("onset"), face("apex")),
    element("div", { className: "what" },
      element("b", { className: "answer" }, nameOf(event)), " ", small(`${lengthOf(event)};`), " ", small(frames),
      ...line("soft units", event.model?.units && `AU ${namedUnits(event.model.units)}`),
      ...line("problem", event.model?.warning)),
    element("div", { className: "state" }, stateOf(event)));
  row.dataset.event = event.number;
  return withColour(row, event.label);
}

function drawTable(events, chosen) {
  const rows = byId("events");
  fill(rows, events, rowOf, (event) => [event.number, ...MARKS.map((mark) => event[mark]), event.label, stateOf(event)].join());
  rows.querySelector("[aria-current]")?.removeAttribute("aria-current");
  rows.children[events.indexOf(chosen)]?.setAttribute("aria-current", "true");
}

/** Scrolls the table, and never the page, until the chosen row and its neighbours show. */
function revealRow() {
  const list = byId("list"), row = list.querySelector("[aria-current]")?.getBoundingClientRect();
  if (!row) return;
  const box = list.getBoundingClientRect(), margin = Math.max(0, Math.min(row.height, (box.height - row.height) / 2));
  list.scrollTop += Math.min(row.top - margin - box.top, Math.max(0, row.bottom + margin - box.bottom));
}

/** The labels to choose from, with the key of each: the model's classes, then the person's own, and none. */
function choicesAmong(events) {
  const used = events.filter((event) => event.label && !event.deleted).sort((a, b) => a.number - b.number).map((event) => event.label);
  const labels = [...new Set([...(DATA.classesAreLabels ? CLASSES : []), ...used])].filter((label) => label !== NONE);
  return [...labels.slice(0, 9).map((label, i) => ({ label, key: String(i + 1) })), { label: NONE, key: "0" }];
}

function modelsOpinion({ model }) {
  if (!model) return "Not one of the model's events.";
  const motion = model.strength === null ? "" : `; motion ${(100 * model.strength).toFixed(1)}%`;
  return `Model: ${model.chances.join(", ") || model.label || UNLABELLED}${motion}`;
}

function drawChosen(event, events) {
  byId("chosen").hidden = !event;
  byId("nothing-chosen").hidden = Boolean(event);
  byId("confirm").disabled = byId("delete").disabled = !event;
  byId("reset").disabled = !(event?.model && event.correction);
  if (!event) return;
  byId("caption").replaceChildren(`Event ${event.number} at ${clock(TIMES[event.apex], 2)}: `, element("b", {}, nameOf(event)), `, ${lengthOf(event)}`);
  Object.assign(byId("state"), { textContent: stateOf(event), className: stateOf(event) });
  byId("opinion").textContent = modelsOpinion(event);
  const setPicture = (image, mark) => (pictureOf(event, mark) ? (image.src = pictureOf(event, mark)) : image.removeAttribute("src"));
  for (const mark of MARKS) {
    setPicture(byId(mark).querySelector("img"), mark);
    byId(`${mark}-frame`).value = numberOf(event[mark]);
  }
  byId("flicker").querySelectorAll("img").forEach((image, i) => setPicture(image, MARKS[i]));
  const button = ({ label, key }) => withColour(element("button", { value: label }, element("kbd", {}, key), label), label);
  fill(byId("labels"), choicesAmong(events), button);
  for (const one of byId("labels").children) one.setAttribute("aria-pressed", one.value === event.label);
  byId("delete").lastChild.textContent = event.deleted ? "Restore" : "Delete";
}

function drawFilter(events, hidden) {
  const counts = new Map();
  for (const { label } of events) counts.set(label, (counts.get(label) ?? 0) + 1);
  const labels = [...counts.keys()].sort((a, b) => (a === NONE) - (b === NONE) || a.localeCompare(b));
  fill(byId("shown-labels"), labels, (label) => withColour(element("label", {}, element("input", { type: "checkbox", value: label }), element("span")), label));
  for (const { firstChild: box, lastChild: text } of byId("shown-labels").children) {
    box.checked = !hidden.has(box.value);
    text.textContent = `${box.value || UNLABELLED} (${counts.get(box.value)})`;
  }
}

const needsChecking = (event) => !event.deleted && !event.checked && event.label !== NONE;

function drawKeeping(corrections) {
  const events = corrections.events(), kept = events.filter((event) => !event.deleted), { subject, finished } = corrections.stored();
  const quiet = kept.filter((event) => event.label === NONE).length, checked = kept.filter((event) => event.checked).length;
  byId("count").textContent = counted(kept.length - quiet, "expression") + (quiet ? ` and ${counted(quiet, "other movement")}` : "");
  const progress = finished ? "Finished" : `${checked} of ${checked + events.filter(needsChecking).length} checked`;
  byId("progress").textContent = corrections.failure() ? "Not saved." : `${progress}, and saved.`;
  Object.assign(byId("failure"), { textContent: corrections.failure(), hidden: !corrections.failure() });
  byId("finish").lastChild.textContent = finished ? "Reopen" : "Finish";
  byId("undo").disabled = !corrections.canUndo();
  byId("redo").disabled = !corrections.canRedo();
  if (document.activeElement !== byId("subject")) byId("subject").value = subject;
}
