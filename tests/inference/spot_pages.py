"""Pages of `mer spot` for made-up events, on videos whose frames tell their own number."""

import csv
import io
from types import SimpleNamespace

import cv2
import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.evaluation.tasks import EMOTION, Units
from mer_lightning.io.folders import numbered_frames
from mer_lightning.io.outputs import Output
from mer_lightning.preprocess.faces.align import usual_eyes
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.report.spot_page import spotting_page
from mer_lightning.video.footage import open_footage

EMOTIONS = ["<b>sad", "happy"]
EVENTS = {(10, 14, 20): "happy", (60, 67, 75): "<b>sad", (100, 104, 110): None}
BITS = 7


def numbered(number):
    """A frame with a stripe for each bit."""
    bits = [255 * (number >> bit & 1) for bit in range(BITS)]
    return cv2.resize(np.array([bits], np.uint8), (120, 144), interpolation=cv2.INTER_NEAREST)


def number_in(file):
    image = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_GRAYSCALE)
    height, width = image.shape
    columns = width / 2 + (np.arange(BITS) - BITS // 2) * height * 120 / 144 / BITS  # a player adds bars at the sides
    return sum(1 << bit for bit, column in enumerate(columns) if image[height // 2, int(column)] > 128)


def shown_frame(page):
    """The number that the pixels on the screen tell."""
    return number_in(page.screenshot(clip=page.locator("#screen").bounding_box()))


def expect_frame(page, number):
    """Waits until the page names this frame, and checks that it is the one on the screen."""
    page.wait_for_selector("#play:enabled")
    page.wait_for_function("number => document.getElementById('frame').value == number", arg=number)
    for _ in range(20):  # after quick seeks, the picture can take a moment to follow
        if shown_frame(page) == number:
            break
        page.wait_for_timeout(100)
    assert shown_frame(page) == number


def write(path, video, events=EVENTS, classes=EMOTIONS, fps=None, footage=None, notes=(), **more):
    """`events` gives the prediction of each onset, apex and offset, which are positions among the frames."""
    files = numbered_frames(video) if video.is_dir() else {}
    clip = Clip("", None, "", None, tuple(files.values()) or video, tuple(files) or None, fps)
    footage = footage or open_footage(clip)
    times = footage.times.tolist()
    face = Face(usual_eyes(144, 120))
    samples = [[Sample(i, times[i], face, None, 1, 0) for i in marks] for marks in events]
    motion = np.random.default_rng(0).uniform(0, 0.002, len(times))
    motion[[apex for _, apex, _ in events]] = 0.012
    scan = SimpleNamespace(
        footage=footage,
        events=[SimpleNamespace(onset=onset, apex=apex, offset=offset) for onset, apex, offset in samples],
        faces=[],
        motion=list(zip(times, motion.tolist(), strict=True)),
    )
    described = [
        {"prediction": answer, "probabilities": answer and dict.fromkeys(classes, 0.5), "strength": 0.012}
        | {"warning": "" if answer else "<i>its face is lost"}
        | more
        for answer in events.values()
    ]
    result = {"file": str(video), "fps": footage.fps, "seconds": times[-1], "classes": classes, "no_face": []}
    task = Units.of_outputs(classes) if classes[0].startswith("au") else EMOTION
    predictor = SimpleNamespace(model=SimpleNamespace(task=task, members=[object()]), path="m")
    Output(path, "spot").write(spotting_page(path, result | {"events": described, "notes": notes}, scan, predictor, {}))
    return path


def row(page, number):
    return page.locator(f"#events [data-event='{number}']")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)
    settle(page)


def enter(page, selector, text):
    page.fill(selector, str(text))
    press(page, "Enter")


def settle(page):
    """Waits until the page has carried out every key that was pressed."""
    page.evaluate("() => new Promise((done) => setTimeout(() => (inTurn(done), setTimeout(done, 3000))))")


def stored(folder, *columns):
    """These columns of the folder's corrected.csv, as one text a row."""
    rows = csv.DictReader(io.StringIO((folder / "corrected.csv").read_text(encoding="utf-8-sig")))
    return [" ".join(one[name] for name in columns or ("onset", "apex", "offset", "label")).strip() for one in rows]
