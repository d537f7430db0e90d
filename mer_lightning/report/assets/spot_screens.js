// Two screens with the same methods: one for a video, and one for single frames, from a folder or from the server.
// Each tells `painted` of every frame that the browser really shows, and `open` fails if it cannot show the source.

function videoScreen(video, painted) {
  const times = DATA.player.steps ? unpacked(DATA.player.steps) : TIMES;
  const FIRST_CHECK = 100, MOST_CHECKS = 5;  // milliseconds, which double; checks
  let start = null, shown = null, wanted = null, sought = null, checks = 0, checking, opened;

  // The picture may start later than the sound, so the first frame tells when.
  function onFrame(now, { mediaTime }) {
    video.requestVideoFrameCallback(onFrame);
    if (start === null) {
      start = mediaTime;
      opened?.();
    }
    shown = frameAt(mediaTime - start, times);
    painted(shown);
  }

  /** Aims inside the frame, since at its very start rounding can show the one before. */
  function seek() {
    const length = Math.min(0.02, (times[wanted + 1] ?? Infinity) - times[wanted]);
    sought = wanted;
    video.currentTime = start + times[wanted] + length * (0.3 + 0.1 * checks);
  }

  /** Just after a pause or another seek, Chromium can paint the wrong frame. A later seek, to a new time, is exact. */
  function check() {
    if (video.seeking || wanted === null) return;
    const isWrong = video.paused && shown !== wanted;
    if (isWrong && ++checks <= MOST_CHECKS) return seek();
    wanted = null;
    painted(shown);
  }

  video.onseeked = () => {
    clearTimeout(checking);
    if (wanted !== null && wanted !== sought) seek();
    else checking = setTimeout(check, FIRST_CHECK * 2 ** checks);
  };
  video.onended = video.onpause = () => painted(shown);
  video.requestVideoFrameCallback?.(onFrame);

  return {
    node: video,
    async open(source) {
      [start, shown, wanted] = [null, null, null];
      const failed = new Promise((_, reject) => (video.onerror = reject));
      const firstFrame = new Promise((resolve) => (opened = resolve));
      await Promise.race([failed, new Promise((onloadedmetadata) => Object.assign(video, { onloadedmetadata, src: source }))]);
      const differs = (seconds) => Math.abs(video.duration - seconds) > 2 + seconds / 100;
      const isOther = Number.isFinite(video.duration) && differs(DATA.player.duration) && differs(times.at(-1));
      // Without the codec, a browser may still play the sound.
      if (isOther || !video.videoWidth || !video.requestVideoFrameCallback) throw new Error("Not this one.");
      await Promise.race([failed, firstFrame]);
    },
    go(position) {
      [wanted, checks] = [position, 0];
      if (!video.seeking) seek();  // or a key that is held down would never let a frame be shown
    },
    frame: () => wanted ?? shown,
    play: () => video.play().catch(() => {}),  // another key may pause it before it starts
    pause: () => video.pause(),
    isPlaying: () => !video.paused,
    setSpeed: (speed) => (video.defaultPlaybackRate = video.playbackRate = speed),
  };
}

function framesScreen(canvas, addressOf, painted) {
  let folder, wanted = 0, shown = null, isLoading = false, isPlaying = false, speed = 1, time, before;

  async function paint(position) {
    const image = new Image();
    await new Promise((onload, onerror) => Object.assign(image, { onload, onerror, src: addressOf(folder, position) }));
    Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
    shown = position;
    painted(shown);
  }

  async function catchUp() {
    if (isLoading) return;
    isLoading = true;
    while (shown !== wanted) await paint(wanted).catch(() => (wanted = shown));
    isLoading = false;
  }

  function advance(now) {
    if (!isPlaying) return;
    time += (speed * (now - (before ?? now))) / 1000;
    before = now;
    wanted = frameAt(time);
    isPlaying = wanted < LAST;
    catchUp();
    requestAnimationFrame(advance);
  }

  return {
    node: canvas,
    open(source) {
      [folder, wanted] = [source, 0];
      return paint(0);
    },
    go(position) {
      [wanted, time] = [position, TIMES[position]];
      catchUp();
    },
    frame: () => wanted,
    play() {
      if (!isPlaying) requestAnimationFrame(advance);
      wanted = wanted < LAST ? wanted : 0;
      [isPlaying, time, before] = [true, TIMES[wanted], null];
    },
    pause: () => (isPlaying = false),
    isPlaying: () => isPlaying,
    setSpeed: (value) => (speed = value),
  };
}
