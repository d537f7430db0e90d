"""Which scores are marked as tuned: those of a sweep's trials, and those of settings and weights that we have tuned.

Ours were tuned on the 442 clips of MEGC2019, as flow maps or with their motions written into footage. Their
subjects are those of SAMM, SMIC and CASME II, whose own videos therefore count too. docs/results.md tells how.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from mer_lightning.config.defining import defining
from mer_lightning.config.layers import PRESETS
from mer_lightning.errors import UserError
from mer_lightning.evaluation.leaks import dataset_key
from mer_lightning.runs.run import Run
from mer_lightning.runs.sweep_folder import NESTED, read_sweep, varied

_DATA = "the clips of MEGC2019 (SAMM, SMIC and CASME II)"
_DATASETS = {"samm", "smic", "casme2"}
_CLASS_SIZES = [83, 109, 250]
_CLIP_NAMES = PRESETS / "megc2019_clips.txt"

# What was tuned, with the shipped model and the settings that show it. A preset's name is no evidence.
_TUNED_SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "MapSVM's design and defaults": ("MapSVM", {}),
    "DS-3DCNN's recommended settings": ("DS3DCNN", {"model.lr": 0.04, "model.schedule": "cosine"}),
}
# What was tuned, with the words in which those weights, and all that start from them, name their training data.
_TUNED_WEIGHTS = {"The built-in model's weights": r"(.*weights trained on )?generated motion( and FER2013)?"}

AS_A_TRIAL = "A sweep picks among its trials on the subjects that score them, so a trial's score is optimistic."
AS_SEARCHED = "A Bayesian search drew its trials by the test scores, so even the nested score is somewhat optimistic."
AS_MARKED = "The table says that its settings were picked on these same subjects, so its score is optimistic."


def why_tuned(run: Run, predictions: pd.DataFrame) -> str | None:
    """Says in a sentence what the run owes to tuning on the clips that it is scored on, if anything."""
    return _why_shipped_is_tuned(run, predictions) or why_trial_is_tuned(run)


def why_trial_is_tuned(run: Run) -> str | None:
    """Gives the sentence for a trial, unless its sweep varies only the seed, or picks on validation clips."""
    sweep = read_sweep(run.folder.resolve().parent)
    if NESTED in run.record:
        return AS_SEARCHED if sweep and sweep["method"] == "bayes" else None
    is_picked = sweep and varied(sweep) != ["seed"] and not run.protocol["has_own_validation"]
    return AS_A_TRIAL if is_picked else None


def _why_shipped_is_tuned(run: Run, predictions: pd.DataFrame) -> str | None:
    settings = defining(run.settings)
    what = _tuned_part(settings, run.trained_on)
    weights = run.settings["model"].get("init_args", {}).get("initial_weights")
    if not (what or weights) or not _has_megc2019(predictions.drop_duplicates("name")):
        return None
    what = what or _tuned_part_of_weights(Path(weights))
    return what and f"{what} were tuned on {_DATA}, so their scores there are optimistic."


def _tuned_part(settings: Mapping[str, Any], trained_on: str) -> str | None:
    for what, (model, values) in _TUNED_SETTINGS.items():
        is_that_model = re.fullmatch(rf"mer_lightning\..*\.{model}", settings.get("model", ""))
        if is_that_model and all(settings.get(key) == value for key, value in values.items()):
            return what
    return next((what for what, words in _TUNED_WEIGHTS.items() if re.fullmatch(words, trained_on)), None)


def _tuned_part_of_weights(path: Path) -> str | None:
    """Asks the checkpoint that a run starts from, or evaluates, how it was made. It may have gone since."""
    from mer_lightning.models.checkpoint import checkpoints_in, made_by, read_checkpoint  # these load torch

    with suppress(UserError):
        made = made_by(read_checkpoint(checkpoints_in(path)[0]))
        return _tuned_part(made.get("settings", {}), made.get("trained_on", ""))
    return None


def _has_megc2019(clips: pd.DataFrame) -> bool:
    """Whether clips are MEGC2019's, by their dataset or, as a manifest may give none, by their names or class sizes."""
    if _DATASETS & set(map(dataset_key, clips["dataset"].unique())):
        return True
    if sorted(clips["label"].value_counts()) == _CLASS_SIZES:
        return True
    # Another lab may happen to have a few clips with a name such as 006_1_2.
    return sum(map(_has_a_known_name, clips["clip"])) >= min(len(clips), sum(_CLASS_SIZES)) / 2


def _has_a_known_name(clip: str) -> bool:
    """Whether one of the challenge's names is part of this one, as `006_1_2` is of the file `006_006_1_2 .png`."""
    words = _words(clip)
    return any(words[start : start + size] in _known_names() for start in range(len(words)) for size in (1, 2, 3))


@cache
def _known_names() -> set[tuple[str, ...]]:
    return set(map(_words, _CLIP_NAMES.read_text().split()))


def _words(name: str) -> tuple[str, ...]:
    """Splits a clip's name. SMIC's folders say `s1` where the challenge says `s01`."""
    return tuple(re.sub(r"^s0", "s", word) for word in re.findall(r"[a-z0-9]+", name.casefold()))
