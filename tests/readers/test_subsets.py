"""`five_class`, `data.classes` and `data.datasets`."""

import json

import pytest

import mer_lightning as api
from mer_lightning.config.layers import from_flags
from mer_lightning.config.resolve import resolve
from mer_lightning.data import CASME2, SAMM, CKPlus, Manifest, Maps, Pooled
from mer_lightning.errors import BadSetting, Leak
from tests import layouts
from tests.helpers import rows, write_rows

CASME2_CLIPS = [(1, "EP01_01", 100, "others"), (1, "EP01_02", 100, "fear"), (2, "EP01_01", 100, "repression")]
CASME2_CLIPS += [(2, "EP01_02", 100, "happiness"), (4, "EP12_01f", "/", "disgust"), (24, "EP07_01", 100, "surprise")]


def labels(listing):
    return [clip.emotion for clip in listing.clips]


@pytest.fixture
def roots(tmp_path):
    return {"samm": str(layouts.samm(tmp_path)), "casme2": str(layouts.casme2(tmp_path / "c", CASME2_CLIPS))}


def test_each_dataset_has_its_own_five_classes_and_their_count(roots, mer):
    casme2 = CASME2(roots["casme2"], "five_class").listings[0]
    assert labels(casme2) == ["other", "repression", "happiness", "disgust"]
    excluded = [problem.clip for problem in casme2.problems if problem.kind == "excluded"]
    assert sorted(excluded) == ["casme2/sub01/EP01_02", "casme2/sub24/EP07_01"]
    samm = SAMM(roots["samm"], "five_class").listings[0]
    assert labels(samm) == [
        "anger",
        "happiness",
        "surprise",
        "other",
        "contempt",
    ]
    for kind, count in (("samm", 136), ("casme2", 246)):
        summary = json.loads(mer("inspect", kind, roots[kind], "--data.labels=five_class", "--json"))
        assert summary["published"]["clips"] == count


def test_five_classes_are_refused_where_there_are_none_or_two_kinds(roots, tmp_path):
    maps = layouts.maps(tmp_path / "maps")
    table = [{"path": path, "subject": i, "dataset": "samm"} for i, path in enumerate(maps.rglob("*.png"))]
    table = [row | {"label": ("negative", "surprise")[i % 2]} for i, row in enumerate(table)]
    merged = write_rows(tmp_path / "m.csv", table)
    for kind, root in (("maps", maps), ("smic", layouts.smic(tmp_path)), ("manifest", merged)):
        with pytest.raises(BadSetting, match="no usual five classes"):
            api.inspect(kind, root, labels="five_class")
    with pytest.raises(BadSetting, match="casme2 and samm are not the same"):
        _ = Pooled(roots, labels="five_class").listings
    assert len(Pooled(roots, labels="five_class", datasets=["casme2"]).listings[0].clips) == 4


def test_classes_are_original_labels_unless_a_scheme_is_named(roots):
    data = Pooled(roots, classes=["Others", "happy"])
    assert labels(data.listings[0]) == ["other", "happiness", "happiness", "other"]
    assert data.fixed_classes == ("happiness", "other")
    data = SAMM(roots["samm"], "megc2019", classes=["positive", "negative"])
    assert labels(data.listings[0]) == ["negative", "positive", "negative"]
    assert data.fixed_classes == ("negative", "positive")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["anger", "suprise"]}, "classes has suprise, which no clip has. The original labels here are an"),
        ({"classes": ["anger", "fear"], "datasets": ["samm"]}, "data.classes has fear"),
        ({"classes": ["anger", "surprise"], "labels": "megc2019"}, "The megc2019 labels here are negative, positive"),
        ({"datasets": ["samm", "smic"]}, "data.datasets has smic, which no clip has. The datasets here are casme2, s"),
        ({"datasets": []}, "data.datasets is empty"),
        ({"classes": []}, "data.classes is empty"),
    ],
)
def test_a_name_that_no_clip_has_is_refused(settings, message, roots):
    with pytest.raises(BadSetting, match=message):
        _ = Pooled(roots, **settings).listings


def test_a_dataset_that_is_not_kept_takes_its_problems_with_it(tmp_path, mer):
    root = layouts.maps(tmp_path)
    next(root.rglob("006_006_1_2*")).unlink()
    for names, clips, problems in (("[SMIC, casme2]", 3, 0), ("samm", 1, 1)):
        summary = json.loads(mer("inspect", "maps", root, f"--data.datasets={names}", "--json"))
        assert (summary["clips"], len(summary["problems"])) == (clips, problems)
        assert "published" not in summary


def test_a_source_gets_the_datas_classes_and_has_subsets_of_its_own(roots, tmp_path):
    ckplus = str(layouts.ckplus(tmp_path))
    assert labels(SAMM(roots["samm"], "five_class", source=CKPlus(ckplus)).listings[1]) == ["happiness", "surprise"]
    source = CKPlus(ckplus, classes=["sadness", "happiness"])
    assert labels(SAMM(roots["samm"], source=source).listings[1]) == ["positive", "negative"]
    maps = str(layouts.maps(tmp_path / "maps"))
    target, source = Maps(maps, datasets=["smic"], source=Maps(maps, datasets=["samm"])).listings
    assert [clip.dataset for clip in target.clips + source.clips] == ["smic", "samm", "samm"]


def test_a_person_in_two_datasets_of_a_manifest_cannot_be_in_the_source_too(faces, tmp_path):
    table = [
        row | {"path": faces[0].parent / row["path"], "dataset": "lab" if row["label"] == "surprise" else "home"}
        for row in rows(faces[0])
    ]
    manifest = str(write_rows(tmp_path / "m.csv", table))
    with pytest.raises(Leak):
        _ = Manifest(manifest, "megc2019", datasets=["lab"], source=Manifest(manifest, datasets=["home"])).listings


def test_a_run_has_an_output_for_each_kept_class_only(faces, tmp_path):
    settings = {"data": "Manifest", "data.root": faces[0], "trainer.max_epochs": 1, "protocol.only": "s1"}
    settings |= {"data.labels": "megc2019", "data.classes": ["surprise", "negative"]}
    run = api.train("maps_linear", settings, out=tmp_path)
    assert sorted(run.predictions["label"]) == ["negative", "surprise"]
    assert (run.predictions["p_negative"] + run.predictions["p_surprise"]).tolist() == pytest.approx([1, 1], abs=1e-5)
    assert "p_positive" not in run.predictions


def test_flags_keep_names_as_text():
    flags = "--config=maps_linear", "--data.classes=[01, 2, no]", "--data.datasets=2019"
    data = resolve(from_flags(flags)).datamodule()
    assert (data.kept_classes, data.kept_datasets) == (["01", "2", "no"], ["2019"])
