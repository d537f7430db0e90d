"""Spotting in recorded videos, several at once, and writing their pages, traces and ELAN files."""

from __future__ import annotations

import csv
import errno
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.inference import check_fps, refuse_folder_of_videos
from mer_lightning.api.scope import PathLike, as_path
from mer_lightning.errors import UnusableClip, UserError, require
from mer_lightning.inference.stored import Spotted, Store
from mer_lightning.io.files import as_cell, file_hash, from_cell
from mer_lightning.io.outputs import DefaultPage, Output, check_all
from mer_lightning.io.sheets import SUFFIXES
from mer_lightning.progress import bar, log
from mer_lightning.readers import elan
from mer_lightning.readers.unlabelled import read_videos

if TYPE_CHECKING:
    import numpy as np

    from mer_lightning.inference.predict import Predictor
    from mer_lightning.inference.scan import Trace


@dataclass(frozen=True)
class Spotting:
    """The videos to spot, how to read them, and what to write.

    Attributes:
        videos: The videos, each with its subject, which is empty unless the user has given it.
        is_list: The videos were given as a list. A bad one then spoils only itself, and `page` lists their pages.
        elan: A folder for a file of each video.
        landmarks: Whether traces have the head's pose and the blendshapes, or the Face Landmarker's file.
    """

    videos: Mapping[Path, str]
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
        first_eaf = _eaf_of(next(iter(self.videos)), self.elan) if self.elan else None
        check_all(filter(None, (self.page, self.traces, first_eaf)))
        self.refuse_losing_traces()

    def refuse_losing_traces(self) -> None:
        """Refuses to replace traces of a video that is not spotted now."""
        if not (self.traces and self.traces.path.is_file()):
            return
        with self.traces.path.open(encoding="utf-8", errors="replace", newline="") as file:
            stored = {from_cell(row.get("video") or "") for row in csv.DictReader(file)}
        now = {os.path.realpath(str(video).encode(errors="backslashreplace").decode()) for video in self.videos}
        for video in sorted(stored):
            require(
                os.path.realpath(video) in now,
                f"{self.traces.path} has the traces of {video}, which would be lost. Name that video too, or choose "
                "another --traces. A video that was spotted here before takes no time.",
            )

    def page_of(self, video: Path) -> Output | None:
        return DefaultPage.about(video, "spot", self.page.path.parent) if self.page and self.is_list else self.page


