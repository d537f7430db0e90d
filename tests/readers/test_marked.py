"""Events in seconds, from BORIS and ELAN, and tables that a person has corrected."""

import os
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from pympi.Elan import Eaf

import mer_lightning as api
from mer_lightning import readers
from mer_lightning.data import Manifest
from mer_lightning.readers import elan
from mer_lightning.readers.checked import Only
from mer_lightning.readers.long_manifest import LongManifest
from mer_lightning.readers.unlabelled import read_requests
from tests import layouts
from tests.helpers import rows, write_rows

TRUE = [(10, 19, "positive"), (100, 109, "negative"), (250, 269, "surprise")]
# The first overlaps by exactly half, and the second by just less, so an error of one frame changes the score.
SPOTTED = [(10, 14, "positive"), (106, 109, "negative"), (250, 269, "negative")]
TIMES = {"29.97": np.arange(300) * 1001 / 30000, "variable": np.cumsum([0, *[0.04] * 60, *[0.016] * 239])}
BORIS_8 = (
    "Observation id,Observation date,Description,Observation type,Source,Time offset (s),Coding duration,"
    "Media duration (s),FPS (frame/s),Subject,Observation duration by subject by observation,Behavior,"
    "Behavioral category,Behavior type,Start (s),Stop (s),Duration (s),Media file name,Image index start,"
    "Image index stop,Image file path start,Image file path stop,Comment start,Comment stop",
    "o1,2025-03-01 10:00:00,,Media file,player #1:{video},0,9.1,10.010,29.970,No focal subject,2.0,{label},"
    "Not defined,STATE,{start:.3f},{end:.3f},0.300,{video},7,9,NA,NA,,",
)
BORIS_7 = (
    "Observation id,Observation date,Description,Media file,Total length,FPS,Subject,Behavior,Behavioral category,"
    "Modifiers,Behavior type,Start (s),Stop (s),Duration (s),Comment start,Comment stop",
    "o1,2021-03-01 10:00:00,,{video},10.010,29.97,anna,{label},,,STATE,{start:.3f},{end:.3f},0.300,,",
)
PLAIN = "video,subject,start,end,label", "{video},anna,{start:.4f},{end:.4f},{label}"
CLOCK = "Path;Subject;Start (s);End (s);Emotion", "{video};anna;00:00:{start:06.3f};0:{end:06.3f};{label}"


def save_timed(path, times):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=1000)
        stream.codec_context.width = stream.codec_context.height = 16
        for time in times:
            frame = av.VideoFrame(16, 16, "yuv420p")
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def in_frames(events, video="a.mkv"):
    return pd.DataFrame(events, columns=["onset", "offset", "label"]).assign(video=video)


def in_seconds(folder, layout, times=TIMES["29.97"], video="a.mkv"):
    header, line = layout
    lines = [line.format(video=video, start=times[on], end=times[off], label=label) for on, off, label in TRUE]
    (folder / "truth.csv").write_text("\n".join([header, *lines, ""]))
    return folder / "truth.csv"


def own_eaf(folder, times=TIMES["29.97"], tier="default", origin=0):
    eaf = Eaf()
    eaf.add_linked_file("file:///C:/videos/a.wav")
    eaf.add_linked_file("file:///C:/videos/a.mkv", mimetype="video/*", time_origin=origin)
    eaf.add_tier(tier)
    for onset, offset, label in TRUE:
        eaf.add_annotation(tier, round(1000 * times[onset]) - origin, round(1000 * times[offset]) - origin, label)
    eaf.to_file(folder / "a.eaf")
    return folder / "a.eaf"


def figures(scores):
    return [scores[key] for key in ("tp", "fp", "fn", "strs")]


EXPECTED = figures(api.score(in_frames(SPOTTED), truth=in_frames(TRUE)))


