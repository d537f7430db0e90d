const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];
const BLUES = [[0, "#f4f8fc"], [1, "#08519c"]];

/** Plotly reads tags in any text that it is given. */
const plain = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const shortened = (text) => (text.length > 44 ? `${text.slice(0, 24)}…${text.slice(-19)}` : text);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function clear(parent) {
  parent.querySelectorAll(".js-plotly-plot").forEach((node) => Plotly.purge(node));
  parent.replaceChildren();
  return parent;
}

function chart(parent, title, traces, { xaxis, yaxis, wide, ...layout } = {}) {
  const node = parent.appendChild(element("div", { className: wide ? "wide" : "" }));
  const axis = { automargin: true, gridcolor: "#eceff3", linecolor: "#5b6675", zeroline: false, ticks: "outside", ticklabelstandoff: 3 };
  Plotly.newPlot(node, traces, {
    title: { text: plain(title), x: 0, xref: "container", y: 1, yref: "container", yanchor: "top", pad: { t: 14 }, font: { size: 14 } },
    height: 280,
    margin: { l: 48, r: 12, t: 40, b: 44 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2430" },
    showlegend: false,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis, title: { standoff: 12, ...yaxis?.title } },
    ...layout,
  }, { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]], toImageButtonOptions: { format: "svg" } });
}