def list_videos(given: PathLike | Iterable[PathLike]) -> tuple[dict[Path, str], bool]:
    """Returns the videos with their subjects, each once, and whether they came as a list or a table."""
    is_one = isinstance(given, str | os.PathLike)
    paths = [as_path(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]
    videos: dict[str, tuple[Path, str]] = {}
    for path in paths:
        is_table = path.suffix.lower() in SUFFIXES and not path.is_dir()
        is_one &= not is_table
        for video, subject in read_videos(path) if is_table else [(path, "")]:
            if (place := os.path.realpath(video)) in videos:
                log.warning("%s is named twice, and is spotted once.", video)
            videos.setdefault(place, (video, subject))
    return dict(videos.values()), not is_one


def spot_files(
    predictor: Predictor, spotting: Spotting, keep: Callable[[str, dict[str, np.ndarray]], None] | None = None
) -> list[dict[str, Any]]:
    """Spots the videos and writes their files. It does the work of `spot`, `traces` and `mer spot`.

    Returns each video's events or `error`, as `mer spot --json` prints them. `keep` is called with each video's trace.
    """
    from mer_lightning.inference.scan import Trace, make_rows, trace_columns
    from mer_lightning.preprocess.threads import side_by_side, usable_cores
    from mer_lightning.report.spot_list import list_page, read_pages

    videos = list(spotting.videos)
    landmarker = _landmarker(spotting.landmarks)
    new_trace = partial(Trace, classes=predictor.classes, by_appearance=predictor.is_builtin, landmarker=landmarker)
    store = _open_store(predictor, spotting)
    work = partial(_spot, predictor, spotting, new_trace if spotting.traces or keep else None, store)
    corrected = _corrected_in(spotting.elan) if spotting.elan else {}
    results = []
    with ExitStack() as stack:
        found = stack.enter_context(side_by_side(work, videos, predictor.device, usable_cores()))
        advance = stack.enter_context(bar("Videos", len(videos), is_shown=len(videos) > 1))
        if spotting.traces:
            columns = ["video", *trace_columns(predictor.classes, bool(spotting.landmarks))]
            write_rows = stack.enter_context(spotting.traces.table(columns))
        for video, spotted in zip(videos, found, strict=True):
            if spotted.is_reused:
                log.info("%s was spotted before, with the same model and options.", video)
            result = _write_files(video, spotted, spotting, corrected)
            results.append(result)
            _report(result, spotting.is_list)
            if spotted.trace and spotting.traces:
                write_rows([as_cell(str(video)), *row] for row in make_rows(spotted.trace))
            if spotted.trace and keep:
                keep(str(video), spotted.trace)
            advance()
        if all("error" in result for result in results):
            raise UnusableClip(failures(results))
        spotting.refuse_losing_traces()  # which another command may have written meanwhile
    if spotting.page and spotting.is_list:
        summaries = [video.summarise(video.data["events"]) for video in read_pages(spotting.page.path.parent)]
        failed = [result for result in results if "error" in result]
        log.info("List of the videos: %s", spotting.page.write(list_page(summaries, failed)))
    return results


def list_events(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        event | {"video": result["file"], "subject": result.get("subject")}
        for result in results
        for event in result.get("events", ())
    ]


def failures(results: Sequence[dict[str, Any]]) -> str:
    """Names the videos that have failed, if there are any."""
    failed = [f"\n  {result['file']}: {result['error']}" for result in results if "error" in result]
    return f"{len(failed)} of {len(results)} videos could not be read:{''.join(failed)}" if failed else ""


def _landmarker(landmarks: bool | PathLike) -> Path | None:
    from mer_lightning.preprocess.faces.landmarker import landmarker_file

    if isinstance(landmarks, bool):
        return landmarker_file() if landmarks else None
    require(as_path(landmarks).is_file(), f"The Face Landmarker's file {landmarks} is not here.")
    return landmarker_file(os.fspath(landmarks))


def _open_store(predictor: Predictor, spotting: Spotting) -> Store | None:
    """Returns where a list's results are kept as they come. Nobody can tell whether the user's own code has changed."""
    from mer_lightning.models.loading import checkpoints_in
    from mer_lightning.preprocess.spotting.scanner import REVISION

    output = spotting.page or spotting.traces
    if not (output and spotting.is_list) or predictor.model.has_users_code:
        return None
    files = [*checkpoints_in(predictor.path), *map(Path, filter(None, [predictor.recipe.align.yunet]))]
    model = version("mer-lightning"), REVISION, str(predictor.path), [file_hash(file).hex() for file in files]
    options = spotting.fps, spotting.cropped, predictor.face, str(spotting.landmarks)
    folder = output.path.parent.absolute()
    return Store(folder, [model, options, str(folder), bool(spotting.page), bool(spotting.traces)])


def _spot(
    predictor: Predictor, spotting: Spotting, new_trace: Callable[..., Trace] | None, store: Store | None, video: Path
) -> Spotted:
    """Does a worker's part for one video. Only the parent chooses the files' names, so that none is taken twice."""
    from mer_lightning.inference.spot import spot
    from mer_lightning.report.spot_page import spotting_page

    page, subject = spotting.page_of(video), spotting.videos[video]
    try:
        refuse_folder_of_videos(video)
        key = store.make_key(video, subject) if store and video.exists() else ""
        if store and (stored := store.read(video, key)):
            return stored
        result, scan = spot(predictor, video, spotting.cropped, spotting.fps, new_trace)
        result |= {"subject": subject} if subject else {}
        fps = result["fps"] if video.is_dir() else spotting.fps
        options = ({"cropped": "true"} if spotting.cropped else {}) | ({"fps": f"{fps:g}"} if fps else {})
        html = spotting_page(page.path, result, scan, predictor, options) if page else ""
    except (UnusableClip, OSError, ValueError) as error:
        if not spotting.is_list:
            raise
        return Spotted({"file": str(video), "error": str(error)})
    if scan.trace:
        scan.trace.finish(result["events"])
    spotted = Spotted(result, html, scan.trace.columns() if scan.trace else {})
    if store:
        store.write(video, key, spotted)
    return spotted


def _write_files(video: Path, spotted: Spotted, spotting: Spotting, corrected: dict[Path, Path]) -> dict[str, Any]:
    """Writes a video's page and ELAN file, and returns its result, with an `error` if that has failed."""
    try:
        if spotted.page and (page := spotting.page_of(video)):
            log.info("Page: %s", page.write(spotted.page))
        if spotting.elan and "error" not in spotted.result:
            _write_eaf(video, spotting.elan, spotted.result, corrected)
    except (UserError, OSError) as error:
        if not spotting.is_list or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        return spotted.result | {"error": str(error)}
    return spotted.result


def _report(result: dict[str, Any], is_one_of_many: bool) -> None:
    if "error" in result:
        log.error("%(file)s: %(error)s.", result)
        return
    for stretch in result["no_face"]:
        absence = "No face from {start:.2f} s to {end:.2f} s (frames {first} to {last}).".format(**stretch)
        log.warning("%s", f"{result['file']}: {absence}" if is_one_of_many else absence)
    for note in result["notes"]:
        log.warning("%s: %s.", result["file"], note)


def _eaf_of(video: Path, folder: Path) -> Output:
    return DefaultPage.about(video, "spot", folder, f"{video.stem}.eaf")


def _eaf_text(video: Path, folder: Path, result: dict[str, Any]) -> str:
    """Returns a video's events as the text of an ELAN file.

    The times are a player's, whatever `fps` says. They are rounded up, or the player would show the frame before.
    """
    from mer_lightning.video.decoding import Video

    times = Video(video).times
    annotations = []
    for event in result["events"]:
        start, end = (math.ceil(round(1000 * times[event[mark]], 3)) for mark in ("onset", "offset"))
        texts = (event.get(name) or "" for name in ("prediction", "units", "warning"))
        annotations.append(elan.Annotation(start, max(end, start + 1), *texts))
    return elan.eaf_text(video, folder, annotations, result.get("subject", ""))


def _corrected_in(folder: Path) -> dict[Path, Path]:
    """Finds the folder's ELAN files that a person has made or edited, and returns them by their videos."""
    files = {}
    for path in elan.eaf_files(folder):
        if Output(path, "spot").obstacle():
            with suppress(UserError):
                files[elan.video_of(path).resolve()] = path
    return files


def _write_eaf(video: Path, folder: Path, result: dict[str, Any], corrected: dict[Path, Path]) -> None:
    if video.is_dir():
        log.warning("%s is a folder of frames, which ELAN cannot play, so it gets no .eaf file.", video)
    elif kept := corrected.get(video.resolve()):
        log.warning("%s holds a person's work on %s, so it is left alone. Move it to get a new one.", kept, video)
    else:
        log.info("ELAN: %s", _eaf_of(video, folder).write(_eaf_text(video, folder, result)))