@pytest.mark.parametrize("rate", TIMES)
@pytest.mark.parametrize("layout", [PLAIN, CLOCK, BORIS_7, BORIS_8, "elan"])
def test_seconds_give_the_frames_and_their_score(layout, rate, tmp_path):
    save_timed(tmp_path / "a.mkv", TIMES[rate])
    truth = (
        own_eaf(tmp_path, TIMES[rate], origin=200) if layout == "elan" else in_seconds(tmp_path, layout, TIMES[rate])
    )
    assert figures(api.score(in_frames(SPOTTED), truth=truth)) == EXPECTED
    assert [(clip.onset, clip.offset, clip.emotion) for clip in readers.Manifest().read(truth).clips] == TRUE
    (video,) = LongManifest().read(truth)
    assert [(event.onset, event.offset, event.label) for _, event in video.events] == TRUE
    assert [request.annotation for request in read_requests(truth, None, False)] == [
        (on, None, off) for on, off, _ in TRUE
    ]


def test_the_video_is_found_through_the_other_table_or_its_rate_is_stated(tmp_path):
    truth = in_seconds(tmp_path, BORIS_8, video="D:/study/a.mkv")
    stated = api.score(in_frames(SPOTTED), truth=truth)
    assert figures(stated) == EXPECTED and "at their stated rate" in stated["notes"][0]

    plain = pd.read_csv(in_seconds(tmp_path, PLAIN))
    assert figures(api.score(in_frames(SPOTTED), truth=plain.assign(fps=29.97))) == EXPECTED
    with pytest.raises(api.UserError, match="a column named fps"):
        api.score(in_frames(SPOTTED), truth=plain)
    assert "matched by their seconds" in api.score(plain, truth=plain)["notes"][0]

    (tmp_path / "videos").mkdir()
    save_timed(tmp_path / "videos/a.mkv", TIMES["variable"])
    truth = in_seconds(tmp_path, PLAIN, TIMES["variable"])
    assert figures(api.score(in_frames(SPOTTED, str(tmp_path / "videos/a.mkv")), truth=truth)) == EXPECTED


def test_seconds_in_a_folder_count_from_its_first_frame(tmp_path):
    layouts.frames(tmp_path / "a", "{}.png", range(101, 131))
    table = write_rows(tmp_path / "m.csv", [{"path": "a", "subject": 1, "fps": 100, "start": "0,05", "end": 0.2}])
    assert readers.Manifest().read(table).clips[0].numbers == tuple(range(106, 122))


@pytest.mark.parametrize(
    ("layout", "old", "new", "message"),
    [
        (PLAIN, "8.9756", "269", "the video ends at 9.98 s"),
        (PLAIN, "8.9756", "2.5", "in that order"),
        (PLAIN, "8.9756", "", "end is empty"),
        (PLAIN, "8.9756", "late", "must be in seconds"),
        (BORIS_8, "a.mkv,0,", "a.mkv,2.5,", "time offset"),
        (BORIS_8, "#1:a.mkv", "#1:b.mkv;a.mkv", "several files"),
    ],
)
def test_times_that_would_be_misread_are_refused(layout, old, new, message, tmp_path):
    save_timed(tmp_path / "a.mkv", TIMES["29.97"])
    truth = in_seconds(tmp_path, layout)
    truth.write_text(truth.read_text().replace(old, new))
    with pytest.raises(api.UserError, match=message):
        api.score(in_frames(SPOTTED), truth=truth)


def test_point_events_of_boris_are_left_out_with_a_note(tmp_path):
    truth = in_seconds(tmp_path, BORIS_7)
    truth.write_text(truth.read_text().replace("STATE", "POINT", 1))
    scores = api.score(in_frames(TRUE[1:]), truth=truth)
    assert scores["f1"] == 1 and "point events" in scores["notes"][-1]


