"""Figures for a paper: one column wide, readable in grey, and each with its runs' names and notes."""

import io
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mer_lightning.comparison.compared import ComparedRun, Group, settings_in_words, sweeps, swept
from mer_lightning.evaluation.tasks import Table
from mer_lightning.io.files import digest, safe_name
from mer_lightning.io.outputs import Output, remove_other_figures
from mer_lightning.report.ablation_table import ablation_table
from mer_lightning.report.embedding_figure import embedding_figure, folds_to_draw
from mer_lightning.report.exports import as_text, latex_text
from mer_lightning.report.setting_axis import setting_axis

STYLE: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "text.parse_math": False,  # a $ in a name is text
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "savefig.dpi": 300,
}
_WIDTH = 3.3  # inches
_MOST_LINES = 6
_MOST_RUNS = 30
_COLOURS = "#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#777777"
_LOOKS: list[dict[str, Any]] = [
    {"color": colour, "marker": marker, "linestyle": line}
    for colour, marker, line in zip(_COLOURS, "os^Dvx", cycle(("-", "--", ":", "-.")), strict=False)
]


class _Planned(NamedTuple):
    """A figure to draw. What it is `about` tells it from others of the same `name`."""

    name: str
    about: str
    draw: Callable[[], Figure]


def figures(group: Group) -> dict[str, Callable[[], Figure]]:
    """Functions that draw the group's figures, by file names that differ in more than case. Call them under `STYLE`."""
    planned = list(_planned(group))
    counts = Counter(one.name.casefold() for one in planned)
    return {
        one.name if counts[one.name.casefold()] == 1 else f"{one.name}-{digest(one.about)[:8]}": one.draw
        for one in planned
    }


def _planned(group: Group) -> Iterator[_Planned]:
    entries = group.ablation.entries if group.ablation else group.entries  # the full method leads, or else the best
    scored = [entry for entry in entries if entry.metrics]
    if not scored:
        return
    leading = [entry for entry in scored if entry in group.for_paper]
    yield _Planned("runs", "", partial(_intervals, leading[:_MOST_RUNS], len(leading)))
    yield from _of_details(leading)
    for number, entry in enumerate(leading[:_MOST_LINES]):
        if fold_runs := folds_to_draw(entry):
            name = f"embeddings_{safe_name(entry.path.name)}" if number else "embeddings"
            yield _Planned(name, entry.name, partial(embedding_figure, entry, fold_runs))
    for key in dict.fromkeys(key for entry in leading for row in entry.curves[:1] for key in row if "/" in key):
        if having := [entry for entry in leading if any(row.get(key) for row in entry.curves)]:
            name = safe_name(key.replace("/", "_"))
            yield _Planned(f"curves_{name}", key, partial(_curves, having[:_MOST_LINES], key))
    for number, trials in enumerate(sweeps(scored), 1):
        for key in swept(trials):
            name = safe_name(key.rpartition(".")[2].replace("domain_weight", "lambda")) + f"_{number}" * (number > 1)
            yield _Planned(f"score_{name}", f"{number} {key}", partial(_against, trials, key))


def _of_details(entries: Sequence[ComparedRun]) -> Iterator[_Planned]:
    """A figure for each run's matrix, and one for all the runs' tables of scores that share a name."""
    by_name = defaultdict(list)
    for entry in entries:
        for table in entry.tables:
            by_name[safe_name(table.name)].append((entry, table))
    for name, tables in by_name.items():
        if not tables[0][1].is_matrix:
            yield _Planned(name, "", partial(_scores_by_row, tables[:_MOST_LINES]))
            continue
        for number, (entry, table) in enumerate(tables[:_MOST_RUNS]):
            folder = safe_name(entry.path.name if entry.settings else entry.path.stem)
            yield _Planned(f"{name}_{folder}" if number else name, entry.name, partial(_matrix, entry, table))


def _score(entry: ComparedRun) -> float:
    return entry.known_metrics[entry.task.main]


def _reach(entries: Sequence[ComparedRun]) -> np.ndarray:
    """The distance (2, runs) from each score to the ends of its interval."""
    ends = [(entry.known_metrics["intervals"] or {}).get(entry.task.main, [_score(entry)] * 2) for entry in entries]
    return np.abs(np.array(ends).T - [_score(entry) for entry in entries])


