"""The settings of Weights & Biases."""

import os
from dataclasses import dataclass, field, replace
from typing import Literal

from mer_lightning.errors import require_setting

_LONGEST_PROJECT = 128
_LONGEST_TAG = 64
_NOT_IN_PROJECT = "/\\#?%:"


@dataclass
class Tracking:
    """Weights & Biases.

    Args:
        mode: By default WANDB_MODE; failing that, online if you are logged in. Otherwise mer upload sends it later.
        project: By default WANDB_PROJECT, or mer-lightning.
        entity: By default WANDB_ENTITY, or your own.
        tags: Tags for the summary run and the folds, beside those of WANDB_TAGS.
        folds: Whether each fold gets a W&B run of its own. By default it does, except in a sweep's trial.
    """

    mode: Literal["online", "offline", "disabled"] | None = None
    project: str | None = None
    entity: str | None = None
    tags: list[str] = field(default_factory=list)
    folds: bool | None = None

    def resolved(self) -> "Tracking":
        """Returns these settings with W&B's own variables filled in. Names that W&B would refuse are refused here."""
        mode = self.mode or os.environ.get("WANDB_MODE") or None
        tags = os.environ["WANDB_TAGS"].split(",") if os.environ.get("WANDB_TAGS") else []
        whole = replace(
            self,
            mode="offline" if mode == "dryrun" else mode,  # type: ignore[arg-type]
            project=self.project or os.environ.get("WANDB_PROJECT") or None,
            entity=self.entity or os.environ.get("WANDB_ENTITY") or None,
            tags=list(dict.fromkeys([*self.tags, *tags])),
        )
        if whole.mode != "disabled":
            _check_names(whole.project or "", whole.tags)
        return whole


def _check_names(project: str, tags: list[str]) -> None:
    require_setting(
        len(project) <= _LONGEST_PROJECT and not set(project) & set(_NOT_IN_PROJECT),
        f"The W&B project (wandb.project or WANDB_PROJECT) is '{project}', but may have at most {_LONGEST_PROJECT} "
        f"characters, and none of {' '.join(_NOT_IN_PROJECT)}. A team's name goes in wandb.entity.",
    )
    for tag in tags:
        fault = f"The W&B tag '{tag}' (wandb.tags or WANDB_TAGS) has {len(tag)} characters"
        require_setting(1 <= len(tag) <= _LONGEST_TAG, f"{fault}, but must have 1 to {_LONGEST_TAG}.")
