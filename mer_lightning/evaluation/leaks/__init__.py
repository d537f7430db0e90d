"""The one rule, "the test subject is unseen": who is the same person, what is the same clip, and what weights saw."""

from mer_lightning.evaluation.leaks.copies import refuse_copies, refuse_shared_files, repeated_clips
from mer_lightning.evaluation.leaks.people import (
    identify_people,
    in_several_folds,
    name_key,
    refuse_leaky_fold,
    refuse_shared_people,
)
from mer_lightning.evaluation.leaks.seen import Seen

__all__ = [
    "Seen",
    "identify_people",
    "in_several_folds",
    "name_key",
    "refuse_copies",
    "refuse_leaky_fold",
    "refuse_shared_files",
    "refuse_shared_people",
    "repeated_clips",
]
