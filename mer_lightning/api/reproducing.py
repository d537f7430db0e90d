"""The function `reproduce`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.api.scope import Configs, PathLike, Settings, as_layers, as_path, computing
from mer_lightning.errors import require

if TYPE_CHECKING:
    from mer_lightning.papers.reproduction import Reproduction


def reproduce(
    paper: PathLike,
    settings: Settings | None = None,
    *,
    roots: Mapping[str, PathLike] | None = None,
    config: Configs = None,
    columns: str | Sequence[str] | None = None,
    short: bool = False,
    stand_in: bool = False,
    dry_run: bool = False,
    out: PathLike | None = None,
) -> Reproduction:
    """Runs or resumes a paper's experiments, and sets its claims beside the results.

    It writes report.md, report.html and answers.csv. A run that diverges is reported as failed, and the others go on.

    Args:
        paper: `ds3dcnn`, `megc2019`, `swarm`, or a file like theirs in conf/tables.
        settings: Settings for all the runs, as for `train`. The report lists those that depart from the paper.
        roots: The datasets' folders by kind, such as `{"smic": "/data/SMIC"}`; by default the values of variables such
            as `MER_SMIC_ROOT`.
        config: Presets or files for all the runs, such as a site's SLURM settings.
        columns: Runs only these columns of the paper's tables, such as "SMIC".
        short: Whether to train fewer folds and epochs, so that a CPU is enough.
        stand_in: Whether the report should say that the data only stands in for the paper's.
        dry_run: Whether only to estimate the work, and to train and write nothing.
        out: The folder of the runs and the report; by default `runs/reproduce-<paper>`.

    Returns:
        A `Reproduction`, with its `folder`, the DataFrame `claims` and the text `report`.

    Raises:
        UserError: If the paper, a column or a dataset is unknown, data is missing, or a file of yours would be
            replaced.

    Example:
        >>> import mer_lightning as mer
        >>> done = mer.reproduce("megc2019", roots={"maps": "megc2019"}, short=True)
        >>> figures = done.claims[["table", "row", "claimed", "measured"]]
    """
    from mer_lightning.io.outputs import check_all
    from mer_lightning.papers.paper import Paper
    from mer_lightning.papers.reproduction import Reproduction, outputs
    from mer_lightning.readers import DATASETS
    from mer_lightning.runs.configure import numbered

    name = os.fspath(as_path(paper))
    folders = {kind: os.fspath(root) for kind, root in (roots or {}).items()}
    unknown = ", ".join(sorted(folders.keys() - DATASETS.keys()))
    require(not unknown, f"roots has {unknown}, but the datasets are {', '.join(DATASETS)}.")
    columns = [columns] if isinstance(columns, str) else columns
    with computing():
        layers = as_layers(config, settings)
        for folder in [as_path(out)] if out else numbered(Path("runs", f"reproduce-{Path(name).stem}")):
            if not dry_run:
                check_all(outputs(folder))
            tables = Paper(name, folder, layers, folders, columns, short)
            if not tables.has_work_that_needs_resume():
                break
        require(tables.runs, f"{name} has no row with flags for these columns, so there is nothing to run.")
        departures = ["the data are stand-ins"] if stand_in else []
        reproduction = Reproduction(folder.absolute(), tables, departures + tables.departures())
        if dry_run:
            reproduction.estimate()
        else:
            reproduction.run()
    return reproduction
