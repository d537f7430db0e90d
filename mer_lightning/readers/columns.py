"""The columns of a user's table that nothing reads: refused if they seem meant to be read, and else listed."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from mer_lightning.errors import UserError
from mer_lightning.readers.sheets import Row

_MARK_WORDS = {
    "onset": re.compile(r"onset|(start|begin|beginning|from|first|debut|inicio)(frame|time|index|idx|sec|ms|f)?s?\b"),
    "apex": re.compile(r"apex|(peak|climax)(frame|time|index|idx|sec|ms|f)?s?\b"),
    "offset": re.compile(r"offset|(end|ending|stop|finish|to|last|ende|fin)(frame|time|index|idx|sec|ms|f)?s?\b"),
}
_FRAME_OR_TIME = re.compile(r"[0-9][0-9:.,]* ?(s|ms)?")
_CLOSE = 0.8  # difflib's ratio, at which `ofset` is 0.91 and `lable` 0.8


def unused_columns(rows: Sequence[Row], known: Collection[str], meant_for: Collection[str]) -> list[str]:
    """The titles of the columns that hold something and are not `known`.

    One that looks like a column of `meant_for`, which the table lacks, is refused.
    """
    titles = rows[0].titles if rows else {}
    missing = [name for name in meant_for if name not in titles]
    unused = []
    for name, title in titles.items():
        cells = [row[name] for row in rows if row[name]] if name not in known else []
        if not cells:
            continue
        if meant := _meant(name, title, cells, missing):
            units = ", with frame numbers and not times" if meant in _MARK_WORDS else ""
            raise UserError(
                f"{rows[0].place.rpartition(', ')[0]} has a column '{title}', which would be ignored. If it is the "
                f"{meant}, name it '{meant}'{units}; if not, start its name with 'note'."
            )
        unused.append(title or "(no title)")
    return unused


def _meant(name: str, title: str, cells: list[str], missing: list[str]) -> str | None:
    if name.startswith("note"):
        return None
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())
    if any(map(_FRAME_OR_TIME.fullmatch, cells)):
        for mark, pattern in _MARK_WORDS.items():
            if mark in missing and any(map(pattern.match, words)):
                return mark
    return next(iter(get_close_matches(name, missing, 1, _CLOSE)), None)
