"""Writes format_1.tar.xz. It must run on the release that made it, c98e065, and needs ffmpeg and MER_TEST_DATA.

Everything is trained on drawn faces. `expected.json` holds what that release predicted, also for one real video.
"""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from unittest import mock

import torch

from mer_lightning import drawn_faces
from mer_lightning.cli import main
from mer_lightning.experiment import callbacks
from mer_lightning.files import read_csv, write_csv
from mer_lightning.inference.predict import Predictor, load_model
from mer_lightning.preprocess.prepare import compute_inputs

ARCHIVE = Path(__file__).absolute().with_name("format_1.tar.xz")
FOLDER = Path("/tmp/format_1")
DATA = "--data=Manifest", "--data.root=micro.csv", "--trainer.accelerator=cpu"
SMALL = "--source.root=macro.csv", "--preprocess.align.size=[24,20]", "--preprocess.video_size=[8,8]"
INCEPTION = "--model.pretrained=null", "--model.size=107", "--trainer.max_epochs=1"
MODELS = {
    "ds3dcnn": ("--config=demo", *SMALL),
    "ds3dcnn_paper": ("--config=paper/ds3dcnn_smic", "--source=Manifest", *SMALL, "--trainer.max_epochs=10"),
    "linear": ("--config=maps_linear",),
    "ststnet": ("--config=maps_ststnet",),
    "map_svm": ("--config=maps_best", "--model.noise=[1]", "--model.steps=5"),
    "inception": ("--config=inception_fer2013_cpu", "--protocol.name=loso", *INCEPTION),
    "swarm": ("--config=swarm_samm", "--preprocess.align.size=[48,48]", "--preprocess.window.frames=8", *INCEPTION),
}
SMALLEST = "--preprocess.align.size=[16,16]", "--preprocess.video_size=[5,5]", "--preprocess.flow.step=3"
RUN = "--config=demo", *DATA, *SMALL, *SMALLEST, "--trainer.max_epochs=3", "--launch.checkpoint_seconds=0"
SWEEP = """\
method: grid
metric: {name: objective, goal: maximize}
parameters:
  model.lr: {values: [0.001, 0.002, 0.004]}
command: ["${env}", mer, train, --config, maps_linear, --config, "${args_json_file}"]
"""


def mer(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(list(map(str, words)))
    return output.getvalue()


def write_clips():
    """Videos, which are smaller than folders of frames, and one such folder."""
    for name, subjects in (("micro", 3), ("macro", 1)):
        table = read_csv(drawn_faces.write_dataset(Path("drawn", name), subjects, 3, macro=name == "macro"))
        for number, row in enumerate(table):
            frames, row["path"] = f"drawn/{name}/{row['path']}/%03d.png", f"{name}{number}.mp4"
            encoding = "-pix_fmt", "yuv420p", "-crf", "12"
            subprocess.run(
                ["ffmpeg", "-v", "error", "-r", row["fps"], "-i", frames, *encoding, row["path"]], check=True
            )
        write_csv(Path(f"{name}.csv"), table)
    Path("frames").mkdir()
    for frame in sorted(Path("drawn/micro/s2/clip1").iterdir())[::3]:
        shutil.copy(frame, "frames")
    shutil.rmtree("drawn")


def shrink(path):
    """Makes each large tensor overlapping views of a few numbers, which a checkpoint stores only once."""
    checkpoint, pool = torch.load(path), torch.randn(40_000, generator=torch.Generator().manual_seed(0)) / 30
    state = checkpoint["state_dict"]
    for name, tensor in state.items():
        if tensor.numel() > 12_000:
            state[name] = pool.as_strided(tensor.shape, (1, 5, 3, 1)[: tensor.ndim])
    torch.save(checkpoint, path)
    if any(name.startswith("network.") for name in state):
        state |= {name: tensor.half() for name, tensor in batch_statistics(path).items() if "running" in name}
        state |= {name: pool[: len(state[name])] + name.endswith("weight") for name in state if affine(name)}
        torch.save(checkpoint, path)


def affine(name):
    return name.endswith(("bn.weight", "bn.bias"))


def batch_statistics(path):
    """Inception's for the new weights; without them its output would not depend on its input."""
    model, predictor = load_model(path), Predictor(path)
    faces = [predictor.faces(predictor.open(Path(f"micro{i}.mp4"), cropped=True)[0])[0] for i in range(9)]
    for module in model.modules():
        module.momentum = 1.0
    with torch.no_grad():
        model.train()(compute_inputs(predictor.recipe, faces, predictor.device))
    return model.state_dict()


def write_checkpoints():
    real, expected = Path(os.environ["MER_TEST_DATA"], "videos/single_face.mp4"), {}
    for name, flags in MODELS.items():
        mer("train", *flags, *DATA, "--final", "--out=final")
        shrink(path := Path(shutil.move("final/seed_0/final/model.ckpt", f"{name}.ckpt")))
        shutil.rmtree("final")
        clips = {
            "video": ("micro0.mp4", "--cropped"),
            "frames": ("frames", "--cropped", "--fps=100", "--apex=12"),
            "real": (real, "--apex=25"),
        }
        expected[name] = {key: json.loads(mer("predict", path, *words, "--json"))[0] for key, words in clips.items()}
        for result in expected[name].values():
            del result["file"]
    return expected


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
    predictions = read_csv(Path("whole/predictions.csv"))
    shutil.rmtree("whole")
    return predictions


def write_sweep():
    """Two of its three trials are finished."""
    Path("sweep.yaml").write_text(SWEEP)
    mer("sweep", "sweep.yaml", *DATA, "--keep_weights=false", "--out=sweep", "--count=2")
    shutil.copytree("sweep", "whole")
    mer("sweep", "sweep.yaml", *DATA, "--keep_weights=false", "--out=whole")
    (last,) = (path for path in Path("whole").glob("*/") if not Path("sweep", path.name).exists())
    predictions = read_csv(last / "predictions.csv")
    shutil.rmtree("whole")
    return predictions


def anonymous(member):
    member.uname = member.gname = ""
    return None if member.name.endswith(("report.html", "/cache")) else member


if __name__ == "__main__":
    FOLDER.mkdir()
    os.chdir(FOLDER)
    os.environ.update(WANDB_MODE="disabled", MER_CACHE=str(FOLDER / "cache"))
    write_clips()
    expected = {"checkpoints": write_checkpoints(), "run": write_partial_run(), "sweep": write_sweep()}
    Path("expected.json").write_text(json.dumps(expected, indent=1))
    for log in Path().rglob("log.txt"):
        log.write_text(re.sub(r"started on \S+", "started on host,", log.read_text()))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(".", filter=anonymous)
