"""The rows of a spotting fold's tables: the spotter's events, named by any recogniser, and the baselines."""

from collections.abc import Sequence
from statistics import mode

import numpy as np

from mer_lightning.data import TrainingSide
from mer_lightning.evaluation.tasks.spotting import Found, write_events
from mer_lightning.models.model import Model
from mer_lightning.models.spotters.finding import apply_rules, find_events, make_event
from mer_lightning.preprocess.long_video import Video
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.training.fold_rows import Rows, describe_clips
from mer_lightning.training.plan import Plan

_MOST_POINTS = 1500  # of a curve in the table


def predict_events(model: Model, plan: Plan, fold_run: FoldRun, rows: Sequence[int], are_named: bool = False) -> Rows:
    videos = [plan.data.load().video(row) for row in rows]
    found = find_events(model.to(plan.ranks.device), videos)
    events = [its_events for its_events, _ in found]
    if are_named and plan.recogniser:
        events = [plan.recogniser.name(plan.data.load(), row, one) for row, one in zip(rows, events, strict=True)]
    table = _make_rows(plan, fold_run, rows, events)
    for row, video, (_, curves) in zip(table, videos, found, strict=True):
        row |= {"first": video.number(0), "last": int(video.measured["numbers"][-1]), "curve": _thin(video, curves)}
    return table


def predict_baselines(plan: Plan, fold_run: FoldRun, side: TrainingSide) -> dict[str, Rows]:
    """Returns the rows of the `rules`, if there are videos, and of a `guess`, if there are training events.

    The guess ignores the face. It puts one event into each video, where the training videos' median event lies.
    """
    rows = plan.folds[fold_run.fold].test
    videos = [plan.data.load().video(row) for row in rows]
    events = {} if side.recipe.names == ["features"] else {"rules": list(map(apply_rules, videos))}
    trained = side.videos(side.fold.train + side.fold.validation)
    if marked := [(one, len(video)) for video, its in trained for one in its]:
        start, end = np.median([(one.start / length, one.end / length) for one, length in marked], 0)
        kind, label = mode(one.kind for one, _ in marked), mode(one.label for one, _ in marked)
        places = [(video, start * len(video), end * len(video), start * len(video)) for video in videos]
        events["guess"] = [[make_event(*one, 1, kind)._replace(label=label)] for one in places]
    return {name: _make_rows(plan, fold_run, rows, its_events) for name, its_events in events.items()}


def _make_rows(plan: Plan, fold_run: FoldRun, rows: Sequence[int], events: Sequence[list[Found]]) -> Rows:
    parts = zip(describe_clips(plan.data, rows, fold_run), plan.data.clips(rows), events, strict=True)
    return [row | {"true_events": plan.data.task.label(clip), "events": write_events(its)} for row, clip, its in parts]


def _thin(video: Video, curves: np.ndarray) -> str:
    """Writes the highest curve in hundredths, thinned to its peaks, with an x where no face is seen."""
    curve = np.where(video.inputs["face"], curves.max(1, initial=0), -1)
    peaks = np.maximum.reduceat(curve, np.linspace(0, len(curve), min(len(curve), _MOST_POINTS), False, dtype=int))
    return " ".join("x" if value < 0 else f"{100 * value:.0f}" for value in peaks)
