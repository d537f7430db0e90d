"""Anyone's table of spotted events, scored against a table of the truth."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.evaluation import spotting
from mer_lightning.progress import log
from mer_lightning.readers.events import read_events

if TYPE_CHECKING:
    import pandas as pd


def score_events(events: "Path | pd.DataFrame", truth: "Path | pd.DataFrame") -> dict[str, Any]:
    metrics = spotting.score(read_events(events, label="prediction"), read_events(truth))
    for note in metrics["notes"]:
        log.warning("%s", note)
    return metrics
