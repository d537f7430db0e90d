/** The filter, the picks and the order live in the page's address, and everything is drawn from there. */
const byId = (id) => document.getElementById(id);
DATA.groups.forEach((group, number) => {
  group.number = number;
  group.runs.forEach((run, place) => Object.assign(run, { group, place }));
});
const scored = DATA.groups.flatMap((group) => group.runs).filter((run) => run.metrics);
const address = () => new URLSearchParams(location.hash.slice(1));

function remember(values) {
  const state = address();
  for (const [key, value] of Object.entries(values)) {
    if (value) state.set(key, value); else state.delete(key);
  }
  history.replaceState(null, "", `#${state}`);
}

/** By default A is the first group's reference, and B the best of the others. */
function picks() {
  const named = (key) => scored.find((run) => run.id === address().get(key));
  const first = DATA.groups[0];
  const A = named("A") ?? (first.ranked ? first.runs[first.reference] : scored[0]);
  return { A, B: named("B") ?? scored.find((run) => run !== A) };
}

function sortOf(group) {
  const [, minus, title] = (address().get(`sort${group.number}`) ?? "").match(/^(-?)(.*)$/s);
  const column = group.header.indexOf(title);
  return { column, sign: column < 0 ? 0 : minus ? -1 : 1 };
}

/** `key=value` must be the whole value of a setting whose name ends so. Any other word may be part of a name or note. */
function matches(run, word) {
  const [, key, value] = word.match(/^([^=]+)=(.*)$/) ?? [];
  const text = [run.name, run.id, ...run.notes, run.settings.model, run.metrics?.leaked && "leaked"].filter(Boolean);
  if (!key) return text.join(" ").toLowerCase().includes(word);
  const wanted = SYMBOLS[key] ?? key;
  return Object.entries(run.settings).some(([name, own]) => (
    `.${name}`.toLowerCase().endsWith(`.${wanted}`) && (own.toLowerCase() === value || (own && value && Number(own) === Number(value)))
  ));
}
const SYMBOLS = { α: "alpha", λ: "domain_weight" };

function visible(group) {
  const words = (address().get("filter") ?? "").toLowerCase().replace(/\s*=\s*/g, "=").split(/[\s]+/).filter(Boolean);
  const runs = group.runs.filter((run) => words.every((word) => matches(run, word.replace(/,$/, ""))));
  const { column, sign } = sortOf(group);
  return sign ? runs.sort((one, other) => sign * inOrder(one.cells[column], other.cells[column])) : runs;
}

/** The places in the standard table of the visible runs, and then of any quoted rows. */
function visibleLines(group) {
  const runs = visible(group).map((run) => run.place);
  return runs.length ? [...runs, ...positions(group.table.lines).slice(group.runs.length)] : [];
}
