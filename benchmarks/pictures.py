"""Makes the manual's pictures from drawn faces. The pages are photographed in Chromium."""

import argparse
import runpy
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import Page, sync_playwright

import mer_lightning as mer
from benchmarks.written_in import encode
from mer_lightning.clip import Clip
from mer_lightning.drawn_faces import film, pulse, write_dataset
from mer_lightning.preprocess.compute import faces_of
from mer_lightning.preprocess.motion.flow import optical_flow
from mer_lightning.preprocess.motion.magnify import magnify
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.synthetic.portrait import Portrait

_ROOT = Path(__file__).parents[1]
_FACE = 18  # the seed of the face that is shown
_BLUE, _GREY, _ORANGE = "#dbe7f6", "#eeeeee", "#d95f02"


def preprocessing(out: Path, work: Path) -> None:
    """A faint smile on a head that tilts: as recorded, aligned, magnified, and as flow."""
    rng = np.random.default_rng(_FACE)
    files = []
    for number, face in enumerate(film(Portrait(rng), (6, 12), 0.01 * pulse(31, 15), rng)):
        tilt = cv2.getRotationMatrix2D((50, 60), 0.1 * number, 1)
        files.append(work / f"{number}.png")
        cv2.imwrite(str(files[-1]), cv2.warpAffine(face, tilt, face.shape[::-1], borderMode=cv2.BORDER_REPLICATE))
    recipe = Recipe()
    faces = faces_of(Clip("drawn", None, "", None, tuple(files), fps=100, apex=15, cropped=True), recipe, "window")
    aligned = faces.frames.float()
    magnified = magnify(aligned[None, None], faces.times[None], recipe.magnify)[0, 0]
    flow = optical_flow(magnified[None, :1], magnified[None, -1:], recipe.flow)[0].numpy()

    recorded = np.array([Image.open(file) for file in files[:16]], np.float32)
    stages = {"As recorded": recorded, "Aligned": aligned.numpy(), "Magnified": magnified.numpy()}
    figure = Figure((8, 4.9), layout="constrained")
    above, below = figure.subplots(2, 4, subplot_kw={"xticks": [], "yticks": []})
    for column, (title, frames) in enumerate(stages.items()):
        above[column].set_title(title)
        above[column].imshow(frames[-1], cmap="gray", vmin=0, vmax=255)
        below[column].imshow(frames[-1] - frames[0], cmap="RdBu_r", vmin=-25, vmax=25)
    above[0].set_ylabel("The apex", fontsize=12)
    below[0].set_ylabel("Change since the onset", fontsize=12)
    above[3].set_title("Optical flow")
    above[3].imshow(aligned[0], cmap="gray", vmin=0, vmax=255)
    rows, columns = np.mgrid[4 : flow.shape[1] : 8, 4 : flow.shape[2] : 8]
    above[3].quiver(columns, rows, *flow[:, rows, columns], color=_ORANGE, angles="xy", scale=12, width=0.008)
    below[3].imshow(np.hypot(*flow), cmap="Oranges")
    below[3].set_xlabel("How far it has moved", fontsize=9)
    figure.savefig(out / "preprocessing.png", dpi=100)


