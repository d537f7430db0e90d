import unicodedata

import pytest

from mer_lightning.clip import Clip, Listing
from mer_lightning.errors import UserError
from mer_lightning.evaluation import leaks
from mer_lightning.evaluation.folds import Protocol, make_folds, select
from mer_lightning.evaluation.listing import checked
from tests.helpers import rows, write_rows
from tests.own_model import metrics


def clips(*names, from_manifest=True):
    pairs = [name.rpartition("/")[::2] for name in names]
    return [
        Clip(dataset or "manifest", subject, f"c{i}", "a", (), from_manifest=from_manifest)
        for i, (dataset, subject) in enumerate(pairs)
    ]


def people(listed):
    return len({clip.person for clip in checked(Listing(listed)).clips})


@pytest.mark.parametrize(
    "names",
    [
        ("José", unicodedata.normalize("NFD", "José"), "JOSE"),
        ("s1", "s\u200b1", "\ufeffs1", "s1\u00a0", "\uff53\uff11"),
        ("s 1", "s_1", "S-01", "s1."),
        ("7", "007", "7.0"),
        ("session1/anna", "session2/Anna"),
        ("session1/s1", "session2/s1"),
        ("samm/006", "samm long videos/6", "SAMM-LV/s6"),
    ],
)
def test_these_are_one_person(names):
    assert people(clips(*names)) == 1


@pytest.mark.parametrize(
    "names", [("s1", "s10", "s11", "s1a"), ("2_1", "21", "2_10", "2.0.1"), ("m1", "f1"), ("कम", "काम")]
)
def test_these_are_several(names):
    assert people(clips(*names)) == len(names)


def test_datasets_have_their_own_subjects_unless_they_are_editions_of_one():
    assert people(clips("samm/6", "casme2/6", "lab/6", from_manifest=False)) == 3
    assert people(clips("samm/006", "samm_long/6", from_manifest=False)) == 1


def test_a_source_is_of_other_people():
    leaks.refuse_shared_people(clips("lab/s1"), clips("other lab/s1"))
    for data, source in (("samm/006", "sammlv/6"), ("monday/Anna", "tuesday/anna"), ("s_1", "S01")):
        with pytest.raises(UserError, match="also tested on"):
            leaks.refuse_shared_people(clips(data), clips(source))
        with pytest.raises(UserError, match="have seen"):
            leaks.Seen.of(clips(source), []).refuse_people(clips(data))


def test_a_person_of_two_sessions_is_held_out_by_either_name():
    listed = checked(Listing(clips("a/s1", "b/s1", "a/s2"))).clips
    for name in ("s1", "a/s1", "b/S01"):
        (fold,) = select(make_folds(listed, Protocol()), listed, [name])
        assert [listed[row].name for row in fold.test] == ["a/s1/c0", "b/s1/c1"]


def test_sessions_are_one_person_in_the_folds_and_in_the_interval(own_faces, tmp_path, mer):
    write_rows(own_faces, [row | {"dataset": f"session{i % 2}"} for i, row in enumerate(rows(own_faces))])
    assert "same person" in mer("inspect", "manifest", own_faces)
    mer("train", "--config=maps_linear", "--data=Manifest", f"--data.root={own_faces}", f"--out={tmp_path / 'run'}")
    assert [own["n"] for own in metrics(tmp_path / "run")["per_subject"].values()] == [3, 3, 3]
    assert metrics(tmp_path / "run")["folds"]["total"] == 3
