"""The one rule, "the test subject is unseen": who is the same person, what is the same clip, and what weights saw."""

from mer_lightning.evaluation.leaks.copies import coincidences, refuse_copies, refuse_shared_files, repeated_clips
from mer_lightning.evaluation.leaks.names import (
    Namesakes,
    UnclearNamesakes,
    check_answer,
    dataset_key,
    distinct_subjects,
    first_names,
    name_key,
    require_answer,
)
from mer_lightning.evaluation.leaks.people import (
    identify_people,
    in_several_folds,
    names_in,
    refuse_leaky_fold,
    require_subjects,
    source_of_other_people,
)
from mer_lightning.evaluation.leaks.seen import Seen

__all__ = [
    "Namesakes",
    "Seen",
    "UnclearNamesakes",
    "check_answer",
    "coincidences",
    "dataset_key",
    "distinct_subjects",
    "first_names",
    "identify_people",
    "in_several_folds",
    "name_key",
    "names_in",
    "refuse_copies",
    "refuse_leaky_fold",
    "refuse_shared_files",
    "repeated_clips",
    "require_answer",
    "require_subjects",
    "source_of_other_people",
]
