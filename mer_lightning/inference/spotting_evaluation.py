"""Scoring the spotter and a model on a dataset of long videos."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mer_lightning.clip import Problem
from mer_lightning.errors import require
from mer_lightning.evaluation import leaks
from mer_lightning.inference.predict import Predictor
from mer_lightning.inference.spot_videos import content_hash, spot_videos, spotter_version
from mer_lightning.io import layout
from mer_lightning.io.files import digest, file_hash, write_csv, write_json
from mer_lightning.labels import GROUPS, emotion_name, grouped
from mer_lightning.models.checkpoint import checkpoints_in
from mer_lightning.progress import bar, log
from mer_lightning.readers.long_videos import LongVideo
from mer_lightning.readers.marked import is_checked
from mer_lightning.runs import spotting_run
from mer_lightning.runs.default_folder import numbered
from mer_lightning.runs.opening import refuse_stored_work
from mer_lightning.runs.scored_events import score_events
from mer_lightning.runs.spotting_run import SpottingRun

_Subjects = Mapping[tuple[str, str], str]  # by dataset and subject

_WHOSE = "video", "subject"
_OF_AN_EVENT = "onset", "apex", "offset", "time", "kind", "prediction"
_OF_A_TRUE_EVENT = "onset", "offset", "kind", "label", "note_marked_as"


def evaluate(
    predictor: Predictor,
    videos: list[LongVideo],
    root: Path,
    out: Path | None,
    workers: int | None,
    skip_unusable: bool,
    namesakes: leaks.Namesakes | None,
    resume: bool,
) -> SpottingRun:
    """Spots the videos, scores their events, and returns the folder of the results.

    With `skip_unusable`, the true events of a video that cannot be read count as missed.
    """
    require(not predictor.knows_only_maps, "This model was trained on ready-made flow maps, and cannot read video.")
    _refuse_seen_people(predictor, videos)
    truth = list(_true_rows(videos, predictor, {}))
    contents, problems = _look_at(videos)
    _require_usable(problems, skip_unusable and bool(contents))
    yunet = predictor.recipe.align.yunet
    files = [*checkpoints_in(predictor.path), *([Path(yunet)] if yunet else [])]
    record = {
        "model": digest([file_hash(path).hex() for path in files]),
        "spotter": spotter_version(),
        "data": digest(truth),
        "videos": len(videos),
    }
    folder = out or spotting_run.default_folder(root, record, contents)
    if predictor.model.has_users_code and not resume:
        folder = folder if out else next(one for one in numbered(folder) if not one.exists())
        refuse_stored_work(folder)
    subjects = _subjects(predictor, videos, namesakes)
    record |= {"model_path": str(predictor.path), "namesakes": namesakes}
    with spotting_run.opened(folder.absolute(), record, contents) as run:
        left = contents.keys() - run.finished().keys()
        todo = [(video, contents[video.clip.name]) for video in videos if video.clip.name in left]
        problems += spot_videos(predictor, todo, run, workers)
        found = {name: result["found"] for name, result in run.finished().items()}
        problems += [Problem(name, note, "note") for name, result in found.items() for note in _remarks(result)]
        problems.sort(key=lambda problem: problem.clip)
        write_csv(run.folder / layout.PROBLEMS, map(asdict, problems), ("clip", "kind", "message"))
        _require_usable(problems, skip_unusable and bool(found))
        _warn(problems, run)
        columns = *_WHOSE, *_OF_AN_EVENT, *(f"p_{name}" for name in predictor.classes)
        write_csv(run.folder / layout.EVENTS, _spotted_rows(videos, found, subjects), columns)
        truth = list(_true_rows(videos, predictor, subjects))
        checked = ["checked"] if any("checked" in row for row in truth) else []
        write_csv(run.folder / layout.TRUTH, truth, (*_WHOSE, *_OF_A_TRUE_EVENT, *checked))
        write_json(run.folder / layout.METRICS, score_events(run.folder / layout.EVENTS, run.folder / layout.TRUTH))
    return run


def _refuse_seen_people(predictor: Predictor, videos: list[LongVideo]) -> None:
    seen = predictor.model.seen
    require(
        not seen.people or all(video.clip.subject for video in videos),
        "The manifest needs a subject column, to tell whether the model has seen its people.",
    )
    seen.refuse_people([video.clip for video in videos])


def _subjects(predictor: Predictor, videos: list[LongVideo], namesakes: leaks.Namesakes | None) -> _Subjects:
    """Names each subject for the tables, which name no dataset. It refuses namesakes that the model may have seen."""
    clips = [video.clip for video in videos]
    subjects = leaks.distinct_subjects(leaks.names_in(clips), namesakes)
    predictor.model.seen.refuse_namesakes(clips, namesakes)
    return subjects


def _rows_of(video: LongVideo, events: Sequence[Mapping[str, Any]], subjects: _Subjects) -> list[dict[str, Any]]:
    """Makes a row of each of a video's events. A video without any gets one row with an empty onset and offset."""
    subject = subjects.get((video.clip.dataset, str(video.clip.subject)), video.clip.subject)
    return [{"video": video.clip.id, "subject": subject, **event} for event in events or [{}]]


