/** Charts of runs. Each carries its runs' names and marks, so that it can be downloaded as it is. */
const positions = (values) => values.map((_, i) => i);
const labelled = (names) => ({ tickvals: positions(names), ticktext: names.map(plain), showgrid: false, ticks: "", showline: false });
const LEGEND = { showlegend: true, height: 310, margin: { l: 48, r: 12, t: 84, b: 44 }, legend: { x: 0, y: 1.02, yanchor: "bottom", maxheight: 60, font: { size: 11 } } };
const colourKey = (title) => ({ title: { text: title, side: "right" }, thickness: 10, outlinewidth: 0 });
const markedName = (run) => shortened(run.name) + (run.notes.length ? ` (${run.notes.join(", ")})` : "");

function inOrder(one, other) {
  return one && other && !isNaN(one - other) ? one - other : one.localeCompare(other, "en", { numeric: true });
}

function hideEmpty(...ids) {
  for (const node of ids.map((id) => document.getElementById(id))) node.parentNode.hidden = !node.children.length;
}

function drawConfusions(parent, runs) {
  runs.forEach((run, i) => {
    const { classes, confusion, seeds } = run.metrics;
    if (!confusion) return;
    const shares = confusion.map((row) => row.map((count) => count / (row.reduce((x, y) => x + y) || 1)));
    chart(parent, markedName(run), [{
      type: "heatmap", z: shares, zmin: 0, zmax: 1, xgap: 2, ygap: 2, hoverinfo: "skip",
      colorscale: [[0, "#f7f7f7"], [1, COLOURS[i]]], colorbar: colourKey("share of the true class"),
      text: confusion.map((row) => row.map((count) => +count.toFixed(1))), texttemplate: "%{text}", textfont: { size: 13 },
    }], {
      height: 180 + 35 * classes.length,
      xaxis: { ...labelled(classes), title: { text: seeds > 1 ? `predicted (clips, mean of ${seeds} seeds)` : "predicted (clips)" } },
      yaxis: { ...labelled(classes), title: { text: "true" }, autorange: "reversed" },
    });
  });
}

function drawUnits(parent, runs) {
  const traces = runs.flatMap((run, i) => {
    const units = Object.entries(run.metrics.per_unit ?? {}).filter(([, own]) => own.n);
    const x = units.map(([unit, own]) => `AU${unit} (${own.n})`), y = units.map(([, own]) => own.f1);
    return units.length ? [{ type: "bar", x, y, name: plain(markedName(run)), marker: { color: COLOURS[i] } }] : [];
  });
  if (!traces.length) return;
  chart(parent, "Action units, with their number of clips", traces, { ...LEGEND, wide: true, height: 320, yaxis: { range: [0, 1], title: { text: "F1" } } });
}

function drawCurves(parent, runs) {
  const keys = new Set(runs.flatMap((run) => Object.keys(run.curves)).filter((name) => name.includes("/")));
  for (const name of keys) {
    if (runs.every((run) => !run.curves[name]?.some(Boolean))) continue;
    const traces = runs.flatMap((run, i) => (run.curves[name] ? [{
      x: run.curves.epoch, y: run.curves[name], name: plain(markedName(run)), line: { color: COLOURS[i], dash: i ? "dash" : "solid" }, marker: { size: 4 },
    }] : []));
    const few = Math.max(...traces.map((trace) => trace.x.length)) < 8;
    chart(parent, name.replace("/", ": ").replaceAll("_", " "), traces, {
      ...LEGEND, xaxis: { title: { text: "epoch" }, ...(few && { dtick: 1 }) }, yaxis: name.endsWith("accuracy") ? { range: [0, 1.02] } : {},
    });
  }
}

function drawSubjects(parent, runs) {
  const subjects = Object.entries(runs[0]?.metrics.per_subject ?? {});
  if (!subjects.length) return;
  const oneDataset = new Set(subjects.map(([name]) => name.split("/")[0])).size === 1;
  const names = subjects.map(([name, { n }]) => `${oneDataset ? name.slice(name.indexOf("/") + 1) : name} (${n})`);
  const narrow = parent.clientWidth < 600;
  chart(parent, "Subjects, with their number of clips", [{
    type: "heatmap", zmin: 0, zmax: 1, xgap: 1, ygap: 1, colorscale: BLUES, colorbar: { ...colourKey("accuracy"), lenmode: "pixels", len: 110, y: 1, yanchor: "top", ypad: 0 },
    z: runs.map((run) => subjects.map(([name]) => run.metrics.per_subject[name].accuracy)),
    text: runs.map((run) => names.map((name) => `${plain(run.name)}<br>${plain(name)}`)), hovertemplate: "%{text}<br>%{z:.2f}<extra></extra>",
  }], {
    wide: true, height: 170 + 20 * runs.length,
    xaxis: { ...labelled(names), showticklabels: parent.clientWidth / names.length > 14, tickfont: { size: 10 } },
    yaxis: { ...labelled(runs.map(markedName)), autorange: "reversed", tickfont: { size: narrow ? 8 : 12 } },
  });
}

