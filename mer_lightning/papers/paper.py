"""A paper's tables as experiments. Rows with the same settings share one run, since its folder is named by them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mer_lightning.config.config import Config
from mer_lightning.config.defining import differing, matches
from mer_lightning.config.identity import code_named_by
from mer_lightning.config.layers import TABLES, Layer, from_flags
from mer_lightning.config.merge import Tree
from mer_lightning.config.resolve import resolve
from mer_lightning.errors import require
from mer_lightning.evaluation.metrics import as_predictions, score
from mer_lightning.evaluation.tasks import task_of
from mer_lightning.import_paths import locate
from mer_lightning.io import layout
from mer_lightning.io.settings_files import read_yaml
from mer_lightning.readers.subsets import summarise
from mer_lightning.report.exports import markdown_table, markdown_text
from mer_lightning.runs.configure import configure
from mer_lightning.runs.pooling import Results, caveats, results
from mer_lightning.runs.run import Run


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


_LEAKED = "with the leak (not a result)"
_DIFFERS = "how this run differs from the source"
_ONLY_IF_FILLED = _LEAKED, "source", _DIFFERS, "trained on", "protocol"


@dataclass
class CheckedClaim:
    """One of a paper's figures, beside what its run has measured.

    Attributes:
        low: The lower end of the 95% interval of the `measured` value.
        high: Its upper end.
        leaked: The score if the epoch were picked on the test clips, which is no result.
        verdict: Whether the claim is `above it`, `inside it` or `below it`, which is that interval, or is only
            `quoted`.
        note: The score's caveats, or that the run is `unfinished` or has `failed`.
    """

    table: str
    row: str
    data: str
    metric: str
    claimed: float | None
    measured: float | None = None
    low: float | None = None
    high: float | None = None
    leaked: float | None = None
    verdict: str = ""
    note: str = ""
    source: str = ""
    differs: str = ""
    shortened: str = ""
    trained_on: str = ""


def _measured(run: Results, metric: str) -> tuple[float | None, list[float] | None, float | None]:
    """Returns a metric's value, its interval, and its leaked value. `smic:uf1` is one dataset's part of the run."""
    if "/" in metric:
        return run.curves[-1][metric], None, None
    metrics = run.metrics
    task = task_of(metrics)
    leaked = metrics.get("leaked", {})
    dataset, _, metric = metric.rpartition(":")
    if dataset and dataset not in metrics["per_dataset"]:
        return None, None, None
    if dataset:
        metrics = score(as_predictions([row for row in run.rows if row["dataset"] == dataset], task), task)
        leaked = leaked.get("per_dataset", {}).get(dataset, {})
    if isinstance(metrics[metric], dict):
        metrics = metrics[metric]
        metric = task.validation_score
    return metrics[metric], (metrics["intervals"] or {}).get(metric), leaked.get(metric)


def checked_claims(paper: Paper, departures: Sequence[str]) -> list[CheckedClaim]:
    """Sets each claim beside what was measured. It gets a verdict only where nothing departs from its source."""
    return [_checked(claim, judge=not (departures or claim.differs or claim.shortened)) for claim in paper.claims]


def _checked(claim: Claim, judge: bool) -> CheckedClaim:
    found = CheckedClaim(claim.table, claim.row, claim.column, claim.metric, claim.value, source=claim.source)
    if claim.config is None:
        found.verdict = "quoted"
        return found
    found.differs = claim.differs
    found.shortened = " ".join(claim.shortened)
    folder = claim.config.out
    run = results(Run(folder)) if Run.exists(folder) else None
    if run is None or not run.metrics["complete"]:
        found.note = "failed" if any(folder.glob(layout.FOLD_FOLDERS + layout.ERROR)) else "unfinished"
        return found
    found.measured, interval, found.leaked = _measured(run, claim.metric)
    found.low, found.high = interval or (None, None)
    found.note = caveats(run.metrics)
    found.trained_on = run.metrics["trained_on"]
    if judge and interval and claim.value is not None and not found.note:
        low, high = interval
        found.verdict = "above it" if claim.value > high else "below it" if claim.value < low else "inside it"
    return found


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _cells(found: CheckedClaim) -> dict[str, str]:
    """Returns a claim's cells as text, by the titles of the report's columns."""
    measured = _number(found.measured)
    return {
        "row": found.row,
        "data": found.data,
        "metric": found.metric,
        "claimed": _number(found.claimed),
        "measured": f"{measured} ({found.note})" if measured and found.note else measured or found.note,
        "95% interval": "" if found.low is None else f"{found.low:.3f} to {found.high:.3f}",
        "the claim is": found.verdict,
        _LEAKED: _number(found.leaked),
        "source": found.source,
        _DIFFERS: found.differs,
        "trained on": found.trained_on,
        "protocol": found.shortened and f"{found.shortened}: not the published one, so no verdict on the paper",
    }


def claims_report(paper: Paper, departures: Sequence[str]) -> str:
    """Writes the claims and the measured values as Markdown tables."""
    lines = [f"# {markdown_text(paper.spec['title'])}: claimed against measured", ""]
    if departures:
        lines += ["**This is not the paper's protocol, and neither confirms nor refutes it:**", ""]
        lines += [*(f"- {markdown_text(line)}" for line in departures), ""]
    lines += [markdown_text(paper.spec.get("note", "")), ""]
    found = checked_claims(paper, departures)
    for title in dict.fromkeys(one.table for one in found):
        rows = [_cells(one) for one in found if one.table == title]
        header = [name for name in rows[0] if name not in _ONLY_IF_FILLED or any(row[name] for row in rows)]
        cells = [[row[name] for name in header] for row in rows]
        lines += [f"## {markdown_text(title)}", "", *markdown_table(header, cells), ""]
    return "\n".join(lines)
