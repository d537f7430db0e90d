"""Which rows of a table are the truth: those that a person has checked and chosen, and no model's predictions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from shlex import quote

from mer_lightning.clip import spelling_key
from mer_lightning.errors import UserError, require, require_setting
from mer_lightning.io.sheets import Row, column_key
from mer_lightning.labels import NO_EXPRESSION

TRUE = "true", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "vero", "waar"  # as Excel translates it, too
_FALSE = "false", "no", "n", "0", "0.0", "falsch", "faux", "falso", "onwaar"
_DOWNLOADED = {"subject", "onset", "apex", "offset", "start", "end", "checked"}  # by the pages of release 0.2


def flag_of(row: Row, column: str) -> bool:
    text = row[column].casefold() or "false"
    require(text in TRUE + _FALSE, f"{row.place}: {column} is '{row[column]}', but must be true or false.")
    return text in TRUE


def is_checked(row: Row) -> bool:
    """Whether a person has checked a row. Only one that says `false` under `checked` is still a model's."""
    return not row["checked"] or flag_of(row, "checked")


def is_finished(rows: Sequence[Row]) -> bool:
    """Whether a person has gone through all of a video, going by its rows.

    The model's `none` need not be checked, since it is no event either way.
    """
    stated = [flag_of(row, "finished") for row in rows if row["finished"]]
    open_rows = [row for row in rows if not is_checked(row)]
    return all(stated) and len(open_rows) < len(rows) and all(row["label"] == NO_EXPRESSION for row in open_rows)


def group_rows(rows: Sequence[Row], column: str) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def drop_invented_subjects(rows: Sequence[Row], video_column: str) -> list[Row]:
    """Empties the subjects that an old page filled in with the video's name.

    A name that a person has typed for another video too is meant, and stays.
    """
    if not rows or "finished" in rows[0].titles or not rows[0].titles.keys() >= _DOWNLOADED:
        return list(rows)
    videos = [PurePosixPath(row[video_column].replace("\\", "/")) for row in rows]
    typed = {row["subject"] for row, video in zip(rows, videos, strict=True) if not _is_named_as(row, video)}
    return [row if row["subject"] in typed else replace(row, cells=row.cells | {"subject": ""}) for row in rows]


def _is_named_as(row: Row, video: PurePosixPath) -> bool:
    return spelling_key(row["subject"]) in (spelling_key(video.stem), spelling_key(video.name))


def find_subject(rows: Sequence[Row], video: str) -> str:
    """Returns the one subject that a video's rows name, which may be empty."""
    named = [row for row in rows if row["subject"]]
    for row in named:
        require(
            spelling_key(row["subject"]) == spelling_key(named[0]["subject"]),
            f"{row.place} gives {video} the subject '{row['subject']}', but {named[0].place} says "
            f"'{named[0]['subject']}'. A video has one subject.",
        )
    return named[0]["subject"] if named else ""


def settle_videos(rows: Sequence[Row], video_column: str) -> list[Row]:
    """Gives every row its video's `subject`, and says under `finished` whether that video is."""
    facts = {
        video: {"subject": find_subject(its_rows, video), "finished": str(is_finished(its_rows))}
        for video, its_rows in group_rows(drop_invented_subjects(rows, video_column), video_column).items()
    }
    return [replace(row, cells=row.cells | facts[row[video_column]]) for row in rows]


_NAMES = {"behavioralcategory": "category", "observationid": "observation", "behaviour": "behavior"}


def name_column(title: str) -> str:
    """Returns the name by which `--only` knows a column."""
    return _NAMES.get(column_key(title), column_key(title))


class Only:
    """The chosen values of each column. A value may have `*` for any text, and its capitals do not matter.

    Args:
        choices: Texts such as `category=Affect`.
        asks: Whether to refuse rows that may be no expressions, or a second coder's, until the user has chosen.
    """

    def __init__(self, choices: str | Sequence[str] | None = None, asks: bool = True) -> None:
        self._asks = asks
        self.values: dict[str, list[str]] = defaultdict(list)
        for choice in [choices] if isinstance(choices, str) else choices or ():
            column, sign, value = choice.partition("=")
            require_setting(sign, f"--only is '{choice}', but must be COLUMN=VALUE, such as category=Affect.")
            self.values[name_column(column)].append(value.strip().casefold())

    def allows(self, column: str, value: str) -> bool:
        value = value.casefold()
        return any(value == one or fnmatchcase(value, one) for one in self.values.get(column, ["*"]))

    def ask(self, column: str, choices: Collection[str], doubt: str) -> None:
        """Refuses several `choices`, unless the user has chosen in this column. `doubt` begins the message."""
        if self._asks and len(choices) > 1 and column not in self.values:
            flags = "".join(f"\n  --only {quote(f'{column}={choice}')}" for choice in sorted(choices))
            raise UserError(f"{doubt}. Say which to use (in training, with --data.only):{flags}")

    def require_found(self, rows: Sequence[Row]) -> None:
        """Refuses a choice that fits no row, since it is a typing mistake."""
        for column, patterns in self.values.items():
            found = {row[column] for row in rows} - {""}
            choices = f"The choices are {', '.join(sorted(found))}." if found else "No row has that column."
            for pattern in patterns:
                fits = any(Only(f"{column}={pattern}").allows(column, value) for value in found)
                require_setting(fits, f"--only {column}={pattern} fits no row. {choices}")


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
