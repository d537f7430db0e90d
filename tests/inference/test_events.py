"""Which movements are events, and when they are known."""

import tracemalloc

import cv2
import numpy as np
import pytest

from mer_lightning.api.inference import load_predictor
from mer_lightning.clip import Clip
from mer_lightning.drawn_faces import pulse
from mer_lightning.inference.recent import RecentFrames
from mer_lightning.inference.spot import spot
from mer_lightning.preprocess.faces.align import usual_eyes
from mer_lightning.preprocess.faces.apex import cell_places
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.preprocess.spotting.events import Detector, Event, Needed, RestingFace
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.video.frames import Frame

ROWS = cell_places()[:, :1]
BROWS, MOUTH = (ROWS <= 1) * [0, -1.0], (ROWS >= 7) * [0, 1.0]
LENGTH = 450
AT_REST = np.array([-3.0, -4, -4, 2])
FROWN, SMILE, GAPE = np.array([[4.0, 0, 0, -3], [0, 7, 0, -5], [0, 0, 5, -3]])
STILL = np.zeros(LENGTH), MOUTH


def course(start, rise, hold=0):
    """From 0 to 1 and back, in frames."""
    up = pulse(2 * rise + 1, rise)[: rise + 1]
    shape = np.concatenate([up, np.ones(hold), up[-2::-1]])
    return np.pad(shape, (start, LENGTH - start - len(shape)))


def found(*movements, looks=(), noise=0.0005):
    """Each event's onset and offset, and the frame at which it is known.

    A movement is a course and its cells' displacements, and a look is a course and the change in the log odds.
    """
    shapes = sum(sizes[:, None, None] * ways for sizes, ways in movements)
    shapes = shapes + np.random.default_rng(0).normal(0, noise, shapes.shape)
    odds = np.tile(AT_REST, (LENGTH, 1)) + sum(sizes[:, None] * look for sizes, look in looks)
    samples = [Sample(i, i / 30, None, shapes[i], 1, 0, odds=odds[i]) for i in range(LENGTH)]
    detector = Detector(RestingFace())
    return [
        (event.onset.position, event.offset.position, end - 1)
        for end in range(6, LENGTH + 1, 6)
        for event in detector.add(samples[end - 6 : end], is_last=end == LENGTH)
    ]


@pytest.mark.parametrize("hold", [0, 10, 45, 90, 150])
def test_an_expression_is_one_event_however_long_it_is_held_and_is_known_soon_after(hold):
    tremor = course(80, 4) * (hold > 40)
    ((onset, offset, known),) = found((0.2 * course(60, 7, hold), MOUTH), (0.012 * tremor, BROWS))
    assert (onset, offset) == pytest.approx((60, 74 + hold), abs=2) and known - offset <= 1.3 * 30


def test_repeated_expressions_and_a_faint_one_after_a_large_one_are_all_found():
    repeated = sum(course(start, 6) for start in range(20, 120, 22))
    events = found((0.05 * repeated + 0.25 * course(200, 8, 30), MOUTH), (0.015 * course(290, 6), BROWS))
    assert [onset for onset, _, _ in events] == pytest.approx([*range(20, 120, 22), 200, 290], abs=2)


def test_speech_is_no_event_but_the_brows_are_still_seen_meanwhile():
    rng = np.random.default_rng(0)
    syllables = sum(rng.uniform(0.04, 0.12) * course(start, rng.integers(3, 7)) for start in range(30, 400, 8))
    assert found((syllables, MOUTH)) == []
    ((onset, offset, _),) = found((syllables, MOUTH), (0.02 * course(200, 6), BROWS))
    assert (onset, offset) == pytest.approx((200, 212), abs=2)


def test_neither_noise_nor_drift_nor_a_lasting_change_is_an_event():
    assert found((np.linspace(0, 0.3, LENGTH), BROWS), (0.1 * (np.arange(LENGTH) > 200), MOUTH), noise=0.006) == []


@pytest.mark.parametrize("hold", [10, 90, 300])
def test_a_look_that_is_held_is_one_event_with_its_motion_and_is_known_soon_after(hold):
    smile = course(60, 7, hold)
    ((onset, offset, known),) = found((0.2 * smile, MOUTH), looks=[(smile, SMILE)])
    assert (onset, offset) == pytest.approx((60, 74 + hold), abs=2)
    assert known - offset <= 1.3 * 30


