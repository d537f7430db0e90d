"""Anyone's table of predictions, checked for whatever would make its score wrong."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation import leaks
from mer_lightning.evaluation.predictions import Prediction
from mer_lightning.label_checks import check_labels
from mer_lightning.labels import emotion_name
from mer_lightning.readers.columns import unused_columns
from mer_lightning.readers.sheets import Row, read_table, whole_number

_REQUIRED = ("subject", "clip", "label", "prediction")
_OPTIONAL = ("dataset", "seed", "fold", "split", "person", "duplicate", "collapsed")
_ALIASES = {name: name for name in _OPTIONAL} | dict.fromkeys(
    ("foldid", "foldidx", "foldindex", "cvfold", "kfold"), "fold"
)
_WRITTEN_BY_RUNS = re.compile(r"p_.*|frames|apex|flow_evaluations|leaked_epoch")
_SIDE_COLUMN = re.compile(r".*(split|partition).*|set|subset|phase|stage|usage|mode|side|role|type|fold|dataset")
_TRAINING = re.compile(r"tr|train(ing)?([\W_]?(set|data|val|[0-9]+))?")
_VALIDATION = re.compile(r"val|valid|validation|dev")


def read_prediction_table(path: Path) -> list[Row]:
    rows = read_table(path, _REQUIRED, _ALIASES, one_sheet=True)
    require(rows, f"{path} has a header, but no predictions.")
    return rows


def ignored_columns(rows: Sequence[Row]) -> list[str]:
    sides = [name for name in rows[0].titles if _SIDE_COLUMN.fullmatch(name)]
    titles = unused_columns(rows, {*_REQUIRED, *_OPTIONAL, *sides}, meant_for=("dataset", "seed", "fold", "split"))
    return [title for title in titles if not _WRITTEN_BY_RUNS.fullmatch(title)]


def from_table(rows: Sequence[Row], path: Path) -> list[Prediction]:
    """However its subjects and classes are spelt."""
    _refuse_gaps(rows)
    spellings = defaultdict(set)
    for row in rows:
        spellings[_person(row)].add((row["dataset"].casefold(), row["subject"]))
    first_names = {person: min(names) for person, names in spellings.items()}
    places, predictions = dict[tuple[str, str], Row](), []
    for row in rows:
        dataset, subject = first_names[_person(row)]
        prediction = Prediction(
            seed=_code(row["seed"]),
            dataset=dataset,
            subject=subject,
            clip=row.text("clip"),
            label=_code(row.text("label")),
            prediction=_code(row.text("prediction")),
            duplicate=_is_true(row["duplicate"]),
            collapsed=(row["fold"] or row["subject"]) if _is_true(row["collapsed"]) else "",
            same_as=row["person"] if "/" in row["person"] else "",
        )
        earlier = places.setdefault((prediction.seed, prediction.name), row)
        if earlier is not row:
            place = earlier.place.rpartition(", ")[2]
            raise UserError(f"{row.place} repeats the clip {prediction.name} of {place}. List each clip once.")
        predictions.append(prediction)
    _check_classes(rows, predictions, path)
    return predictions


def _person(row: Row) -> tuple[str, str]:
    return leaks.name_key(row["dataset"]), leaks.name_key(row["subject"])


def _code(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    number = whole_number(text)
    return emotion_name(text) if number is None else str(number)


def _is_true(text: str) -> bool:
    return text.casefold() in ("true", "1", "1.0", "yes")


def _refuse_gaps(rows: Sequence[Row]) -> None:
    """A value on the first row of its group only, as merged cells leave it. A dataset may have no subjects at all."""
    with_subjects = {row["dataset"] for row in rows if row["subject"]}
    filled = [column for column in ("dataset", "seed", "fold") if any(row[column] for row in rows)]
    for row in rows:
        for column in (*filled, "subject") if row["dataset"] in with_subjects else filled:
            if not row[column]:
                raise UserError(f"{row.place}: the {column} is empty, though other rows have one. Fill in every row.")
        row.refuse_missing_value("subject")


def _check_classes(rows: Sequence[Row], predictions: Sequence[Prediction], path: Path) -> None:
    labels = [(one.label, row.place) for one, row in zip(predictions, rows, strict=True)]
    check_labels(labels)
    known, predicted = {one.label for one in predictions}, {one.prediction for one in predictions}
    require(
        len({name.isdigit() for name in known}) > 1
        or known & predicted
        or min(known).isdigit() == min(predicted).isdigit(),
        f"{path} has the labels {sorted(known)} but the predictions {sorted(predicted)}. Name the classes one way.",
    )
    if predicted - known:
        strays = [(one.prediction, row.place) for one, row in zip(predictions, rows, strict=True)]
        check_labels(labels + [stray for stray in strays if stray[0] not in known], "prediction")


def shown_leaks(rows: Sequence[Row], predictions: Sequence[Prediction]) -> Iterator[str]:
    """A sentence for each sign that these are not held-out predictions."""
    for column, title in rows[0].titles.items():
        values = {row[column].casefold() for row in rows}
        if _SIDE_COLUMN.fullmatch(column) and any(map(_TRAINING.fullmatch, values)):
            count = sum(bool(_TRAINING.fullmatch(row[column].casefold())) for row in rows)
            yield f"its column '{title}' marks {count} rows as training data"
        elif _SIDE_COLUMN.fullmatch(column) and "test" in values and any(map(_VALIDATION.fullmatch, values)):
            yield f"its column '{title}' mixes validation rows with test rows"
        elif re.fullmatch(r"(is|in)?train(ing)?", column) and any(map(_is_true, values)):
            yield f"its column '{title}' marks rows as training data"
    has_numbered_splits = all(re.search(r"[0-9]", row["split"]) for row in rows)
    folds = [row["fold"] or (row["split"] if has_numbered_splits else "") for row in rows]
    people = [(one.seed, one.person) if one.subject else None for one in predictions]
    if shared := leaks.in_several_folds(zip(people, folds, strict=True)):
        yield f"the subject {min(shared)[1]} is in several folds, so each of them trained on that subject"
