"""`predict` spreads its clips over the cores, and does no step twice for one."""

import os
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from mer_lightning.api.inference import predict_files
from mer_lightning.errors import UserError
from mer_lightning.inference import predict
from mer_lightning.preprocess import threads
from mer_lightning.preprocess.faces import detect
from mer_lightning.readers.unlabelled import NO_ANNOTATION
from mer_lightning.video import decoding as video
from tests.drawn_faces import animate, draw_face, pulse
from tests.helpers import portrait, save_video

CPU = torch.device("cpu")
NO_CPU = torch.device("meta")


@pytest.fixture(scope="module")
def builtin():
    return predict.Predictor(Path("builtin"), device=CPU)


def smile(path, before=0, after=0, seed=0):
    rng = np.random.default_rng(seed)
    return save_video(path, list(animate(draw_face(rng), {12: np.pad(3 * pulse(20, 10), (before, after))}, rng)))


def calls_of(monkeypatch, owner, name):
    """The list that gains the arguments of each call."""
    calls = []
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


@pytest.mark.parametrize("device", [CPU, NO_CPU], ids=["forks", "threads"])
def test_results_keep_their_order_though_the_first_ends_last(device):
    def work(number):
        time.sleep(0.3 * (number == 0))
        return number, (os.getpid(), threading.get_ident())

    with threads.side_by_side(work, range(6), device, workers=2) as results:
        numbers, workers = zip(*results, strict=True)
    assert numbers == tuple(range(6))
    assert len(set(workers)) == 2


@pytest.mark.parametrize("device", [CPU, NO_CPU], ids=["forks", "threads"])
def test_a_workers_error_is_raised(device):
    def work(number):
        if number == 2:
            raise UserError("the third fails")

    with pytest.raises(UserError, match="third"), threads.side_by_side(work, range(6), device, 2) as results:
        list(results)


def test_workers_give_the_results_of_one_process(builtin, tmp_path, monkeypatch):
    files = [smile(tmp_path / "a.avi"), tmp_path / "missing.avi", smile(tmp_path / "b.avi", seed=1)]
    results = {}
    for cores in (1, 2):
        monkeypatch.setattr(threads, "usable_cores", lambda cores=cores: cores)
        results[cores] = predict_files(builtin, files, None, True, NO_ANNOTATION)
    assert results[2] == results[1]
    assert ["error" in result for result in results[2]] == [False, True, False]


def test_a_spotted_expression_is_decoded_and_classified_once(builtin, tmp_path, monkeypatch):
    path = smile(tmp_path / "long.avi", 20, 20)
    decoded = calls_of(monkeypatch, video.Video, "frame")
    classified = calls_of(monkeypatch, builtin.model, "predict_step")
    result = builtin.predict_file(path, None, True, NO_ANNOTATION)
    assert result["prediction"] == "positive"
    assert len(classified) == 1
    assert set(Counter(position for _, position in decoded).values()) == {1}
    marks = result["frames"][0], result["apex"], result["frames"][-1]
    assert builtin.predict_file(path, None, True, marks) == result


def test_a_short_clips_face_is_detected_once(builtin, real_data, tmp_path, monkeypatch):
    face, _ = portrait(real_data)
    path = save_video(tmp_path / "short.avi", [face] * 5)
    monkeypatch.setattr(predict, "is_still", lambda faces: False)
    detect.find_faces(np.zeros_like(face))  # whatever an earlier test has left
    detected = calls_of(monkeypatch, detect, "_detected")
    assert builtin.predict_file(path, None, False, NO_ANNOTATION)["probabilities"]
    assert len(detected) == 1
