/** Finds the video, and moves through it by frames. Without a video it still keeps a place. `changed` is told of any news. */
function makePlayer(player, changed) {
  const frameAddress = IS_SERVED ? (folder, position) => `frame/${position}` : (folder, position) => `${folder}/${player.files[position]}`;
  const screen = byId("frames") ? framesScreen(byId("frames"), frameAddress, painted) : videoScreen(byId("video"), painted);
  let isReady = false, place = 0, shown = null, stopAt = Infinity;

  const frame = () => (isReady ? screen.frame() : place);

  function painted(position) {
    shown = position;
    if (isReady && screen.isPlaying() && screen.frame() >= stopAt) show(stopAt);
    if (isReady) changed();
  }

  function seek(position) {
    [place, stopAt] = [inVideo(position), Infinity];
    if (isReady) screen.go(place);
    changed();
  }

  function show(position) {
    screen.pause();
    seek(position);
  }

  function play(first, last) {
    if (!isReady) return;
    seek(first);
    stopAt = last;
    screen.play();
  }

  function toggle() {
    if (screen.isPlaying()) show(frame());
    else if (isReady) screen.play();
  }

  /** A browser lets no page read a file's bytes or pixels, so only a person can tell two videos of one name and length apart. */
  function isRecognised(source) {
    screen.go(player.likeness.position);
    byId("found").textContent = unescaped(source).replace("file://", "");
    byId("likeness").src = player.likeness.picture;
    byId("question").hidden = byId("likeness").hidden = false;
    return new Promise((resolve) => {
      byId("same").onclick = () => resolve(true);
      byId("other").onclick = () => resolve(false);
    }).finally(() => (byId("question").hidden = byId("likeness").hidden = true));
  }

  /** Shows the first of the `sources` that opens and is the scanned video. A person is asked about all but the `known` one. */
  async function find(sources, known) {
    for (const source of sources) {
      const opens = await screen.open(source).then(() => true, () => false);
      if (!opens || !(source === known || (await isRecognised(source)))) continue;
      isReady = true;
      return show(place);
    }
    screen.node.hidden = true;
    byId("no-video").hidden = false;
  }

  const here = unescaped(location.pathname.replace(/[^/]*$/, ""));
  const slashed = (folder) => folder.replaceAll("\\", "/").replace(/^\/|\/$/g, "");
  const isAtHome = location.protocol === "file:" && player.homes.some((home) => slashed(home) === slashed(here));
  const sources = IS_SERVED ? ["."] : [...new Set(player.sources.map((source) => new URL(source, location.href).href))];
  screen.node.onclick = toggle;
  find(sources, (IS_SERVED || isAtHome) && sources[0]);

  return {
    frame, seek, show, play, toggle,
    shown: () => (isReady ? shown : place),
    isReady: () => isReady,
    isPlaying: screen.isPlaying,
    setSpeed: screen.setSpeed,
  };
}

/** An address as plain text. Unlike `decodeURIComponent`, this copes with a name that is not UTF-8. */
const unescaped = (address) => new URLSearchParams(`text=${address.replace(/[+&]/g, encodeURIComponent)}`).get("text");
