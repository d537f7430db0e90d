import json
import re

import pytest
import torch
import yaml

from mer_lightning.cli import main
from mer_lightning.config.layers import presets
from mer_lightning.errors import UserError
from mer_lightning.io.settings_files import flatten, to_yaml
from tests.helpers import parse


@pytest.mark.parametrize("preset", presets())
def test_every_preset_loads_and_survives_a_dump_and_reload(preset, tmp_path):
    config = parse([*["--config", "demo"] * (preset == "slurm"), "--config", preset])
    (tmp_path / "c.yaml").write_text(to_yaml(config.settings))
    assert parse(["--config", str(tmp_path / "c.yaml")]) == config
    with torch.device("meta"):
        assert config.model(["a", "b"]).recipe == config.recipe


def test_nulls_survive_and_later_settings_win(tmp_path):
    (tmp_path / "args.json").write_text(
        json.dumps({"model.domain_weight": 5, "preprocess.magnify": None, "model.lr": 1e-05})
    )
    config = parse(
        ["--config=ds3dcnn_smic", "--model.domain_weight=9", "--config", str(tmp_path / "args.json"), "--source=null"]
    )
    (tmp_path / "c.yaml").write_text(to_yaml(config.settings))
    again = parse(["--config", str(tmp_path / "c.yaml")])
    assert (again.recipe.magnify, again["source"]) == (None, None)
    assert [again["model"]["init_args"][name] for name in ("domain_weight", "lr", "ramp")] == [5, 1e-5, True]


def test_the_default_folder_follows_the_experiment_not_its_execution():
    def out(*flags):
        return parse(["--config=ds3dcnn_smic", "--data.root=a", *flags]).out

    assert out() == out("--launch.workers=2", "--repeats=3", "--protocol.only=[s1]") != out("--model.lr=0.1")
    assert out("--config=ds3dcnn_samm", "--config=slurm").name.startswith("ds3dcnn_samm-")


def test_roots_come_from_the_environment(monkeypatch, refusal):
    assert "--data.root or set MER_SMIC_ROOT" in refusal("train", "--config=ds3dcnn_smic")
    monkeypatch.setenv("MER_SMIC_ROOT", "/data/smic")
    assert parse(["--config=ds3dcnn_smic"])["data"]["init_args"]["root"] == "/data/smic"


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--preprocess.magnify.alfa=3", "alfa"),
        ("--model.domain_wieght=3", "domain_wieght"),
        ("--source.batch_size=3", "batch_size"),
        ("--preprocess.magnify.alpha=-1", "must be 0 or more"),
        ("--protocol.name=random", "random"),
        ("--trainer.max_epochs=0", "1 or more"),
        ("--config=nothing", "neither a file nor one of the presets"),
    ],
)
def test_a_mistake_is_an_error(flag, message):
    with pytest.raises(UserError, match=message) as caught:
        parse(["--config=ds3dcnn_smic", flag])
    assert len(str(caught.value).splitlines()) <= 2 and "Union" not in str(caught.value)


def test_a_pooled_root_of_null_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("MER_SAMM_ROOT", "/data/samm")
    config = parse(["--config=ds3dcnn_megc2019", "--data.roots.samm=/other", "--data.roots.samm=null"])
    assert config["data"]["init_args"]["roots"]["samm"] == "/data/samm"


@pytest.mark.parametrize("name", ["CK+: all", "[old]", "1e3", "100%20 é #1=a"])
def test_paths_stay_text(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = "data.roots.samm", "data.cache", "source.root", "model.initial_weights"
    config = parse(["--config=ds3dcnn_megc2019", "--data.roots.smic", name, *(f"--{key}={name}" for key in paths)])
    flat = flatten(config.settings)
    assert {flat[key] for key in ("data.roots.smic", *paths)} == {str(tmp_path / name)}
    (tmp_path / "c.yaml").write_text(to_yaml(config.settings))
    assert parse(["--config=c.yaml"]) == config


def test_a_files_path_that_reads_as_a_number_is_refused(tmp_path):
    (tmp_path / "c.yaml").write_text("data.root: 1e3")
    with pytest.raises(UserError, match="root"):
        parse(["--config=ds3dcnn_smic", f"--config={tmp_path / 'c.yaml'}"])


def test_subject_numbers_stay_text():
    assert parse(["--config=demo", "--protocol.only=[011, s1]"]).protocol.only == ["011", "s1"]


@pytest.mark.parametrize("name", ["ds3dcnn_samm", "ds3dcnn_smic", "swarm_ckplus"])
def test_a_papers_preset_wins_whole_after_ours(name):
    assert parse([f"--config={name}", f"--config=paper/{name}", "--out=x"]) == parse(
        [f"--config=paper/{name}", "--out=x"]
    )


def test_a_step_that_cannot_be_turned_off_says_so(tmp_path):
    (tmp_path / "c.yaml").write_text("preprocess: {align: null}")
    with pytest.raises(UserError, match="align"):
        parse(["--config=demo", f"--config={tmp_path / 'c.yaml'}"])


class WithItsOwnRate(torch.nn.Linear):
    def __init__(self, num_classes, lr=0.5):
        super().__init__(12, num_classes)


def defaults_in(text):
    """The defaults that a help text gives, each of which must be there once."""
    found = {}
    for entry in re.split(r"\n  --", text)[1:]:
        if match := re.search(r"default: (\S+)\)$", " ".join(entry.split())):
            assert entry.split()[0] not in found
            found[entry.split()[0]] = yaml.safe_load(match[1])
    return found


@pytest.mark.parametrize("section", ["model", "data"])
@pytest.mark.parametrize(
    "flags",
    [
        ["--model=tests.models.test_methods.Plain"],
        ["--model=tests.models.test_methods.Subclass"],
        ["--model=tests.config.test_parser.WithItsOwnRate"],
        ["--model=timm/resnet18"],
        ["--model=STSTNet"],
        ["--config=maps_linear", "--model=Linear"],
        ["--model=sklearn.svm.SVC"],
    ],
    ids=" ".join,
)
def test_help_gives_the_defaults_that_a_run_gets(section, flags, capsys):
    def printed(*words):
        with pytest.raises(SystemExit):
            main(["train", *words])
        return capsys.readouterr().out

    given = flatten(yaml.safe_load(printed(*flags, "--data=Manifest", "--print_config")))
    if section == "model":
        shown = defaults_in(printed(*flags[:-1], flags[-1].replace("--model", "--model.help")))
    else:
        shown = defaults_in(printed(*flags, "--data.help=Manifest"))
    assert len(shown) > 5
    assert {key: str(value) for key, value in shown.items()} == {key: str(given[key]) for key in shown}