def test_which_tier_of_elan_is_read_is_never_guessed(tmp_path):
    save_timed(tmp_path / "a.mkv", TIMES["29.97"])
    eaf = Eaf(own_eaf(tmp_path, tier="face"))
    eaf.add_annotation("default", 0, 500, "Good morning")
    eaf.to_file(tmp_path / "a.eaf")
    with pytest.raises(api.UserError, match="--only tier=default\n  --only tier=face"):
        api.score(in_frames(SPOTTED), truth=tmp_path)
    assert figures(api.score(in_frames(SPOTTED), truth=tmp_path, only="tier=face")) == EXPECTED
    eaf.rename_tier("face", "Expressions")
    eaf.to_file(tmp_path / "a.eaf")
    assert figures(api.score(in_frames(SPOTTED), truth=tmp_path)) == EXPECTED
    eaf.add_tier("emotion")
    eaf.add_annotation("emotion", 330, 630, "positive")  # a second coder's
    eaf.to_file(tmp_path / "a.eaf")
    with pytest.raises(api.UserError, match="--only tier=emotion"):
        api.score(in_frames(SPOTTED), truth=tmp_path)
    eaf.remove_tier("emotion")
    eaf.to_file(tmp_path / "a.eaf")
    eaf.to_file(tmp_path / "copy.eaf")
    with pytest.raises(api.UserError, match="would count twice"):
        api.score(in_frames(SPOTTED), truth=tmp_path)
    (tmp_path / "a.eaf").write_text("<ANNOTATION_DOC")
    with pytest.raises(api.UserError, match="damaged"):
        api.score(in_frames(SPOTTED), truth=tmp_path / "a.eaf")


def test_our_annotations_never_overlap_on_a_tier_and_are_checked_once_relabelled(tmp_path):
    spans = [(0, 500), (100, 200), (500, 900), (900, 1000)]
    text = elan.eaf_text(tmp_path / "é & 50%.mp4", tmp_path, [elan.Annotation(*span, "<a>", "4") for span in spans])
    (tmp_path / "a.eaf").write_text(text, encoding="utf-8")
    eaf = Eaf(tmp_path / "a.eaf")
    assert [one[:2] for one in eaf.get_annotation_data_for_tier("unchecked")] == [spans[0], *spans[2:]]
    assert eaf.get_annotation_data_for_tier("expression 2") == [(100, 200, "<a>")]
    changed = text.replace('TIME_VALUE="1000"', 'TIME_VALUE="1100"').replace("&lt;a&gt;<", "b<", 1)
    (tmp_path / "a.eaf").write_text(changed.replace('"unchecked"', '"Later"'), encoding="utf-8")
    read = elan.read_rows([tmp_path / "a.eaf"], "video", [], Only())
    assert [row["checked"] for row in read] == ["True", "False", "False", "False"]
    assert read[0]["video"] == str(tmp_path / "é & 50%.mp4")


def corrected(video, events):
    """As a video's page saves it. Each event is an onset, offset, label and whether it is checked."""
    lines = [
        f"{video},{video.stem},{on},{on + 2},{off},{on / 30:.4f},{off / 30:.4f},{label},{checked}"
        for on, off, label, checked in events
    ]
    return "\r\n".join(["\ufeffvideo,subject,onset,apex,offset,start,end,label,checked", *lines, ""]).encode()


def test_joined_corrections_are_scored_and_trained_on_where_a_person_has_checked(tmp_path, monkeypatch, mer):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store").mkdir()
    (tmp_path / "data").symlink_to("store")
    anna, ben = tmp_path / "store/anna.mkv", tmp_path / "store/ben.mkv"
    anna.touch(), ben.touch()
    of_anna = [(10, 19, "positive", "true"), (30, 39, "none", "true"), (50, 59, "negative", "false")]
    of_ben = [(20 * i, 20 * i + 9, "surprise", "true") for i in range(10)]
    (tmp_path / "truth.csv").write_bytes(corrected(anna, of_anna) + corrected(ben, of_ben))
    spotted = [(10, 19, "positive"), (30, 39, "positive"), (50, 59, "negative"), (70, 79, "negative")]
    in_frames(spotted, "data/anna.mkv").to_csv("events.csv", index=False)

    scores = api.score("events.csv", truth="truth.csv")
    assert [scores[key] for key in ("tp", "fp", "fn", "unfinished", "subjects")] == [0, 0, 10, 1, 0]
    assert "finished videos only" in mer("score", "events.csv", "--truth=truth.csv")
    summary = api.inspect("manifest", "truth.csv")
    assert summary["classes"] == {"none": 1, "positive": 1, "surprise": 10}
    assert "1 of its 13 rows are left out" in mer("inspect", "manifest", "truth.csv")


