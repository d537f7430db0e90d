"""The functions `spot`, `traces`, `spot_live` and `check`."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.inference import as_table, check_fps, load_predictor, refuse_folder_of_videos
from mer_lightning.api.scope import PathLike, as_path, computing, reading
from mer_lightning.api.spotting_files import Spotting, list_events, list_videos, spot_files
from mer_lightning.errors import require, require_setting
from mer_lightning.io.layout import BUILTIN
from mer_lightning.io.outputs import Output
from mer_lightning.progress import log
from mer_lightning.video.backlog import Session

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from mer_lightning.inference.predict import Predictor
    from mer_lightning.preprocess.spotting.follow import Sample
    from mer_lightning.report.serving import Server
    from mer_lightning.video.frames import Frame

Events = Generator[dict[str, Any], None, None]


def spot(
    video: PathLike | Iterable[PathLike],
    model: PathLike = BUILTIN,
    *,
    fps: float | None = None,
    cropped: bool = False,
    face: str | None = None,
    yunet: PathLike | None = None,
    out: PathLike | None = None,
    traces: PathLike | None = None,
    landmarks: bool | PathLike = False,
    elan: PathLike | None = None,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Finds and classifies the expressions in long videos.

    Args:
        video: A video or a folder of frames; or a list of them, which are shared among the cores; or a table with the
            columns video and subject.
        model: A run, whose models are averaged, or one checkpoint; by default the built-in model.
        fps: The rate at which the frames were taken, if it is not the file's own.
        cropped: Whether the frames show only the face, so that it need not be detected.
        face: Whom to follow: `left`, `right`, or a point of the face as `X,Y` in pixels; by default the largest.
        yunet: The ONNX file of the face detector YuNet, to use in place of the default detector.
        out: An .html page to write. For a list, it lists the videos, and their own pages are written beside it.
        traces: A .csv file to write, with the table that the function `traces` returns.
        landmarks: Whether that table also has the head's pose and the blendshapes; see `traces`.
        elan: A folder, in which each video gets an .eaf file for the annotation tool ELAN.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        A row for each event, with its `onset`, `apex` and `offset` frames, its `start`, `time` and `end` in seconds,
        `prediction`, a `p_<class>` for each class, `kind`, `units`, `warning` and `video`. `attrs` has the `notes`, and
        the stretches with `no_face`. For a list, both are by video, as are the `errors` of the videos that could not be
        read. A trained spotter gives a `confidence` in place of the classes' probabilities.

    Raises:
        UnusableClip: If no video can be read.
        UserError: If the model cannot be loaded, or a file of yours would be replaced.

    Example:
        >>> import mer_lightning as mer
        >>> events = mer.spot(["anna.mp4", "ben.mp4"], out="pages/index.html")
        >>> counts = events.groupby("video").size()
    """
    require_setting(traces or not landmarks, "Landmarks go into the traces. Name a file for those in traces=.")
    spotting = Spotting(
        *list_videos(video),
        fps,
        cropped,
        page=Output(as_path(out), "spot") if out else None,
        traces=Output(as_path(traces), "traces") if traces else None,
        elan=as_path(elan) if elan else None,
        landmarks=landmarks,
    )
    with computing(trust_code):
        spotting.check()
        predictor = load_predictor(model, yunet, face)
        results = spot_files(predictor, spotting)
    table = as_table(list_events(results), event_columns(predictor, spotting))
    table.attrs = _remarks(results, spotting.is_list)
    return table


def traces(
    videos: PathLike | Iterable[PathLike],
    model: PathLike = BUILTIN,
    *,
    landmarks: bool | PathLike = False,
    fps: float | None = None,
    cropped: bool = False,
    face: str | None = None,
    yunet: PathLike | None = None,
) -> pd.DataFrame:
    """Measures the face in every frame of one or more videos.

    Args:
        videos: A video or a folder of frames, or a list of them.
        model: A run, whose models are averaged, or one checkpoint; by default the built-in model.
        landmarks: Whether to add the head's `pitch`, `yaw` and `roll` in degrees, and 52 blendshapes, from Google's
            Face Landmarker. Its file is fetched when first needed, unless its path is given here.
        fps: The rate at which the frames were taken, if it is not the file's own.
        cropped: Whether the frames show only the face, so that it need not be detected.
        face: Whom to follow: `left`, `right`, or a point of the face as `X,Y` in pixels; by default the largest.
        yunet: The ONNX file of the face detector YuNet, to use in place of the default detector.

    Returns:
        A row for each frame, with `video`, `frame`, `time` in seconds, whether the `face` is seen, its `motion` in
        units of the distance between the eyes, and a `p_<class>` for each class. What is not known is NaN. `attrs` has
        the same remarks as that of `spot`.

    Raises:
        UnusableClip: If no video can be read.

    Example:
        >>> import mer_lightning as mer
        >>> axes = mer.traces("anna.mp4").plot(x="time", y=["motion", "p_positive"])
    """
    import pandas as pd

    tables = []

    def keep(video: str, trace: dict[str, np.ndarray]) -> None:
        tables.append(pd.DataFrame({"video": video, **trace}))

    spotting = Spotting(*list_videos(videos), fps, cropped, landmarks=landmarks)
    with computing():
        spotting.check()
        results = spot_files(load_predictor(model, yunet, face), spotting, keep)
    table = pd.concat(tables, ignore_index=True)
    table.attrs = _remarks(results, spotting.is_list)
    return table


