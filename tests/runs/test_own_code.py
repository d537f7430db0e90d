"""Without --resume, no change to what the user's code reads gives an old or a mixed score. All advice is followed."""

import importlib
import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback
from PIL import Image
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from torch import nn

import mer_lightning as mer
from mer_lightning.cli import main
from mer_lightning.evaluation.splitters import Fold, Splitter
from mer_lightning.models import Classifier
from mer_lightning.preprocess.inputs import Input
from tests.helpers import MER, rows, run, write_rows
from tests.own_model import forget_imports

CLASSES = ["negative", "positive", "surprise"]
FOLD = "seed_0/held_out_manifest_s0"


@dataclass
class Knobs:
    gain: float = 1.0
    activation: type = nn.ReLU
    dropout: float = 0.1
    late_weight: float = 1.0
    lr: float = 0.01
    backbone: float = 0.0
    tested: str = "s0"
    unused: int = 0
    stop_at: str = ""


knobs = Knobs()


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vars(knobs).update(vars(Knobs()))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The settings for 36 noisy vectors of four subjects."""
    folder = tmp_path_factory.mktemp("vectors")
    generator = np.random.default_rng(0)
    table = [{"path": f"{row}.npy", "subject": f"s{row % 4}", "label": CLASSES[row % 3]} for row in range(36)]
    for row in range(36):
        np.save(folder / f"{row}.npy", generator.normal(size=40) + 2 * np.eye(40)[row % 3])
    pd.DataFrame(table).to_csv(folder / "clips.csv", index=False)
    return {"data.root": str(folder / "clips.csv"), "trainer.max_epochs": 6, "trainer.accelerator": "cpu"}


def a_clip(data):
    return Path(data["data.root"]).with_name("0.npy")


class Net(Classifier):
    inputs = ("array",)

    def __init__(self, **settings):
        super().__init__(**settings)
        self.body = nn.Sequential(
            nn.Linear(40, 8),
            nn.BatchNorm1d(8),
            knobs.activation(),
            nn.Dropout(knobs.dropout),
        )
        self.head = nn.Linear(8, len(self.classes))
        self.head.bias.data[0] += knobs.backbone

    def forward(self, batch):
        features = self.body(torch.tanh(batch["array"] * knobs.gain))
        return self.head(features)

    def terms(self, batch):
        terms = super().terms(batch)
        weight = knobs.late_weight if self.current_epoch == 5 else 0
        late = weight * self.head.weight.square().sum()
        return terms | {"loss": terms["loss"] + late}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), knobs.lr)

    def on_train_epoch_end(self):
        super().on_train_epoch_end()
        if self.trainer.datamodule.fold.name.endswith(f"_{knobs.stop_at}"):
            raise KeyboardInterrupt


def scaled(values):
    return np.tanh(values * knobs.gain)


def probabilities(result):
    return result.predictions.filter(like="p_").to_numpy().tolist()


def train_and_stop(settings, **arguments):
    knobs.stop_at = "s1"
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        mer.train(settings=settings, model=Net, **arguments)
    knobs.stop_at = ""


def follow(message, *more):
    """Runs the command at the end of a message."""
    main([*shlex.split(message[message.index("mer train ") :])[1:], *more])


@pytest.mark.parametrize("name", ["late_weight", "lr", "unused"])
def test_a_named_folder_is_refused_whatever_has_changed_and_both_ways_on_work(name, data):
    first = probabilities(mer.train(settings=data, model=Net, out="run"))
    log = Path("run", FOLD, "log.txt").read_text()
    setattr(knobs, name, 2 * getattr(knobs, name))
    with pytest.raises(mer.OtherRun, match=r"add --resume \(in Python, resume=True\).*another --out"):
        mer.train(settings=data, model=Net, out="run")
    assert (probabilities(mer.train(settings=data, model=Net, out="other")) == first) == (name == "unused")
    assert probabilities(mer.train(settings=data, model=Net, out="run", resume=True)) == first
    assert Path("run", FOLD, "log.txt").read_text() == log


@pytest.mark.parametrize(("name", "value"), [("gain", 0.9), ("activation", nn.Identity), ("backbone", 0.01)])
def test_a_new_model_that_gives_other_outputs_is_not_resumed(name, value, data):
    train_and_stop(data, out="run")
    setattr(knobs, name, value)
    with pytest.raises(mer.OtherRun, match="your code gives other answers"):
        mer.train(settings=data, model=Net, out="run", resume=True)
    vars(knobs).update(vars(Knobs()))
    assert mer.train(settings=data, model=Net, out="run", resume=True).metrics["complete"]


def test_a_default_folder_is_a_new_one_and_resuming_takes_the_latest(data):
    train_and_stop(data, resume=True)  # which begins a run if there is none
    (begun,) = Path("runs").absolute().iterdir()
    knobs.late_weight = 9
    train_and_stop(data)
    whole = probabilities(mer.train(settings=data, model=Net, out="whole"))
    log = Path(f"{begun}-2", FOLD, "log.txt").read_text()
    resumed = mer.train(settings=data, model=Net, resume=True)
    assert resumed.folder.name == f"{begun.name}-2"
    assert (resumed.folder / FOLD / "log.txt").read_text() == log
    assert probabilities(resumed) == whole
    assert "resume" not in (resumed.folder / "config.yaml").read_text()


def test_folds_without_their_record_are_not_reused_either(data):
    mer.train(settings=data, model=Net, out="run")
    Path("run/run.json").unlink()
    with pytest.raises(mer.OtherRun, match="--resume"):
        mer.train(settings=data, model=Net, out="run")
    assert mer.train(settings=data, model=Net, out="run", resume=True).metrics["complete"]


def test_a_finished_run_of_shipped_classes_stands(data):
    assert mer.train(settings=data, model=SVC()).folder == mer.train(settings=data, model=SVC()).folder


def test_an_evaluation_of_the_users_model_is_not_reused(data, tmp_path):
    trained = mer.train(settings=data | {"final": True}, model=Net)
    table = [{"path": f"{row}.npy", "subject": f"t{row}", "label": CLASSES[row]} for row in range(3)]
    for row in range(3):
        np.save(f"{row}.npy", np.random.default_rng(row + 1).normal(size=40))
    others = {"data.root": write_rows(tmp_path / "others.csv", table)}
    assert mer.evaluate(trained, others).folder != mer.evaluate(trained, others).folder
    mer.evaluate(trained, others, out="scored")
    with pytest.raises(mer.OtherRun, match="--resume"):
        mer.evaluate(trained, others, out="scored")
    assert mer.evaluate(trained, others, out="scored", resume=True).metrics["complete"]


def test_separate_runs_are_not_averaged_as_seeds_of_one_experiment(data):
    mer.train(settings=data, model=Net, out="runs/a")
    knobs.late_weight = 9
    mer.train(settings=data | {"seed": 1}, model=Net, out="runs/b")
    assert mer.compare("runs", candidates=True)["seeds"].tolist() == [1, 1]


class CountsFolds(Callback):
    begun: ClassVar[list] = []

    def setup(self, trainer, model, stage):
        self.begun.append(trainer.datamodule.fold.name)


def test_the_users_hooks_see_only_the_real_folds(data):
    run = mer.train(settings=data | {"trainer.callbacks": [CountsFolds], "launch.workers": 1}, model=Net)
    assert CountsFolds.begun == run.record["folds"]


class HoldOut(Splitter):
    def folds(self, clips):
        test = [row for row, clip in enumerate(clips) if clip.subject == knobs.tested]
        yield Fold("held_out", [row for row in range(len(clips)) if row not in test], test=test)


def test_a_splitter_that_now_tests_on_other_clips_is_another_experiment(data):
    mer.train(settings=data | {"protocol.name": HoldOut}, model=SVC(), out="run")
    knobs.tested = "s1"
    with pytest.raises(mer.OtherRun, match="tests on other clips"):
        mer.train(settings=data | {"protocol.name": HoldOut}, model=SVC(), out="run", resume=True)


def test_a_module_that_reads_the_command_line_is_named(data):
    Path("my_arguments.py").write_text("import argparse\nargparse.ArgumentParser().parse_args(['train'])")
    with pytest.raises(mer.BadSetting, match="my_arguments ends the program"):
        mer.train(settings=data, model="my_arguments.Net")


def test_a_function_in_a_pipeline_is_the_users_code(data):
    pipeline = make_pipeline(FunctionTransformer(scaled), SVC())
    mer.train(settings=data, model=pipeline, out="run")
    mer.predict(a_clip(data), "run")
    knobs.gain = 1.5
    with pytest.raises(mer.OtherRun, match="--resume"):
        mer.train(settings=data, model=pipeline, out="run")
    with pytest.raises(mer.UserError, match="other answers"):
        mer.predict(a_clip(data), "run")


def test_weights_predict_as_long_as_the_code_gives_their_answers(data):
    trained = mer.train(settings=data, model=Net)
    before = mer.predict(a_clip(data), trained)
    vars(knobs).update(unused=1, lr=1, dropout=0.5, late_weight=9)
    assert mer.predict(a_clip(data), trained).equals(before)
    knobs.gain = 1.1
    with pytest.raises(mer.UserError, match="other answers"):
        mer.predict(a_clip(data), trained)


def test_weights_predict_and_explain_after_an_edit_that_changes_nothing(project, faces, mer):
    mer("train", *project.flags, "--out=run")
    predict = "predict", "run", faces[0].parent / "s1/clip1", "--cropped", "--json"
    before = mer(*predict)
    project.edit("my_models.py", "class Net(", "def plot():\n    return 1\n\n\nclass Net(")
    project.edit("my_parts/scaling.py", "(maps - 0.5) * 1", "maps.sub(0.5)")
    assert mer(*predict) == before
    assert "explain.html" in mer("explain", "run")


class Forgetful(Net):
    mean = 0

    def fit_statistics(self, data):
        self.mean = torch.cat([batch["array"] for batch in data.batches(data.fold.train)]).mean(0)

    def forward(self, batch):
        return super().forward({"array": batch["array"] - self.mean})


def test_a_model_whose_checkpoint_lacks_what_it_learned_does_not_predict(data):
    with pytest.raises(mer.UserError, match="outside its weights and buffers"):
        mer.predict(a_clip(data), mer.train(settings=data, model=Forgetful))


PICTURE = Image.new("L", (4, 4), 1)


class Chancy(Net):
    """It has a generator of its own, and reads a picture."""

    def terms(self, batch):
        sign = 1 if np.random.default_rng().random() < 0.5 else -1
        return super().terms(batch | {"array": batch["array"] * sign * PICTURE.getpixel((0, 0))})


def test_code_with_a_generator_of_its_own_trains_and_predicts(data):
    trained = mer.train(settings=data | {"repeats": 2, "trainer.max_epochs": 1}, model=Chancy)
    assert trained.metrics["complete"]
    assert mer.predict(a_clip(data), trained)["prediction"][0] in CLASSES


class Difference(Input):
    def __init__(self, table=""):
        self.table = table

    def shapes(self, recipe):
        return {"difference": (8, 8)}

    def compute(self, faces, recipe):
        change = nn.functional.adaptive_avg_pool2d(faces.frames[:, 0, -1] - faces.frames[:, 0, 0], 8)
        return {"difference": torch.tanh(change * knobs.gain * float(Path(self.table).read_text()))}


@pytest.mark.parametrize("what", ["file", "config"])
def test_the_cache_and_the_weights_of_an_input_follow_what_it_reads(what, faces, tmp_path):
    settings = {"data.root": faces[0], "preprocess.inputs": Difference, "preprocess.options.table": "table.txt"}
    Path("table.txt").write_text("1")
    first = mer.train(settings=settings, model=SVC(), out="first")
    mer.predict(faces[0].parent / "s1/clip1", first, cropped=True)
    if what == "file":
        Path("table.txt").write_text("0.1")
    else:
        knobs.gain = 0.1
    second = mer.train(settings=settings, model=SVC(), out="second")
    uncached = mer.train(settings=settings | {"data.cache": tmp_path / "empty"}, model=SVC(), out="uncached")
    assert probabilities(second) == probabilities(uncached) != probabilities(first)
    with pytest.raises(mer.OtherRun):
        mer.train(settings=settings, model=SVC(), out="first", resume=True)
    with pytest.raises(mer.UserError, match="values of the input Difference"):
        mer.predict(faces[0].parent / "s1/clip1", first, cropped=True)


class Corrected(Input):
    corrections: ClassVar[dict] = {}

    def shapes(self, recipe):
        return {"corrected": (2,)}

    def compute(self, faces, recipe):
        gains = torch.tensor([self.corrections.get(clip.name, 1.0) for clip in faces.clips])
        return {"corrected": faces.frames[:, 0, [0, -1]].std((2, 3)) * gains[:, None]}


def test_a_correction_of_any_one_clip_reaches_the_cache(faces, monkeypatch):
    settings = {"data.root": faces[0], "preprocess.inputs": Corrected, "keep_weights": False}
    first = mer.train(settings=settings, model=SVC())
    # Of four clips, at least one is not among the three that stand for the rest.
    for name in first.predictions[["dataset", "subject", "clip"]].agg("/".join, axis=1)[:4]:
        monkeypatch.setattr(Corrected, "corrections", {name: 2.0})
        assert probabilities(mer.train(settings=settings, model=SVC())) != probabilities(first)


def test_a_sweep_gives_no_old_score_and_resumes_in_any_order_of_its_keys(data):
    settings = data | {"trainer.max_epochs": 1, "protocol.name": "kfold", "protocol.k": 2}
    space = {"model.label_smoothing": [0.0, 0.1], "data.batch_size": [8, 16]}
    mer.sweep(space, settings, model=Net, count=2)
    whole = mer.sweep(dict(reversed(space.items())), settings, model=Net, resume=True)
    (first,) = Path("runs").iterdir()
    assert len(whole) == 4
    mer.sweep(space, settings, model=Net, count=1)
    with pytest.raises(mer.OtherRun, match="add --resume"):
        mer.sweep(space, settings, model=Net, out=first)
    knobs.gain = 2
    mer.sweep(space, settings, model=Net, count=2, resume=True)
    assert sorted(len(list(folder.glob("*/"))) for folder in Path("runs").iterdir()) == [1, 2, 4]
    with pytest.raises(mer.OtherRun, match="your code gives other"):
        mer.sweep(space, settings, model=Net, out=first, resume=True)


def test_a_trial_that_is_handed_out_again_goes_on_and_another_does_not(project, mer, monkeypatch):
    def as_an_agent(trial, *flags):
        monkeypatch.setenv("WANDB_SWEEP_ID", "abc")
        monkeypatch.setenv("WANDB_RUN_ID", trial)
        run(*MER, "train", *project.flags, "--wandb.mode=offline", *flags)
        return sorted(len(rows(path)) for path in Path().glob("runs/sweep-abc/*/predictions.csv"))

    assert as_an_agent("first", "--protocol.only=[s1]") == [3]
    assert as_an_agent("second", "--protocol.only=[s2]") == [3, 3]
    assert as_an_agent("first") == [3, 9]


def halved(values):
    return values / 2


def test_a_sweep_over_functions_resumes(data):
    space = {"model.functiontransformer__func": [scaled, halved]}
    for count in (1, 2):
        trials = mer.sweep(space, data, model=make_pipeline(FunctionTransformer(), SVC()), count=count, resume=True)
    assert len(trials) == 2
    assert len(list(Path("runs").iterdir())) == 1


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_project_resumes_with_no_out(move, project, own_faces, mer, tmp_path_factory, monkeypatch):
    command = "train", *project.flags, "--data.root=own/manifest.csv", "--resume"
    mer(*command, "--protocol.only=[s1]")
    log = next(Path().glob("runs/*/seed_0/*/log.txt"))
    text = log.read_text()
    monkeypatch.chdir(move(project.folder, tmp_path_factory.mktemp("elsewhere") / "project"))
    forget_imports()
    assert "pooled" in mer(*command)
    assert len(list(Path("runs").iterdir())) == 1
    assert log.read_text() == text


def test_a_moved_sweep_keeps_its_trials(data, tmp_path):
    shutil.copytree(Path(data["data.root"]).parent, "before")
    mer.sweep({"model.C": [1, 2]}, {"data.root": "before/clips.csv"}, model=SVC(), count=1)
    shutil.rmtree(next(Path("runs").glob(f"*/*/{FOLD}")))
    next(Path("runs").glob("*/*/metrics.json")).unlink()
    Path("before").rename("after")
    assert len(mer.sweep({"model.C": [1, 2]}, {"data.root": "after/clips.csv"}, model=SVC())) == 2


def test_a_runs_own_copy_of_the_code_is_used_from_any_folder_but_only_when_trusted(
    project, mer, refusal, faces, tmp_path_factory, monkeypatch
):
    project.write("my_parts/gain.json", "2")
    reading = 'json.loads(Path(__file__).with_name("gain.json").read_text())\n\n\nimport json\nfrom pathlib import Path'
    project.edit("my_parts/scaling.py", "* 1", f"* {reading}")
    folder = project.folder / "run"
    mer("train", *project.flags, "--out=run")
    project.write("my_parts/gain.json", "3")
    sys.path.remove(str(project.folder))
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    for command in (
        ("predict", folder, faces[0].parent / "s1/clip1", "--cropped"),
        ("explain", folder),
        ("export", folder / "seed_0/held_out_drawn_s1"),
        ("train", f"--config={folder}/config.yaml", "--out=again"),
    ):
        assert "no file for my_models is in the current folder" in (message := refusal(*command))
        assert "add --trust_code" in message
        mer(*command, "--trust_code")
        assert "my_models" not in sys.modules
    assert rows(Path("again/predictions.csv")) == rows(folder / "predictions.csv")
    assert not any("code" in Path(folder).parts for folder in sys.path)


@pytest.mark.parametrize("other_settings", [[], ["--model.lr=0.5"]])
def test_the_advice_after_an_edit_gives_the_run_another_seed(other_settings, project, mer, refusal):
    mer("train", *project.flags, "--repeats=2", "--out=whole")
    mer("train", *project.flags, "--out=run")
    project.edit("my_parts/scaling.py", "* 1", "* 0")
    importlib.import_module("my_parts.scaling")
    command = "train", *project.flags, "--repeats=2", "--out=run"
    message = refusal(*command, *other_settings, "--resume")
    if other_settings:
        follow(message, "--repeats=2")
    else:
        mer(*command, *re.search(r"add (.*)\.$", message)[1].split())
    assert rows(Path("run/predictions.csv")) == rows(Path("whole/predictions.csv"))
    assert sys.modules["my_parts.scaling"].scaled(9) == 0  # the user's own module is back


TASK = """\
import numpy as np
from mer_lightning.evaluation.tasks import Task

