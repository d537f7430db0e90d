"""Which frames of a live source are dropped, on a clock that the tests turn."""

import os
import select
import threading
from pathlib import Path

import numpy as np
import pytest

from mer_lightning.progress import log
from mer_lightning.video import stream
from mer_lightning.video.backlog import Arrival, Backlog, Pace, Session
from mer_lightning.video.decoding import Video
from mer_lightning.video.frames import TOO_SLOW, DropCounter
from tests.helpers import ffmpeg, save_video, wait_for

TIMES = np.arange(1800) / 30


def played(arrivals, cost, start=0.0):
    """The frames that are used, and how long each has waited. `cost` gives the seconds that using one takes."""
    pace, now, waits = Pace(), start, {}
    for i, arrival in enumerate(arrivals):
        was_awaited = arrival > now
        now = max(now, arrival)
        newest = TIMES[np.searchsorted(arrivals, now, "right") - 1]
        if not pace.is_late(TIMES[i], now, newest - TIMES[i], was_awaited):
            waits[i] = now - arrival
            now += cost(i)
    return waits


@pytest.mark.parametrize(
    ("arrivals", "cost", "start"),
    [
        pytest.param(TIMES, lambda i: 0.02, 12, id="a slow start"),
        pytest.param(TIMES, lambda i: 1.2 if i % 300 == 0 else 0.005, 0, id="hiccups"),
        pytest.param(TIMES * 3, lambda i: 0.05, 0, id="a source that is slower still"),
        pytest.param(np.where(abs(TIMES - 15) < 5, 20, TIMES), lambda i: 0.02, 0, id="a stall, and then a burst"),
    ],
)
def test_what_can_be_caught_up_on_is_not_dropped(arrivals, cost, start):
    assert len(played(arrivals, cost, start)) == len(TIMES)


def test_a_slow_consumer_gets_as_many_frames_as_it_can_use_evenly_and_on_time():
    waits = played(TIMES, lambda i: 1 / 20, start=6)
    later = [i for i in waits if i > 450]
    assert len(later) == pytest.approx(45 * 20, rel=0.02) and np.diff(later).max() <= 2
    assert max(waits[i] for i in later) < 0.6


def test_a_backlog_that_hardly_shrinks_is_dropped():
    waits = played(TIMES, lambda i: 1 / 31, start=6)
    assert max(wait for i, wait in waits.items() if i > 450) < 0.6


@pytest.mark.parametrize(("started", "is_dropping"), [(-999, True), (0, False)])
def test_a_source_that_is_ahead_of_the_wall_clock_loses_nothing(started, is_dropping):
    now, all_sent, done = [0.0], threading.Event(), threading.Event()

    def arrivals():
        yield from (Arrival(time, 1, True, None) for time in TIMES[:300])
        all_sent.set()
        done.wait()

    decisions = []
    with Backlog(arrivals(), Session(started, lambda: now[0])) as waiting:
        if is_dropping:
            all_sent.wait()
        else:
            wait_for(lambda: waiting._is_recording)
        for _, (_, decision) in zip(range(300), waiting, strict=False):
            decisions.append(decision)
            now[0] += 0.1 * (decision == "use")
        done.set()
    assert (set(decisions) != {"use"}) == is_dropping


def test_frames_keep_their_numbers_and_pixels_when_others_are_dropped(tmp_path, monkeypatch, said):
    frames = [np.full((32, 32), 20 + i, np.uint8) for i in range(200)]
    path = ffmpeg("-i", save_video(tmp_path / "a.avi", frames), "-c:v", "libx264", "-g", "40", tmp_path / "a.nut")
    now, backlogs = [0.0], []
    monkeypatch.setattr(stream, "Backlog", lambda *given: backlogs.append(Backlog(*given)) or backlogs[0])
    read, write = os.pipe()
    os.write(write, path.read_bytes())
    whole, used = Video(path), []
    for frame in stream.stream_frames(Path(f"/dev/fd/{read}"), None, Session(-999, lambda: now[0]), None):
        wait_for(lambda: backlogs[0]._newest > 6.3)
        assert frame.time == pytest.approx(frame.position / 30) and (frame.grey() == whole.frame(frame.position)).all()
        used.append(frame.position)
        now[0] += 0.2
        if len(used) > 1 and used[-1] - used[-2] > 1 and write:
            write = os.close(write)
            wait_for(lambda: backlogs[0]._has_ended)
    os.close(read)
    assert used[-1] == 199 and len(used) < 60
    assert said[-1].startswith(f"Dropped {200 - len(used)} frames so far, because this machine does not keep up")


def test_a_stop_in_a_stall_still_gives_the_frames_that_ffmpeg_holds_back(tmp_path):
    frames = [np.full((32, 32), 20 + i, np.uint8) for i in range(60)]
    path = ffmpeg("-i", save_video(tmp_path / "a.avi", frames), "-c:v", "libx264", tmp_path / "a.ts")
    session, (read, write) = Session(0, lambda: 0), os.pipe()
    os.write(write, path.read_bytes())
    for frame in stream.stream_frames(Path(f"/dev/fd/{read}"), None, session, None):
        if frame.position == 48:
            wait_for(lambda: not select.select([read], [], [], 0)[0])
            session.stop.set()
    os.close(read)
    os.close(write)
    assert frame.position == 59


def test_losses_are_reported_now_and_then(said):
    now = [0.0]
    losses = DropCounter(TOO_SLOW, lambda: now[0])
    for now[0] in range(25):
        losses.add()
    losses.report()
    losses.report()
    assert [int(line.split()[1]) for line in said] == [1, 11, 21, 25]


@pytest.fixture
def said(monkeypatch):
    lines = []
    monkeypatch.setattr(log, "warning", lambda text, *values: lines.append(text % values))
    return lines
