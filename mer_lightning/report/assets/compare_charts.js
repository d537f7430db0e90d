const TITLES = { "preprocess.magnify.alpha": "magnification α", "model.domain_weight": "domain weight λ" };
const positions = (values) => values.map((_, i) => i);
const labelled = (names) => ({ tickvals: positions(names), ticktext: names.map(plain), showgrid: false, ticks: "", showline: false });

function drawConfusions(parent, runs) {
  runs.forEach(({ metrics: { classes, confusion } }, i) => {
    if (!confusion) return;
    const shares = confusion.map((row) => row.map((count) => count / (row.reduce((x, y) => x + y) || 1)));
    chart(parent, `${runs.length > 1 ? "AB"[i] + ": c" : "C"}lips, shaded by share of the true class`, [{
      type: "heatmap", z: shares, zmin: 0, zmax: 1, xgap: 2, ygap: 2, showscale: false, hoverinfo: "skip",
      colorscale: [[0, "#f7f7f7"], [1, COLOURS[i]]],
      text: confusion.map((row) => row.map((count) => +count.toFixed(1))), texttemplate: "%{text}", textfont: { size: 13 },
    }], {
      height: 180 + 35 * classes.length,
      xaxis: { ...labelled(classes), title: { text: "predicted" } },
      yaxis: { ...labelled(classes), title: { text: "true" }, autorange: "reversed" },
    });
  });
}

function drawUnits(parent, runs) {
  const traces = runs.flatMap(({ name, metrics }, i) => {
    const units = Object.entries(metrics.per_unit ?? {}).filter(([, own]) => own.n);
    const x = units.map(([unit, own]) => `AU${unit} (${own.n})`), y = units.map(([, own]) => own.f1);
    return units.length ? [{ type: "bar", x, y, name: plain(shortened(name)), marker: { color: COLOURS[i] } }] : [];
  });
  if (!traces.length) return;
  chart(parent, "Action units, with their number of clips", traces, {
    wide: true, showlegend: runs.length > 1, legend: { orientation: "h", x: 1, xanchor: "right", y: 1.15 }, yaxis: { range: [0, 1], title: { text: "F1" } },
  });
}

function drawCurves(parent, runs) {
  const keys = new Set(runs.flatMap((run) => Object.keys(run.curves)).filter((key) => key.includes("/")));
  for (const key of keys) {
    if (runs.every((run) => !run.curves[key]?.some(Boolean))) continue;
    const traces = runs.flatMap((run, i) => (run.curves[key] ? [{
      x: run.curves.epoch, y: run.curves[key], name: "AB"[i], line: { color: COLOURS[i], dash: i ? "dash" : "solid" }, marker: { size: 4 },
    }] : []));
    const few = Math.max(...traces.map((trace) => trace.x.length)) < 8;
    chart(parent, key.replace("/", ": ").replaceAll("_", " "), traces, {
      height: 230, xaxis: { title: { text: "epoch" }, ...(few && { dtick: 1 }) }, yaxis: key.endsWith("accuracy") ? { range: [0, 1.02] } : {},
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
    type: "heatmap", zmin: 0, zmax: 1, xgap: 1, ygap: 1, colorscale: BLUES, colorbar: { thickness: 10, outlinewidth: 0, lenmode: "pixels", len: 110, y: 1, yanchor: "top", ypad: 0 },
    z: runs.map((run) => subjects.map(([name]) => run.metrics.per_subject[name].accuracy)),
    text: runs.map((run) => names.map((name) => `${plain(run.name)}<br>${plain(name)}`)), hovertemplate: "%{text}<br>%{z:.2f}<extra></extra>",
  }], {
    wide: true, height: 170 + 20 * runs.length,
    xaxis: { ...labelled(names), showticklabels: parent.clientWidth / names.length > 14, tickfont: { size: 10 } },
    yaxis: { ...labelled(runs.map((run) => (narrow ? run.name.slice(-8) : shortened(run.name)))), autorange: "reversed" },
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

function drawSettings(parent, group, runs) {
  const axes = group.settings
    .map((key, i) => ({ title: TITLES[key] ?? key, ...axisOf(runs.map((run) => run.settings[i])) }))
    .filter((axis) => axis.labels.length > 1);
  const scores = runs.map((run) => run.metrics.score), text = runs.map((run) => plain(run.name));
  const reach = (side) => runs.map(({ metrics }) => (metrics.interval ? Math.abs(metrics.interval[side] - metrics.score) : 0));
  for (const axis of axes) {
    chart(parent, `${group.score} against ${axis.title}`, [{
      x: axis.places, y: scores, text, mode: "markers", marker: { color: COLOURS[0], size: 8 }, hovertemplate: "%{text}<br>%{y:.3f}<extra></extra>",
      error_y: { array: reach(1), arrayminus: reach(0), thickness: 1, width: 3, color: "#9db7cc" },
    }], { xaxis: { tickvals: axis.ticks, ticktext: axis.labels.map(plain), title: { text: plain(axis.title) } }, yaxis: { title: { text: group.score } } });
  }
  if (axes.length > 1) drawParallel(parent, [...axes, { title: group.score, ...axisOf(scores.map((score) => score.toFixed(3))) }], text);
}

/** Drawn with lines, because Plotly's own parallel coordinates need WebGL and export no vectors. */
function drawParallel(parent, axes, names) {
  const unit = (axis, place) => (place - axis.ticks[0]) / (axis.ticks.at(-1) - axis.ticks[0] || 1);
  const traces = names.map((name, run) => {
    const heights = axes.map((axis) => unit(axis, axis.places[run]));
    const color = run ? `rgba(0, 114, 178, ${0.2 + 0.6 * heights.at(-1)})` : COLOURS[1];
    return { y: heights, mode: "lines", line: { color, width: run ? 1.5 : 3 }, hovertemplate: "%{text}<extra></extra>", text: axes.map(() => name) };
  });
  const annotations = axes.flatMap((axis, x) => axis.ticks.map((tick, i) => ({
    x, y: unit(axis, tick), text: plain(axis.labels[i]), showarrow: false, bgcolor: "rgba(255, 255, 255, 0.85)", font: { size: 11 },
  })));
  chart(parent, "All settings, with the first-ranked run in orange", traces.reverse(), {
    wide: true, height: 340, annotations,
    xaxis: { ...labelled(axes.map((axis) => axis.title)), showgrid: true, gridcolor: "#5b6675", range: [-0.2, axes.length - 0.8] },
    yaxis: { visible: false, range: [-0.06, 1.06] },
  });
}
