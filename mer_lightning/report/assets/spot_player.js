/** The video. Times that go in or out are the timeline's, in seconds. `changed` is called when there is news. */
function makePlayer(player, changed) {
  const video = document.querySelector("video"), notice = document.getElementById("no-video");
  const INTO_THE_FRAME = 0.001;  // at a frame's very start, rounding can show the one before
  let wanted = 0, isUnsettled = false, settling, stopAt = Infinity, untried = [...(player?.sources ?? [])], failure = "";

  const isReady = () => !video.hidden;
  const isPlaying = () => !video.paused;
  const theirs = (time) => interpolate(time, player.ours, player.theirs);
  const now = () => interpolate(video.currentTime, player.theirs, player.ours);

  function seek(time) {
    wanted = time;
    stopAt = Infinity;
    if (isReady()) video.currentTime = theirs(time) + INTO_THE_FRAME;
  }

  function show(time) {
    video.pause();
    seek(time);
    isUnsettled = true;
  }

  /** Just after a pause or another seek, Chromium can paint the wrong frame. A later seek, to a new time, is exact. */
  function settle() {
    if (!isUnsettled || video.seeking) return;
    isUnsettled = false;
    if (video.paused) video.currentTime += INTO_THE_FRAME;
  }

  function play(start, end) {
    seek(start);
    stopAt = end;
    if (video.paused) toggle();
  }

  function toggle() {
    if (video.paused) video.play().catch(() => {});  // another click may pause it before it starts
    else video.pause();
  }

  function whilePlaying() {
    if (now() >= stopAt) show(stopAt);
    changed(!video.paused);
    if (!video.paused) requestAnimationFrame(whilePlaying);
  }

  function tryNext() {
    video.hidden = true;
    if (untried.length) return void (video.src = untried.shift());
    video.removeAttribute("src");
    document.getElementById("why").textContent = failure;
    notice.hidden = false;
    changed(false);
  }

  function loaded() {
    // Without the codec a browser may still play the sound. Another video may have the same name.
    const differs = (seconds) => Math.abs(video.duration - seconds) > 2 + seconds / 100;
    const isOther = Number.isFinite(video.duration) && differs(player.duration) && differs(player.theirs.at(-1));
    if (!video.videoWidth || isOther) return tryNext();
    video.hidden = false;
    notice.hidden = true;
    seek(wanted);
    changed(false);
  }

  if (player) {
    video.onerror = tryNext;
    video.onloadedmetadata = loaded;
    // The controls would cover the mouth.
    video.onmouseenter = () => (video.controls = true);
    video.onmouseleave = () => (video.controls = false);
    video.onplay = whilePlaying;
    video.onseeked = () => {
      clearTimeout(settling);
      settling = setTimeout(settle, 100);
      changed(true);
    };
    notice.querySelector("input").onchange = ({ target: { files: [file] } }) => {
      if (!file) return;
      untried = [URL.createObjectURL(file)];
      failure = `This browser cannot play ${file.name}, or it is not as long as the video that was scanned.`;
      tryNext();
    };
    failure = untried.length
      ? `The video is no longer where it was, or this browser cannot play ${player.format}.`
      : `Browsers cannot play this video (${player.format}).`;
    tryNext();
  }
  return { isReady, isPlaying, now, seek, show, play, toggle };
}

/** The first place in the rising `values` that holds at least `value`. */
function placeOf(value, values) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function interpolate(x, xs, ys) {
  const i = placeOf(x, xs);
  if (i === 0) return ys[0];
  if (i === xs.length) return ys.at(-1);
  return ys[i - 1] + ((x - xs[i - 1]) / (xs[i] - xs[i - 1])) * (ys[i] - ys[i - 1]);
}
