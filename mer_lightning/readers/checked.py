"""The rules of tables that began as a model's events: what a person has checked, who is shown, and what is finished."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from mer_lightning.clip import spelling_key
from mer_lightning.errors import require
from mer_lightning.io.sheets import Row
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
