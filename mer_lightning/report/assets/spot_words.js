// What all parts of the page share. A frame is known by its position, counted from 0, and only shown by its number.
const byId = (id) => document.getElementById(id);
const MARKS = ["onset", "apex", "offset"], NONE = "none", UNLABELLED = "not classified", GREY = "#8793a1";
const TIMES = unpacked(DATA.steps), LAST = TIMES.length - 1;
const MODELS_LANES = new Map(DATA.lanesOf);
const CLASSES = DATA.classes.filter((name) => name !== NONE);

const numberOf = (position) => DATA.player.numbers?.[position] ?? position;
const inVideo = (position) => Math.max(0, Math.min(LAST, position));
/** The frame that has this number, or else the next that a folder holds. */
const positionOf = (number) => inVideo(DATA.player.numbers ? placeOf(number, DATA.player.numbers) : Math.round(number));
const counted = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;
const nameOf = (event) => event.label || (event.correction ? "needs a label" : UNLABELLED);
const lanesOf = (label) => MODELS_LANES.get(label) ?? [label || UNLABELLED];

/** The lanes that these events need, in a steady order. */
function lanesFor(events) {
  const used = new Set(events.flatMap((event) => lanesOf(event.label)));
  const known = CLASSES.filter((name) => DATA.classesAreLabels || used.has(name));
  const quiet = [NONE, UNLABELLED].filter((name) => used.has(name));
  return [...known, ...[...used].filter((name) => !known.includes(name) && !quiet.includes(name)).sort(), ...quiet];
}

const coloured = [...CLASSES];  // and any other, in the order in which they come
function colourOf(name) {
  if (!name || name === NONE || name === UNLABELLED) return GREY;
  if (!coloured.includes(name)) coloured.push(name);
  return COLOURS[coloured.indexOf(name) % (COLOURS.length - 1)];  // the last is a grey
}

/** Seconds, from `packed_times`. */
function unpacked(steps) {
  let ticks = 0;
  return steps.map((step) => (ticks += step) / 10000);
}

/** The first place in the rising `values` that holds at least `value`. */
function placeOf(value, values) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The frame that is on show at this time, though either may have been rounded. */
const frameAt = (time, times = TIMES) => inVideo(placeOf(time + 0.0003, times) - 1);

/** As a player shows it, with this many decimals. */
function clock(time, decimals) {
  const rounded = Number(time.toFixed(decimals)), minutes = Math.floor(rounded / 60), hours = Math.floor(minutes / 60);
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes % 60).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

/** Fills `parent` with a node for each of the `items`, and keeps the nodes, and their focus, of those that are as before. */
function fill(parent, items, make, keyOf = JSON.stringify) {
  const old = new Map([...parent.children].map((node) => [node.key, node]));
  const nodes = items.map((item) => old.get(keyOf(item)) ?? Object.assign(make(item), { key: keyOf(item) }));
  const kept = new Set(nodes);
  for (const node of old.values()) if (!kept.has(node)) node.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}
