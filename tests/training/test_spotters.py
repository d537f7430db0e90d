"""Spotting as a task: trained on tables of features, which need no measuring, and on a few drawn videos."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score
from torch import nn

import mer_lightning as api
from mer_lightning.data.windows import draw_bump
from mer_lightning.drawn_faces import Portrait, film, pulse, write_videos
from mer_lightning.evaluation.tasks.spotting import Found, Spotting, parse_events, write_events
from mer_lightning.models.spotters.decoding import Decoder, find_candidates
from mer_lightning.video.decoding import Video
from tests.helpers import MER, parse, rows, run, save_video, write_rows
from tests.training.test_tracking import fresh_client, logged, server, summaries  # noqa: F401

FRAMES = 300
QUICK = {"task": "spotting", "trainer.max_epochs": 25, "model.lr": 0.02, "data.batch_size": 8}


class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(2, 16, 9, padding=4), nn.ReLU(), nn.Conv1d(16, 2 + num_classes, 1))

    def forward(self, features):
        values = self.layers(features.mT).mT
        return {"logits": values[..., :2], "class_logits": values[..., 2:]}


def write_tables(folder):
    """Each of four people has three tables. A smile is brief and moves unit 12; a frown is long and moves unit 4."""
    rng, table = np.random.default_rng(0), []
    folder.mkdir()
    for subject in "abcd":
        for number in range(3):
            video = {"features": f"{subject}{number}.csv", "subject": subject, "fps": 30}
            values = rng.normal(0, 0.05, (FRAMES, 2))
            for place, start in enumerate(rng.integers(10, 30, 4) + 70 * np.arange(4) if number else ()):
                column = place % 2
                length = int(rng.integers(24, 36) if column else rng.integers(8, 14))
                values[start : start + length, column] += np.sqrt(pulse(length + 2, length // 2 + 1)[1:-1])
                event = {"kind": ("micro", "macro")[column], "label": ("smile", "frown")[column]}
                table.append(video | {"onset": start, "offset": start + length - 1} | event)
            table += [] if number else [video]
            columns = {"frame": 1 + np.arange(FRAMES), " success": 1, " AU12_r": values[:, 0], " AU04_r": values[:, 1]}
            pd.DataFrame(columns).to_csv(folder / video["features"], index=False)
    return write_rows(folder / "manifest.csv", table)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("spotters") / "tables")


@pytest.fixture
def own_tables(tables, tmp_path):
    return shutil.copytree(tables.parent, tmp_path / "tables") / tables.name


def load(manifest, *inputs):
    flags = "--config=spot_tcn", f"--data.root={manifest}", f"--preprocess.inputs=[{','.join(inputs)}]"
    return parse(flags).datamodule().load()


def train(manifest, out, **settings):
    return api.train(settings=QUICK | {"data.root": manifest} | settings, model=Net, out=out)


@pytest.fixture(scope="module")
def trained(tables):
    return train(tables, tables.parents[1] / "run", leak_gauge=True)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("spotters") / "videos", subjects=3, videos=2)


@pytest.fixture(scope="module")
def tcn(videos):
    return api.train("spot_tcn", {"data.root": videos, "trainer.max_epochs": 30}, out=videos.parents[1] / "run")


def test_it_finds_both_kinds_with_their_classes_and_mer_score_agrees(trained, tables):
    metrics = trained.metrics
    assert min(metrics["micro_f1"], metrics["macro_f1"], metrics["strs"]) > 0.8 > 0.3 > metrics["guess"]["f1"]
    assert metrics["videos"] == 12 and metrics["leaked"]["n"] == 8
    for truth in (trained.folder / "truth.csv", tables):
        scores = api.score(trained.folder / "events.csv", truth=truth)
        assert [scores[name] for name in ("f1", "strs")] == pytest.approx([metrics["f1"], metrics["strs"]])
        assert scores["per_kind"]["micro"]["f1"] == pytest.approx(metrics["micro_f1"])
    assert api.score(trained.folder / "megc.csv", truth=tables)["f1"] == pytest.approx(metrics["f1"])


def test_a_test_subjects_truth_changes_none_of_its_events(trained, own_tables, tmp_path):
    def falsify(row):
        if row["subject"] != "a" or not row["onset"]:
            return row
        return row | {"onset": int(row["onset"]) + 9, "offset": int(row["offset"]) + 30, "label": "wink"}

    write_rows(own_tables, list(map(falsify, rows(own_tables))))
    other = train(own_tables, tmp_path / "run", **{"protocol.only": "a"})
    ours = trained.predictions.query("subject == 'a'")
    assert other.predictions["true_events"].tolist() != ours["true_events"].tolist()
    assert other.predictions[["events", "curve"]].values.tolist() == ours[["events", "curve"]].values.tolist()


def test_frames_without_a_face_get_no_event_and_are_not_learned_as_calm(own_tables, tmp_path):
    hidden = next(row for row in rows(own_tables) if row["onset"])
    table = pd.read_csv(own_tables.parent / hidden["features"])
    table.loc[:60, " success"] = 0
    table.to_csv(own_tables.parent / hidden["features"], index=False)
    run = train(own_tables, tmp_path / "run", **{"protocol.only": "a"})
    assert run.events.query(f"video == '{hidden['features']}'")["onset"].min() > 60
    assert run.metrics["fn"] >= 1 and "no face is seen in 20" in (run.folder / "problems.csv").read_text()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(index=17), "lacks frame 18"),
        (lambda table: pd.concat([table[:5], table[4:]]), "frame 5 twice"),
        (lambda table: table[:100], "its frames are 0 to 99"),
        (lambda table: table.drop(columns=" AU04_r"), "no column AU04_r"),
        (lambda table: table.assign(**{" AU04_r": "high"}), "numbers"),
    ],
)
def test_a_faulty_table_is_named_before_any_training(spoil, message, own_tables, tmp_path):
    path = own_tables.parent / "c1.csv"
    spoil(pd.read_csv(path)).to_csv(path, index=False)
    with pytest.raises(api.UserError, match=message) as caught:
        train(own_tables, tmp_path / "run")
    assert "c1.csv" in str(caught.value) and not list(tmp_path.glob("run/seed_*/*/log.txt"))


def test_a_stored_spotter_is_evaluated_on_strangers_alone(trained, tables, own_tables, tmp_path):
    write_rows(own_tables, [row for row in rows(own_tables) if row["subject"] == "a"])
    settings = {"data.root": own_tables}
    again = api.evaluate(trained.folder / "seed_0/held_out_manifest_a", settings, out=tmp_path / "again")
    assert again.predictions["events"].tolist() == trained.predictions.query("subject == 'a'")["events"].tolist()
    with pytest.raises(api.UserError, match=r"seen|same people"):
        api.evaluate(trained.folder, settings, out=tmp_path / "leak")


def test_it_is_swept_compared_and_bundled(tables, trained, tmp_path):
    grid = {"method": "grid", "parameters": {"model.width": {"values": [4, 8]}}}
    settings = {"data.root": tables, "preprocess.inputs": "features", "trainer.max_epochs": 2}
    trials = api.sweep(grid, settings, config="spot_tcn", out=tmp_path / "sweep")
    assert len(trials.query("name != 'nested'")) == 2
    api.compare(tmp_path / "sweep", trained.folder, out=[tmp_path / "page.html"], figures=tmp_path / "paper")
    assert "micro F1" in (tmp_path / "paper/results_table.tex").read_text()
    with zipfile.ZipFile(api.bundle(tmp_path / "sweep", out=tmp_path / "bundle.zip")) as bundle:
        assert any(name.endswith("predictions.csv") for name in bundle.namelist())


def test_two_devices_and_several_seeds(tables, tmp_path):
    flags = "--preprocess.inputs=[features]", "--trainer.devices=2", "--launch.threads=1", "--protocol.only=[a]"
    flags += "--trainer.max_epochs=30", "--data.batch_size=8", "--repeats=2", "--leak_gauge=true"
    run(*MER, "train", "--config=spot_tcn", f"--data.root={tables}", *flags, f"--out={tmp_path}")
    assert [seed["f1"] > 0.6 for seed in api.Run(tmp_path).metrics["per_seed"].values()] == [True, True]


def test_wandb_gets_the_score(server, tables, tmp_path):  # noqa: F811
    run = train(tables, tmp_path, **{"trainer.max_epochs": 2})
    (summary,) = summaries(server)
    assert logged(summary, "f1") == [run.metrics["f1"]]


def test_the_report_draws_every_video(trained, browse):
    page = browse(trained.folder / "report.html")
    drawn = [page.locator(f"#videos {part}").count() for part in ("figure", ".true", ".found")]
    assert drawn == [12, 32, trained.metrics["tp"] + trained.metrics["fp"]]


def test_mer_spot_finds_what_its_fold_found(tcn, videos, tmp_path, mer, refusal, browse):
    video, fold = videos.parent / "s1_2.avi", tcn.folder / "seed_0/held_out_manifest_s1"
    shutil.copy(video, tmp_path)  # the page also looks beside itself, and a miss would count as an error
    found = api.spot(video, fold, cropped=True, out=tmp_path / "page.html", traces=tmp_path / "traces.csv")
    columns = ["onset", "offset", "kind", "prediction", "confidence"]
    assert found[columns].values.tolist() == tcn.events.query("video == 's1_2.avi'")[columns].values.tolist() != []
    assert browse(tmp_path / "page.html").locator("img").count()
    assert "confidence" in mer("spot", tcn.folder, video, "--cropped", f"--out={tmp_path / 'all.html'}")
    assert "cannot run live" in refusal("spot", fold, video, "--live")
    assert "Use mer spot" in refusal("predict", fold, video)
    assert "spotter" in refusal("export", fold, f"--out={tmp_path / 'a.onnx'}")
    assert "report.html" in refusal("explain", tcn.folder, f"--out={tmp_path / 'a.html'}")


def test_each_video_is_named_by_the_fold_that_left_its_subject_out(videos, tmp_path):
    clips = [row | {"path": videos.parent / row["video"]} for row in rows(videos) if row["onset"]]
    names = {"s1": "one", "s2": "two", "s3": "three"}  # a fold can only give the others' names
    columns = "path", "subject", "onset", "offset", "cropped"
    table = [{name: row[name] for name in columns} | {"label": names[row["subject"]]} for row in clips]
    settings = {"data.root": write_rows(tmp_path / "clips.csv", table), "trainer.max_epochs": 20}
    recogniser = api.train(None, settings, model="STSTNet", out=tmp_path / "recogniser")
    settings = {"task": "spotting", "data.root": videos, "data.namesakes": "same"}
    events = api.evaluate(recogniser.folder, settings, out=tmp_path / "out").events.dropna(subset="onset")
    assert events["subject"].nunique() > 1
    for subject, prediction in events[["subject", "prediction"]].values:
        assert prediction in set(names.values()) - {names[subject]}


@pytest.mark.parametrize("fps", [60, 200])
def test_an_input_is_the_same_at_any_frame_rate(fps, tmp_path):
    def measure(rate):
        rng = np.random.default_rng(0)
        sizes = 0.05 * np.interp(np.arange(2 * rate) / rate, [0.5, 1, 1.5], [0, 1, 0])
        save_video(tmp_path / f"{rate}.avi", list(film(Portrait(rng), (12,), sizes, rng)), rate)
        assert len(Video(tmp_path / f"{rate}.avi").times) == 2 * rate
        manifest = write_rows(
            tmp_path / f"{rate}.csv", [{"video": f"{rate}.avi", "onset": 1, "offset": 2, "cropped": 1}]
        )
        return load(manifest, "motion").video(0).inputs["motion"].sinh().cumsum(0)

    slow, fast = measure(30), measure(fps)
    assert len(slow) == len(fast) == 60
    assert (slow[30] - fast[30]).norm() < 0.25 * slow[30].norm()


def test_the_mirror_image_of_an_input_is_the_input_of_the_mirrored_video(videos, tmp_path):
    video = Video(videos.parent / "s1_2.avi")
    frames = [video.frame(position) for position in range(80)]
    table = []
    for name, step in (("a", 1), ("b", -1)):
        save_video(tmp_path / f"{name}.avi", [frame[:, ::step].copy() for frame in frames])
        table.append({"video": f"{name}.avi", "onset": 1, "offset": 2, "cropped": 1})
    corpus = load(write_rows(tmp_path / "m.csv", table), "motion", "flow_maps")
    plain, mirrored = ({key: one[None].float() for key, one in corpus.video(row).inputs.items()} for row in (0, 1))
    for part in corpus.cache.recipe.parts:
        likeness = torch.cosine_similarity(part.mirror(plain)[part.key].flatten(), mirrored[part.key].flatten(), 0)
        assert likeness > 0.8 > torch.cosine_similarity(plain[part.key].flatten(), mirrored[part.key].flatten(), 0)


def test_the_ap_is_scikit_learns():
    rng = np.random.default_rng(0)
    is_hit, confidences = rng.random(60) < 0.5, rng.integers(1, 30, 60) / 100
    found = [Found(20 * i, 20 * i + 9, "micro", "", float(one), is_reported=False) for i, one in enumerate(confidences)]
    true = [Found(20 * i + 1, 20 * i + 10, "micro", "") for i in np.flatnonzero(is_hit).tolist()]
    missed = [Found(5000, 5010, "micro", "")]
    task = Spotting()
    scores = task.scores_of(*(task.targets([write_events(one)], []) for one in (true + missed, found)), 0)
    assert scores["ap"] == pytest.approx(average_precision_score(is_hit, confidences) * len(true) / (len(true) + 1))
    assert parse_events(write_events(found)) == found


@pytest.mark.parametrize("length", [5, 12, 40])
def test_an_events_length_follows_its_curve(length):
    curve = 0.7 * draw_bump(torch.arange(200), 80, 79 + length).numpy()
    ((start, end),) = Decoder().spans(find_candidates(curve))
    assert (start, end) == pytest.approx((80, 79 + length), abs=0.3)