class Valence(Task):
    columns = "valence", "predicted_valence"
    titles = {"mae": "MAE"}
    main = "mae"
    lower_is_better = ("mae",)

    def losses(self, logits, targets):
        return (logits - targets).abs()

    def sums(self, true, predicted):
        return np.hstack([abs(true - predicted), np.ones_like(true)])

    def scores(self, counts):
        return {"mae": counts[..., 0] / counts[..., 1]}
"""


def test_without_its_task_a_run_is_compared_by_its_stored_scores(project, data, own_faces, refusal):
    write_rows(own_faces, [row | {"valence": number} for number, row in enumerate(rows(own_faces))])
    project.write("my_parts/task.py", TASK)
    settings = {"data.root": own_faces, "task": "my_parts.task.Valence"}
    mae = mer.train(settings=settings, model="sklearn.svm.SVR", out="runs/own").metrics["mae"]
    mer.train(settings=data, model=SVC(), out="runs/shipped")
    shutil.rmtree("my_parts")
    forget_imports()
    table = mer.compare("runs", out=["a.html", "a.csv", "a.tex"], figures="figures").set_index("run")
    assert table.loc["own", "mae"] == mae
    assert "--trust_code" in table.loc["own", "note"]
    assert table["rank"].isna().to_dict() == {"shipped": False, "own": True}
    assert mer.compare("runs", trust_code=True)["rank"].tolist() == [1, 1]
    assert "--trust_code" in refusal("score", "runs/own/predictions.csv")
    assert mer.score("runs/own/predictions.csv", trust_code=True)["mae"] == mae


SCRIPT = """\
import os, sys
from torch import nn
import mer_lightning as mer

