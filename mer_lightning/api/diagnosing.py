"""The function `doctor`, which must also work where OpenCV is broken."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mer_lightning.api.scope import PathLike, as_path, reading
from mer_lightning.diagnostics.checks import Finding, examine
from mer_lightning.io.opencv import require_opencv


def doctor(out: PathLike = "runs", *, on_check: Callable[[dict[str, Any]], None] | None = None) -> dict[str, Any]:
    """Checks whether this machine can train and predict. A check that fails is reported, and raises nothing.

    It tries OpenCV, a video, the GPU, each preprocessing step and shipped model, file locks, SLURM and the W&B login.

    Args:
        out: The folder that your runs go to, whose file locks are tried.
        on_check: A function that gets each check's result as soon as it is known.

    Returns:
        What `mer doctor --json` prints, which holds no keys or passwords. `ok` says that no check failed. Each of the
        `checks` has a `name`, a sentence of `detail`, the `seconds` that it took, and a `status`: ok, failed, or absent
        for something that runs can do without. `versions` and `hardware` describe the machine, if OpenCV works.

    Example:
        >>> import mer_lightning as mer
        >>> failed = [check for check in mer.doctor()["checks"] if check["status"] == "failed"]
    """
    checks = []
    with reading():
        for check in map(asdict, _findings(as_path(out))):
            checks.append(check)
            if on_check:
                on_check(check)
    failed = [check["name"] for check in checks if check["status"] == "failed"]
    if "OpenCV" in failed:
        return {"ok": False, "checks": checks}
    from mer_lightning.runs.run import environment

    return {"ok": not failed, "checks": checks, **environment()}


def _findings(out: Path) -> Iterator[Finding]:
    """Runs the checks. OpenCV's comes first, since the others cannot even be imported without it."""
    opencv = examine("OpenCV", lambda: f"It is version {require_opencv()}, with the contrib modules.")
    yield opencv
    if opencv.status == "ok":
        from mer_lightning.diagnostics.computing import findings

        yield from findings(out)
