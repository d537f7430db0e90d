import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mer_lightning.models.swarm.region_motion import apex_among
from mer_lightning.preprocess.faces.apex import furthest, peak
from mer_lightning.preprocess.faces.window import Window, choose_frames
from mer_lightning.preprocess.motion.flow import lucas_kanade
from tests.helpers import shifted, texture


@pytest.mark.parametrize(
    ("span", "length", "apex", "macro", "expected"),
    [
        ("apex", 60, 30, False, [*range(21, 39)]),
        ("apex", 60, 1, False, [*range(18)]),
        ("apex", 60, 58, False, [*range(42, 60)]),
        ("apex", 41, None, False, [*range(11, 29)]),
        ("first", 60, 30, False, [*range(18)]),
        ("first", 11, None, False, [*range(11), *[10] * 7]),
        ("apex", 20, 19, True, [*range(11), *[10] * 7]),
        ("rise", 60, 34, False, [*range(0, 35, 2)]),
        ("rise", 35, 34, True, [*range(18)]),
        ("whole", 52, 3, False, [*range(0, 52, 3)]),
    ],
)
def test_windows(span, length, apex, macro, expected):
    assert choose_frames(Window(span), np.arange(length) / 100, 0, apex, macro) == expected


def test_another_frame_rate_covers_the_same_time():
    assert choose_frames(Window("apex", fps=100), np.arange(200) / 200, 0, 100) == [*range(82, 118, 2)]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.builds(
        Window,
        st.sampled_from(["rise", "whole", "apex", "first"]),
        st.integers(2, 40),
        fps=st.sampled_from([None, 30.0]),
    ),
    st.lists(st.floats(0.001, 0.1), min_size=2, max_size=80),
    st.booleans(),
    st.data(),
)
def test_any_window_has_its_length_and_stays_in_the_clip(window, steps, macro, data):
    onset = data.draw(st.integers(0, len(steps) - 2))
    apex = data.draw(st.none() | st.integers(onset, len(steps) - 1))
    chosen = choose_frames(window, np.cumsum(steps), onset, apex, macro)
    assert len(chosen) == window.frames
    assert chosen == sorted(chosen)
    assert onset <= chosen[0] <= chosen[-1] < len(steps)


@pytest.mark.parametrize(("sizes", "apex"), [((0, 0.5, 1, 0.5, 0), 2), ((0, 0.25, 0.5, 0.75, 1), 4)])
def test_the_apex_is_where_a_movement_turns_back_however_far_another_part_drifts(sizes, apex):
    skin, frames = texture(72, 60), []
    for step, size in enumerate(sizes):
        frame = skin.copy()
        frame[:16] = shifted(skin, 0, -size)[:16]
        frame[48:] = shifted(skin, 0.5 * step, 0)[48:]
        frames.append(frame)
    faces = torch.tensor(np.array(frames))
    assert (peak(faces), furthest(faces)) == (apex, 4)
    totals = lucas_kanade(faces[:1, None].expand(4, -1, -1, -1), faces[1:, None])[:, None]
    assert [1 + apex_among(totals, torch.ones(1, 3) / 3, rule).item() for rule in ("peak", "furthest")] == [apex, 4]
