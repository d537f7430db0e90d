"""Plays a video in a loop, at its own speed, into `mer spot --live` on one core: its delay, CPU time and memory.

A delay runs from when FFmpeg is due to send an event's last frame, counted from FFmpeg's own start, to the event's
line. The first seconds, in which `mer` starts and catches up, are left out of all figures.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

_START = 15  # seconds


def measure(video: Path, seconds: int, options: list[str]) -> None:
    core = str(max(os.sched_getaffinity(0)))
    play = ["ffmpeg", "-nostdin", "-v", "error", "-re", "-stream_loop", "-1", "-i", video, "-an", "-c", "copy"]
    player = subprocess.Popen([*play, "-t", str(seconds), "-f", "mpegts", "-"], stdout=subprocess.PIPE)
    started = time.monotonic()
    command = ["taskset", "-c", core, sys.executable, "-m", "mer_lightning", "spot", "--live", "-", *options]
    spotter = psutil.Popen(command, stdin=player.stdout, stdout=subprocess.PIPE)
    delays = []

    def listen() -> None:
        for line in spotter.stdout:
            if (end := json.loads(line)["end"]) > _START:
                delays.append(time.monotonic() - started - end)

    listener = threading.Thread(target=listen)
    listener.start()
    readings = []
    for moment in (_START, seconds / 2, seconds - 1):
        time.sleep(moment - (time.monotonic() - started))
        readings.append((moment, sum(spotter.cpu_times()[:2]), spotter.memory_info().rss))
    listener.join()
    player.wait()
    (first, first_cpu, _), *_, (last, last_cpu, _) = readings
    print(f"{(last_cpu - first_cpu) / (last - first):.2f} CPU seconds a second")
    print("Memory:", ", ".join(f"{rss / 1e6:.0f} MB at {moment:.0f} s" for moment, _, rss in readings))
    if delays:
        print(f"Delay of {len(delays)} events: median {statistics.median(delays):.2f} s, longest {max(delays):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--seconds", type=int, default=120, help="at least 40")
    given, others = parser.parse_known_args()
    measure(given.video, given.seconds, others)
