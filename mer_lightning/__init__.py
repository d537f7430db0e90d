"""Train, tune and compare facial micro-expression recognisers. Each command of `mer` has a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mer_lightning.errors import BadSetting, Damaged, Diverged, Leak, OtherRun, UnusableClip, UserError

if TYPE_CHECKING:
    from mer_lightning.api import (
        bundle,
        check,
        compare,
        create_workspace,
        demo,
        doctor,
        evaluate,
        explain,
        export,
        inspect,
        onnx_inputs,
        predict,
        prepare,
        reproduce,
        score,
        spot,
        spot_live,
        status,
        sweep,
        traces,
        train,
        upload,
    )
    from mer_lightning.runs.run import Run
    from mer_lightning.runs.spotting_run import SpottingRun

__all__ = [
    "BadSetting",
    "Damaged",
    "Diverged",
    "Leak",
    "OtherRun",
    "Run",
    "SpottingRun",
    "UnusableClip",
    "UserError",
    "bundle",
    "check",
    "compare",
    "create_workspace",
    "demo",
    "doctor",
    "evaluate",
    "explain",
    "export",
    "inspect",
    "onnx_inputs",
    "predict",
    "prepare",
    "reproduce",
    "score",
    "spot",
    "spot_live",
    "status",
    "sweep",
    "traces",
    "train",
    "upload",
]
_FOLDERS = {"Run": "mer_lightning.runs.run", "SpottingRun": "mer_lightning.runs.spotting_run"}


def __getattr__(name: str) -> Any:
    """Imports a name when it is first used, since pandas and torch take seconds to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_FOLDERS.get(name, "mer_lightning.api")), name)


def __dir__() -> list[str]:
    return __all__