def test_looks_in_quick_succession_are_events_and_the_rests_between_them_are_not():
    smiles = sum(course(start, 6, 14) for start in (30, 59, 88))
    events = found((0.2 * smiles, MOUTH), looks=[(smiles, SMILE)])
    assert [onset for onset, _, _ in events] == pytest.approx([30, 59, 88], abs=2)


def test_a_look_that_lasts_from_the_start_or_to_the_end_is_an_event():
    events = found(STILL, looks=[(np.arange(LENGTH) < 50, SMILE), (np.arange(LENGTH) > 400, FROWN)])
    assert [event[:2] for event in events] == [(0, 50), (400, LENGTH - 1)]


def test_neither_syllables_nor_a_stern_resting_face_are_held_looks():
    syllables = sum(course(start, 4, 2) for start in range(30, 400, 12))
    assert found(STILL, looks=[(syllables, GAPE)]) == []
    stern = 0.85 * np.ones(LENGTH), FROWN
    assert found(STILL, looks=[stern]) == []
    assert len(found(STILL, looks=[stern, (course(200, 6, 20), FROWN)])) == 1


def test_a_micro_expression_in_the_midst_of_a_held_look_is_an_event_too():
    events = found((0.02 * course(200, 6), BROWS), looks=[(course(60, 7, 300), SMILE)])
    assert [onset for onset, _, _ in events] == pytest.approx([200, 60], abs=2)


def test_half_a_second_is_still_micro():
    marks = [Sample(i, i / 30, None, None, 1, 0) for i in range(100)]
    assert {Event(marks[i], marks[i], marks[i + 15], 1).kind for i in range(80)} == {"micro"}
    assert Event(marks[0], marks[0], marks[16], 1).kind == "macro"


def test_of_large_fast_pictures_only_the_face_is_kept_in_its_place():
    picture = np.zeros((2160, 3840), np.uint8)
    recent, samples = RecentFrames(Recipe(), Clip("", None, "", None, ())), {}
    tracemalloc.start()
    for i in range(0, 1200, 2):  # 100 fps, of which every other frame is analysed
        eyes = np.array([[1500.0 + i // 3, 800], [1800 + i // 3, 800]])
        cv2.circle(picture, eyes[0].astype(int), 40, 255, -1)
        sample = samples[i] = Sample(i, i / 200, Face(eyes), None, 1, 0) if i % 4 == 0 else None
        recent.add(Frame(i, i / 200, lambda: picture, None), sample, Needed(i / 200 - 3))
        cv2.circle(picture, eyes[0].astype(int), 40, 0, -1)
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert memory < 30e6  # the whole pictures would take 2 GB
    for onset, step in (1000, 2), (640, 4):
        clip, face = recent.excerpt(Event(samples[onset], samples[onset + 40], samples[onset + 120], 1))
        assert clip.numbers == tuple(range(onset, onset + 121, step)) and clip.number(clip.apex) == onset + 40
        for position, moved in (0, 0), (clip.offset, 40):
            moments = cv2.moments(clip.footage.frame(position))
            centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
            assert centre == pytest.approx(face.eyes[0] + [moved * face.size / 300, 0], abs=0.1)


@pytest.mark.parametrize("name", ["still_face.mp4", "lbbc2a.mpg", "lrwp9a.mpg", "swiz3n.mpg"])
def test_a_real_still_face_and_real_speech_give_no_event(name, real_data):
    result, scan = spot(load_predictor("builtin", None), real_data / "videos" / name)
    assert scan.face_found and result["events"] == []


@pytest.mark.parametrize("is_stored", [False, True])
def test_crops_of_changing_size_are_kept_whole_also_between_the_analysed_frames(is_stored):
    rng = np.random.default_rng(0)
    crops = [rng.integers(0, 256, (150 + i * 7 % 11, 120 + i * 5 % 9), np.uint8) for i in range(21)]
    samples = {i: Sample(i, i / 100, Face(usual_eyes(*crops[i].shape)), None, 1, 0) for i in range(0, 21, 2)}
    recent = RecentFrames(Recipe(), Clip("", None, "", None, (), cropped=True))
    for i, crop in enumerate(crops):
        recent.add(Frame(i, i / 100, crop.copy, None, is_stored), samples.get(i), Needed(0))
    clip, _ = recent.excerpt(Event(samples[0], samples[10], samples[20], 1))
    for i, crop in enumerate(crops):
        np.testing.assert_array_equal(clip.footage.frame(i), crop)