def _true_rows(videos: list[LongVideo], predictor: Predictor, subjects: _Subjects) -> Iterator[dict[str, Any]]:
    """Yields the rows of the true events. For a model of MEGC2019's classes, the labels are grouped into them."""
    classes = set(map(emotion_name, predictor.classes))
    for video in videos:
        rows = []
        for row, event in sorted(video.events, key=lambda marked: marked[1]):
            label = grouped(event.label, classes) if classes & GROUPS else event.label
            unchecked = {} if is_checked(row) else {"checked": "false"}
            rows.append(event._asdict() | {"label": label, "note_marked_as": event.label} | unchecked)
        yield from _rows_of(video, rows, subjects)


def _spotted_rows(videos: list[LongVideo], found: Mapping[str, Any], subjects: _Subjects) -> Iterator[dict[str, Any]]:
    """Yields the rows of the spotted events. An unusable video has none, so the score's notes name it."""
    for video in videos:
        if result := found.get(video.clip.name):
            yield from _rows_of(video, [event | _probabilities(event) for event in result["events"]], subjects)


def _probabilities(event: Mapping[str, Any]) -> dict[str, float]:
    return {f"p_{name}": round(value, 4) for name, value in (event["probabilities"] or {}).items()}


def _look_at(videos: list[LongVideo]) -> tuple[dict[str, str], list[Problem]]:
    """Opens each video, and returns the `content_hash` of each usable one by its name, with all their problems."""
    names: dict[str, str] = {}
    problems = []
    with bar("Opening videos", len(videos)) as advance:
        for video in videos:
            listing = video.opened()
            problems += listing.problems
            for clip in listing.clips:
                first = names.setdefault(content_hash(clip), clip.name)
                require(first == clip.name, f"{clip.name} is a copy of {first}, and would count twice. Remove one.")
            advance()
    return {name: content for content, name in names.items()}, problems


def _remarks(found: Mapping[str, Any]) -> list[str]:
    return [*found["notes"], *("no face in frames {first} to {last}".format(**one) for one in found["no_face"])]


def _require_usable(problems: list[Problem], may_skip: bool) -> None:
    unusable = [f"\n  {problem.clip}: {problem.message}" for problem in problems if problem.kind == "unusable"]
    require(
        may_skip or not unusable,
        f"{len(unusable)} of the videos cannot be used:{''.join(unusable)}\n"
        "Repair them, or count their events as missed with --data.skip_unusable true. What is done is kept.",
    )


def _warn(problems: list[Problem], run: SpottingRun) -> None:
    for problem in problems:
        if problem.kind == "unusable":
            log.warning("%s is unusable, so its events count as missed: %s.", problem.clip, problem.message)
    if noted := {problem.clip for problem in problems if problem.kind != "unusable"}:
        log.warning("%s has remarks on %d of the videos.", run.folder / layout.PROBLEMS, len(noted))
