"""What a dataset holds, beside what its makers published."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from mer_lightning.clip import Listing
from mer_lightning.labels import Scheme
from mer_lightning.readers.dataset import Dataset


def summarise(dataset: Dataset, scheme: Scheme, listing: Listing) -> dict[str, Any]:
    """What `mer inspect --json` prints."""
    clips = listing.clips
    subjects = len({clip.person for clip in clips} - {None})
    summary: dict[str, Any] = {
        "clips": len(clips),
        "subjects": subjects,
        "classes": dict(sorted(Counter(clip.emotion or "(no label)" for clip in clips).items())),
        "labels": scheme,
        "cropped": sum(clip.cropped for clip in clips),
        "problems": [asdict(problem) for problem in listing.problems],
    }
    if splits := Counter(clip.split for clip in clips if clip.split):
        summary["splits"] = dict(splits)
    if clips and (published := dataset.published(scheme, clips)):
        matches = published.clips == len(clips) and published.subjects in (None, subjects)
        summary["published"] = published._asdict() | {"matches": matches}
    return summary
