from dataclasses import replace

import pytest

from mer_lightning.clip import Clip
from mer_lightning.errors import UserError
from mer_lightning.evaluation.folds import Protocol, make_folds, select

CLIPS = [
    Clip(dataset, f"s{subject}", str(i), "x", ())
    for dataset in ("a", "b")
    for subject in range(1, 6 if dataset == "b" else 4)
    for i in range(subject)
]
STILLS = [Clip("fer", None, split, "x", (), split=split) for split in ("train", "validation", "test")]


def people(clips, rows):
    return {clips[row].group for row in rows}


@pytest.mark.parametrize(
    ("protocol", "count"), [(Protocol(), 8), (Protocol("kfold", 3), 3), (Protocol(validation=0.3), 8)]
)
def test_every_clip_is_tested_once_and_no_subject_is_on_two_sides(protocol, count):
    folds = make_folds(CLIPS, protocol)
    assert len(folds) == count
    assert sorted(row for fold in folds for row in fold.test) == list(range(len(CLIPS)))
    for fold in folds:
        assert sum(len(people(CLIPS, side)) for side in (fold.train, fold.validation, fold.test)) == 8
        assert len(fold.train + fold.validation + fold.test) == len(CLIPS)
        assert bool(fold.validation) == bool(protocol.validation)


def test_only_takes_a_subject_a_qualified_subject_or_a_fold():
    folds = make_folds(CLIPS, Protocol())
    chosen = select(folds, CLIPS, ["S05", "a/s1", "held_out_b_s2"])
    assert [fold.name for fold in chosen] == ["held_out_a_s1", "held_out_b_s2", "held_out_b_s5"]
    with pytest.raises(UserError, match="could be a/s1 or b/s1"):
        select(folds, CLIPS, ["s1"])
    with pytest.raises(UserError, match="no fold holds out"):
        select(folds, CLIPS, ["s9"])


def test_the_official_split_takes_pooled_datasets_by_subject():
    clips = STILLS + CLIPS
    (fold,) = make_folds(clips, Protocol("official", k=3))
    assert fold.validation == (1,)
    assert {clips[row].dataset for row in fold.test} == {"fer", "a", "b"}
    assert not people(clips, fold.train) & people(clips, fold.test)


def test_protocols_that_do_not_fit_the_data_are_refused():
    for clips, protocol, message in [
        (STILLS, Protocol(), "does not say who is in each picture"),
        (CLIPS, Protocol("official"), "no official"),
        (CLIPS, Protocol("kfold", 9), "only 8 subjects"),
        (CLIPS[:1], Protocol(), "only one subject"),
    ]:
        with pytest.raises(UserError, match=message):
            make_folds(clips, protocol)


def test_a_subjects_name_cannot_leave_the_run_folder():
    clips = [replace(CLIPS[0], subject=name) for name in ("../../x", "..\\..\\y", "/z")]
    names = [fold.name for fold in make_folds(clips, Protocol())]
    assert len(set(names)) == 3
    assert not any({*name} & {*"./\\"} for name in names)


def test_subjects_whose_names_run_together_get_a_fold_each():
    assert len(make_folds([Clip("lab", "2_1", "c", "x", ()), Clip("lab_2", "1", "c", "x", ())], Protocol())) == 2
