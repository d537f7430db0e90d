"""A paper's tables as experiments. Rows with the same settings share one run, since its folder is named by them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mer_lightning.config.config import Config
from mer_lightning.config.defining import differing, matches
from mer_lightning.config.presets import TABLES
from mer_lightning.errors import require
from mer_lightning.io.settings_files import read_yaml
from mer_lightning.readers.summary import summarise
from mer_lightning.training.parser import parse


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
    def __init__(self, name: str, folder: Path, options: Sequence[str], columns: Sequence[str] | None = None) -> None:
        """`name` is a shipped paper or a file; `options` are the user's, for every run."""
        path = TABLES / f"{name}.yaml" if name in papers() else Path(name)
        require(path.is_file(), f"'{name}' is neither a file nor one of the papers: {', '.join(papers())}.")
        self.spec = read_yaml(path)
        require(self.spec.keys() >= {"title", "columns", "tables"}, f"{path} must have a title, columns and tables.")
        unknown = set(columns or ()) - set(self.spec["columns"])
        require(not unknown, f"The paper has the columns {', '.join(self.spec['columns'])}, not {', '.join(unknown)}.")
        self._presets = {key: preset for key, preset in self.spec["columns"].items() if key in (columns or [key])}
        self._folder, self._options, self._parsed = folder, options, dict[tuple[str, ...], Config]()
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
        words = (f"--config={self._presets[column]}", "--keep_weights=false", *self._options, *flags)
        if words not in self._parsed:
            self._parsed[words] = parse(words, "reproduce", self._folder)
        return self._parsed[words]

    def departures(self) -> list[str]:
        """How these runs differ from the paper's protocol, as far as settings and counts can tell."""
        found = []
        for column, preset in self._presets.items():
            ours = self._config(column, [])
            assert ours is not None
            for line in differing(parse([f"--config={preset}"]).settings, ours.settings):
                if not matches(line.partition(":")[0], ("data.root", "source.root", "*.roots.*")):
                    found.append(line.replace(" there", " in the paper").replace(" now", " here"))
            data = ours.datamodule()
            for module, listing in zip((data, data.source), data.listings, strict=True):
                summary = summarise(module.kind, module.scheme, listing) if module else {}
                if module and not summary.get("published", {"matches": True})["matches"]:
                    found.append(f"{module.kind} has {summary['clips']} clips, not {summary['published']['clips']}")
        return list(dict.fromkeys(found))
