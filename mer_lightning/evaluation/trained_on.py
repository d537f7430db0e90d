"""What a run's models have learned from, in the words of a caption."""

import re
from collections.abc import Iterable, Sequence

from mer_lightning.clip import Clip
from mer_lightning.evaluation.splitters import Fold


def named_by_folds(
    folds: Sequence[Fold], clips: Sequence[Clip], source: Sequence[Clip], weights: str | None = None
) -> str:
    """Says in words what these folds learn from. `weights` are the words for any that the run starts from."""
    sides = {_names(clips[row] for row in fold.train) for fold in folds}
    if sides == {""}:
        return weights or "nothing here"
    text = _names(clips[row] for fold in folds for row in fold.train)
    if len(sides) > 1 and not any(_shares_a_dataset(fold, clips) for fold in folds):
        text = f"the others of {text}"
    if source:
        text += f", with {_names(source)} as the source domain"
    if weights:
        text += f", from weights trained on {weights}"
    return text


def datasets_in(words: str) -> frozenset[str]:
    """The datasets that the words of `named_by_folds` name."""
    between = r" \+ |the others of |, with | as the source domain|, from weights trained on "
    return frozenset(re.split(between, words)) - {""}


def _names(clips: Iterable[Clip]) -> str:
    return " + ".join(sorted({clip.dataset for clip in clips}))


def _shares_a_dataset(fold: Fold, clips: Sequence[Clip]) -> bool:
    return bool({clips[row].dataset for row in fold.train} & {clips[row].dataset for row in fold.test})
