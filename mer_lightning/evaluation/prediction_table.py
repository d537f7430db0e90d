"""Anyone's table of predictions, checked for whatever would make its score wrong."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation import leaks
from mer_lightning.evaluation.metrics import as_predictions
from mer_lightning.evaluation.tasks import Task
from mer_lightning.evaluation.tasks.emotion import spelling
from mer_lightning.io.sheets import Row, column_key, frame_rows, read_table, unused_columns
from mer_lightning.readers.checked import is_of_run

_WHO = ("subject", "clip")
_OPTIONAL = ("dataset", "seed", "fold", "split", "person", "duplicate", "collapsed", "tuned")
_ALIASES = {name: name for name in _OPTIONAL} | dict.fromkeys(
    ("foldid", "foldidx", "foldindex", "cvfold", "kfold"), "fold"
)
_WRITTEN_BY_RUNS = re.compile(r"p_.*|frames|apex|flow_evaluations|leaked_epoch")
_FOLD_COLUMN = re.compile(r".*(fold(?!er)|split|partition|resample).*|cv.*")
_IS_TRAINED = re.compile(r"(is|in)?train(ing)?")
_IS_TESTED = re.compile(r"(is|in)?(test|heldout|holdout)")
_TRAINING = re.compile(r"tr|train(ing)?([\W_]?(set|data|val|[0-9]+))?")
_VALIDATION = re.compile(r"val|valid|validation|dev")


def read_prediction_table(
    table: Path | pd.DataFrame, tasks: Sequence[type[Task]], units: Sequence[int | str] | str | None = None
) -> tuple[list[Row], Task]:
    """Reads a table of predictions, and returns its rows with the first of the `tasks` whose columns it has.

    A copy of a run's own table gets the one of them that uses the most of its columns.
    """
    readings: list[tuple[list[Row], type[Task]]] = []
    errors = []
    for cls in tasks:
        if readings and not is_of_run(readings[0][0]):
            break
        try:
            readings.append((_rows(table, cls()), cls))
        except UserError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    rows, cls = max(readings, key=lambda reading: len(_columns(reading[1]())))
    task = cls.of_table(rows, units)
    return task.spelt(rows), task


def _columns(task: Task) -> list[str]:
    return [column_key(column) for head in task.heads([]) for column in head.task.columns]


def _rows(table: Path | pd.DataFrame, task: Task) -> list[Row]:
    required = [*_WHO, *_columns(task)]
    aliases = _ALIASES | {title: key for head in task.heads([]) for title, key in head.task.column_aliases.items()}
    if isinstance(table, Path):
        rows = read_table(table, required, aliases, one_sheet=True)
    else:
        rows = frame_rows(table, required, aliases)
    require(rows, f"{table if isinstance(table, Path) else 'The table'} has a header, but no predictions.")
    return rows


def is_marked_as_tuned(rows: Sequence[Row]) -> bool:
    return any(_is_true(row["tuned"]) for row in rows)


def ignored_columns(rows: Sequence[Row], task: Task) -> list[str]:
    checked = [name for name in rows[0].titles if _FOLD_COLUMN.fullmatch(name)]
    known = {*_WHO, *_columns(task), *_OPTIONAL, *checked}
    titles = unused_columns(rows, known, meant_for=("dataset", "seed", "fold", "split"))
    return [title for title in titles if not _WRITTEN_BY_RUNS.fullmatch(title)]


def from_table(
    rows: Sequence[Row], name: str, task: Task, classes: Sequence[str] = (), namesakes: leaks.Namesakes | None = None
) -> pd.DataFrame:
    """Returns a table's predictions, however its subjects and classes are spelt. No label among `classes` is a slip."""
    _refuse_gaps(rows)
    spellings = defaultdict(set)
    for row in rows:
        spellings[_person(row)].add((row["dataset"].casefold(), row["subject"]))
    first_names = {person: min(names) for person, names in spellings.items()}
    people = _people(rows, {name for name in first_names.values() if all(name)}, namesakes)
    cleaned = []
    for row in rows:
        dataset, subject = first_names[_person(row)]
        cleaned.append(
            {
                "seed": spelling(row["seed"]),
                "dataset": dataset,
                "subject": subject,
                "clip": row.text("clip"),
                **dict(zip(task.columns, (row["label"], row["prediction"]), strict=True)),
                **{column: row[column] for column in (task.secondary.columns if task.secondary else ())},
                "fold": row["fold"] or subject,
                "person": row["person"] if "/" in row["person"] else people.get((dataset, subject), ""),
                "duplicate": _is_true(row["duplicate"]),
                "collapsed": _is_true(row["collapsed"]),
            }
        )
    predictions = as_predictions(cleaned, task)
    _refuse_repeats(rows, predictions)
    task.check_table(rows, name, classes)
    return predictions


