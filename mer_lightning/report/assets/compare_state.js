/** The filter, the picks and the order live in the page's address, and everything is drawn from there. */
const byId = (id) => document.getElementById(id);
DATA.groups.forEach((group, number) => {
  group.number = number;
  group.runs.forEach((run, place) => Object.assign(run, { group, place }));
});
const scored = DATA.groups.flatMap((group) => group.runs).filter((run) => run.metrics);
const address = () => new URLSearchParams(location.hash.slice(1));

/** Puts these values into the address, and takes out the empty ones. */
function remember(values) {
  const state = address();
  for (const [key, value] of Object.entries(values)) {
    if (value) state.set(key, value); else state.delete(key);
  }
  history.replaceState(null, "", `#${state}`);
}

/** The ids of runs A and B. Where the address names none, A is the first group's reference, and B the best other. */
function pickedIds() {
  const first = DATA.groups[0];
  const A = address().get("A") || (first.ranked ? first.runs[first.reference] : scored[0])?.id;
  return { A, B: address().get("B") || scored.find((run) => run.id !== A)?.id };
}

/** Runs A and B. No other run ever stands in for one that the page lacks. */
function picks() {
  const { A, B } = pickedIds(), withId = (id) => scored.find((run) => run.id === id);
  return { A: withId(A), B: withId(B) };
}

/** The column by which a group is sorted, and the direction, which is 0 for the ranking's own order. */
function sortOf(group) {
  const [, minus, title] = (address().get(`sort${group.number}`) ?? "").match(/^(-?)(.*)$/s);
  const column = group.header.indexOf(title);
  return { column, sign: column < 0 ? 0 : minus ? -1 : 1 };
}

/** A text's words, in small letters and without the punctuation around them. `α = 10` is one word. */
function wordsOf(text) {
  const words = text.toLowerCase().replace(/\s*=\s*/g, "=").split(/\s+/);
  return words.map((word) => word.replace(/^\(+|[,;:)]+$/g, "")).filter(Boolean);
}

/**
 * Whether a run passes one word of the filter. Any word of its names in the tables does. Beyond those, `key=value` must
 * be the whole value of a setting whose name ends so, and any other word may be part of a name or note.
 */
function matches(run, word) {
  if (wordsOf(`${run.row} ${run.id}`).includes(word)) return true;
  const [, key, value] = word.match(/^([^=]+)=(.*)$/) ?? [];
  const text = [run.name, run.id, ...run.notes, run.settings.model, run.metrics?.leaked && "leaked"].filter(Boolean);
  if (!key) return text.join(" ").toLowerCase().includes(word);
  const wanted = SYMBOLS[key] ?? key;
  return Object.entries(run.settings).some(([name, own]) => (
    `.${name}`.toLowerCase().endsWith(`.${wanted}`) && (own.toLowerCase() === value || (own && value && Number(own) === Number(value)))
  ));
}
const SYMBOLS = { α: "alpha", λ: "domain_weight" };

/** A group's runs that pass the filter, in the chosen order. */
function visible(group) {
  const words = wordsOf(address().get("filter") ?? "");
  const runs = group.runs.filter((run) => words.every((word) => matches(run, word)));
  const { column, sign } = sortOf(group);
  return sign ? runs.sort((one, other) => sign * inOrder(one.cells[column], other.cells[column])) : runs;
}
