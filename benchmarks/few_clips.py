"""What the built-in weights give a lab with few clips: `python -m benchmarks.few_clips Maps|Manifest ROOT FOLDER`.

Each of four subject folds trains on 50 or 100 clips, drawn from the other subjects. Scores are the mean of three draws.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import mer_lightning as mer
from mer_lightning.clip import Clip
from mer_lightning.evaluation.splitters import Fold, Splitter, SubjectFolds

_DRAWS = 3
_FROM_SCRATCH = {"model.initial_weights": None, "model.freeze": False, "model.lr": 0.001, "trainer.max_epochs": 30}
_WAYS: dict[str, tuple[str, dict[str, Any]]] = {
    "builtin": ("finetune", {}),
    "scratch": ("finetune", _FROM_SCRATCH),
    "ststnet": ("maps_ststnet", {"data.balance": True, "trainer.max_epochs": 100}),
    "svm": ("maps_best", {}),
}


@dataclass
class FewClips(Splitter):
    clips: int
    draw: int

    def folds(self, clips: Sequence[Clip]) -> Iterable[Fold]:
        rng = np.random.default_rng(self.draw)
        for fold in SubjectFolds(4).folds(clips):
            yield replace(fold, train=tuple(sorted(rng.choice(fold.train, self.clips, replace=False).tolist())))


def score(way: str, data: dict[str, Any], clips: int, draw: int, folder: Path) -> float:
    preset, settings = _WAYS[way]
    protocol = {"protocol.name": "benchmarks.few_clips.FewClips", "protocol.options": {"clips": clips, "draw": draw}}
    run = mer.train(preset, data | protocol | settings | {"keep_weights": False}, out=folder / f"{way}-{clips}-{draw}")
    return run.metrics["uf1"]


def main(kind: str, root: str, folder: str) -> None:
    for way in _WAYS:
        for clips in (50, 100):
            scores = [
                score(way, {"data": kind, "data.root": root}, clips, draw, Path(folder)) for draw in range(_DRAWS)
            ]
            print(
                f"{way}, {clips} clips: UF1 {np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
