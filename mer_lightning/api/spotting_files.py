"""Spotting in recorded videos, several at once, and writing their pages, traces and ELAN files."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.arguments import PathLike, as_path
from mer_lightning.api.inference import check_fps, refuse_folder_of_videos
from mer_lightning.errors import UnusableClip, UserError, require
from mer_lightning.io.files import as_cell
from mer_lightning.io.layout import BUILTIN
from mer_lightning.io.outputs import DefaultPage, Output, check_all
from mer_lightning.progress import bar, log
from mer_lightning.readers import elan

if TYPE_CHECKING:
    from mer_lightning.inference.predict import Predictor
    from mer_lightning.inference.trace import Trace


@dataclass(frozen=True)
class Spotting:
    """The videos to spot, how to read them, and what to write.

    Attributes:
        is_list: The videos were given as a list. A bad one then spoils only itself, and `page` lists their pages.
        elan: A folder for a file of each video.
        landmarks: Whether traces have the head's pose and the blendshapes, or the Face Landmarker's file.
    """

    videos: Sequence[Path]
    is_list: bool
    fps: float | None = None
    cropped: bool = False
    page: Output | None = None
    traces: Output | None = None
    elan: Path | None = None
    landmarks: bool | PathLike = False

    def check(self) -> None:
        """Refuses, before any video is read, the outputs that could not be written."""
        require(self.videos, "Name at least one video.")
        check_fps(self.fps)
        if self.page:
            path = self.page.path
            require(path.suffix == ".html", f"--out {path} must end in .html. The table goes to standard output.")
        if self.traces:
            require(self.traces.path.suffix == ".csv", f"--traces {self.traces.path} must end in .csv.")
        first_eaf = _eaf_of(self.videos[0], self.elan) if self.elan else None
        check_all(filter(None, (self.page, self.traces, first_eaf)))

    def page_of(self, video: Path) -> Output | None:
        return DefaultPage.about(video, "spot", self.page.path.parent) if self.page and self.is_list else self.page


@dataclass(frozen=True)
class _Spotted:
    """A worker's results for one video.

    Only the parent process chooses the files' names, so that none is taken twice.
    """

    result: dict[str, Any]
    trace: Trace | None = None
    page: str = ""
    eaf: str = ""


def spot_files(
    predictor: Predictor, spotting: Spotting, keep: Callable[[str, Trace], None] | None = None
) -> list[dict[str, Any]]:
    """Spots the videos and writes their files. It does the work of `spot`, `traces` and `mer spot`.

    Returns each video's events or `error`, as `mer spot --json` prints them. `keep` is called with each video's trace.
    """
    from mer_lightning.inference.trace import Trace, trace_columns
    from mer_lightning.preprocess.side_by_side import side_by_side, usable_cores
    from mer_lightning.report.spot_list import list_page

    videos = _each_once(spotting.videos)
    is_builtin = str(predictor.path) == BUILTIN
    landmarker = _landmarker(spotting.landmarks)
    new_trace = partial(Trace, classes=predictor.classes, by_appearance=is_builtin, landmarker=landmarker)
    work = partial(_spot, predictor, spotting, new_trace if spotting.traces or keep else None)
    corrected = _corrected_in(spotting.elan) if spotting.elan else {}
    results = []
    pages = []
    with ExitStack() as stack:
        found = stack.enter_context(side_by_side(work, videos, predictor.device, usable_cores()))
        advance = stack.enter_context(bar("Videos", len(videos), is_shown=len(videos) > 1))
        if spotting.traces:
            columns = ["video", *trace_columns(predictor.classes, bool(spotting.landmarks))]
            write_rows = stack.enter_context(spotting.traces.table(columns))
        for video, spotted in zip(videos, found, strict=True):
            results.append(spotted.result)
            _report(spotted.result, spotting.is_list)
            pages.append(_write_page(spotting.page_of(video), spotted.page))
            if spotting.elan and "error" not in spotted.result:
                _write_eaf(video, spotting.elan, spotted.eaf, corrected)
            if spotted.trace and spotting.traces:
                write_rows([as_cell(str(video)), *row] for row in spotted.trace.rows())
            if spotted.trace and keep:
                keep(str(video), spotted.trace)
            advance()
        if all("error" in result for result in results):
            raise UnusableClip(failures(results))
    if spotting.page and spotting.is_list:
        log.info("List of the videos: %s", spotting.page.write(list_page(results, pages, predictor.path)))
    return results


def failures(results: Sequence[dict[str, Any]]) -> str:
    """Names the videos that could not be read, if there are any."""
    failed = [f"\n  {result['file']}: {result['error']}" for result in results if "error" in result]
    return f"{len(failed)} of {len(results)} videos could not be read:{''.join(failed)}" if failed else ""


def default_list_page(videos: Sequence[Path]) -> Output:
    """Returns the page `index.spot.html` in the current folder, which is renewed only for videos of the same folder."""
    folder = os.path.commonpath([video.resolve().parent for video in videos])
    return DefaultPage.about(Path(folder), "spot", name="index.spot.html")


def _each_once(videos: Sequence[Path]) -> list[Path]:
    first: dict[str, Path] = {}
    for video in videos:
        if (place := os.path.realpath(video)) in first:
            log.warning("%s is named twice, and is spotted once.", video)
        first.setdefault(place, video)
    return list(first.values())


def _landmarker(landmarks: bool | PathLike) -> Path | None:
    from mer_lightning.preprocess.faces.landmarker import landmarker_file

    if isinstance(landmarks, bool):
        return landmarker_file() if landmarks else None
    require(as_path(landmarks).is_file(), f"The Face Landmarker's file {landmarks} is not here.")
    return landmarker_file(os.fspath(landmarks))


def _spot(predictor: Predictor, spotting: Spotting, new_trace: Callable[..., Trace] | None, video: Path) -> _Spotted:
    from mer_lightning.inference.spot import spot
    from mer_lightning.report.spot_page import spotting_page

    page = spotting.page_of(video)
    try:
        refuse_folder_of_videos(video)
        result, scan = spot(predictor, video, spotting.cropped, spotting.fps, new_trace)
        html = spotting_page(page.path, result, scan, predictor) if page else ""
    except (UnusableClip, OSError) as error:
        if not spotting.is_list:
            raise
        return _Spotted({"file": str(video), "error": str(error)})
    if scan.trace:
        scan.trace.finish(result["events"])
    eaf = _eaf_text(video, spotting.elan, result["events"]) if spotting.elan and not video.is_dir() else ""
    return _Spotted(result, scan.trace, html, eaf)


def _report(result: dict[str, Any], is_one_of_many: bool) -> None:
    if "error" in result:
        log.error("%(file)s: %(error)s.", result)
        return
    for stretch in result["no_face"]:
        absence = "No face from {start:.2f} s to {end:.2f} s (frames {first} to {last}).".format(**stretch)
        log.warning("%s", f"{result['file']}: {absence}" if is_one_of_many else absence)
    for note in result["notes"]:
        log.warning("%s: %s.", result["file"], note)


def _write_page(page: Output | None, html: str) -> Path | None:
    if not (page and html):
        return None
    path = page.write(html)
    log.info("Page: %s", path)
    return path


def _eaf_of(video: Path, folder: Path) -> Output:
    return DefaultPage.about(video, "spot", folder, f"{video.stem}.eaf")


def _eaf_text(video: Path, folder: Path, events: Sequence[dict[str, Any]]) -> str:
    """Returns a video's events as the text of an ELAN file.

    The times are a player's, whatever `fps` says. They are rounded up, or the player would show the frame before.
    """
    from mer_lightning.video.decoding import Video

    times = Video(video).times
    annotations = []
    for event in events:
        start, end = (math.ceil(round(1000 * times[event[mark]], 3)) for mark in ("onset", "offset"))
        texts = (event.get(name) or "" for name in ("prediction", "units", "warning"))
        annotations.append(elan.Annotation(start, max(end, start + 1), *texts))
    return elan.eaf_text(video, folder, annotations)


def _corrected_in(folder: Path) -> dict[Path, Path]:
    """Finds the folder's ELAN files that a person has made or edited, and returns them by their videos."""
    files = {}
    for path in elan.eaf_files(folder):
        if Output(path, "spot").obstacle():
            with suppress(UserError):
                files[elan.video_of(path).resolve()] = path
    return files


def _write_eaf(video: Path, folder: Path, text: str, corrected: dict[Path, Path]) -> None:
    if not text:
        log.warning("%s is a folder of frames, which ELAN cannot play, so it gets no .eaf file.", video)
    elif kept := corrected.get(video.resolve()):
        log.warning("%s holds a person's work on %s, so it is left alone. Move it to get a new one.", kept, video)
    else:
        log.info("ELAN: %s", _eaf_of(video, folder).write(text))
