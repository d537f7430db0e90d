"""The function `check`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mer_lightning.api.arguments import PathLike, as_path
from mer_lightning.api.scope import reading
from mer_lightning.errors import require

if TYPE_CHECKING:
    from mer_lightning.report.serving import Server


def check(folder: PathLike = ".", *, tables: Sequence[PathLike] = (), port: int = 0) -> Server:
    """Serves a study's spotted videos to this machine, so that a person can correct their events in a browser.

    Every edit is written to `corrected.csv` in the folder.

    Args:
        folder: The folder with the pages that `spot` has written.
        tables: Tables that pages of release 0.2 have downloaded, to take in beside those in the folder.
        port: A port of 127.0.0.1, or 0 for any free one.

    Returns:
        The running server. Its `url` is the address to open. It ends with `close()`, with a `with` block, or with the
        program.

    Raises:
        UserError: If the folder has no spotted video, or a table cannot be read.

    Example:
        >>> import mer_lightning as mer
        >>> events = mer.spot(["anna.mp4", "ben.mp4"], out="study/index.html")
        >>> with mer.check("study") as server:
        ...     address = server.url
    """
    from mer_lightning.checking.downloads import take_in
    from mer_lightning.checking.pages import Study
    from mer_lightning.report.serving import Server

    path = as_path(folder).absolute()
    require(path.is_dir(), f"{folder} is no folder. Give the one with the pages that mer spot has written.")
    with reading():
        study = Study(path)
        require(study.table.videos, f"{path} has no page of a video. Run mer spot there first.")
        take_in(study.table, [as_path(table) for table in tables])
    server = Server(port, study.answer)
    server.start()
    return server
