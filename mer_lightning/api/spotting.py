"""`spot`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.arguments import PathLike, as_path
from mer_lightning.api.inference import as_table, check_fps, load_predictor
from mer_lightning.api.scope import computing
from mer_lightning.errors import require
from mer_lightning.progress import log

if TYPE_CHECKING:
    import pandas as pd

    from mer_lightning.inference.predict import Predictor


def spot(
    video: PathLike,
    model: PathLike,
    *,
    fps: float | None = None,
    cropped: bool = False,
    yunet: PathLike | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Finds and classifies the expressions in a long video, or a folder of frames.

    There is a row an event, with its `onset`, `apex` and `offset` frames, its `time` in seconds, `prediction` and a
    `p_<class>` for each class. `attrs` has the `notes` and the stretches with `no_face`. The arguments are as for
    `predict`, and `out` is a page to write.
    """
    with computing():
        result = spot_video(load_predictor(model, yunet), as_path(video), fps, cropped, out and as_path(out))
    columns = ["onset", "apex", "offset", "time", "prediction", *(f"p_{name}" for name in result["classes"])]
    table = as_table(result["events"], columns)
    table.attrs = {name: result[name] for name in ("notes", "no_face")}
    return table


def spot_video(predictor: Predictor, video: Path, fps: float | None, cropped: bool, page: Any) -> dict[str, Any]:
    """What `mer spot --json` prints. With a `page`, that is written too."""
    from mer_lightning.inference import spot
    from mer_lightning.report.spot_page import write_spotting

    require(not page or page.suffix == ".html", f"--out {page} must end in .html. The table goes to standard output.")
    check_fps(fps)
    if page:  # not after an hour's scan
        page.parent.mkdir(parents=True, exist_ok=True)
        require(os.access(page.parent, os.W_OK) and not page.is_dir(), f"{page} cannot be written. Give another --out.")
    result, scan = spot.spot(predictor, video, cropped, fps)
    for stretch in result["no_face"]:
        log.warning("No face from %(start).2f s to %(end).2f s (frames %(first)d to %(last)d).", stretch)
    for note in result["notes"]:
        log.warning("%s: %s.", video, note)
    if page:
        write_spotting(page, result, scan, predictor)
        log.info("Page: %s", page)
    return result
