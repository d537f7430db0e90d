"""Writes format_3.tar.xz. It must run on the release that made it, b530db1, and needs ffmpeg and Chromium.

Everything is trained on drawn faces. `expected.json` holds what that release predicted.
"""

import contextlib
import json
import os
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import torch
from playwright.sync_api import sync_playwright

from mer_lightning.io.files import read_csv
from mer_lightning.models.builtin import shipped
from mer_lightning.training import callbacks
from tests import drawn_faces
from tests.stored.make_format_2 import (
    DATA,
    FILES,
    RUN,
    SHIPPED,
    SPOTTING,
    anonymous,
    keep_final_model,
    mer,
    prediction,
    remove_traces_of_this_machine,
    write_finished_run,
    write_sweep,
    write_videos,
)

ARCHIVE = Path(__file__).absolute().with_name("format_3.tar.xz")
FOLDER = Path("/tmp/format_3")
# The commands whose files carry a seal.
SEALING = (
    ("compare", "finished", "--out=sealed/table.csv", "--out=sealed/table.md", "--out=sealed/table.tex"),
    ("compare", "finished", "--out=sealed/table.md", "--figures=sealed/figures"),
    ("bundle", "finished", "--out=sealed/bundle.zip"),
    ("export", "network.ckpt", "--out=sealed/model.onnx"),
    ("spot", "long_t1.mp4", "--cropped", "--traces=sealed/traces.csv"),
)


def write_partial_run(flags, *out):
    """One fold is finished, one is interrupted in its second epoch, and one has not begun."""
    flags = *flags, "--launch.workers=1", "--launch.threads=1", "--launch.checkpoint_seconds=0"
    mer("train", *flags, "--out=whole")
    reseed = callbacks.Reseed.on_train_epoch_start

    def interrupt(self, trainer, model):
        if trainer.default_root_dir.endswith("s2") and trainer.current_epoch == 1:
            raise SystemExit
        reseed(self, trainer, model)

    with mock.patch.object(callbacks.Reseed, "on_train_epoch_start", interrupt), contextlib.suppress(SystemExit):
        mer("train", *flags, *out)
    expected = {"rows": read_csv(Path("whole/predictions.csv")), "prediction": prediction("whole")}
    shutil.rmtree("whole")
    return expected


def write_checkpoints():
    """The fine-tuned one starts from the built-in weights with one body for all, in three values, to be small."""
    mer("train", *RUN, "--final", "--out=final")
    keep_final_model("network")
    coarse = shipped.read()
    weights = coarse["state_dict"]
    for name in [name for name in weights if name.startswith("bodies.")]:
        first = weights["bodies.0." + name.split(".", 2)[2]]
        is_kept = first.ndim < 2 or not name.startswith("bodies.0.")
        weights[name] = first.clone() if is_kept else first.sign() * (first.abs() > first.std()) * first.std()
    torch.save(coarse, "coarse.ckpt")
    mer("train", "--config=finetune", "--model.initial_weights=coarse.ckpt", *DATA, "--final", "--out=final")
    keep_final_model("finetuned")
    Path("coarse.ckpt").unlink()
    return {name: prediction(f"{name}.ckpt") for name in ("network", "finetuned")}


def write_corrected_table():
    """Each video's event is confirmed on its page. Only the second is given a subject."""
    Path("spotted.csv").write_text(mer("spot", "long_t1.mp4", "long_t2.mp4", "--cropped"))
    with sync_playwright() as playwright, Path("corrected.csv").open("wb") as joined:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name in ("long_t1", "long_t2"):
            page.goto(Path(f"{name}.mp4.spot.html").absolute().as_uri())
            page.locator("#events tr[data-event]").first.click()
            page.keyboard.press("Enter")
            if name == "long_t2":
                page.fill("#subject", "t2")
            with page.expect_download() as download:
                page.click("#download")
            joined.write(download.value.path().read_bytes())
    return json.loads(mer("score", "spotted.csv", "--truth=corrected.csv", "--json"))["tp"]


def write_sealed_files():
    for command in SEALING:
        mer(*command)
    figures = sorted(Path("sealed/figures").glob("*.png"), key=lambda path: path.stat().st_size)
    for larger in figures[1:]:
        for path in larger.parent.glob(f"{larger.stem}.*"):
            path.unlink()


if __name__ == "__main__":
    FOLDER.mkdir()
    os.chdir(FOLDER)
    os.environ.update(WANDB_MODE="disabled", MER_CACHE=str(FOLDER / "cache"))
    for name in ("stored_network.py", "stored_helper.py", "sweep.yaml"):
        Path(name).write_text(FILES[name])
    with mock.patch("tests.stored.make_format_2.drawn_faces", drawn_faces):
        write_videos()
    expected = {"checkpoints": write_checkpoints(), "finished": write_finished_run(), "sweep": write_sweep()}
    expected |= {"run": write_partial_run(RUN, "--out=run"), "shipped": write_partial_run(SHIPPED)}
    mer(*SPOTTING, "--out=spotting")
    expected |= {"events": read_csv(Path("spotting/events.csv")), "hits": write_corrected_table()}
    write_sealed_files()
    Path("expected.json").write_text(json.dumps(expected, indent=1))
    remove_traces_of_this_machine()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(".", filter=anonymous)
