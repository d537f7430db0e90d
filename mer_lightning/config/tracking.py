"""The settings of Weights & Biases."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Tracking:
    """Weights & Biases.

    Args:
        mode: By default WANDB_MODE; failing that, online if you are logged in and otherwise offline.
        project: By default WANDB_PROJECT, or mer-lightning.
        entity: By default WANDB_ENTITY, or your own.
        tags: Tags for the summary run and the folds.
    """

    mode: Literal["online", "offline", "disabled"] | None = None
    project: str | None = None
    entity: str | None = None
    tags: list[str] = field(default_factory=list)
