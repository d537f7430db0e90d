/* Each group's tables, and their exports. Only their bodies are drawn again, so that scrolling and focus stay. */

/** A run's score and interval as a bar. */
function rangeBar({ metrics: { score, interval, floor, limits }, group }) {
  const all = group.runs.flatMap(({ metrics }) => (metrics ? [metrics.score, metrics.floor, ...(metrics.interval ?? [])] : []));
  const least = limits[0] ?? Math.min(0, ...all), most = limits[1] ?? Math.max(...all);
  const percent = (value) => (100 * (value - least)) / (most - least || 1);
  const part = (className, from, to) =>
    element("div", { className, style: `left: ${percent(from)}%;${to === undefined ? "" : `width: ${percent(to) - percent(from)}%`}` });
  const span = interval ? [part("span", ...interval)] : [];
  return element("div", { className: "range" }, part("floor", floor), ...span, part("point", score));
}

/** A run's row of the leaderboard, with the buttons that pick it. */
function boardRow(run) {
  const pickers = Object.entries(picks()).map(([name, picked]) => element("td", {}, element("input", {
    type: "radio", name, autocomplete: "off", checked: picked === run, disabled: !run.metrics, ariaLabel: `${name}: ${run.name}`,
    onchange() { remember({ ...pickedIds(), [name]: run.id }); drawDetails(); },
  })));
  const cells = run.cells.map((text) => element("td", {}, text));
  const at = run.group.header.indexOf(run.group.score);
  if (at >= 0) cells.splice(at + 1, 0, element("td", {}, run.metrics ? rangeBar(run) : ""));
  return element("tr", {}, ...pickers, ...cells);
}

/** Lets a dotted setting wrap after its dots. */
const breakable = (title) => title.split(/(?<=\.)/).flatMap((part) => [part, element("wbr")]);

/** The leaderboard's titles, each of which sorts by its column. */
function boardHead(group) {
  group.titles = group.header.map((title, i) => element("th", {}, element("button", {
    onclick() {
      const { column, sign } = sortOf(group);
      remember({ [`sort${group.number}`]: (column === i && sign > 0 ? "-" : "") + title });
      drawBoards();
    },
  }, ...breakable(title))));
  const titles = [...group.titles];
  if (group.header.includes(group.score)) titles.splice(group.header.indexOf(group.score) + 1, 0, element("th"));
  return element("thead", {}, element("tr", {}, element("th", {}, "A"), element("th", {}, "B"), ...titles));
}

/** Finds a group's section of the page, and gives its leaderboard a head. */
function setUpBoard(group) {
  group.section = byId("boards").children[group.number];
  group.body = element("tbody");
  group.section.querySelector(".board").append(boardHead(group), group.body);
}

/** Saves the comparison as a .csv, .md or .tex file. */
function download(suffix) {
  element("a", { href: URL.createObjectURL(new Blob([DATA.exports[suffix]])), download: `comparison${suffix}` }).click();
}

/** Shows the runs that pass the filter, in the chosen order. */
function drawBoards() {
  for (const group of DATA.groups) {
    const runs = visible(group), { column, sign } = sortOf(group);
    const scroller = group.body.closest(".scroll"), { scrollLeft, scrollTop } = scroller;
    group.section.hidden = !runs.length;
    group.titles.forEach((title, i) => { title.ariaSort = i === column ? (sign > 0 ? "ascending" : "descending") : null; });
    group.body.replaceChildren(...runs.map(boardRow));
    scroller.scrollTo(scrollLeft, scrollTop);
  }
  const isEmpty = DATA.groups.every((group) => group.section.hidden);
  byId("nothing").hidden = !isEmpty;
  byId("nothing").textContent = `No run matches “${address().get("filter")}”.`;
}
