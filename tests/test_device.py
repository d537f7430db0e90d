"""The code's branches for a GPU, on the pretend accelerator: they run, agree with the CPU, and do not wait for it."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import ClassVar
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning import Callback

import mer_lightning as mer
from mer_lightning import readers
from mer_lightning.config.classes import model_class_and_arguments
from mer_lightning.config.layers import Layer
from mer_lightning.config.resolve import resolve
from mer_lightning.exporting.graph import InputMaker
from mer_lightning.inference.predict import NO_ANNOTATION, Predictor
from mer_lightning.inference.spot import spot
from mer_lightning.models import Classifier
from mer_lightning.preprocess.prepare import prepare
from tests import pretend_device
from tests.drawn_faces import animate, draw_face, pulse
from tests.helpers import rows, save_video
from tests.pretend_device import watching
from tests.test_contract import MODELS, RECIPES, SMALL

CPU = torch.device("cpu")
SWARM = "tests.models.small_swarm.SmallSwarm"


@pytest.fixture(scope="module")
def device_process(private_folders):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), pretend_device.install) as pool:
        yield pool


@pytest.fixture(autouse=True)
def _hand_over(device_process):
    on_device.process = device_process


def on_device(test):
    """Runs the test in the one process that has the device."""

    @wraps(test)
    def handed_over(**arguments):
        on_device.process.submit(_run_test, test.__name__, arguments).result()

    return handed_over


def _run_test(name, arguments):
    Steps.has_power = True
    try:
        globals()[name].__wrapped__(**arguments)
    except pytest.fail.Exception as failure:  # it cannot be pickled
        raise AssertionError(str(failure)) from failure


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Two seconds with one smile."""
    rng = np.random.default_rng(0)
    frames = animate(draw_face(rng), {12: np.pad(3 * pulse(13, 6), 24)}, rng)
    return save_video(tmp_path_factory.mktemp("video") / "smile.avi", frames)


class PowerCut(Exception):
    pass


class Steps(Callback):
    """Keeps the `work` of the latest epoch's steps, with all that Lightning and the loader do between them."""

    work: ClassVar = None
    has_power: ClassVar = True
    watch: ClassVar = ExitStack()

    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.current_epoch and not Steps.has_power:
            raise PowerCut
        if index == 0:
            Steps.work = Steps.watch.enter_context(watching())

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if trainer.is_last_batch:
            Steps.watch.close()


def one_fold(manifest, accelerator="pretend"):
    return SMALL | {
        "data.root": manifest,
        "protocol.only": "s1",
        "trainer.accelerator": accelerator,
        "launch.workers": 1,
    }


TWO_EPOCHS = {"trainer.max_epochs": 2, "data.batch_size": 3, "trainer.callbacks": [f"{__name__}.Steps"]}


def train_and_resume(name, settings, out):
    """With whatever random choices the model has."""
    model = resolve([Layer(settings | {"model": name})])["model"]
    if not issubclass(model_class_and_arguments(model)[0], Classifier):
        return mer.train(None, settings, model=name, out=out)
    settings = TWO_EPOCHS | settings | {"trainer.max_epochs": 2, "launch.checkpoint_seconds": 0, "model.mirror": True}
    settings |= {"model.augment": 1} if "augment" in model["init_args"] else {}
    Steps.has_power = False
    with pytest.raises(PowerCut):
        mer.train(None, settings, model=name, out=out)
    Steps.has_power = True
    run = mer.train(None, settings, model=name, out=out, resume=True)
    assert "resumes after epoch 1" in next(out.glob("*/*/log.txt")).read_text()
    assert Steps.work.kernels and not Steps.work.syncs and not Steps.work.uploads, Steps.work
    return run


def probabilities(table):
    return table[["p_negative", "p_positive", "p_surprise"]].to_numpy()


