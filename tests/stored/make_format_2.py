"""Writes format_2.tar.xz. It must run on the release that made it, 7b3ba32, with Python 3.11, and needs ffmpeg.

Everything is trained on drawn faces. `expected.json` holds what that release predicted.
"""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np

from mer_lightning import drawn_faces
from mer_lightning.cli import main
from mer_lightning.io.files import read_csv, write_csv
from mer_lightning.training import callbacks

ARCHIVE = Path(__file__).absolute().with_name("format_2.tar.xz")
FOLDER = Path("/tmp/format_2")
DATA = "--data=Manifest", "--data.root=micro.csv", "--trainer.accelerator=cpu"
SMALL = "--preprocess.align.size=[48,40]", "--preprocess.map.size=[8,8]"
RUN = "--model=stored_network.Net", *DATA, *SMALL, "--trainer.max_epochs=3", "--launch.checkpoint_seconds=0"
SHIPPED = "--config=maps_linear", *DATA, *SMALL, "--trainer.max_epochs=3"
MODELS = {
    "network": ("--model=stored_network.Net", *SMALL),
    "classifier": (
        *("--model=stored_classifier.Net", "--preprocess.inputs=stored_input.Difference", SMALL[0]),
        *("--preprocess.options.gain=0.5", "--trainer.max_epochs=10"),
    ),
    "estimator": ("--model=sklearn.svm.SVC", "--model.C=10", *SMALL),
}
SPOTTING = "evaluate", "network.ckpt", "--task=spotting", "--data.root=long.csv", "--launch.workers=1"
FILES = {
    "stored_network.py": """\
from stored_helper import centred
from torch import nn


class Net(nn.Module):
    def __init__(self, num_classes, width=4):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, width, 3), nn.BatchNorm2d(width), nn.ReLU(), nn.Flatten())
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(width * 6 * 6, num_classes))

    def forward(self, map):
        return self.head(self.features(centred(map)))
""",
    "stored_helper.py": """\
GAIN = 4


def centred(maps):
    return (maps - 0.5) * GAIN
""",
    "stored_input.py": """\
from torch.nn import functional

from mer_lightning.preprocess.inputs import Input


class Difference(Input):
    def __init__(self, gain=1.0):
        self.gain = gain

    def shapes(self, recipe):
        return {"difference": (1, 6, 5)}

    def compute(self, faces, recipe):
        difference = (faces.frames[:, :, -1] - faces.frames[:, :, 0]).abs()
        return {"difference": functional.adaptive_avg_pool2d(difference, (6, 5)) * self.gain}
""",
    "stored_classifier.py": """\
import torch
from torch import nn

from mer_lightning.models import Classifier


class Net(Classifier):
    inputs = ("stored_input.Difference",)

    def __init__(self, width: int = 4, **settings):
        super().__init__(**settings)
        self.save_hyperparameters()
        self.register_buffer("mean", torch.zeros(()))
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(30, width), nn.Tanh(), nn.Linear(width, len(self.classes)))

    def fit_statistics(self, data):
        self.mean.copy_(torch.cat([batch["difference"] for batch in data.batches(data.fold.train)]).mean())

    def forward(self, batch):
        return self.layers(batch["difference"] - self.mean)
""",
    "script.py": """\
import sys

from torch import nn

import mer_lightning as mer

GAIN = 4


class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.head = nn.Linear(3 * 8 * 8, num_classes)

    def forward(self, map):
        return self.head((map.flatten(1) - 0.5) * GAIN)


if __name__ == "__main__":
    if sys.argv[1] == "train":
        small = {"preprocess.align.size": [48, 40], "preprocess.map.size": [8, 8], "trainer.accelerator": "cpu"}
        mer.train(settings={"data.root": "micro.csv", "final": True, **small}, model=Net, out="final")
    else:
        print(mer.predict("micro0.mp4", model="script.ckpt", cropped=True).filter(regex="^p_").iloc[0].to_json())
""",
    "sweep.yaml": """\
method: grid
metric: {name: objective, goal: maximize}
parameters:
  model.lr: {values: [0.001, 0.002, 0.004]}
command: ["${env}", mer, train, --config, maps_linear, --config, "${args_json_file}"]
""",
}


