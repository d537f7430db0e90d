/** Puts together a `Layout` of exports.py, as its `assembled` does. A number is [value, plain, bold]. */
function assembled([pieces, most], lines) {
  let text = "";
  for (let start = 0; start < lines.length; start += most) {
    for (const piece of pieces) {
      if (typeof piece === "string") { text += piece; continue; }
      const best = (place) => Math.max(...lines.map((line) => piece[line][place]).filter(Array.isArray).map(([value]) => value));
      for (const line of lines.slice(start, start + most)) {
        text += piece[line].map((cell, place) => (Array.isArray(cell) ? cell[cell[0] === best(place) ? 2 : 1] : cell)).join("");
      }
    }
  }
  return text;
}

for (const button of document.querySelectorAll("[data-export]")) {
  button.onclick = () => {
    const [start, layouts] = DATA.exports[button.dataset.export];
    const text = start + DATA.groups.map((group, i) => assembled(layouts[i], visibleLines(group))).join("");
    element("a", { href: URL.createObjectURL(new Blob([text])), download: `comparison${button.dataset.export}` }).click();
  };
}
