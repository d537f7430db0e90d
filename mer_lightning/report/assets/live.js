const byId = (id) => document.getElementById(id);
const STRIP = 30, CAPTION = 4;  // seconds
const PICTURE_PAUSE = 50, STATE_PAUSE = 200;  // milliseconds
const canvas = document.querySelector("canvas"), rows = document.querySelector("#events tbody");
const answers = ["negative", "positive", "surprise"];  // and any other, in the order in which they come
let listed = 0, hasEnded = false;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const clock = (time) => `${Math.floor(time / 60)}:${String(Math.floor(time % 60)).padStart(2, "0")}.${Math.floor(time * 10) % 10}`;
const isQuiet = (event) => event.prediction === null || event.prediction === "none";

function colourOf(event) {
  if (isQuiet(event)) return "#b9c1cb";
  if (!answers.includes(event.prediction)) answers.push(event.prediction);
  return COLOURS[answers.indexOf(event.prediction) % COLOURS.length];
}

function list(event) {
  const answer = `${event.prediction ?? "not classified"} ${event.probability?.toFixed(2) ?? ""}`;
  const cells = [clock(event.time), answer, event.units ?? "", `${(event.end - event.start).toFixed(2)} s, ${event.kind}`];
  const row = element("tr", { className: isQuiet(event) ? "quiet" : "" }, ...cells.map((text) => element("td", {}, text)));
  row.style.setProperty("--colour", colourOf(event));
  rows.prepend(row);
  rows.children[MOST_ROWS]?.remove();
  listed = event.number;
  byId("hint").hidden = true;
}

function mark(event, now) {
  const node = element("div", { className: isQuiet(event) ? "quiet" : "" });
  const percent = (seconds) => `${(100 * seconds) / STRIP}%`;
  Object.assign(node.style, { right: percent(now - event.end), width: percent(event.end - event.start), background: colourOf(event) });
  return node;
}

function show({ time, face, events, ended }) {
  events.filter((event) => event.number > listed).forEach(list);
  byId("strip").replaceChildren(...events.filter((event) => event.end > time - STRIP).map((event) => mark(event, time)));
  const latest = events.findLast((event) => !isQuiet(event) && event.end > time - CAPTION);
  const caption = latest ? [latest.prediction, latest.units && `AU ${latest.units}`].filter(Boolean).join(" · ") : "";
  if (byId("latest").textContent !== caption) byId("latest").textContent = caption;  // a screen reader would repeat it
  byId("latest").hidden = !latest;
  if (latest) byId("latest").style.borderColor = colourOf(latest);
  if (time !== null) byId("status").textContent = `${clock(time)}: ${face ? "following a face" : "no face"}.`;
  if (ended) end();
}

function end() {
  hasEnded = true;
  byId("status").textContent = "It has ended.";
}

async function showPicture() {
  const file = await (await fetch("picture")).blob();
  if (!file.size) return;
  const picture = await createImageBitmap(file);
  Object.assign(canvas, { width: picture.width, height: picture.height }).getContext("2d").drawImage(picture, 0, 0);
  picture.close();
}

async function repeat(step, milliseconds) {
  while (!hasEnded) {
    await step().catch(end);
    await pause(milliseconds);
  }
}

repeat(async () => document.hidden || showPicture(), PICTURE_PAUSE);
repeat(async () => show(await (await fetch("state")).json()), STATE_PAUSE);
