"""A paper's tables as experiments. Rows with the same settings share one run, since its folder is named by them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mer_lightning.config.config import Config
from mer_lightning.config.defining import differing, matches
from mer_lightning.config.layers import Layer, from_flags
from mer_lightning.config.merge import Tree
from mer_lightning.config.presets import TABLES
from mer_lightning.config.resolve import resolve
from mer_lightning.errors import require
from mer_lightning.io.settings_files import read_yaml
from mer_lightning.names import locate
from mer_lightning.readers.summary import summarise
from mer_lightning.runs.configure import configure


def papers() -> list[str]:
    return sorted(path.stem for path in TABLES.glob("*.yaml"))


@dataclass(frozen=True)
class Claim:
    """One figure of a table. `config` is None where it is only quoted, and `value` where the row is our addition."""

    table: str
    row: str
    column: str
    metric: str
    value: float | None
    config: Config | None


class Paper:
    def __init__(
        self,
        name: str,
        folder: Path,
        layers: Sequence[Layer],
        roots: Mapping[str, str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        """`name` is a shipped paper or a file; `layers` are the user's, and `roots` the datasets' by kind."""
        path = TABLES / f"{name}.yaml" if name in papers() else Path(name)
        require(path.is_file(), f"'{name}' is neither a file nor one of the papers: {', '.join(papers())}.")
        self.spec = read_yaml(path)
        require(self.spec.keys() >= {"title", "columns", "tables"}, f"{path} must have a title, columns and tables.")
        unknown = set(columns or ()) - set(self.spec["columns"])
        require(not unknown, f"The paper has the columns {', '.join(self.spec['columns'])}, not {', '.join(unknown)}.")
        self._presets = {key: preset for key, preset in self.spec["columns"].items() if key in (columns or [key])}
        self._folder = folder
        self._layers = layers
        self._roots = roots or {}
        self._configs: dict[tuple[str, ...], Config] = {}
        self.claims = [
            Claim(table["title"], row["name"], column, metric, value, self._config(column, row.get("flags")))
            for table in self.spec["tables"]
            for row in table["rows"]
            for column in self._presets
            if column in row
            for metric, value in zip(table["metrics"], row[column], strict=True)
        ]
        self.runs = list({claim.config.out: claim.config for claim in self.claims if claim.config}.values())

    def _config(self, column: str, flags: list[str] | None) -> Config | None:
        if flags is None:
            return None
        key = column, *flags
        if key not in self._configs:
            layers = [
                Layer.read(self._presets[column]),
                Layer({"keep_weights": False}),
                *self._layers,
                *from_flags(flags),
            ]
            self._configs[key] = configure([*layers, self._roots_for(layers)], self._folder)
        return self._configs[key]

    def _roots_for(self, layers: Sequence[Layer]) -> Layer:
        """The given roots of the datasets that these layers name without one."""
        values = Tree.of(layers).values
        roots: dict[str, str] = {}
        for section in ("data", "source"):
            dataset = values.get(section) or {}
            wanted = {f"{section}.roots.{kind}": kind for kind, root in dataset.get("roots", {}).items() if not root}
            if "class_path" in dataset and not dataset.get("root"):
                wanted[f"{section}.root"] = locate(dataset["class_path"]).kind
            roots |= {key: self._roots[kind] for key, kind in wanted.items() if kind in self._roots}
        return Layer(roots)

    def departures(self) -> list[str]:
        """How these runs differ from the paper's protocol, as far as settings and counts can tell."""
        found = []
        for column, preset in self._presets.items():
            ours = self._config(column, [])
            assert ours is not None
            for line in differing(resolve([Layer.read(preset)]).settings, ours.settings):
                if not matches(line.key, ("data.root", "source.root", "*.roots.*")):
                    found.append(f"{line.key}: {line.stored} in the paper, {line.wanted} here")
            data = ours.datamodule()
            for module, listing in zip((data, data.source), data.listings, strict=True):
                summary = summarise(module, module.scheme, listing) if module else {}
                if module and not summary.get("published", {"matches": True})["matches"]:
                    found.append(f"{module.kind} has {summary['clips']} clips, not {summary['published']['clips']}")
        return list(dict.fromkeys(found))
