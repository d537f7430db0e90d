import csv
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
import torch

from mer_lightning.config.layers import from_flags
from mer_lightning.preprocess.inputs import FaceBatch
from mer_lightning.preprocess.motion.magnify import magnify
from mer_lightning.runs.configure import configure

ROOT = Path(__file__).parents[1]
MER = [str(Path(sys.executable).with_name("mer"))]


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in table for key in row)))
        writer.writeheader()
        writer.writerows(table)
    return path


def weights(fold):
    return torch.load(fold / "model.ckpt", weights_only=True)["state_dict"]


def texture(height, width, sigma=2.0, seed=0):
    """Smooth noise from about 40 to 215, as float32."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((height, width), np.float32), (0, 0), sigma)
    return 128 + noise * (25 / noise.std())


def shifted(image, dx, dy):
    """An exact sub-pixel shift, by Fourier phase, of a picture taken as periodic."""
    fy, fx = np.fft.fftfreq(image.shape[0])[:, None], np.fft.fftfreq(image.shape[1])
    return np.fft.ifft2(np.fft.fft2(image) * np.exp(-2j * np.pi * (fx * dx + fy * dy))).real.astype(np.float32)


def save_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    return path


def save_video(path, frames, fps=30):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = list(frames)
    codec = cv2.VideoWriter_fourcc(*("FFV1" if path.suffix == ".avi" else "mp4v"))
    writer = cv2.VideoWriter(str(path), codec, fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def program(name):
    """The path of an optional program, such as ffmpeg. Without it, the test is skipped."""
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def _words(command):
    """A bare name is an optional program. One given by its path, as `mer` and Python are, must be there."""
    first, *others = map(str, command)
    return [program(first) if first == Path(first).name else first, *others]


def run(*command, timeout=400, **options):
    result = subprocess.run(_words(command), capture_output=True, text=True, timeout=timeout, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@contextmanager
def background(*command, **options):
    process = subprocess.Popen(_words(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()
        process.communicate()


def wait_for(condition, process=None, seconds=240, every=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert process is None or process.poll() is None, process.communicate()[0].decode()
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return result


def ffmpeg(*words):
    run("ffmpeg", "-v", "error", "-y", *words)
    return Path(words[-1])


def portrait(real_data, number=0):
    """A real face (H, W), and its makers' marks of the pupils (2, 2)."""
    name, *marks = rows(real_data / "portraits/eyes.csv")[number].values()
    return cv2.imread(str(real_data / "portraits" / name), 0), np.array(marks, float).reshape(2, 2)


def parse(flags):
    """The Config that `mer train` makes of them."""
    return configure(from_flags(flags))


def model_inputs(recipe, frames, times, positions):
    """The second stage alone, on the frames' device."""
    frames = magnify(frames, times, recipe.magnify) if recipe.magnify else frames
    return recipe.parts[0].compute(FaceBatch(frames, times, positions), recipe)
