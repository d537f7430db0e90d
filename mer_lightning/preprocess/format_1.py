"""The preprocessing of runs, sweeps and checkpoints of format 1, whose recipes lack today's settings."""

from collections.abc import Mapping
from typing import Any

# By section, the values at which the settings that format 1 lacks compute what it did.
ADDED: dict[str, dict[str, Any]] = {
    "align": {"exposure": False},
    "window": {"spotter": "furthest"},
    "magnify": {"bounded": False},
    "flow": {"method": "farneback", "average": 0.0},
}


def with_format_1_values(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """A stored recipe, with whatever it lacks."""
    return {**recipe, **{section: values | recipe[section] for section, values in ADDED.items() if recipe[section]}}
