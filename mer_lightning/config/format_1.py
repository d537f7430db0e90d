"""What the commands that began runs and sweeps of format 1 meant, where defaults or presets have changed since."""

from typing import Any

from mer_lightning.preprocess.format_1 import ADDED

# The settings that format 1 lacks, at the values that compute what it did.
ADDED_TO_RECIPES = {f"preprocess.{part}.{name}": value for part in ADDED for name, value in ADDED[part].items()}
ADDED_TO_MODELS = {"model.reversal": 1.0, "model.discriminator_activation": "relu", "model.initialisation": "torch"}

DEFAULTS = ADDED_TO_RECIPES | {"preprocess.align.register": None}
PRESETS: dict[str, dict[str, Any]] = {
    "ds3dcnn_samm": {"model.lr": 0.01},
    "ds3dcnn_smic": {"model.lr": 0.01},
    "ds3dcnn_megc2019": {"model.lr": 0.01},
    "paper/ds3dcnn_samm": ADDED_TO_MODELS,
    "paper/ds3dcnn_smic": ADDED_TO_MODELS,
    "swarm_samm": {"preprocess.align.register": "similarity"},
    "swarm_ckplus": {"preprocess.align.register": "similarity"},
}
