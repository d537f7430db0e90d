"""Taking the tables that the pages of release 0.2 download into `corrected.csv`."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, groupby
from pathlib import Path, PureWindowsPath

from mer_lightning.checking.table import Table, Work, mark_deleted, read_rows
from mer_lightning.io.sheets import Row
from mer_lightning.progress import log
from mer_lightning.readers.checked import drop_invented_subjects, group_rows, is_checked, is_finished
from mer_lightning.report.spot_list import SpottedVideo


def take_in(table: Table, named: Sequence[Path]) -> None:
    """Adds the work in these tables, and in the downloads that lie in the folder, for the videos that have none yet.

    A `corrected.csv` that was joined from such tables is converted, and a copy of it is kept.
    """
    folder = table.path.parent
    files = [*folder.glob("*.events*.csv"), *folder.glob("checked/*.events*.csv"), *named]
    rows = [row for file in sorted(files, key=lambda file: file.stat().st_mtime) for row in read_rows(file)]
    with table.editing():
        joined = read_rows(table.path) if table.path.exists() else []
        if joined and "finished" not in joined[0].titles:
            copies = (table.path.with_name(f"corrected.old{number or ''}.csv") for number in count())
            log.info("The old table is kept as %s.", shutil.copy(table.path, next(c for c in copies if not c.exists())))
            table.rows.clear()
            rows = joined + rows
        table.add_titles(rows)
        downloads = defaultdict(list)
        for download in _split(drop_invented_subjects(rows, "video")):
            downloads[_find_video(table, download) or download[0]["video"]].append(download)
        for video, found in downloads.items():
            _take(table, video, max(reversed(found), key=lambda download: sum(map(is_checked, download))))


def _split(rows: Sequence[Row]) -> list[list[Row]]:
    """Returns each download's rows. Where files were joined, a header between them has left a gap in the lines."""
    places = [row.place.rpartition(", row ") for row in rows]
    blocks = [(file, int(line) - index) for index, (file, _, line) in enumerate(places)]
    runs = ([row for row, _ in run] for _, run in groupby(zip(rows, blocks, strict=True), lambda pair: pair[1]))
    return [download for run in runs for download in group_rows(run, "video").values()]


def _find_video(table: Table, rows: Sequence[Row]) -> SpottedVideo | None:
    """Finds the video that the rows name or, if it has moved, the one of that name that has one of their events."""
    if owner := table.find_owner(rows[0]["video"], ""):
        return owner
    alike = [one for one in table.videos if Path(one.name).name == PureWindowsPath(rows[0]["video"]).name]
    spans = {f"{row['onset']} {row['offset']}" for row in rows}
    found = [one for one in alike if one.data["video"] == rows[0]["video"]] or [
        one
        for one in alike
        if any("{} {}".format(*one.numbers[[event["onset"], event["offset"]]]) in spans for event in one.data["events"])
    ]
    return found[0] if len(found) == 1 else None


def _take(table: Table, video: SpottedVideo | str, rows: list[Row]) -> None:
    source = rows[0].place.rpartition(", ")[0]
    if isinstance(video, str):
        if all(row["video"] != video for row in table.rows[None]):
            finished = {"finished": str(is_finished(rows)).lower()}
            table.rows[None] = table.rows[None] + [replace(row, cells=row.cells | finished) for row in rows]
            log.warning("%s has rows of %s, which has no page here. They are kept as they are.", source, video)
        return
    work, before = Work.read(video, rows), Work.read(video, table.rows[video])
    if before.corrections or before.finished:
        if len(work.corrections) > len(before.corrections):
            log.warning("%s is not taken in, since %s has rows of %s already.", source, table.path, video.name)
        return
    if not video.data["format_version"]:  # the page that made the table left out what was deleted
        everything = Work.read(video, [replace(row, cells=row.cells | {"checked": "true"}) for row in rows])
        lacking = [event for event in everything.events() if not event["correction"]]
        work.corrections |= {mark_deleted(event["onset"], event["offset"]): {} for event in lacking}
    work.subject = before.subject or work.subject
    table.put(work)
    log.info("%s: %d corrections are taken from %s.", video.name, len(work.corrections), source)