/** Where each run's value of one setting lies on an axis, and the axis's ticks. */
function axisOf(texts) {
  const distinct = [...new Set(texts)].sort(inOrder);
  if (!distinct.every((text) => text && !isNaN(text))) {
    return { places: texts.map((text) => distinct.indexOf(text)), ticks: positions(distinct), labels: distinct };
  }
  const scale = distinct[0] > 0 && distinct.at(-1) / distinct[0] >= 30 ? Math.log10 : Number;
  const labels = distinct.length > 7 ? [distinct[0], distinct[distinct.length >> 1], distinct.at(-1)] : distinct;
  return { places: texts.map((text) => scale(text)), ticks: labels.map((text) => scale(text)), labels };
}

/** Of the sweeps' trials if there are any, since other methods' settings of the same name mean something else. */
function drawSettings(parent, group, all) {
  const trials = all.filter((run) => run.sweep), runs = trials.length ? trials : all.filter((run) => run.settings.model);
  const axes = Object.entries(group.axes)
    .map(([name, title]) => ({ title, ...axisOf(runs.map((run) => run.settings[name] ?? "")) }))
    .filter((axis) => axis.labels.length > 1);
  const scores = runs.map((run) => run.metrics.score), text = runs.map((run) => plain(run.marked));
  const whose = [...new Set(runs.map((run) => run.sweep || run.name))].map(shortened).slice(0, 4).join(", ");
  const name = plain(whose + (runs.some((run) => run.notes.includes("tuned")) ? " (tuned)" : ""));
  const reach = (side) => runs.map(({ metrics }) => (metrics.interval ? Math.abs(metrics.interval[side] - metrics.score) : 0));
  for (const axis of axes) {
    chart(parent, `${group.score} against ${axis.title}`, [{
      x: axis.places, y: scores, text, name, mode: "markers", marker: { color: COLOURS[0], size: 8 }, hovertemplate: "%{text}<br>%{y:.3f}<extra></extra>",
      error_y: { array: reach(1), arrayminus: reach(0), thickness: 1, width: 3, color: "#9db7cc" },
    }], {
      ...LEGEND, xaxis: { tickvals: axis.ticks, ticktext: axis.labels.map(plain), title: { text: plain(axis.title) } }, yaxis: { title: { text: `${group.score}, 95% interval` } },
    });
  }
  if (axes.length > 1) drawParallel(parent, [...axes, { title: group.score, ...axisOf(scores.map((score) => score.toFixed(3))) }], runs, name);
}

/** Drawn with lines, because Plotly's own parallel coordinates need WebGL and export no vectors. */
function drawParallel(parent, axes, runs, whose) {
  const unit = (axis, place) => (place - axis.ticks[0]) / (axis.ticks.at(-1) - axis.ticks[0] || 1);
  const best = runs.reduce((one, other) => (other.place < one.place ? other : one)), second = runs.find((run) => run !== best);
  const traces = runs.map((run, i) => {
    const heights = axes.map((axis) => unit(axis, axis.places[i]));
    const color = run === best ? COLOURS[1] : `rgba(0, 114, 178, ${0.2 + 0.6 * heights.at(-1)})`;
    return {
      y: heights, mode: "lines", line: { color, width: run === best ? 3 : 1.5 }, zorder: +(run === best), hovertemplate: "%{text}<extra></extra>",
      text: axes.map(() => plain(run.name)), name: run === best ? plain(`the best: ${markedName(run)}`) : whose, showlegend: run === best || run === second,
    };
  });
  const annotations = axes.flatMap((axis, x) => axis.ticks.map((tick, i) => ({
    x, y: unit(axis, tick), text: plain(axis.labels[i]), showarrow: false, bgcolor: "rgba(255, 255, 255, 0.85)", font: { size: 11 },
  })));
  chart(parent, "All settings", traces, {
    ...LEGEND, wide: true, height: 380, annotations,
    xaxis: { ...labelled(axes.map((axis) => axis.title)), showgrid: true, gridcolor: "#5b6675", range: [-0.2, axes.length - 0.8] },
    yaxis: { visible: false, range: [-0.06, 1.06] },
  });
}
