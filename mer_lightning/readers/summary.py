"""What a dataset holds, beside what its makers published."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from mer_lightning.clip import Listing
from mer_lightning.labels import Scheme

# Clips and subjects; None where the makers give no figure.
_PUBLISHED: dict[tuple[str, Scheme], tuple[int, int | None]] = {
    ("samm", "megc2019"): (133, 28),
    ("samm", "original"): (159, 29),
    ("smic", "megc2019"): (164, 16),
    ("smic", "original"): (164, 16),
    ("casme2", "megc2019"): (145, 24),
    ("casme2", "original"): (255, 26),
    ("ckplus", "megc2019"): (327, None),
    ("ckplus", "original"): (327, None),
    ("maps", "megc2019"): (442, 68),
    ("maps", "original"): (442, 68),
    ("fer2013", "original"): (35_887, None),
    ("fer2013", "basic"): (35_887, None),
}


def summarise(kind: str, scheme: Scheme, listing: Listing) -> dict[str, Any]:
    clips = listing.clips
    summary: dict[str, Any] = {
        "clips": len(clips),
        "subjects": len({clip.person for clip in clips} - {None}),
        "classes": dict(sorted(Counter(clip.emotion or "(no label)" for clip in clips).items())),
        "labels": scheme,
        "cropped": sum(clip.cropped for clip in clips),
        "problems": [asdict(problem) for problem in listing.problems],
    }
    if splits := Counter(clip.split for clip in clips if clip.split):
        summary["splits"] = dict(splits)
    if published := _PUBLISHED.get((kind, scheme)):
        if kind == "smic" and clips[0].fps != 100:
            published = 71, 8
        elif kind == "ckplus" and clips[0].still:
            published = 981, None
        matches = published[0] == len(clips) and published[1] in (None, summary["subjects"])
        summary["published"] = {"clips": published[0], "subjects": published[1], "matches": matches}
    return summary
