"""A figure of a run's test embeddings. Each fold's model has a space of its own, so raw points are never pooled.

Folds are drawn together in coordinates that mean the same in each, which are a clip's similarities to its own fold's
class centres. Where there are no three such centres, each of the largest folds gets a panel.
"""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mer_lightning.comparison.compared import ComparedRun
from mer_lightning.io import layout
from mer_lightning.io.files import read_csv
from mer_lightning.runs.fold_run import FoldEmbeddings, FoldRun, has_embeddings, read_embeddings
from mer_lightning.runs.run import Run

_WIDTH = 3.3  # inches
_MOST_PANELS = 4
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_MARKERS = "o", "s", "^", "D", "v", "P", "X"
_OTHERS = "all other labels"
_LOOK_OF_OTHERS = {"color": "#999999", "marker": "."}

Looks = dict[str, dict[str, Any]]


class _Fold(NamedTuple):
    name: str
    embeddings: FoldEmbeddings
    labels: np.ndarray


def folds_to_draw(entry: ComparedRun) -> list[FoldRun]:
    """The folds that have embeddings, of the first seed that has any."""
    if not Run.exists(entry.path):
        return []
    run = Run(entry.path)
    seeds = (
        [fold_run for fold_run in run.fold_runs if fold_run.seed == seed and has_embeddings(fold_run)]
        for seed in run.record["seeds"]
    )
    return next(filter(None, seeds), [])


def embedding_figure(entry: ComparedRun, fold_runs: Sequence[FoldRun]) -> Figure:
    """The figure of these folds of one seed, with a caption that says which of the two kinds it is."""
    folds = [_read(fold_run, entry.task.columns[0]) for fold_run in fold_runs]
    looks = _looks(np.concatenate([fold.labels for fold in folds]))
    classes = _classes_with_centres(folds)
    figure = Figure((_WIDTH, _WIDTH), layout="constrained")
    figure.suptitle(textwrap.fill(f"{entry.marked_title}, seed {fold_runs[0].seed}", 48), size=8)
    caption = _together(figure, folds, classes, looks) if classes else _apart(figure, folds, looks)
    _explain(figure, caption, looks)
    return figure


def similarities(points: np.ndarray, embeddings: FoldEmbeddings, classes: Sequence[str]) -> np.ndarray:
    """The cosines (points, classes) between points and a fold's class centres, as seen from the centres' mean.

    They stay the same when the fold's space is turned, shifted or scaled.
    """
    centres = _centres(embeddings, classes)
    middle = centres.mean(0)
    return _directions(points - middle) @ _directions(centres - middle).T


def _read(fold_run: FoldRun, label: str) -> _Fold:
    labels = [row[label] or "none" for row in read_csv(fold_run.folder / layout.PREDICTIONS)]
    return _Fold(fold_run.fold, read_embeddings(fold_run), np.array(labels))


def _centres(embeddings: FoldEmbeddings, classes: Sequence[str]) -> np.ndarray:
    return embeddings.centres[[list(embeddings.classes).index(name) for name in classes]].astype(float)


def _directions(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)


def _classes_with_centres(folds: Sequence[_Fold]) -> list[str]:
    """The classes by which several folds can be drawn together, which need three different centres in each."""
    shared = [str(name) for name in folds[0].embeddings.classes if all(name in one.embeddings.classes for one in folds)]
    if len(folds) < 2 or len(shared) < 3:
        return []
    return shared if all(len(np.unique(_centres(one.embeddings, shared), axis=0)) >= 3 for one in folds) else []


def _looks(labels: np.ndarray) -> Looks:
    """A colour and a marker for each of the commonest labels, and one look for all others."""
    counts = Counter(labels.tolist())
    named = sorted(label for label, _ in counts.most_common(len(_COLOURS)))
    looks = {
        label: {"color": colour, "marker": marker}
        for label, colour, marker in zip(named, _COLOURS, _MARKERS, strict=False)
    }
    return looks | {_OTHERS: _LOOK_OF_OTHERS} if len(counts) > len(named) else looks


