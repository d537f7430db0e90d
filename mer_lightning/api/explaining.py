"""The function `explain`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.api.arguments import PathLike, as_path
from mer_lightning.api.scope import computing, importing, reading
from mer_lightning.errors import require, require_setting
from mer_lightning.io import layout
from mer_lightning.io.outputs import Output

if TYPE_CHECKING:
    from mer_lightning.explaining.explanation import Explanation

CLIPS = 24


def explain(
    run: PathLike,
    *,
    out: PathLike | None = None,
    clips: int = CLIPS,
    root: PathLike | None = None,
    trust_code: bool = False,
) -> Explanation:
    """Finds where a run's models looked in their most confident errors, and on average for each class.

    Args:
        run: A run folder of `train` or `evaluate`.
        out: An .html page to write. It shows the subjects' faces.
        clips: The most errors to explain, and the most clips in each class's mean.
        root: Where the run's data lies, if it has moved.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        An `Explanation`. Each of its `errors` has a `clip` and the maps of its `evidence`, and each of its `classes`
        has mean `maps`.

    Raises:
        UserError: If the folder holds no run, its data is missing, or `out` is a file of yours.

    Example:
        >>> import mer_lightning as mer
        >>> found = mer.explain("runs/a", out="why.html")
        >>> maps = {error.clip.name: error.evidence.maps for error in found.errors}
    """
    page = None if out is None else Output(as_path(out), "explain")
    with reading(trust_code):
        return explain_run(run, page, clips, root)[0]


def explain_run(
    run: PathLike, page: Output | None, clips: int, root: PathLike | None
) -> tuple[Explanation, Path | None]:
    """Does the work of `explain` and `mer explain`, and also returns where the page was written."""
    from mer_lightning.runs.run import Run

    if page:
        require(page.path.suffix == ".html", f"--out {page.path} must end in .html.")
        require(
            page.path.name.lower() != layout.REPORT,
            f"{layout.REPORT} is the page to pass on, and this one holds faces. Give it another name.",
        )
        page.check()
    require_setting(clips >= 1, f"--clips is {clips}, but must be 1 or more.")
    opened = Run(run)

    with importing():
        from mer_lightning.explaining import explanation
        from mer_lightning.report.explanation import explanation_page
        from mer_lightning.training import process

    with computing():
        process.configure(None)
        found = explanation.explain(opened, clips, None if root is None else as_path(root))
        return found, page.write(explanation_page(found)) if page else None
