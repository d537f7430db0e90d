"""W&B sweep files, read as an Optuna search space."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from types import FunctionType
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from mer_lightning.config.layers import SWEEPS, Layer, from_flags, sweep_file
from mer_lightning.errors import UserError, require
from mer_lightning.import_paths import name_of
from mer_lightning.io.files import digest
from mer_lightning.io.settings_files import read_yaml
from mer_lightning.models.adapters.estimator_settings import described


@dataclass(frozen=True)
class SweepFile:
    """The contents of a W&B sweep file.

    `layers` are the settings that its command gives to `mer train`, and `parameters` are by dotted flag.
    """

    name: str
    method: str
    parameters: dict[str, dict[str, Any]]
    layers: list[Layer]
    run_cap: int | None
    is_shipped: bool = False

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> "SweepFile":
        """Reads a sweep file, or a shipped sweep by its name."""
        path = sweep_file(os.fspath(name))
        spec = read_yaml(path)
        require(spec.get("parameters"), f"{path} is not a sweep file: it has no parameters.")
        return replace(cls.of(spec, path.stem, str(path)), is_shipped=path.resolve().parent == SWEEPS.resolve())

    @classmethod
    def of(cls, spec: Mapping[str, Any], name: str = "", path: str = "The sweep") -> "SweepFile":
        """Makes a sweep from a sweep file's dictionary, or from a grid that lists each setting's values.

        Without a `name` it is named by a hash of what it searches. Errors name `path`.
        """
        if "parameters" not in spec:
            has_single_value = any(isinstance(one, str | int | float) for one in spec.values())
            require(spec and not has_single_value, "List each swept setting's values.")
            spec = {"method": "grid", "parameters": {key: {"values": list(values)} for key, values in spec.items()}}
        spec = json.loads(json.dumps(spec, default=partial(_plain, named={})))
        require(spec.get("method") in ("grid", "random", "bayes"), f"{path}: the method must be grid, random or bayes.")
        metric = {"name": "objective", "goal": "maximize"}
        require(
            spec.get("metric", metric) == metric, f"{path}: the metric must be {{name: objective, goal: maximize}}."
        )
        require("early_terminate" not in spec, f"{path}: a trial has one score, at its end. Remove early_terminate.")
        words = [str(word) for word in spec.get("command", ["train"])]
        require("train" in words, f"{path}: the command must run mer train.")
        words = words[words.index("train") + 1 :]
        options = [
            word
            for word, following in zip(words, [*words[1:], ""], strict=False)
            if not word.startswith("${args") and (word, following) != ("--config", "${args_json_file}")
        ]
        parameters = _flat(spec["parameters"])
        name = name or digest([spec["method"], parameters])[:8]
        sweep = cls(name, spec["method"], parameters, from_flags(options), spec.get("run_cap"))
        sweep.space()
        return sweep

    def trials(self, count: int | None) -> int:
        """Returns how many trials to run: `count`, or else the file's cap, and at most the whole grid."""
        limits = [self.run_cap if count is None else count, len(self.grid()) if self.method == "grid" else None]
        trials = min((limit for limit in limits if limit is not None), default=0)
        require(trials > 0, "Say how many trials to run, with a positive --count.")
        return trials

    def space(self) -> dict[str, BaseDistribution]:
        """Returns Optuna's search space. A list of values is searched by index, since Optuna stores only scalars."""
        return {name: _distribution(name, spec, self.method) for name, spec in self.parameters.items()}

    def grid(self) -> list[dict[str, Any]]:
        """Returns the grid's points in W&B's order, by the parameters' names, so that a cap keeps the same ones."""
        axes = {}
        for name, distribution in sorted(self.space().items()):
            if isinstance(distribution, IntDistribution):
                axes[name] = range(distribution.low, distribution.high + 1, distribution.step)
            elif isinstance(distribution, CategoricalDistribution):
                axes[name] = range(len(distribution.choices))
            else:
                raise UserError(f"A grid needs a list of values for {name}.")
        return [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]

    def extremes(self) -> Iterator[dict[str, Any]]:
        """Yields each listed value, and each end of a range, as a setting on its own."""
        for name, distribution in self.space().items():
            ranged = isinstance(distribution, IntDistribution | FloatDistribution)
            ends = [getattr(distribution, end) for end in ("low", "high") if ranged]
            yield from ({name: value} for value in ends or _values(self.parameters[name]))

    def settings(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Converts a point of the search space to settings, by dotted flag."""
        listed = {name: _values(self.parameters[name]) for name in point}
        return {name: values[point[name]] if values else point[name] for name, values in listed.items()}


def _flat(parameters: Mapping[str, Any], prefix: str = "") -> dict[str, dict[str, Any]]:
    flat: dict[str, dict[str, Any]] = {}
    require(isinstance(parameters, dict), "The sweep's parameters must be a mapping from flags to their values.")
    for name, spec in parameters.items():
        require(isinstance(spec, dict), f"The sweep's {prefix}{name} needs a value, values, or min and max.")
        flat |= _flat(spec["parameters"], f"{prefix}{name}.") if "parameters" in spec else {prefix + name: spec}
    return flat


def _values(spec: Mapping[str, Any]) -> list[Any]:
    return [spec["value"]] if "value" in spec else list(spec.get("values") or [])


def _distribution(name: str, spec: Mapping[str, Any], method: str) -> BaseDistribution:
    require("probabilities" not in spec, f"The sweep's {name} has probabilities, which only W&B's own agents use.")
    require(isinstance(spec.get("values", []), list), f"The sweep's {name} must have a list as its values.")
    require("q" not in spec or spec.get("distribution") == "q_uniform", f"The sweep's {name} has q without q_uniform.")
    if values := _values(spec):
        return CategoricalDistribution(range(len(values)))
    try:
        low, high = float(spec["min"]), float(spec["max"])  # YAML reads 1e-4 as text
        whole = all(isinstance(spec[key], int) for key in ("min", "max", "q") if key in spec)
        match spec.get("distribution", "int_uniform" if whole else "uniform"), whole:
            case "int_uniform", True:
                return IntDistribution(int(low), int(high))
            case "q_uniform", True if method == "grid":  # W&B's grid counts up from min, and stops short of max
                steps = range(int(low), int(high), spec.get("q", 1))
                return IntDistribution(steps[0], steps[-1], step=steps.step)
            case "q_uniform", _:
                return _multiples(low, high, spec.get("q", 1))
            case "uniform" | "log_uniform_values" as kind, _:
                return FloatDistribution(low, high, log=kind != "uniform")
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        pass
    raise UserError(
        f"The sweep's {name} is {dict(spec)}. Give a value, values, or a rising min and max with the distribution "
        "uniform, int_uniform (of whole numbers), q_uniform or log_uniform_values."
    )


def _multiples(low: float, high: float, q: Any) -> BaseDistribution:
    """Returns the multiples of `q` to which a number between `low` and `high` can round, as W&B draws them."""
    first = round(math.floor(round(low / q, 9) + 0.5) * q, 12)
    last = round(math.ceil(round(high / q, 9) - 0.5) * q, 12)
    return IntDistribution(first, last, step=q) if isinstance(q, int) else FloatDistribution(first, last, step=q)


def _plain(value: Any, named: dict[str, Any]) -> Any:
    """Converts a swept value to plain data.

    Classes and functions become their names, and estimators their parameters.
    """
    if isinstance(value, type | FunctionType):
        name = name_of(value)
        require(
            named.setdefault(name, value) is value,
            f"Two swept values are both named {name}. Give each its own name, or sweep an argument of one.",
        )
        return name if isinstance(value, type) else {"function": name}
    if hasattr(value, "get_params"):
        return described(value)
    require(hasattr(value, "tolist"), f"A swept value must be plain data, a class or a function, not {value!r}.")
    return value.tolist()