class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        blocks = [layer for _ in range(4) for layer in (nn.LazyConv2d(16, 3), nn.LazyBatchNorm2d(), nn.ReLU())]
        self.layers = nn.Sequential(*blocks, nn.MaxPool2d(2), nn.Flatten(), nn.LazyLinear(num_classes))

    def forward(self, map):
        return self.layers(map)

settings = {"data.root": sys.argv[1], "trainer.max_epochs": 1, "trainer.accelerator": "cpu"}
print(mer.train(settings=settings | {"protocol.only": sys.argv[2:] or None}, model=Net, resume=True).folder)
"""


def test_a_script_resumes_on_a_processor_that_rounds_differently(faces, tmp_path):
    Path("script.py").write_text(SCRIPT)
    begun = run(sys.executable, "script.py", faces[0], "s1").stdout
    older = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_ENABLE_INSTRUCTIONS": "SSE4_2"}
    older |= {"OPENCV_CPU_DISABLE": "AVX512-SKX,AVX2", "MER_CACHE": str(tmp_path / "cache")}
    Path("script.py").write_text(SCRIPT + "unrelated = 1\n")
    assert run(sys.executable, "script.py", faces[0], env=os.environ | older).stdout == begun


def test_a_scripts_class_predicts_and_gets_another_seed_from_the_runs_copy(faces, mer):
    script, _ = SCRIPT.split("settings =")
    settings = {"data.root": str(faces[0]), "trainer.max_epochs": 1, "trainer.accelerator": "cpu"}
    Path("script.py").write_text(f"{script}mer.train(settings={settings}, model=Net, out='run')")
    run(sys.executable, "script.py")
    Path("script.py").unlink()
    assert "positive" in mer("predict", "run", faces[0].parent / "s1/clip1", "--cropped", "--trust_code", "--json")
    assert "mean of 2 seeds" in mer("train", "--config=run/config.yaml", "--repeats=2", "--resume", "--trust_code")


def test_a_change_of_an_installed_helper_is_seen(project, mer, refusal, monkeypatch):
    project.write("site-packages/my_parts_installed.py", "GAIN = 1")
    monkeypatch.syspath_prepend(project.folder / "site-packages")
    project.edit("my_parts/scaling.py", "* 1", "* GAIN\n\n\nfrom my_parts_installed import GAIN")
    mer("train", *project.flags, "--out=run", "--protocol.only=[s1]")
    assert "my_parts_installed.py" not in json.loads(Path("run/run.json").read_text())["code"]
    project.write("site-packages/my_parts_installed.py", "GAIN = 2")
    assert "your code gives other" in refusal("train", *project.flags, "--out=run", "--resume")


SPLITTER = """\
from sklearn.model_selection import GroupKFold
from mer_lightning.evaluation.splitters import Fold, Splitter

