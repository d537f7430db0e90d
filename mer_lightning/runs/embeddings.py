"""The embeddings that each fold stores: those of its test clips, and the centres of its training classes."""

import zipfile
from typing import NamedTuple

import numpy as np
import pandas as pd

from mer_lightning.errors import Damaged, require
from mer_lightning.io import layout
from mer_lightning.io.files import replacing
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldRun


class FoldEmbeddings(NamedTuple):
    """Points in the space of one fold's model, which no other fold shares.

    Attributes:
        test: (clips, D), in the order of the fold's predictions.
        centres: (classes, D), each the mean of some training clips of a class.
        classes: Their names, (classes,).
    """

    test: np.ndarray
    centres: np.ndarray
    classes: np.ndarray


def write_embeddings(fold_run: FoldRun, embeddings: FoldEmbeddings) -> None:
    with replacing(fold_run.folder / layout.EMBEDDINGS) as partial, partial.open("wb") as file:
        np.savez(file, **embeddings._asdict())


def has_embeddings(fold_run: FoldRun) -> bool:
    return (fold_run.folder / layout.EMBEDDINGS).exists() and "embeddings" in fold_run.record() and fold_run.finished


def read_embeddings(fold_run: FoldRun) -> FoldEmbeddings:
    path = fold_run.folder / layout.EMBEDDINGS
    again = "Delete the fold's folder and repeat its command with --resume, which trains it again."
    require(
        fold_run.finished,
        f"{fold_run.folder} is damaged or missing, so its embeddings cannot be read. {again}",
        Damaged,
    )
    require(
        has_embeddings(fold_run),
        f"{fold_run.folder} has no embeddings. A network of your own gives them by returning "
        "{'logits': ..., 'features': ...} from forward. Train it again into another --out, as also if an "
        "earlier release made the run, or the file was deleted or left out of a bundle. Estimators, MapSVM, Linear and "
        "a mean of several models have none.",
    )
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return FoldEmbeddings(*(arrays[name] for name in FoldEmbeddings._fields))
    except (zipfile.BadZipFile, ValueError, KeyError) as error:
        raise Damaged(f"{path} is damaged. {again}") from error


def embeddings_table(fold_runs: list[FoldRun], predictions: pd.DataFrame, label: str) -> pd.DataFrame:
    """Returns a table with a row for each prediction: its names, its column `label`, and `feature_0` and so on."""
    names = predictions.reindex(columns=[*CLIP_COLUMNS, "seed", "fold", label])
    by_name = {(fold_run.seed, fold_run.fold): fold_run for fold_run in fold_runs}
    parts = [
        pd.DataFrame(read_embeddings(by_name[seed, fold]).test, rows.index)
        for (seed, fold), rows in names.groupby(["seed", "fold"], sort=False)
    ]
    return names.join(pd.concat(parts).add_prefix("feature_")) if parts else names
