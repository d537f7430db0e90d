const byId = (id) => document.getElementById(id);
for (const group of DATA.groups) for (const run of group.runs) run.group = group;
const scored = DATA.groups.flatMap((group) => group.runs).filter((run) => run.metrics);
const picked = { A: scored[0], B: scored[1] };

function visible(group) {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  return group.runs.filter((run) => {
    const settings = group.settings.map((key, i) => `${key}=${run.settings[i]}`);
    const text = [run.name, ...run.notes, ...settings].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

function rangeBar({ score, interval, floor }) {
  const part = (className, from, to) =>
    element("div", { className, style: `left: ${100 * from}%;${to ? `width: ${100 * (to - from)}%` : ""}` });
  const span = interval ? [part("span", ...interval)] : [];
  return element("div", { className: "range" }, part("floor", floor), ...span, part("point", score));
}

function boardRow(run) {
  const pickers = ["A", "B"].map((name) => element("td", {}, element("input", {
    type: "radio", name, checked: picked[name] === run, disabled: !run.metrics, ariaLabel: `${name}: ${run.name}`,
    onchange() { picked[name] = run; drawDetails(); },
  })));
  const cells = run.cells.map((text) => element("td", {}, text));
  const at = run.group.header.indexOf(run.group.score);
  if (at >= 0) cells.splice(at + 1, 0, element("td", {}, run.metrics ? rangeBar(run.metrics) : ""));
  return element("tr", {}, ...pickers, ...cells);
}

function inOrder(one, other) {
  return one && other && !isNaN(one - other) ? one - other : one.localeCompare(other, "en", { numeric: true });
}

/** Lets a dotted setting wrap after its dots. */
const breakable = (title) => title.split(/(?<=\.)/).flatMap((part) => [part, element("wbr")]);

function board(group) {
  const { column, sign } = group.sort ?? {};
  const runs = visible(group);
  if (sign) runs.sort((one, other) => sign * inOrder(one.cells[column], other.cells[column]));
  const titles = group.header.map((title, i) => element(
    "th", { ariaSort: i === column ? (sign > 0 ? "ascending" : "descending") : null },
    element("button", { onclick() { group.sort = { column: i, sign: i === column ? -sign : 1 }; drawBoards(); } }, ...breakable(title)),
  ));
  if (group.header.includes(group.score)) titles.splice(group.header.indexOf(group.score) + 1, 0, element("th"));
  const head = element("thead", {}, element("tr", {}, element("th", {}, "A"), element("th", {}, "B"), ...titles));
  return element(
    "section", {}, element("h3", {}, group.title),
    ...group.findings.map((text, i) => element("p", { className: i < group.findings.length - 1 ? "headline" : "soft" }, text)),
    element("div", { className: "scroll" }, element("table", { className: "board" }, head, element("tbody", {}, ...runs.map(boardRow)))),
  );
}

function drawBoards() {
  byId("boards").replaceChildren(...DATA.groups.map(board));
}

function quantile(sorted, share) {
  const at = share * (sorted.length - 1), below = Math.floor(at);
  return sorted[below] + (at - below) * (sorted[Math.ceil(at)] - sorted[below]);
}

function verdict(a, b) {
  if (a.group !== b.group || !a.group.ranked) return "These runs differ in clips, labels or protocol, or are partial, so their scores cannot be compared.";
  if (!a.resampled) return "There are too few subjects to say whether these runs differ.";
  const gaps = a.resampled.map((value, i) => value - b.resampled[i]).sort((x, y) => x - y);
  const [low, high] = [0.025, 0.975].map((share) => quantile(gaps, share));
  const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(3);
  const words = low > 0 ? "A is better than B" : high < 0 ? "B is better than A" : "No clear difference";
  return `${words}: ${a.group.score} of A minus B is ${signed(a.metrics.score - b.metrics.score)}, with a paired 95% interval of ${signed(low)} to ${signed(high)}.`;
}

function drawDisagreements(a, b) {
  const section = byId("disagreements");
  section.hidden = !b || a.group !== b.group || !a.group.ranked;
  if (section.hidden) return;
  const rows = a.group.clips.flatMap(([clip, label], i) => {
    if (a.answers[i] === b.answers[i]) return [];
    const answers = [a, b].map((run) => a.group.answers[run.answers[i]]);
    const cells = answers.map((answer) => element("td", { className: answer === label ? "right" : "" }, (answer || "none") + (answer === label ? " ✓" : "")));
    return [element("tr", {}, element("td", {}, clip), element("td", {}, label || "none"), ...cells)];
  });
  section.querySelector("h3").textContent = `They disagree on ${rows.length} of ${a.group.clips.length} clips`;
  const head = element("tr", {}, ...["clip", "label", "A", "B"].map((title) => element("th", {}, title)));
  section.querySelector("table").hidden = !rows.length;
  section.querySelector("table").replaceChildren(element("thead", {}, head), element("tbody", {}, ...rows));
}

function drawDetails() {
  const a = picked.A, b = picked.B === a ? undefined : picked.B;
  document.querySelectorAll("main > section").forEach((section) => { section.hidden = !a; });
  if (!a) return;
  const shown = b ? [a, b] : [a];
  const named = (run) => run.name + (run.notes.length ? ` (${run.notes.join(", ")})` : "");
  byId("pair-title").textContent = b ? `A: ${named(a)}, against B: ${named(b)}` : named(a);
  byId("verdict").hidden = byId("and-b").hidden = !b;
  if (b) byId("verdict").textContent = verdict(a, b);
  drawConfusions(clear(byId("confusions")), shown);
  drawUnits(byId("confusions"), shown);
  drawDisagreements(a, b);
  drawCurves(clear(byId("curves")), shown);
  const peers = a.group.ranked ? visible(a.group) : [a];
  drawSubjects(clear(byId("subjects")), peers);
  drawSettings(clear(byId("settings")), a.group, peers);
  for (const id of ["subjects", "settings"]) byId(id).parentNode.hidden = !byId(id).children.length;
}

let typing;
byId("filter").oninput = () => { drawBoards(); clearTimeout(typing); typing = setTimeout(drawDetails, 250); };
for (const button of document.querySelectorAll("[data-export]")) {
  button.onclick = () => {
    const href = URL.createObjectURL(new Blob([DATA.exports[button.dataset.export]]));
    element("a", { href, download: `leaderboard${button.dataset.export}` }).click();
  };
}
drawBoards();
drawDetails();