def _on_a_plane(points: np.ndarray, fitted_to: np.ndarray) -> tuple[np.ndarray, float]:
    """Points (N, 2) on the first principal components of `fitted_to`, and the share of its variance that those hold."""
    fitted_to = np.nan_to_num(fitted_to, posinf=0, neginf=0)
    mean = fitted_to.mean(0)
    _, lengths, axes = np.linalg.svd(fitted_to - mean, full_matrices=False)
    plane = np.pad(axes[:2], ((0, 2 - len(axes[:2])), (0, 0)))
    variances = lengths**2
    return (points - mean) @ plane.T, variances[:2].sum() / variances.sum() if variances.any() else 1.0


def _scatter(axes: Axes, points: np.ndarray, labels: np.ndarray, looks: Looks) -> None:
    """Draws the points by label. The commonest label lies lowest, so that it hides no rare one."""
    shown = np.array([label if label in looks else _OTHERS for label in labels])
    size = np.clip(40 / math.sqrt(len(points)), 1, 3.5)
    for label, _ in Counter(shown.tolist()).most_common():
        axes.plot(*points[shown == label].T, linestyle="", markersize=1.3 * size, mew=0, alpha=0.75, **looks[label])
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set(visible=True, color="#bbbbbb")


def _together(figure: Figure, folds: Sequence[_Fold], classes: list[str], looks: Looks) -> str:
    clips = np.concatenate([similarities(fold.embeddings.test, fold.embeddings, classes) for fold in folds])
    centres = [similarities(_centres(fold.embeddings, classes), fold.embeddings, classes) for fold in folds]
    points, share = _on_a_plane(clips, clips)
    axes = figure.subplots()
    _scatter(axes, points, np.concatenate([fold.labels for fold in folds]), looks)
    places, _ = _on_a_plane(np.mean(centres, 0), clips)
    axes.plot(*places.T, "k+", markersize=8)
    for name, place in zip(classes, places, strict=True):
        beside: dict[str, Any] = {
            "xytext": (0, 7 if place[1] > 0 else -12),
            "textcoords": "offset points",
            "ha": "center",
        }
        axes.annotate(name, place, bbox={"color": "white", "alpha": 0.8, "pad": 0.5}, **beside)
    axes.margins(0.12)
    return (
        f"The {len(clips)} test clips of {len(folds)} folds, by true label. Each fold's model has a space of its own, "
        "so a clip is placed by its cosine similarities to the class centres (+) of its own fold's training clips. "
        f"The plane of two principal components holds {share:.0%} of those similarities' variance."
    )


def _apart(figure: Figure, folds: Sequence[_Fold], looks: Looks) -> str:
    largest = sorted(folds, key=lambda fold: -len(fold.labels))[:_MOST_PANELS]
    columns = min(2, len(largest))
    rows = math.ceil(len(largest) / columns)
    figure.set_figheight(0.3 + _WIDTH * rows / columns)
    for number, fold in enumerate(largest, 1):
        axes = figure.add_subplot(rows, columns, number)
        points, share = _on_a_plane(fold.embeddings.test, fold.embeddings.test)
        _scatter(axes, points, fold.labels, looks)
        axes.set_title(f"{textwrap.fill(fold.name, 28)}\n{len(points)} clips, {share:.0%} of the variance", size=6.5)
    caption = "Test clips' embeddings by true label, on their first two principal components."
    if len(folds) == 1:
        return caption
    which = f"the {len(largest)} largest of {len(folds)}" if len(largest) < len(folds) else f"all {len(folds)}"
    apart = "Each panel is one fold, with its own model and axes, so places cannot be compared"
    return f"{caption} {apart}; {which} are shown."


def _explain(figure: Figure, caption: str, looks: Looks) -> None:
    """Adds the legend and the caption below the plot, which keeps its size."""
    handles = [Line2D([], [], linestyle="", markeredgewidth=0, markersize=5, **look) for look in looks.values()]
    names = [textwrap.shorten(label, 40) for label in looks]
    columns = int(np.clip(50 // (max(map(len, names)) + 5), 1, 4))
    lines = textwrap.wrap(caption, 66)
    legend = figure.legend(handles, names, loc="outside lower center", ncols=columns, handletextpad=0.2)
    legend.set_title("\n".join(lines))
    legend.get_title().set_fontsize(6.5)
    figure.set_figheight(figure.get_figheight() + 0.11 * len(lines) + 0.14 * math.ceil(len(names) / columns))