def test_corrections_show_the_rate_of_a_folder_and_of_slow_motion(tmp_path):
    layouts.frames(tmp_path / "folder", "{}.png", range(30))
    save_timed(tmp_path / "slow.mkv", np.arange(30) / 10)
    save_timed(tmp_path / "usual.mkv", np.arange(30) / 30)
    tables = [corrected(tmp_path / name, [(*TRUE[0], "true")]) for name in ("folder", "slow.mkv", "usual.mkv")]
    (tmp_path / "truth.csv").write_bytes(b"".join(tables))
    assert [clip.fps for clip in readers.Manifest().read(tmp_path / "truth.csv").clips] == [30, 30, None]
    assert [video.clip.fps for video in LongManifest().read(tmp_path / "truth.csv")] == [30, 30, None]


def test_a_table_that_nobody_has_checked_is_no_truth(tmp_path, refusal):
    truth = tmp_path / "truth.csv"
    truth.write_bytes(corrected(tmp_path / "a.mkv", [(*event, "false") for event in TRUE]))
    assert "is no truth" in refusal("score", truth, "--truth", truth)
    assert "is no truth" in refusal("inspect", "manifest", truth)
    assert "is no truth" in refusal("evaluate", "builtin", "--task=spotting", f"--data.root={truth}")
    write_rows(truth, [row | {"checked": "maybe"} for row in rows(truth)])
    assert "must be true or false" in refusal("score", truth, "--truth", truth)


def test_a_subject_that_an_old_page_invented_is_not_given(tmp_path):
    for name in ("anna", "later", "ben"):
        save_timed(tmp_path / f"{name}.mkv", np.arange(30) / 30)
    tables = b"".join(corrected(video, [(*TRUE[0], "true")]) for video in sorted(tmp_path.iterdir()))
    (tmp_path / "truth.csv").write_bytes(tables.replace(b",later,", b",anna,"))

    def subjects(**settings):
        return [clip.subject for clip in Manifest(str(tmp_path / "truth.csv"), **settings).listings[0].clips]

    assert subjects() == ["anna", "anna", None] and subjects(subjects="videos") == ["anna", "anna", "ben.mkv"]


def test_an_elan_file_has_one_subject_and_only_a_given_one(tmp_path):
    video = tmp_path / os.fsdecode(b"a\x01\xff.mkv")
    save_timed(video, TIMES["29.97"])
    events = [elan.Annotation(0, 500, "positive"), elan.Annotation(100, 300, "negative")]
    (tmp_path / "a.eaf").write_text(elan.eaf_text(video, tmp_path, events))
    eaf = Eaf(tmp_path / "a.eaf")
    eaf.remove_tiers(["unchecked", "unchecked 2"])

    def subjects(*participants):
        for tier, name in zip(("expression", "expression 2"), participants, strict=False):
            eaf.tiers[tier][2]["PARTICIPANT"] = name
        eaf.to_file(tmp_path / "a.eaf")
        return [clip.subject for clip in readers.Manifest().read(tmp_path / "a.eaf").clips]

    assert subjects() == [None, None] and subjects("anna") == ["anna", "anna"]
    with pytest.raises(api.UserError, match="A video has one subject"):
        subjects("anna", "ben")
    video.rename(tmp_path / "talk.mkv")
    eaf.adocument["AUTHOR"], eaf.media_descriptors[0]["RELATIVE_MEDIA_URL"] = "mer-lightning", "talk.mkv"
    assert subjects("anna", "talk") == ["anna", "anna"]  # as release 0.2 wrote it


def test_an_elan_file_without_events_is_finished_by_deleting_its_tier(tmp_path):
    save_timed(tmp_path / "a.mkv", TIMES["29.97"])
    text = elan.eaf_text(tmp_path / "a.mkv", tmp_path, []).replace("<HEADER", "<LICENSE>ours</LICENSE><HEADER")
    (tmp_path / "a.eaf").write_text(text)
    with pytest.raises(api.UserError, match="is no truth"):
        api.score(in_frames(SPOTTED), truth=tmp_path)
    (tmp_path / "a.eaf").write_text(text.replace('"unchecked"', '"notes"'))
    assert api.score(in_frames(SPOTTED), truth=tmp_path)["fp"] == 3