def mer(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(list(map(str, words)))
    return output.getvalue()


def encode(frames, fps, path):
    """Videos are smaller than folders of frames."""
    source = "-f", "rawvideo", "-pix_fmt", "gray", "-s", f"{drawn_faces.WIDTH}x{drawn_faces.HEIGHT}", "-r", str(fps)
    command = ["ffmpeg", "-v", "error", *source, "-i", "-", "-pix_fmt", "yuv420p", "-crf", "16", path]
    subprocess.run(command, input=np.stack(frames).tobytes(), check=True)


def write_videos():
    """Three people's clips, and a longer video of each of two other people, with one expression."""
    rng = np.random.default_rng(0)
    clips = []
    for subject in ("s1", "s2", "s3"):
        face = drawn_faces.draw_face(rng)
        for label, (units, *_) in drawn_faces.EXPRESSIONS.items():
            path = f"micro{len(clips)}.mp4"
            encode(list(drawn_faces.animate(face, dict.fromkeys(units, drawn_faces.pulse(24, 11)), rng)), 100, path)
            clips.append({"path": path, "dataset": "drawn", "subject": subject, "label": label, "apex": 11})
    write_csv(Path("micro.csv"), [clip | {"cropped": True} for clip in clips])
    videos = []
    for subject, unit, label in (("t1", 12, "positive"), ("t2", 4, "negative")):
        path, pulse = f"long_{subject}.mp4", 2 * np.pad(drawn_faces.pulse(13, 6), (30, 32))
        encode(list(drawn_faces.animate(drawn_faces.draw_face(rng), {unit: pulse}, rng)), 30, path)
        videos.append({"path": path, "subject": subject, "onset": 30, "offset": 42, "label": label})
    write_csv(Path("long.csv"), [video | {"kind": "micro", "cropped": True} for video in videos])


def keep_final_model(name):
    shutil.move("final/seed_0/final/model.ckpt", f"{name}.ckpt")
    shutil.rmtree("final")


def prediction(model):
    return json.loads(mer("predict", model, "micro0.mp4", "--cropped", "--json"))[0]["probabilities"]


def write_checkpoints():
    expected = {}
    for name, flags in MODELS.items():
        mer("train", *flags, *DATA, "--final", "--out=final")
        keep_final_model(name)
        expected[name] = prediction(f"{name}.ckpt")
    subprocess.run([sys.executable, "script.py", "train"], check=True)
    keep_final_model("script")
    return expected | {"script": json.loads(subprocess.check_output([sys.executable, "script.py", "predict"]))}


def write_partial_run():
    """One fold is finished, one is interrupted in its second epoch, and one has not begun."""
    mer("train", *RUN, "--out=whole")
    epochs, reseed = iter(range(4, -1, -1)), callbacks.Reseed.on_train_epoch_start

    def interrupt(*arguments):
        if not next(epochs):
            raise SystemExit
        reseed(*arguments)

    with mock.patch.object(callbacks.Reseed, "on_train_epoch_start", interrupt), contextlib.suppress(SystemExit):
        mer("train", *RUN, "--out=run")
    expected = {"rows": read_csv(Path("whole/predictions.csv")), "prediction": prediction("whole")}
    shutil.rmtree("whole")
    return expected


def write_finished_run():
    mer("train", *SHIPPED, "--out=finished")
    return {"rows": read_csv(Path("finished/predictions.csv")), "prediction": prediction("finished")}


def write_sweep():
    """Two of its three trials are finished."""
    flags = *DATA, *SMALL, "--trainer.max_epochs=3", "--keep_weights=false"
    mer("sweep", "sweep.yaml", *flags, "--out=sweep", "--count=2")
    shutil.copytree("sweep", "whole")
    mer("sweep", "sweep.yaml", *flags, "--out=whole")
    (last,) = (path for path in Path("whole").glob("*/") if not Path("sweep", path.name).exists())
    predictions = read_csv(last / "predictions.csv")
    shutil.rmtree("whole")
    return predictions


def write_spotting():
    """One folder is finished, and one is interrupted in its second video."""
    from mer_lightning.inference import spot_videos  # of that release

    mer(*SPOTTING, "--out=spotting")
    spot = spot_videos.spot

    def interrupt(predictor, path, *arguments):
        if path.name == "long_t2.mp4":
            raise SystemExit
        return spot(predictor, path, *arguments)

    with mock.patch.object(spot_videos, "spot", interrupt), contextlib.suppress(SystemExit):
        mer(*SPOTTING, "--out=spotting_partial")
    return read_csv(Path("spotting/events.csv"))


def remove_traces_of_this_machine():
    for log in Path().rglob("log.txt"):
        log.write_text(re.sub(r"started on \S+", "started on host,", log.read_text()))


def anonymous(member):
    member.uname = member.gname = ""
    member.uid = member.gid = 0
    return None if member.name.endswith(("report.html", "/cache", "__pycache__")) else member


if __name__ == "__main__":
    FOLDER.mkdir()
    os.chdir(FOLDER)
    os.environ.update(WANDB_MODE="disabled", MER_CACHE=str(FOLDER / "cache"))
    for name, text in FILES.items():
        Path(name).write_text(text)
    write_videos()
    expected = {"checkpoints": write_checkpoints(), "run": write_partial_run(), "finished": write_finished_run()}
    expected |= {"sweep": write_sweep(), "events": write_spotting()}
    Path("expected.json").write_text(json.dumps(expected, indent=1))
    remove_traces_of_this_machine()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(".", filter=anonymous)
