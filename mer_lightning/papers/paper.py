"""A paper's tables as experiments. Rows with the same settings share one run, since its folder is named by them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mer_lightning.config.config import Config
from mer_lightning.config.defining import differing, matches
from mer_lightning.config.identity import code_named_by
from mer_lightning.config.layers import Layer, from_flags
from mer_lightning.config.merge import Tree
from mer_lightning.config.presets import TABLES
from mer_lightning.config.resolve import resolve
from mer_lightning.errors import require
from mer_lightning.import_paths import locate
from mer_lightning.io.settings_files import read_yaml
from mer_lightning.readers.summary import summarise
from mer_lightning.runs.configure import configure


def papers() -> list[str]:
    return sorted(path.stem for path in TABLES.glob("*.yaml"))


@dataclass(frozen=True)
class Claim:
    """One figure of a table. `config` is None where it is only quoted, and `value` where the row is our addition.

    Attributes:
        command: The preset and the row's own flags.
        source: Where the claim comes from, if not from the paper itself.
        differs: How the row's network or training differs from the source's.
        shortened: The flags by which this row alone departs from the published protocol.
    """

    table: str
    row: str
    column: str
    metric: str
    value: float | None
    config: Config | None
    command: str = ""
    source: str = ""
    differs: str = ""
    shortened: tuple[str, ...] = ()


class Paper:
    """A paper's tables, as its `claims` and the `runs` that test them."""

    def __init__(
        self,
        name: str,
        folder: Path,
        layers: Sequence[Layer],
        roots: Mapping[str, str] | None = None,
        columns: Sequence[str] | None = None,
        short: bool = False,
    ) -> None:
        """Reads the tables of a shipped paper or a file. `layers` are the user's settings, and `roots` the datasets'
        folders by kind.

        With `short`, each row also gets its `short` flags, and one whose `short` is false is only quoted.
        """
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
        self._shared = self.spec.get("flags", [])
        self._rows = [(table, row) for table in self.spec["tables"] for row in table["rows"]]
        require(not short or any("short" in row for _, row in self._rows), f"{name} has no short form.")
        self.claims = [
            claim
            for table, row in self._rows
            for column in self._presets
            if column in row and (short or "flags" in row or "short" not in row)
            for claim in self._claims(table, row, column, short)
        ]
        self.runs = list({claim.config.out: claim.config for claim in self.claims if claim.config}.values())

    @property
    def names(self) -> dict[str, str]:
        """The rows' names by run folder, for the runs that have a name to themselves."""
        rows = {str(claim.config.out): claim.row for claim in reversed(self.claims) if claim.config}
        return {folder: row for folder, row in rows.items() if list(rows.values()).count(row) == 1}

    def has_work_that_needs_resume(self) -> bool:
        """Whether its folder has runs of the user's code, which the command may not reuse."""
        begun = (config for config in self.runs if config.out.exists() and not config.resume)
        return any(code_named_by(config.settings).is_users for config in begun)

    def _claims(self, table: dict[str, Any], row: dict[str, Any], column: str, short: bool) -> Iterator[Claim]:
        preset = row.get("preset", self._presets[column])
        shortened = tuple(row.get("short") or ()) if short else ()
        flags = [*row.get("flags", ()), *shortened]
        is_left_out = short and row.get("short") is False
        config = self._config(preset, flags) if ("flags" in row or shortened) and not is_left_out else None
        titles = table.get("titles") or [table["title"]] * len(table["metrics"])
        command = shlex.join([preset, *flags])
        remarks = row.get("source", ""), row.get("differs", "")
        for title, metric, value in zip(titles, table["metrics"], row[column], strict=True):
            yield Claim(title, row["name"], column, metric, value, config, command, *remarks, shortened)

    def _config(self, preset: str, flags: list[str]) -> Config:
        key = preset, *flags
        if key not in self._configs:
            layers = [*self._published(preset), Layer({"keep_weights": False}), *self._layers, *from_flags(flags)]
            self._configs[key] = configure([*layers, self._roots_for(layers)], self._folder)
        return self._configs[key]

    def _published(self, preset: str) -> list[Layer]:
        return [Layer.read(preset), *from_flags(self._shared)]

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
        """Lists how these runs differ from the paper's protocol, as far as settings and counts can tell."""
        found = []
        own_presets = [row["preset"] for _, row in self._rows if "preset" in row]
        for preset in dict.fromkeys([*self._presets.values(), *own_presets]):
            ours = self._config(preset, [])
            for line in differing(resolve(self._published(preset)).settings, ours.settings):
                if not matches(line.key, ("data.root", "source.root", "*.roots.*")):
                    found.append(f"{line.key}: {line.stored} in the paper, {line.wanted} here")
            data = ours.datamodule()
            for module, listing in zip((data, data.source), data.listings, strict=True):
                summary = summarise(module, module.scheme, listing) if module else {}
                if module and not summary.get("published", {"matches": True})["matches"]:
                    found.append(f"{module.kind} has {summary['clips']} clips, not {summary['published']['clips']}")
        return list(dict.fromkeys(found))