def _people(
    rows: Sequence[Row], names: set[tuple[str, str]], namesakes: leaks.Namesakes | None
) -> dict[tuple[str, str], str]:
    """The person that each dataset's subject is, unless a column `person`, as a run writes it, says so already."""
    if any("/" in row["person"] for row in rows):
        return {}
    leaks.require_answer(names, namesakes)
    return {name: "/".join(first) for name, first in leaks.first_names(names, namesakes).items()}


def _refuse_repeats(rows: Sequence[Row], predictions: pd.DataFrame) -> None:
    for later, repeat in predictions[predictions.duplicated(["seed", "name"])].iterrows():
        earlier = predictions.index[(predictions["seed"] == repeat["seed"]) & (predictions["name"] == repeat["name"])]
        place = rows[earlier[0]].place.rpartition(", ")[2]
        raise UserError(f"{rows[later].place} repeats the clip {repeat['name']} of {place}. List each clip once.")


def _person(row: Row) -> tuple[str, str]:
    return leaks.name_key(row["dataset"]), leaks.name_key(row["subject"])


def _is_true(text: str) -> bool:
    return text.casefold() in ("true", "1", "1.0", "yes")


def _refuse_gaps(rows: Sequence[Row]) -> None:
    """Refuses a column that only some rows fill, as merged cells leave it. A dataset may have no subjects at all."""
    with_subjects = {row["dataset"] for row in rows if row["subject"]}
    filled = [column for column in ("dataset", "seed", "fold") if any(row[column] for row in rows)]
    for row in rows:
        for column in (*filled, "subject") if row["dataset"] in with_subjects else filled:
            if not row[column]:
                raise UserError(f"{row.place}: the {column} is empty, though other rows have one. Fill in every row.")
        row.refuse_missing_value("subject")


def shown_leaks(rows: Sequence[Row], predictions: pd.DataFrame, task: Task) -> Iterator[str]:
    """Yields a sentence for each sign that a table does not hold held-out predictions."""
    who = predictions[["seed", "person", "subject"]].to_numpy().tolist()
    people = [(seed, person) if subject else None for seed, person, subject in who]
    for column, title in rows[0].titles.items():
        if column in (*_WHO, "label", "prediction", *_columns(task)):
            continue
        cells = [row[column].casefold() for row in rows]
        values = set(cells)
        if training := {value for value in values if _means_training(column, value)}:
            yield f"its column '{title}' marks {sum(cell in training for cell in cells)} rows as training data"
        elif "test" in values and any(map(_VALIDATION.fullmatch, values)):
            yield f"its column '{title}' mixes validation rows with test rows"
        elif _FOLD_COLUMN.fullmatch(column) and (shared := leaks.in_several_folds(zip(people, cells, strict=True))):
            yield f"by its column '{title}', {min(shared)[1]} is in several folds, so each trained on that subject"


def _means_training(column: str, value: str) -> bool:
    if _IS_TRAINED.fullmatch(column):
        return _is_true(value)
    if _IS_TESTED.fullmatch(column):
        return value in ("false", "0", "0.0", "no")
    return bool(_TRAINING.fullmatch(value)) and (len(value) > 2 or bool(_FOLD_COLUMN.fullmatch(column)))
