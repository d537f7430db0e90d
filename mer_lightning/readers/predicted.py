"""Telling a table of a model's predictions, as `predict` and `spot` write it, from a table of the truth."""

from collections.abc import Sequence

from mer_lightning.io.sheets import Row, column_key

PREDICTED_UNITS = (
    "its column of units stands beside a model's predictions, so it holds what the model found, as in the tables of "
    "mer spot and mer predict, and is no truth. Rename it to 'predicted_units', and put the units that a person has "
    "coded in a column 'coded_units'"
)


def classes_with_probabilities(rows: Sequence[Row]) -> list[str]:
    """The classes that have a column such as `p_surprise`. A model has two or more, so a lone `p_value` is none."""
    titles = rows[0].titles.values() if rows else ()
    classes = [title.removeprefix("p_") for title in titles if title.startswith("p_")]
    return classes if len(classes) > 1 else []


def has_predictions(rows: Sequence[Row]) -> bool:
    """Whether the table has a column `prediction`, or a model's probabilities."""
    return bool(rows) and ("prediction" in rows[0].titles or bool(classes_with_probabilities(rows)))


def is_of_run(rows: Sequence[Row]) -> bool:
    """Whether the table has the columns of a run's `predictions.csv`."""
    return bool(classes_with_probabilities(rows)) and {"seed", "fold"} <= rows[0].titles.keys()


def units_are_predicted(rows: Sequence[Row]) -> bool:
    """Whether the column `units` is a model's prediction, as `predict` and `spot` name it, and not the truth."""
    titles = rows[0].titles if rows else {}
    title = column_key(titles.get("units", ""))
    if title in ("", "codedunits") or is_of_run(rows):
        return False
    if title == "units" and "predictedunits" not in titles:
        return has_predictions(rows)
    # Beside `predicted_units`, or as `action units`, it is the truth, unless all the rest of our table is there too.
    return "prediction" in titles and bool(classes_with_probabilities(rows))
