"""How often runs that differ only in seed are called different: `python -m benchmarks.verdicts RUN [WORSE]`.

RUN has many `--repeats`, which are dealt into runs of one, two or three seeds. Each pair is compared alone, and then in
random lists of nine runs. WORSE is a run on the same folds, which takes the ninth place to show the verdicts' power.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from mer_lightning.comparison.collecting import compare
from mer_lightning.evaluation.metrics import counts_by_fold, counts_by_person, pooled
from mer_lightning.evaluation.selection import margins
from mer_lightning.evaluation.tasks import Task

LISTED = 9
LISTS = 200


class Runs:
    """Runs on the same clips, any of which can be compared as `mer compare` would."""

    def __init__(self, task: Task, tables: list[pd.DataFrame]) -> None:
        """Counts each run's predictions once."""
        self.task = task
        self.by_person, self.sizes = counts_by_person(task, tables)
        self.by_fold = counts_by_fold(task, tables, tables[0])
        self.scores = np.array([pooled(task, table)[task.main] for table in tables])

    def verdicts(self, places: list[int], comparisons: int) -> tuple[np.ndarray, np.ndarray]:
        """Whether each pair of these runs is called different, and its margin: both (runs, runs)."""
        by_person, by_fold = ([counts[place] for place in places] for counts in (self.by_person, self.by_fold))
        limits = np.maximum(*margins(self.task, by_person, self.sizes, by_fold, comparisons))
        scores = self.scores[places]
        return abs(scores - scores[:, None]) > limits, limits


def main(folder: Path, worse: Path | None = None) -> None:
    """Prints the rates for runs of one, two and three seeds."""
    entry, *others = (compare([path])[0].entries[0] for path in (folder, worse) if path)
    table = entry.predictions
    seeds = table["seed"].unique()
    rng = np.random.default_rng(0)
    comparisons = LISTED * (LISTED - 1) // 2
    for count in (1, 2, 3):
        dealt = [table[table["seed"].isin(seeds[at : at + count])] for at in range(0, len(seeds) - count + 1, count)]
        runs = Runs(entry.task, dealt + [other.predictions for other in others])
        pairs = np.triu_indices(len(dealt), 1)
        called, limits = (values[pairs] for values in runs.verdicts(list(range(len(dealt))), 1))
        print(f"{count} seeds, alone: {called.sum()} of {len(called)} pairs; usual margin {np.median(limits):.3f}")
        lists = [rng.choice(len(dealt), LISTED, replace=False).tolist() for _ in range(LISTS)]
        found = [runs.verdicts(places, comparisons) for places in lists]
        usual = np.median([own[0, 1] for _, own in found])
        print(f"  listed: any pair in {sum(own.any() for own, _ in found)} of {LISTS} lists; usual margin {usual:.3f}")
        if others:
            beaten = sum(runs.verdicts([*places[1:], -1], comparisons)[0][0, -1] for places in lists)
            scores = f"{runs.scores[:-1].mean():.3f} against {runs.scores[-1]:.3f}"
            print(f"  {scores} is a difference in {beaten} of {LISTS} lists")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
