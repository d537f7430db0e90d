"""Tasks, which say what a run predicts, learns and is scored by. Shared code does not ask which one it has."""

from collections.abc import Mapping, Sequence
from typing import Any

from mer_lightning.errors import require_setting
from mer_lightning.evaluation.tasks.base import Head, Task, Weights
from mer_lightning.evaluation.tasks.details import Table
from mer_lightning.evaluation.tasks.emotion import EMOTION, Emotion, EmotionAndUnits
from mer_lightning.evaluation.tasks.spotting import Spotting
from mer_lightning.evaluation.tasks.units import CD6ME, Units, written
from mer_lightning.import_paths import subclass_named

__all__ = [
    "CD6ME",
    "EMOTION",
    "TASKS",
    "Emotion",
    "EmotionAndUnits",
    "Head",
    "Spotting",
    "Table",
    "Task",
    "Units",
    "Weights",
    "task_class",
    "task_of",
    "task_of_settings",
    "written",
]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Emotion, Units, EmotionAndUnits, Spotting)}


def task_class(name: str) -> type[Task]:
    """A shipped task by its name, or the user's own by its import path."""
    require_setting(
        name in TASKS or "." in name,
        f"The task is '{name}', but must be one of {', '.join(TASKS)}, or the import path of your own Task.",
    )
    return TASKS.get(name) or subclass_named(name, Task)


def task_of_settings(settings: Mapping[str, Any]) -> Task:
    """The task of a run."""
    return task_class(settings["task"] or EMOTION.name).of_settings(settings.get("units"))


def task_of(metrics: Mapping[str, Any]) -> Task:
    """The task of a `metrics.json`."""
    secondary_classes: Sequence[str] = metrics.get("secondary_classes", ())
    return task_class(metrics.get("task", EMOTION.name)).of_outputs(metrics["classes"], secondary_classes)
