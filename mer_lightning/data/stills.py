"""Stills from clips, so that they can be pooled with FER2013."""

from dataclasses import replace

from mer_lightning.clip import Clip, Listing


def with_neutral_frames(listing: Listing) -> Listing:
    """Adds, as `neutral`, the first frame of one macro-expression a subject: more would be near-copies."""
    neutral: dict[str | None, Clip] = {}
    for clip in listing.clips:
        if clip.macro and not clip.still and clip.person not in neutral:
            first = clip.onset or 0
            neutral[clip.person] = replace(
                clip, id=f"{clip.id}_first", emotion="neutral", apex=first, units=frozenset()
            )
    return Listing(sorted([*listing.clips, *neutral.values()], key=lambda clip: clip.name), listing.problems)
