"""Reading the "aggregated events" that the annotation tool BORIS exports, as a table in seconds."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from mer_lightning.errors import require
from mer_lightning.io.sheets import Row
from mer_lightning.labels import KNOWN, NO_EXPRESSION, emotion_name, is_expression
from mer_lightning.readers.checked import Only, group_rows, name_column

COLUMNS = "observationid", "behavior", "start", "end"
TABULAR_COLUMNS = "time", "behavior"
_NOBODY = "No focal subject"


def is_export(rows: Sequence[Row]) -> bool:
    return bool(rows) and rows[0].titles.keys() >= set(COLUMNS)


def plain_rows(rows: Sequence[Row], video_column: str, kept: Collection[str], notes: list[str]) -> list[Row]:
    """Converts BORIS's rows to our column names. Only the columns in `kept` get a title, of its others.

    Its frame rate is only what the video states, rounded, so it becomes `stated_fps` and overrides nothing.
    """
    others = [name for name in rows[0].titles if name in kept and name != "fps"]
    titles = {name: name for name in (*others, video_column, "subject", "label", "start", "end")}
    plain = []
    points = 0
    for row in rows:
        require(
            not re.search("[1-9]", row["timeoffsets"].casefold().partition("e")[0]),
            f"{row.place}: the observation has a time offset, so its times are not the video's. Export it without one.",
        )
        cells = {name_column(name): text for name, text in row.cells.items()} | {
            video_column: row[video_column] or _video(row),
            "subject": row["subject"] or _NOBODY,
            "label": row["label"] or row["behavior"],
            "category": row["behavioralcategory"] or "Not defined",
            "stated_fps": _stated_rate(row),
            "fps": "",
        }
        if row["behaviortype"].casefold() == "point":
            points += 1
            cells |= {"start": "", "end": "", "label": ""}
        plain.append(Row(cells, row.place, titles))
    if points:
        notes.append(f"point events have no length, and are left out: {points}")
    if any(text for row in rows for name, text in row.cells.items() if name.startswith("modifier")):
        notes.append("the behaviours' modifiers are not used")
    return plain


def ask_about(rows: Sequence[Row], video_column: str, only: Only) -> list[Row]:
    """Asks which rows count wherever that is unclear, and returns them with `No focal subject` as no subject."""
    events = [row for row in rows if emotion_name(row["label"]) not in ("", "neutral", NO_EXPRESSION)]
    for video, its_rows in group_rows(events, video_column).items():
        twice = f"{video} is coded in several observations, so its events could count twice"
        only.ask("observation", {row["observation"] for row in its_rows}, twice)
        people = f"{video} has events of several subjects, but a video is scored for one person"
        only.ask("subject", {row["subject"] for row in its_rows}, people)
    doubt = "Some of the behaviours in the export of BORIS may be no facial expressions"
    only.ask("category", {row["category"] for row in events}, doubt)
    labels = {row["label"] for row in events}
    is_mixed = any(map(is_expression, labels)) and not KNOWN.issuperset(map(emotion_name, labels))
    if is_mixed and "category" not in only.values:
        only.ask("behavior", {row["behavior"] for row in events}, doubt)
    nobody = {"subject": ""}
    return [
        replace(row, cells=row.cells | nobody) if row["subject"].lower() == _NOBODY.lower() else row for row in rows
    ]


def _stated_rate(row: Row) -> str:
    """Returns the frame rate of the first player.

    BORIS gives three decimals, so a comma before them marks no thousands.
    """
    found = re.match(r"[1-9][0-9]*([.,][0-9]+)?", row["fps"] or row["fpsframes"])
    return found[0].replace(",", ".") if found else ""


def _video(row: Row) -> str:
    """Returns the file of the first player, which versions of BORIS give in different columns."""
    listed = re.split(r"\|| player #", row["source"] or row["mediafile"] or row["mediafilename"])[0]
    video = re.sub(r"^player #1: ?", "", listed, flags=re.IGNORECASE).strip("; ")
    require(
        ";" not in video,
        f"{row.place}: the observation plays several files in a row, so its times are not those of one video. Make an "
        "observation of each.",
    )
    require(video not in ("", "NA"), f"{row.place}: the observation has no media file. Name it in a column 'video'.")
    return video
