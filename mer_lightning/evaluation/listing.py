"""What every dataset's clips go through before they are counted or split."""

from itertools import pairwise

from mer_lightning.clip import Listing
from mer_lightning.errors import require
from mer_lightning.evaluation import leaks
from mer_lightning.label_checks import check_labels


def checked(listing: Listing) -> Listing:
    """With each person under one name, and sorted by name, so that the order of rows never matters."""
    listing = leaks.identify_people(listing)
    clips = sorted(listing.clips, key=lambda clip: clip.name)
    for clip, following in pairwise(clips):
        require(clip.name != following.name, f"The data has the clip {clip.name} twice. Remove or rename one.")
    leaks.refuse_shared_files(clips)
    check_labels((clip.emotion, clip.name) for clip in clips if clip.emotion is not None)
    return Listing(clips, sorted(listing.problems, key=lambda problem: problem.clip))