def test_a_nested_tier_of_elan_has_its_parents_times(tmp_path):
    save_timed(tmp_path / "a.mkv", TIMES["29.97"])
    eaf = Eaf(own_eaf(tmp_path, tier="face"))
    eaf.add_linguistic_type("gloss", "Symbolic_Association", timealignable=False)
    for parent, tier in (("face", "part"), ("part", "emotion")):
        eaf.add_tier(tier, "gloss", parent)
        parents = eaf.tiers[parent][0] or eaf.tiers[parent][1]
        eaf.tiers[tier][1].update(
            {f"{one}0": (one, true[2], None, None) for one, true in zip(parents, TRUE, strict=True)}
        )
    eaf.to_file(tmp_path / "a.eaf")
    assert figures(api.score(in_frames(SPOTTED), truth=tmp_path)) == EXPECTED


@pytest.mark.parametrize(
    ("changes", "choice"),
    [
        ({",Not defined,": ",Hands,", "positive": "holds toy"}, "category=Not defined"),
        ({"positive": "holds toy"}, "behavior=negative"),
        ({"o1,": "second coder,"}, "observation=o1"),
        ({"No focal subject": "child"}, "subject=No focal subject"),
        ({"positive": "Neutral", "a.mkv,0,": "a.mkv,0E-3,"}, None),
    ],
)
def test_rows_of_boris_that_may_not_count_get_a_question(changes, choice, tmp_path, mer, refusal):
    save_timed(tmp_path / "a.mkv", TIMES["29.97"])
    truth = in_seconds(tmp_path, BORIS_8)
    other = truth.read_text().splitlines()[1].replace("0.334", "0.4")
    for old, new in changes.items():
        other = other.replace(old, new)
    truth.write_text(f"{truth.read_text()}{other}\n")
    in_frames(TRUE).to_csv(tmp_path / "events.csv", index=False)
    command = "score", tmp_path / "events.csv", "--truth", truth, "--json"
    choices = ["behavior=positive", "behavior=surprise"] if choice == "behavior=negative" else []
    if choice:
        assert choice in refusal(*command) and choice in refusal("inspect", "manifest", truth)
        assert "fits no row. The choices are" in refusal(*command, f"--only={choice}x")
        choices.append(choice)
        assert len(Manifest(str(truth), only=choices).listings[0].clips) == 3
    assert '"f1": 1.0' in mer(*command, *(f"--only={one}" for one in choices))


def test_the_tabular_export_of_boris_is_named(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Observation id,p1\n\nTime,Media file path,Behavior,Status\n1.0,a.mp4,smile,START\n"
    )
    with pytest.raises(api.UserError, match="Export the aggregated events"):
        api.score(in_frames(SPOTTED), truth=tmp_path / "t.csv")


@pytest.mark.parametrize("rate", TIMES)
def test_seconds_that_contradict_their_frames_are_refused(rate, tmp_path):
    save_timed(tmp_path / "a.mkv", TIMES[rate])
    table = in_frames(TRUE).assign(subject="anna")
    table = table.assign(start=TIMES[rate][table["onset"]].round(3), end=TIMES[rate][table["offset"]].round(3))
    table.to_csv(tmp_path / "truth.csv", index=False)
    assert figures(api.score(in_frames(SPOTTED), truth=tmp_path / "truth.csv")) == EXPECTED
    table.loc[1, "end"] += 0.2
    table.to_csv(tmp_path / "truth.csv", index=False)
    with pytest.raises(api.UserError, match=r"row 3: the seconds .* do not fit"):
        api.score(in_frames(SPOTTED), truth=tmp_path / "truth.csv")
    with pytest.raises(api.UserError, match="do not fit"):
        api.inspect("manifest", tmp_path / "truth.csv")