def _score_title(entry: ComparedRun) -> str:
    title = entry.task.titles[entry.task.main]
    return f"{title}, with its 95% interval" if entry.known_metrics["intervals"] else title


def _figure(height: float) -> tuple[Figure, Axes]:
    """An empty figure, one column wide and this many inches high."""
    figure = Figure((_WIDTH, height), layout="constrained")
    return figure, figure.subplots()


def _legend(figure: Figure, drawn: Sequence[tuple[Any, str]]) -> None:
    labels = [textwrap.fill(label, 52) for _, label in drawn]
    figure.legend([handle for handle, _ in drawn], labels, loc="outside lower left", handlelength=2.6)
    figure.set_figheight(figure.get_figheight() + 0.14 * sum(label.count("\n") + 1 for label in labels))


def _intervals(entries: Sequence[ComparedRun], total: int) -> Figure:
    """The figure of each run's score and interval, with any corrected and leaked score."""
    names = [textwrap.fill(entry.marked_title, 28) for entry in entries]
    lines = max(name.count("\n") + 1 for name in names)
    figure, axes = _figure(0.7 + len(entries) * (0.11 + 0.11 * lines))
    places = np.arange(len(entries))
    bars = axes.errorbar([_score(entry) for entry in entries], places, xerr=_reach(entries), fmt="o", color="black")
    drawn: list[tuple[Any, str]] = [
        (bars, "score" if total == len(entries) else f"score ({len(entries)} of {total} runs)")
    ]
    others = {
        ("corrected for selection", "D", 0.25): [entry.corrected and entry.corrected.value for entry in entries],
        ("leaked, not a result", "x", -0.25): [
            entry.known_metrics.get("leaked", {}).get(entry.task.main) for entry in entries
        ],
    }
    for (label, marker, aside), values in others.items():  # off the score's line, or its dot would hide a near one
        if any(values):
            points = np.array(values, float)
            (markers,) = axes.plot(points, places + aside, marker, color=_COLOURS[2], markerfacecolor="white")
            drawn.append((markers, label))
    axes.set_yticks(places, names)
    axes.set(ylim=(len(entries) - 0.5, -0.5), xlabel=_score_title(entries[0]))
    axes.grid(axis="x", color="#e4e4e4")
    _legend(figure, drawn)
    return figure


