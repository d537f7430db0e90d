"""The action units in one clip's output, as `predict` and `spot` give them."""

from typing import Any

from mer_lightning.labels import ACTION_UNITS
from mer_lightning.preprocess.recipe import Tensors

_ONE_SIDED = 0.5  # the other side's probability is under this share of the likelier one's


def units_of(output: Tensors, threshold: float) -> dict[str, Any]:
    """Each unit's probability in `action_units`, and those above `threshold` in `units`, written like `4+L12`.

    If the model tells the person's own left from their right, there are also `sides`.
    """
    names = list(map(str, ACTION_UNITS))
    probabilities = dict(zip(names, output["units"].tolist(), strict=True))
    found = [name for name in names if probabilities[name] > threshold]
    if "sides" not in output:
        return {"action_units": probabilities, "units": "+".join(found)}
    pairs = dict(zip(names, output["sides"].tolist(), strict=True))
    return {
        "action_units": probabilities,
        "units": "+".join(_side(pairs[name], threshold) + name for name in found),
        "sides": {name: {"left": left, "right": right} for name, (left, right) in pairs.items()},
    }


def _side(pair: list[float], threshold: float) -> str:
    left, right = pair
    if min(left, right) > min(threshold, _ONE_SIDED * max(left, right)):
        return ""
    return "L" if left > right else "R"
