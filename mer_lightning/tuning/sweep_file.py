"""W&B sweep files, read as an Optuna search space."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from mer_lightning.errors import UserError, require
from mer_lightning.io.settings_files import read_yaml


@dataclass(frozen=True)
class SweepFile:
    """`options` are the arguments that its command gives to `mer train`; `parameters` are by dotted flag."""

    name: str
    method: str
    parameters: dict[str, dict[str, Any]]
    options: list[str]
    run_cap: int | None

    @classmethod
    def read(cls, path: Path) -> "SweepFile":
        spec = read_yaml(path)
        require(spec.get("parameters"), f"{path} is not a sweep file: it has no parameters.")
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
        sweep = cls(path.stem, spec["method"], _flat(spec["parameters"]), options, spec.get("run_cap"))
        sweep.space()
        return sweep

    def space(self) -> dict[str, BaseDistribution]:
        """A list of values is searched by index, since Optuna stores only scalars."""
        return {name: _distribution(name, spec) for name, spec in self.parameters.items()}

    def grid(self) -> list[dict[str, Any]]:
        axes = []
        for name, distribution in self.space().items():
            if isinstance(distribution, IntDistribution):
                axes.append(range(distribution.low, distribution.high + 1, distribution.step))
            elif isinstance(distribution, CategoricalDistribution):
                axes.append(range(len(distribution.choices)))
            else:
                raise UserError(f"A grid needs a list of values for {name}.")
        return [dict(zip(self.parameters, point, strict=True)) for point in product(*axes)]

    def extremes(self) -> Iterator[dict[str, Any]]:
        """Each listed value, and each end of a range, alone."""
        for name, distribution in self.space().items():
            ranged = isinstance(distribution, IntDistribution | FloatDistribution)
            ends = [getattr(distribution, end) for end in ("low", "high") if ranged]
            yield from ({name: value} for value in ends or _values(self.parameters[name]))

    def settings(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """What a point of the space means, by dotted flag."""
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


def _distribution(name: str, spec: Mapping[str, Any]) -> BaseDistribution:
    require("probabilities" not in spec, f"The sweep's {name} has probabilities, which only W&B's own agents use.")
    require(isinstance(spec.get("values", []), list), f"The sweep's {name} must have a list as its values.")
    if values := _values(spec):
        return CategoricalDistribution(range(len(values)))
    try:
        low, high = float(spec["min"]), float(spec["max"])  # YAML reads 1e-4 as text
        whole = all(isinstance(spec[key], int) for key in ("min", "max", "q") if key in spec)
        match spec.get("distribution", "int_uniform" if whole else "uniform"), whole:
            case ("int_uniform", _) | ("q_uniform", True):
                return IntDistribution(int(low), int(high), step=spec.get("q", 1))
            case "q_uniform", _:
                return FloatDistribution(low, high, step=float(spec.get("q", 1)))
            case "uniform" | "log_uniform_values" as kind, _:
                return FloatDistribution(low, high, log=kind != "uniform")
    except (KeyError, TypeError, ValueError):
        pass
    raise UserError(
        f"The sweep's {name} is {dict(spec)}. Give a value, values, or a rising min and max with the distribution "
        "uniform, int_uniform, q_uniform or log_uniform_values."
    )