@on_device
def test_the_device_refuses_and_counts_what_cuda_would():
    device = pretend_device.install()
    values = torch.arange(3.0, device=device)
    with pytest.raises(RuntimeError, match="same device"):
        values + torch.ones(3)
    with pytest.raises((TypeError, RuntimeError)):
        values.numpy()
    waiting = [values.cpu, values.tolist, values[0].item, values.nonzero, lambda: values[values > 0]]
    waiting += [lambda: values[[0]], lambda: values.new_tensor([1]), lambda: torch.ones(3).to(device)]
    for action in waiting:
        with watching() as work:
            action()
        assert work.syncs.total() == 1
    with watching() as work:
        total = torch.ones(3).to(device, non_blocking=True)[values.long()].sum() * 2
    assert (total.item(), work.syncs.total(), work.uploads.total()) == (6, 0, 1)


@pytest.mark.parametrize("name", MODELS)
@on_device
def test_a_model_trains_without_waiting_and_resumes_predicts_and_spots(name, faces, video, tmp_path):
    run = train_and_resume(name, one_fold(faces[0]) | MODELS[name], tmp_path)
    on_cpu, there = (Predictor(tmp_path, device=device) for device in (CPU, pretend_device.install()))
    row = rows(faces[0])[0]
    for predictor in (on_cpu, there):
        predicted = predictor.predict_file(faces[0].parent / row["path"], 100, True, (None, int(row["apex"]), None))
        assert list(predicted["probabilities"].values()) == pytest.approx(probabilities(run.predictions)[0], abs=0.02)
    with watching() as work:
        (event,) = spot(there, video, cropped=True)[0]["events"]
    assert work.kernels
    assert event["apex"] == 30 and sum(event["probabilities"].values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("folds", [0, 2], ids=["as shipped", "fine-tuned twice"])
@on_device
def test_the_built_in_model_answers_as_on_a_cpu(folds, faces, video, tmp_path):
    model = Path("builtin")
    if folds:
        settings = {"data.root": faces[0], "trainer.accelerator": "pretend", "launch.workers": 1}
        model = Path(mer.train("finetune", settings | TWO_EPOCHS | {"protocol.only": ["s1", "s2"]}, out=tmp_path))
        assert not Steps.work.syncs
    answers = []
    for device in (CPU, pretend_device.install()):
        maker = InputMaker(model, device=device)
        (event,) = spot(maker, video, cropped=True)[0]["events"]
        predicted = maker.predict_file(video, None, True, NO_ANNOTATION)
        assert predicted["inputs"]["movement"].shape == (1, 2, 6, 28, 28)
        assert event["prediction"] == predicted["prediction"] == "positive"
        answers.append(event["probabilities"] | event["sides"]["12"] | predicted["action_units"])
    assert "none" in answers[0] and answers[1] == pytest.approx(answers[0], abs=0.02)


@pytest.mark.parametrize("selection", ["colony", "exact", "even", "random"])
@on_device
def test_the_swarm_chooses_and_learns_as_on_a_cpu(selection, faces, tmp_path):
    settings = MODELS["SwarmInception"] | TWO_EPOCHS | {"model.selection": selection, "model.cycles": 3}
    on_cpu, there = (
        mer.train(None, one_fold(faces[0], where) | settings, model=SWARM, out=tmp_path / where).predictions
        for where in ("cpu", "pretend")
    )
    assert there[["frames", "apex", "flow_evaluations"]].equals(on_cpu[["frames", "apex", "flow_evaluations"]])
    np.testing.assert_allclose(probabilities(there), probabilities(on_cpu), atol=1e-3)
    # Random frames are seeded on the host, by each clip's positions.
    assert Steps.work.syncs.total() == (2 if selection == "random" else 0)


@on_device
def test_jittered_clips_are_not_waited_for_and_resume_as_they_would_have_gone_on(faces, tmp_path):
    settings = one_fold(faces[0]) | TWO_EPOCHS | {"data.jitter": 2, "model.mirror": True}
    resumed = train_and_resume("Linear", settings, tmp_path / "resumed")
    whole = mer.train(None, settings, model="Linear", out=tmp_path / "whole")
    plain = mer.train(None, settings | {"data.jitter": 0}, model="Linear", out=tmp_path / "plain")
    assert probabilities(resumed.predictions) == pytest.approx(probabilities(whole.predictions), abs=1e-6)
    assert probabilities(plain.predictions) != pytest.approx(probabilities(whole.predictions), abs=1e-6)


@on_device
def test_inputs_that_stream_from_the_cache_are_not_waited_for(faces, tmp_path):
    mer.train(None, one_fold(faces[0]) | TWO_EPOCHS | {"data.resident_gb": 0}, model="DS3DCNN", out=tmp_path)
    assert Steps.work.uploads and not Steps.work.syncs


@on_device
def test_a_trained_model_is_evaluated_as_on_a_cpu(faces, tmp_path):
    run = mer.train(
        None, one_fold(faces[0]) | {"final": True, "protocol.only": None}, model="Linear", out=tmp_path / "run"
    )
    on_cpu, there = (
        mer.evaluate(run, {"data.root": faces[1], "trainer.accelerator": where}, out=tmp_path / where).predictions
        for where in ("cpu", "pretend")
    )
    np.testing.assert_allclose(probabilities(there), probabilities(on_cpu), atol=1e-4)


@pytest.mark.parametrize(("where", "asked"), [("pretend", True), ("pretend", False), ("cpu", True)])
@on_device
def test_tf32_reaches_the_network_on_a_gpu_and_never_the_flow(where, asked, faces, tmp_path):
    seen = {}

    def noting(name, function):
        def noted(*arguments, **options):
            switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv
            if arguments[0].device.type == where:  # and not the probe, which is on the CPU
                seen.setdefault(name, set()).update(switch.fp32_precision == "tf32" for switch in switches)
            return function(*arguments, **options)

        return noted

    settings = one_fold(faces[0], where) | MODELS["SwarmInception"] | {"launch.tf32": asked}
    with (
        patch("torch.nn.functional.linear", noting("network", torch.nn.functional.linear)),
        patch("torch.nn.functional.grid_sample", noting("flow", torch.nn.functional.grid_sample)),
    ):
        mer.train(None, settings, model=SWARM, out=tmp_path)
    assert seen == {"network": {asked and where != "cpu"}, "flow": {False}}
    assert torch.get_float32_matmul_precision() == "highest"


STEPS = {
    "no registration": {"preprocess.align.register": None},
    "a spotted apex": {"preprocess.window.missing_apex": "spotted"},
    "Lucas-Kanade": {"preprocess.flow": {"method": "lucas_kanade", "centre": True, "from_first": True}},
}


@pytest.mark.parametrize("name", [*(name for name in RECIPES if name != "array"), *STEPS])
@on_device
def test_a_batch_of_clips_is_prepared_as_on_a_cpu_with_a_few_syncs(name, faces, tmp_path):
    settings = {"preprocess.inputs": "streams"} | (RECIPES | STEPS)[name]
    recipe = resolve([Layer(SMALL | settings | {"model": "sklearn.svm.SVC"})]).recipe
    clips = readers.list_clips(readers.Manifest(), faces[1]).clips[:4]
    device = pretend_device.install()
    prepare(clips[:1], recipe, tmp_path / "one", device)  # it leaves the filters' constants on the device
    with watching() as work:
        there = prepare(clips, recipe, tmp_path / "device", device)
    assert work.kernels and work.syncs.total() <= 2 * len(recipe.shapes()) + 1, work.syncs
    for one, other in zip(there, prepare(clips, recipe, tmp_path / "cpu", CPU), strict=True):
        for key, expected in other.load().items():
            assert (one.load()[key].float() - expected).abs().mean() <= 0.02 * expected.float().abs().mean()
