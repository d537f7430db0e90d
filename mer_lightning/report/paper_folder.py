"""A folder with the standard table, every figure, and a LaTeX document that shows how they go together."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib

from mer_lightning.comparison.compared import Group
from mer_lightning.io.files import safe_name
from mer_lightning.io.outputs import Output, remove_other_figures
from mer_lightning.report.ablation_table import ablation_table
from mer_lightning.report.exports import as_text
from mer_lightning.report.figures import STYLE, figures
from mer_lightning.report.latex import latex_text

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
