"""The ablation table: a tick for each part that a run has, its scores, and its difference from the reference."""

import math
import re
from dataclasses import dataclass

from mer_lightning.comparison.compared import Ablation, ComparedRun, Group
from mer_lightning.report.exports import STACKED_SPREAD, latex_text, markdown_table, markdown_text
from mer_lightning.report.tables import signed

_TICK = "✓"


@dataclass(frozen=True)
class AblationTable:
    """The table as text. Its columns are the method, the `parts` (a count), the scores and the difference."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    parts: int

    def markdown(self) -> str:
        """The table as Markdown, below its caption."""
        return "\n".join([markdown_text(self.caption), "", *markdown_table(self.header, self.rows), "", ""])

    def latex(self) -> str:
        """The table as LaTeX. It needs booktabs, and graphicx to shrink; with amssymb the ticks look better."""
        method, *others = self.header
        header = [latex_text(method), *(_stacked(title) for title in others[: self.parts])]
        header += map(_latex_cell, others[self.parts :])
        reference, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in self.rows)
        lines = [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{latex_text(self.caption)}}}",
            r"\label{tab:ablation}",
            r"\footnotesize\setlength{\tabcolsep}{4pt}\providecommand{\checkmark}{$\surd$}\smallskip",
            rf"\sbox0{{\begin{{tabular}}{{l{'c' * len(others)}}}",
            *(r"\toprule", " & ".join(header) + r" \\", r"\midrule", reference, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
            r"\end{table*}",
        ]
        return "\n".join([*lines, "", ""])


def _latex_cell(text: str) -> str:
    if match := re.fullmatch(r"(-?[0-9.]+) ± ([0-9.]+)", text):
        return STACKED_SPREAD.format(*match.groups())
    return r"\checkmark" if text == _TICK else latex_text(text)


def _stacked(title: str) -> str:
    """A title with a word on each line, which keeps a column of ticks narrow."""
    words = r"\\".join(map(latex_text, title.split()))
    return rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{words}\end{{tabular}}"


def ablation_table(group: Group) -> AblationTable:
    """The table of a group that has an `ablation`."""
    ablation = group.ablation
    assert ablation
    task = ablation.reference.task
    # The two scores that papers print, and those of a secondary task.
    shown = [*list(task.shown_titles)[:2], *(name for name in group.score_titles if name not in task.titles)]
    header = ["method", *(part.name for part in ablation.parts), *(group.score_titles[name] for name in shown)]
    rows = [
        [
            entry.marked_title,
            *(_TICK if (cell := part.cells[entry]) is True else cell or "" for part in ablation.parts),
            *(_score(entry, name) for name in shown),
            *_difference(entry, ablation.reference),
        ]
        for entry in ablation.entries
    ]
    header += [f"Δ {task.titles[task.main]}", "95% interval"]
    return AblationTable(_caption(group, ablation), header, rows, len(ablation.parts))


def _score(entry: ComparedRun, name: str) -> str:
    metrics = entry.known_metrics
    if name not in metrics:
        return ""
    return f"{metrics[name]:.3f}" + (f" ± {metrics['seed_std'][name]:.3f}" if metrics["seed_std"] else "")


def _difference(entry: ComparedRun, reference: ComparedRun) -> tuple[str, str]:
    if entry is reference:
        return "", ""
    main = entry.task.main
    difference = signed(entry.known_metrics[main] - reference.known_metrics[main])
    gap = entry.against_reference
    if gap is None or math.isinf(gap.low):
        return difference, "cannot tell"
    return difference, f"{signed(gap.low)} to {signed(gap.high)}"


def _caption(group: Group, ablation: Ablation) -> str:
    task = ablation.reference.task
    seeds = sorted({entry.seeds for entry in ablation.entries})
    sentences = [f"Ablation. {group.title}."]
    if seeds == [1]:
        sentences.append("One seed each, so only the folds show the luck of training.")
    else:
        counts = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else seeds[0]
        sentences.append(f"Means over {counts} seeds, ± their standard deviation.")
    allowance = f", and allows for {group.comparisons} comparisons" if group.comparisons > 1 else ""
    sentences.append(
        f"Δ is the difference from the first row. Its paired interval is over subjects and training{allowance}."
    )
    if task.sign(task.main) < 0:
        sentences.append(f"A lower {task.titles[task.main]} is better.")
    sentences += [
        f"Along with {part.name}, these change: {', '.join(part.brings)}." for part in ablation.parts if part.brings
    ]
    if any(entry.is_tuned for entry in ablation.entries):
        sentences.append("Tuned: one of several settings that were tried on these same subjects.")
    return " ".join([*sentences, *ablation.warnings])
