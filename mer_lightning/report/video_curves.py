"""The part of a spotting run's report that draws each video's curve against its true events."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from mer_lightning.evaluation.tasks.spotting import Found, parse_events

_WIDTH = 1000  # of a drawing, whose height is 100


def draw_videos(rows: Sequence[Mapping[str, str]]) -> list[dict[str, Any]]:
    """Returns what `run.html` draws for each test video of the first seed. Rows of clips give nothing."""
    return [_draw_video(row) for row in rows if row.get("curve") and row["seed"] == rows[0]["seed"]]


def _draw_video(row: Mapping[str, str]) -> dict[str, Any]:
    first, last = float(row["first"]), float(row["last"])
    scale = _WIDTH / (last - first + 1)

    def draw_bar(event: Found) -> dict[str, Any]:
        width = max((event.offset - event.onset + 1) * scale, 1)
        return {"x": round((event.onset - first) * scale, 1), "width": round(width, 1), "event": event}

    values = row["curve"].split()
    step = _WIDTH / len(values)
    lines, gaps = [], []
    for is_gap, run in groupby(range(len(values)), lambda place: values[place] == "x"):
        places = list(run)
        if is_gap:
            gaps.append({"x": round(places[0] * step, 1), "width": round(len(places) * step, 1)})
        else:
            lines.append(" ".join(f"{(place + 0.5) * step:.0f},{100 - int(values[place])}" for place in places))
    true = map(draw_bar, parse_events(row["true_events"]))
    found = [draw_bar(event) for event in parse_events(row["events"]) if event.is_reported]
    name = f"{row['subject']}/{row['clip']}, frames {first:.0f} to {last:.0f}"
    return {"name": name, "lines": lines, "gaps": gaps, "true": list(true), "found": found}