def _remarks(results: list[dict[str, Any]], is_list: bool) -> dict[Any, Any]:
    if not is_list:
        return {name: results[0][name] for name in ("notes", "no_face")}
    keys = {"notes": "notes", "no_face": "no_face", "errors": "error"}
    return {name: {one["file"]: one[key] for one in results if key in one} for name, key in keys.items()}


def event_columns(predictor: Predictor, spotting: Spotting) -> list[str]:
    chances = ["confidence"] if predictor.recipe.is_timed else [f"p_{name}" for name in predictor.classes]
    answers = ["prediction", *chances, "kind", "units"]
    subject = ["subject"] if any(spotting.videos.values()) else []
    return ["onset", "apex", "offset", "time", *answers, "video", "start", "end", "warning", *subject]


def spot_live(
    source: PathLike | int,
    model: PathLike = BUILTIN,
    *,
    fps: float | None = None,
    cropped: bool = False,
    face: str | None = None,
    yunet: PathLike | None = None,
    record: PathLike | None = None,
    serve: int | None = None,
) -> Events:
    """Finds and classifies expressions as they happen, and yields each about a second after its end.

    The source is opened when the first event is asked for, and closed with the iterator. Frames of a camera or a pipe
    are dropped if your loop over the events takes seconds.

    Args:
        source: A camera's number or device, a named pipe, `-` for standard input, a file or a folder of frames.
        model: A run, whose models are averaged, or one checkpoint; by default the built-in model.
        fps: The rate at which the frames were taken, if it is not the source's own.
        cropped: Whether the frames show only the face, so that it need not be detected.
        face: Whom to follow: `left`, `right`, or a point of the face as `X,Y` in pixels; by default the largest.
        yunet: The ONNX file of the face detector YuNet, to use in place of the default detector.
        record: A new file to keep the video in.
        serve: A port of 127.0.0.1 on which a page shows the picture with its events, or 0 for any free port.

    Returns:
        An iterator over the events, each the dictionary that `mer spot --live` prints.

    Raises:
        UserError: If the model cannot be loaded or, while iterating, if the source cannot be read.

    Example:
        >>> import mer_lightning as mer
        >>> for event in mer.spot_live("anna.mp4"):
        ...     seconds, emotion = event["time"], event["prediction"]
    """
    session = Session()
    with computing():
        predictor = load_predictor(model, yunet, face)
    given = str(source) if isinstance(source, int) else os.fspath(source)
    return _each_in_scope(live_events(predictor, given, fps, cropped, record and as_path(record), serve, session))


def _each_in_scope(events: Events) -> Events:
    """Yields the events, and puts the process back as it was whenever the caller's code runs between them."""
    from mer_lightning.training import process

    with closing(events):
        while True:
            with computing():
                process.configure(None)
                event = next(events, None)
            if event is None:
                return
            yield event


def live_events(
    predictor: Predictor,
    given: str,
    fps: float | None,
    cropped: bool,
    record: Any,
    port: int | None,
    session: Session,
) -> Events:
    """Does the work of `spot_live` and `mer spot --live`. `port` is that of the page, if one is served."""
    from mer_lightning.inference import live
    from mer_lightning.inference.spot import Spotter
    from mer_lightning.report.live_page import LivePage

    check_fps(fps)
    refuse_folder_of_videos(Path(given))
    count = 0

    def note(text: str) -> None:
        log.warning("%s: %s.", source.name, text)
        if page:
            page.note(text)

    def watch(frame: Frame, sample: Sample) -> None:
        commentary.watch(sample)
        if page:
            page.show(frame, sample)

    with ExitStack() as stack:
        source = stack.enter_context(live.opened(predictor, given, cropped, fps, session, record))
        page = None if port is None else stack.enter_context(LivePage(port, source.name, predictor))
        commentary = live.Commentary(note)
        stack.callback(lambda: commentary.conclude(count))
        frames = live.at_their_own_speed(source.frames, session) if page and source.is_file else source.frames
        frames = page.follow(frames) if page else frames
        for event in Spotter(predictor, source.video, note).events(frames, watch):
            count += 1
            if page:
                page.add(event)
            yield event


def check(folder: PathLike = ".", *, tables: Sequence[PathLike] = (), port: int = 0) -> Server:
    """Serves a study's spotted videos to this machine, so that a person can correct their events in a browser.

    Every edit is written to `corrected.csv` in the folder.

    Args:
        folder: The folder with the pages that `spot` has written.
        tables: Tables that pages of release 0.2 have downloaded, to take in beside those in the folder.
        port: A port of 127.0.0.1, or 0 for any free one.

    Returns:
        The running server. Its `url` is the address to open. It ends with `close()`, with a `with` block, or with the
        program.

    Raises:
        UserError: If the folder has no spotted video, or a table cannot be read.

    Example:
        >>> import mer_lightning as mer
        >>> events = mer.spot(["anna.mp4", "ben.mp4"], out="study/index.html")
        >>> with mer.check("study") as server:
        ...     address = server.url
    """
    from mer_lightning.checking.downloads import take_in
    from mer_lightning.checking.pages import Study
    from mer_lightning.report.serving import Server

    path = as_path(folder).absolute()
    require(path.is_dir(), f"{folder} is no folder. Give the one with the pages that mer spot has written.")
    with reading():
        study = Study(path)
        require(study.table.videos, f"{path} has no page of a video. Run mer spot there first.")
        take_in(study.table, [as_path(table) for table in tables])
    server = Server(port, study.answer)
    server.start()
    return server
