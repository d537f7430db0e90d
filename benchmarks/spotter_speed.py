"""How long a trained spotter takes from videos to its score, beside a bare script, and how measuring scales."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import command, python
from mer_lightning.io.files import read_json, write_csv

_BARE = Path(__file__).with_name("bare") / "spotter.py"


def race(manifest: Path, yunet: Path, folder: Path) -> None:
    seconds, score = python(_BARE, manifest, yunet)
    print(f"bare script: {seconds:.0f} s, F1 {float(score):.3f}", flush=True)
    for title, preset in (("from the videos", "spot_tcn"), ("cached", "spot_tcn"), ("cached", "spot_softnet")):
        out = folder / f"{title} {preset}"
        flags = f"--config={preset}", f"--data.root={manifest}", f"--out={out}"
        ours = command("train", *flags, MER_CACHE=str(folder / "cache"), WANDB_MODE="offline")
        score = read_json(out / "metrics.json")["f1"]
        print(f"{preset}, {title}: {ours:.0f} s, {seconds / ours:.1f} times as fast, F1 {score:.3f}", flush=True)


def scale(video: Path, minutes: float, folder: Path) -> None:
    """Scores the rules on one video, which is played in a loop for so long. It needs FFmpeg."""
    looped = folder / f"{minutes}.mp4"
    loop = "ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", video, "-t", str(60 * minutes), "-an", "-c", "copy"
    subprocess.run([*loop, looped], check=True)
    write_csv(folder / "long.csv", [{"video": looped.name, "subject": "a", "onset": 10, "offset": 20}])
    flags = "builtin", "--task=spotting", f"--data.root={folder / 'long.csv'}", f"--out={folder / str(minutes)}"
    started = time.perf_counter()
    environment = os.environ | {"MER_CACHE": str(folder / "cache"), "WANDB_MODE": "offline"}
    words = sys.executable, "-m", "mer_lightning", "evaluate", *flags
    process = subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{minutes:g} minutes: {time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spotter_speed", description=__doc__)
    parser.add_argument("path", type=Path, help="the manifest of benchmarks.written_in or, with --minutes, a video")
    parser.add_argument("--yunet", type=Path, help="YuNet's ONNX file, for the bare script")
    parser.add_argument("--minutes", type=float, nargs="+", default=[])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for length in given.minutes:
            scale(given.path, length, Path(scratch))
        if not given.minutes:
            race(given.path, given.yunet, Path(scratch))
