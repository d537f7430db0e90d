"""The functions `compare` and `create_workspace`, which need no torch."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.api.scope import PathLike, as_path, reading
from mer_lightning.errors import require

if TYPE_CHECKING:
    import pandas as pd

    from mer_lightning.comparison.collecting import Choices
    from mer_lightning.comparison.compared import Group
    from mer_lightning.evaluation.leaks import Namesakes


def compare(
    *runs: PathLike,
    out: PathLike | list[PathLike] | None = None,
    figures: PathLike | None = None,
    names: Mapping[PathLike, str] | None = None,
    reference: PathLike | None = None,
    candidates: bool | Sequence[PathLike] = False,
    quoted: PathLike | None = None,
    allow_leaks: bool = False,
    namesakes: Namesakes | None = None,
    ablation: bool | Mapping[str, str] = False,
    trials: bool = False,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Ranks runs by their scores, and tests the differences between them.

    Only runs on the same clips and protocol are ranked together, as a group.

    Args:
        runs: Runs, sweeps, folders that hold some, or tables of predictions.
        out: Files to write: the page as .html, or the table as .csv, .md or .tex.
        figures: A folder for the figures as PDF, SVG and PNG, with the table and a LaTeX document.
        names: Names to show for some of the runs, by their paths.
        reference: The run that the others are tested against; by default the best.
        candidates: Runs among which you are picking the best, whose score is then corrected for that choice. True means
            all of them.
        quoted: A table of published scores, to show beside the runs.
        allow_leaks: Whether to show a table of predictions that leaks. It is then labelled, and not ranked.
        namesakes: For tables of predictions, whether subjects of one name in two datasets are the `same` person or
            `different` people.
        ablation: Whether to tabulate which parts each run has, and its difference from the full method, which is the
            `reference`. A dictionary also names some parts, as in `{"model.attend": "attention"}`.
        trials: Whether the tables and figures show all of a sweep's trials, and not only its nested run or best trial.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        A row for each run, the best of each group first, and then one for each quoted score. The columns include `run`,
        `name`, `group`, `rank`, the scores, the 95% interval from `low` to `high`, and the `difference` from the
        reference. `attrs["findings"]` has the sentences that the command prints.

    Raises:
        UserError: If a path holds no run, a name fits none, a table leaks, or a file of yours would be replaced.

    Example:
        >>> import mer_lightning as mer
        >>> table = mer.compare("runs/a", "runs/b", out="report.html")
        >>> scores = table[["name", "uf1", "difference_low", "difference_high"]]
    """
    from mer_lightning.comparison.collecting import Choices
    from mer_lightning.comparison.numbers import as_table

    paths = [as_path(run) for run in runs]
    files = [] if out is None else out if isinstance(out, list) else [out]
    choices = Choices(
        {os.fspath(run): name for run, name in (names or {}).items()},
        os.fspath(reference) if reference else None,
        paths if candidates is True else [as_path(run) for run in candidates or ()],
        as_path(quoted) if quoted else None,
        allow_leaks,
        namesakes,
        ablation if isinstance(ablation, Mapping) else {} if ablation else None,
        trials,
    )
    with reading(trust_code):
        return as_table(
            write_comparisons(paths, choices, list(map(as_path, files)), as_path(figures) if figures else None)
        )


def create_workspace(project: str) -> dict[str, str]:
    """Creates a workspace in a Weights & Biases (W&B) project, with panels that compare the runs there.

    Args:
        project: The project, as `entity/project`.

    Returns:
        The addresses of its two views. `scores` shows the runs' scores, and `folds` shows their folds.

    Raises:
        UserError: If the name has another form, you are not logged in, or W&B refuses.

    Example:
        >>> import mer_lightning as mer
        >>> url = mer.create_workspace("my-team/thesis")["scores"]
    """
    from mer_lightning.tracking.workspace import save_workspace

    with reading():
        return save_workspace(project)


def write_comparisons(paths: list[Path], choices: Choices, files: list[Path], figures: Path | None) -> list[Group]:
    """Compares the runs, and writes each of the files in the format of its suffix."""
    from mer_lightning.comparison import collecting
    from mer_lightning.io.outputs import Output, check_all
    from mer_lightning.report.comparison_page import comparison_page, export_text

    require(paths or choices.candidates, "Name the runs or sweeps to compare.")
    for file in files:
        require(file.suffix in (".html", ".csv", ".md", ".tex"), f"--out {file} must end in .html, .csv, .md or .tex.")
    outputs = [Output(file, "comparison") for file in files]
    check_all(outputs)
    groups = collecting.compare(paths, choices)
    if figures:
        from mer_lightning.report.figures import PaperFolder  # matplotlib takes half a second to load

        folder = PaperFolder(figures, groups)
        check_all([*outputs, *folder.outputs])
        folder.write()
    for output in outputs:
        suffix = output.path.suffix
        output.write(comparison_page(groups) if suffix == ".html" else export_text(groups, suffix))
    return groups