class Shuffled(Splitter):
    def folds(self, clips):
        splits = GroupKFold(3, shuffle=True).split(clips, groups=[clip.subject for clip in clips])
        return [Fold(f"f{number}", train, test=test) for number, (train, test) in enumerate(splits)]
"""


@pytest.mark.parametrize("out", [[], ["--out=runs/named"]])
def test_a_random_splitter_is_resumed_on_the_folds_that_it_first_gave(out, project, data, mer):
    project.write("my_parts/splitter.py", SPLITTER)
    command = "train", "--model=sklearn.svm.SVC", f"--data.root={data['data.root']}", "--resume", *out
    for seed, fold in enumerate(["f0", "f1", "f2"]):
        np.random.seed(seed)
        mer(*command, "--protocol.name=my_parts.splitter.Shuffled", f"--protocol.only={fold}")
    (folder,) = Path("runs").iterdir()
    assert sorted(pd.read_csv(folder / "predictions.csv")["subject"]) == sorted(["s0", "s1", "s2", "s3"] * 9)
    assert json.loads((folder / "metrics.json").read_text())["complete"]


@pytest.mark.parametrize(("fault", "message"), [("twice", "2 times"), ("lost", "exactly the test clips")])
def test_pooling_refuses_a_clip_that_is_scored_twice_or_never(fault, message, data):
    trained = mer.train(settings=data, model=SVC(), out="run")
    fold_run = trained.fold_runs[0]
    lines = (fold_run.folder / "predictions.csv").read_text().splitlines(keepends=True)
    (fold_run.folder / "predictions.csv").write_text("".join(lines + lines[-1:] if fault == "twice" else lines[:-1]))
    fold_run.finish()
    with pytest.raises(mer.Damaged, match=message):
        mer.train(settings=data, model=SVC(), out="run")


def test_a_folder_with_someone_elses_fold_is_left_alone(data):
    theirs = Path("mine", FOLD, "model.ckpt")
    theirs.parent.mkdir(parents=True)
    theirs.write_text("a week of training")
    with pytest.raises(mer.OtherRun, match="ckpt would be lost"):
        mer.train(settings=data, model=SVC(), out="mine")
    assert theirs.read_text() == "a week of training"