def spotting(out: Path, work: Path) -> None:
    """The page of a video in which a drawn face makes five expressions."""
    rng = np.random.default_rng(_FACE)
    portrait = Portrait(rng)
    frames = []
    for units, length in [((4, 9), 13), ((6, 12), 37), ((1, 2, 26), 25), ((12,), 13), ((4, 15), 31)]:
        sizes = np.pad(0.1 * pulse(length, length // 2), 30)
        for face in film(portrait, units, sizes, rng):
            frames.append(cv2.cvtColor(cv2.resize(face, None, fx=2, fy=2), cv2.COLOR_GRAY2RGB))
    encode(work / "interview.mp4", frames, 30)
    mer.spot(work / "interview.mp4", cropped=True, out=work / "spot.html")
    with mer.check(work) as server, _opened(server.url, 1280, 820) as page:
        page.click("#videos a")
        page.wait_for_selector("#play:enabled")
        page.wait_for_timeout(1000)
        page.keyboard.press("Enter")  # confirms it, and goes to the next
        page.wait_for_timeout(2000)
        page.screenshot(path=out / "spotting-page.png")


def ablation(out: Path, work: Path) -> None:
    """The ablation of examples/own_method.py and one run's errors. Training is cut short, so that there are some."""
    example = runpy.run_path(str(_ROOT / "examples/own_method.py"))
    shared = {"data.root": write_dataset(work / "faces", subjects=6, clips=6), "data.cache": work / "cache"}
    shared |= {"protocol.name": "kfold", "protocol.k": 3, "repeats": 2, "trainer.max_epochs": 8, "model.lr": 0.01}
    runs = [
        mer.train(settings=shared | example["FULL"] | change, model=example["FlowAndFace"], out=work / name)
        for name, change in example["CHANGES"].items()
    ]
    mer.compare(*runs, ablation=True, out=work / "report.html")
    with _opened(work / "report.html", 1000, 800) as page:
        table, caption = (page.locator(f"#ablation {part}").first.bounding_box() for part in ("table", "p"))
        height = caption["y"] + caption["height"] - table["y"]
        area = {"x": table["x"] - 10, "y": table["y"] - 10, "width": table["width"] + 20, "height": height + 20}
        page.screenshot(path=out / "ablation.png", clip=area, full_page=True)

    mer.explain(work / "no_onset", out=work / "why.html", clips=3)
    with _opened(work / "why.html", 1100, 800) as page:
        page.screenshot(path=out / "explanation.png", full_page=True)


def architecture(out: Path, work: Path) -> None:
    """The way from a dataset to a table, and from a video to checked events."""
    figure = Figure((10, 4.3), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-0.5, 4.5), ylim=(-0.45, 2.65))
    axes.set_axis_off()
    boxes = {
        "Dataset": (0, 2, "lists clips\nand labels"),
        "Input": (1, 2, "turns aligned faces\ninto tensors"),
        "Splitter": (2, 2, "makes folds, which\nare checked for leaks"),
        "Model": (3, 2, "is trained anew\nin each fold"),
        "Task": (4, 2, "gives the loss\nand the scores"),
        "Run folder": (3, 1, "settings, weights,\npredictions, scores"),
        "Tables and pages": (4, 1, "mer compare,\nexplain, bundle"),
        "Checked events": (0, 0, "a table that\nis a dataset too"),
        "mer check": (1, 0, "a person corrects\nthe events"),
        "Events": (2, 0, "onset, apex, offset\nand class"),
        "mer spot": (3, 0, "with your model,\nor the built-in one"),
        "Videos": (4, 0, "files, or\na camera"),
    }
    for title, (x, y, text) in boxes.items():
        axes.bar(x, 0.62, 0.82, y - 0.31, color=_BLUE if y == 2 else _GREY, edgecolor="#888888", linewidth=0.8)
        axes.text(x, y + 0.15, title, ha="center", va="center", fontsize=11, weight="bold")
        axes.text(x, y - 0.1, text, ha="center", va="center", fontsize=9.5)
    for way in (
        ["Videos", "mer spot", "Events", "mer check", "Checked events", "Dataset"],
        ["Dataset", "Input", "Splitter", "Model", "Run folder", "Tables and pages"],
        ["Task", "Model"],
        ["Run folder", "mer spot"],
    ):
        for start, end in pairwise(way):
            _arrow(axes, np.array(boxes[start][:2]), np.array(boxes[end][:2]))
    axes.text(2, 2.5, "Each blue part can be a class of your own.", ha="center", va="center", fontsize=11)
    figure.savefig(out / "architecture.png", dpi=110)


def _arrow(axes: Axes, start: np.ndarray, end: np.ndarray) -> None:
    """An arrow from the edge of the box at `start` to that of the box at `end`."""
    to_edge = np.sign(end - start) * [0.41, 0.31]
    axes.annotate("", end - to_edge, start + to_edge, arrowprops={"arrowstyle": "-|>", "color": "#333333"})


@contextmanager
def _opened(file: Path | str, width: int, height: int) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": height})
        page.goto(file.as_uri() if isinstance(file, Path) else file)
        yield page


def _shrink(file: Path) -> None:
    """Stores a picture with a palette, at about a third of the size."""
    picture = Image.open(file)
    if picture.mode != "P":
        picture.convert("RGB").quantize(dither=Image.Dither.NONE).save(file, optimize=True)


if __name__ == "__main__":
    makers = {make.__name__: make for make in (preprocessing, spotting, ablation, architecture)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pictures", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=makers, default=list(makers), help="the pictures to make")
    parser.add_argument("--out", type=Path, default=_ROOT / "docs/pictures", help="their folder")
    given = parser.parse_args()

    torch.set_num_threads(1)
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        with tempfile.TemporaryDirectory(prefix="mer-") as work:
            makers[name](given.out, Path(work))
    for file in given.out.glob("*.png"):
        _shrink(file)
