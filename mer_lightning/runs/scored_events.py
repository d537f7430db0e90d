"""Anyone's table of spotted events, scored against a table of the truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.evaluation import spotting
from mer_lightning.evaluation.leaks import Namesakes
from mer_lightning.progress import log
from mer_lightning.readers.events import read_events

if TYPE_CHECKING:
    import pandas as pd


def score_events(
    events: "Path | pd.DataFrame",
    truth: "Path | pd.DataFrame",
    classes: Sequence[str] = (),
    namesakes: Namesakes | None = None,
    only: Sequence[str] | str | None = None,
) -> dict[str, Any]:
    of_events: list[str] = []
    of_truth: list[str] = []
    spotted = read_events(events, spotted=True, notes=of_events)
    metrics = spotting.score(spotted, read_events(truth, notes=of_truth, only=only), classes, namesakes)
    for table, notes in (("events", of_events), ("truth", of_truth)):
        metrics["notes"] += [f"In the {table}, {note}." for note in notes]
    for note in metrics["notes"]:
        log.warning("%s", note)
    return metrics