def _matrix(entry: ComparedRun, table: Table) -> Figure:
    counts = np.array(table.values, float)
    shares = counts / counts.sum(1, keepdims=True).clip(1e-9)
    figure, axes = _figure(2.3 + 0.1 * min(len(counts), 8))
    image = axes.pcolormesh(shares, cmap="Greys", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        size = min(8, 42 / len(counts))
        axes.text(column + 0.5, row + 0.5, f"{round(count, 1):g}", ha="center", va="center", color=colour, size=size)
    across, down = ([textwrap.fill(name, 16) for name in names] for names in (table.columns.values(), table.rows))
    is_crowded = len("".join(across)) > 26
    axes.set_xticks(
        np.arange(len(across)) + 0.5, across, rotation=45 * is_crowded, ha="right" if is_crowded else "center"
    )
    axes.set_yticks(np.arange(len(down)) + 0.5, down)
    seeds = len(entry.known_metrics["per_seed"])
    axes.set(ylim=(len(counts), 0), ylabel=table.row_title, aspect="equal")
    axes.set_xlabel(table.column_title + (f" (clips, mean of {seeds} seeds)" if seeds > 1 else " (clips)"))
    figure.suptitle(textwrap.fill(entry.marked_title, 48), size=8)
    figure.colorbar(image, label=f"share of the {table.row_title} class", shrink=0.8)
    return figure


def _scores_by_row(tables: Sequence[tuple[ComparedRun, Table]]) -> Figure:
    """The figure of several runs' score for each row of a table, such as each action unit."""
    figure, axes = _figure(2)
    rows = list(dict.fromkeys(row for _, table in tables for row in table.scores))
    drawn = []
    places = np.arange(len(rows))
    for number, ((entry, table), look) in enumerate(zip(tables, _LOOKS, strict=False)):
        values = [table.scores.get(row, np.nan) for row in rows]
        aside = 0.13 * (number - (len(tables) - 1) / 2)  # or equal scores would hide each other
        dots: dict[str, Any] = look | {"linestyle": ""}
        (points,) = axes.plot(places + aside, values, **dots, clip_on=False)
        drawn.append((points, entry.marked_title))
    entry, table = tables[0]
    axes.set_xticks(places, rows)
    axes.set(xlabel=table.title.lower(), ylabel=table.columns[table.score])
    axes.set_ylim(*(limit if np.isfinite(limit) else None for limit in entry.task.limits))
    axes.tick_params("x", rotation=90 * (len("".join(rows)) > 30))
    axes.grid(axis="x", color="#e4e4e4")
    _legend(figure, drawn)
    return figure


def _curves(entries: Sequence[ComparedRun], key: str) -> Figure:
    figure, axes = _figure(2)
    drawn = []
    for entry, look in zip(entries, _LOOKS, strict=False):
        epochs, values = ([row[name] for row in entry.curves] for name in ("epoch", key))
        drawn.append((axes.plot(epochs, values, markevery=max(1, len(epochs) // 6), **look)[0], entry.marked_title))
    axes.set(xlabel="epoch", ylabel=key.replace("/", ": ").replace("_", " "))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, drawn)
    return figure


def _against(trials: Sequence[ComparedRun], key: str) -> Figure:
    """The figure of the score against a setting: for a grid, a line for each value of the others; else, points."""
    others = [name for name in swept(trials) if name != key]
    lines = defaultdict(list)
    for trial in trials:
        lines[settings_in_words(trial, others)].append(trial)
    is_a_grid = len(lines) <= _MOST_LINES and len(lines) < len(trials)
    places = _places(trials, key)
    figure, axes = _figure(2)
    drawn = []
    series = sorted(lines.items()) if is_a_grid else [("a trial", list(trials))]
    for number, ((label, on_line), look) in enumerate(zip(series, _LOOKS, strict=False)):
        on_line = sorted(on_line, key=lambda trial: places[trial.setting_text(key)])
        aside = (
            0.025 * np.ptp(list(places.values())) * (number - (len(series) - 1) / 2)
        )  # or bars would hide each other
        x = [places[trial.setting_text(key)] + aside for trial in on_line]
        look = look if is_a_grid else look | {"linestyle": ""}
        drawn.append(
            (axes.errorbar(x, list(map(_score, on_line)), _reach(on_line), elinewidth=0.5, **look), label or "a trial")
        )
    ticks = _far_apart(places)
    axis = setting_axis(trials, key)
    labels = [
        axis.labels[text].replace(" ", "\n") if text in axis.labels else textwrap.fill(text, 12) for text, _ in ticks
    ]
    axes.set_xticks([place for _, place in ticks], labels)
    axes.set(xlabel=axis.title, ylabel=_score_title(trials[0]))
    marks = ", ".join(dict.fromkeys(note.partition(":")[0] for trial in trials for note in trial.notes))
    figure.suptitle(textwrap.fill(trials[0].path.parent.name + (f" ({marks})" if marks else ""), 48), size=8)
    _legend(figure, drawn)
    return figure


def _far_apart(places: dict[str, float]) -> list[tuple[str, float]]:
    """Keeps the values of an axis whose labels do not run into the one before."""
    room = np.ptp(list(places.values())) / 7.5
    kept: list[tuple[str, float]] = []
    for text, place in places.items():
        if not kept or place - kept[-1][1] >= room:
            kept.append((text, place))
    return kept


def _places(trials: Sequence[ComparedRun], key: str) -> dict[str, float]:
    """Places each value on the axis, in order. Numbers are to scale, or by their logarithm over a wide range."""
    values = {trial.setting_text(key): trial.settings.get(key) for trial in trials}
    numbers = {text: float(value) for text, value in values.items() if isinstance(value, int | float)}
    if len(numbers) < len(values):
        return {text: place for place, text in enumerate(sorted(values))}
    is_wide = 0 < 30 * min(numbers.values()) <= max(numbers.values())
    return {
        text: np.log10(numbers[text]) if is_wide else numbers[text] for text in sorted(numbers, key=numbers.__getitem__)
    }


DOCUMENT = "results.tex"
_TABLE = "results_table.tex"
_ABLATION = "ablation_table.tex"
_FORMATS = "pdf", "svg", "png"
_FLOATS = r"\renewcommand{\topfraction}{.9}\renewcommand{\textfraction}{.05}\setcounter{totalnumber}{4}"
_TABLES_IN_PLACE = r"\makeatletter\def\fps@table{!htp}\makeatother"  # or the first rises above the heading
_CAPTIONS = {
    "runs": "Each run's score, with its 95% interval over subjects.",
    "score": "The score against a swept setting. The trials were scored on the same subjects that choose among them.",
    "curves": "Training, averaged over folds and seeds.",
}
_EMBEDDINGS = "The test clips' embeddings. No axis is shared by the raw features of different folds' models."


class PaperFolder:
    """The files for a paper. Those of any group but the first start with its number."""

    def __init__(self, folder: Path, groups: Sequence[Group]) -> None:
        """Plans the figures and lists the `outputs`, without writing any."""
        self._folder = folder
        self._groups = groups
        self._figures = {
            name if number == 1 else f"group{number}_{name}": draw
            for number, group in enumerate(groups, 1)
            for name, draw in figures(group).items()
        }
        pictures = [f"{name}.{suffix}" for name in self._figures for suffix in _FORMATS]
        tables = [_TABLE, _ABLATION] if groups[0].ablation else [_TABLE]
        self.outputs = [self._output(name) for name in (DOCUMENT, *tables, *pictures)]

    def write(self) -> None:
        """Writes all the `outputs`, and removes our figures of runs that are no longer compared."""
        with matplotlib.rc_context(STYLE):
            for name, draw in self._figures.items():
                figure = draw()
                for suffix in _FORMATS:
                    picture = io.BytesIO()
                    figure.savefig(picture, format=suffix)
                    self._output(f"{name}.{suffix}").write(picture.getvalue())
                    figure.set_layout_engine("none")  # it is laid out now
        self._output(_TABLE).write(as_text(self._groups, ".tex"))
        if self._groups[0].ablation:
            self._output(_ABLATION).write(ablation_table(self._groups[0]).latex())
        self._output(DOCUMENT).write(_document(self._groups[0], list(self._figures)))
        remove_other_figures(self._folder, [output.path for output in self.outputs])

    def _output(self, name: str) -> Output:
        return Output(self._folder / name, "figures")


def _document(group: Group, names: list[str]) -> str:
    """The LaTeX document: the findings, the tables, the first figure of up to three kinds, and any embeddings."""
    details = {safe_name(table.name): table.caption or table.title for entry in group.entries for table in entry.tables}
    captions = {"runs": _CAPTIONS["runs"]} | details | _CAPTIONS
    if not any((entry.metrics or {}).get("intervals") for entry in group.entries):
        captions["runs"] = "Each run's score. There are too few subjects for an interval."
    firsts = {kind: next((name for name in names if f"{name}_".startswith(f"{kind}_")), None) for kind in captions}
    lines = [
        r"\documentclass{article}",
        r"\usepackage{amssymb,booktabs,graphicx}",
        _FLOATS,
        _TABLES_IN_PLACE,
        r"\begin{document}",
        r"\section*{Results}",
    ]
    tables = [_ABLATION, _TABLE] if group.ablation else [_TABLE]
    lines += [latex_text(" ".join(group.findings)), "", *(rf"\input{{{name}}}" for name in tables)]
    if shown := [(captions[kind], name) for kind, name in firsts.items() if name]:
        first, *others = shown[:3]
        lines += [r"\begin{figure}[p]\centering", _picture(*first, "3.3in", ".5"), r"\par\bigskip"]
        lines += [r"\hfill".join(_picture(*other, r".48\linewidth", ".28") for other in others), r"\end{figure}"]
    if "embeddings" in names:  # at full width, since it has small print
        lines += [r"\begin{figure}[p]\centering", _picture(_EMBEDDINGS, "embeddings", "3.3in", ".8"), r"\end{figure}"]
    return "\n".join([*lines, r"\end{document}", ""])


def _picture(caption: str, name: str, width: str, share_of_page: str) -> str:
    picture = rf"\includegraphics[width=\linewidth,height={share_of_page}\textheight,keepaspectratio]{{{name}}}"
    return rf"\begin{{minipage}}[t]{{{width}}}\centering{picture}\caption{{{latex_text(caption)}}}\end{{minipage}}"
