import json
import os
from pathlib import Path

import pytest
import wandb
import yaml

from tests.helpers import MER, ROOT, rows, run
from tests.wandb_server import Server

BIN = Path(MER[0]).parent


@pytest.fixture
def fresh_client(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    wandb.teardown()
    yield
    wandb.teardown()


def test_with_no_login_it_logs_offline_and_says_how_to_sync(fresh_client, tiny, tmp_path, capsys):
    from mer_lightning.cli import main

    main(["train", *tiny, f"--out={tmp_path}"])
    assert len([line for line in capsys.readouterr().err.splitlines() if "wandb sync" in line]) == 1
    folders = list(tmp_path.glob("wandb/offline-run-*"))
    assert len(folders) == 4
    with Server() as server:
        run(BIN / "wandb", "sync", *folders, env=os.environ | server.environment(), cwd=tmp_path)
    assert sorted(len(own["history"]) for own in server.runs.values()) == [1, 2, 2, 2]


@pytest.mark.parametrize("failing", ["wandb.init", "wandb.Run.log", "wandb.Run.finish"])
def test_when_wandb_fails_the_run_is_whole(failing, fresh_client, tiny, tmp_path, mer, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("the service is down")

    with monkeypatch.context() as patch:
        patch.setattr(failing, fail)
        mer("train", *tiny, f"--out={tmp_path}")
    assert json.loads((tmp_path / "metrics.json").read_text())["complete"]


def test_a_server_that_dies_during_a_run_does_not_hold_it_up(fresh_client, tiny, tmp_path, mer, monkeypatch):
    from mer_lightning.training import fold

    server, train = Server(), fold._score_and_save
    for name, value in server.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("mer_lightning.training.tracking._FINISH_SECONDS", 1)
    monkeypatch.setattr(fold, "_score_and_save", lambda *rest: (server.shutdown(), server.server_close(), train(*rest)))
    monkeypatch.setattr("mer_lightning.training.tracking._CONNECT_SECONDS", 3)
    mer("train", *tiny, f"--out={tmp_path}")
    assert len(server.runs) == 2
    assert json.loads((tmp_path / "metrics.json").read_text())["complete"]


def test_a_server_that_is_down_makes_it_log_offline(fresh_client, tiny, tmp_path, mer, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setattr("mer_lightning.training.tracking._CONNECT_SECONDS", 1)
    mer("train", *tiny, f"--out={tmp_path}")
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 4


@pytest.fixture(scope="module")
def swept(tiny, tmp_path_factory):
    """The shipped file through the real programs. Only its preset is swapped for one that takes a second."""
    folder, spec = tmp_path_factory.mktemp("agent"), yaml.safe_load((ROOT / "sweeps/alpha_lambda.yaml").read_text())
    at = spec["command"].index("ds3dcnn_samm")
    spec["command"][at - 1 : at + 1] = [*tiny, "--protocol.validation=0.5"]
    (folder / "sweep.yaml").write_text(yaml.safe_dump(spec))
    trials = [{"preprocess.magnify.alpha": 10, "model.domain_weight": weight} for weight in (1e30, 0.5)]
    with Server(trials) as server:
        # This is how an agent runs under SLURM too. One failing status would end it at once.
        environment = os.environ | server.environment() | {"WANDB_AGENT_MAX_INITIAL_FAILURES": "1"}
        options = {"env": environment | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}, "cwd": folder}
        run(BIN / "wandb", "sweep", "sweep.yaml", **options)
        run(BIN / "wandb", "agent", "team/project/abc", **options)
        yield server, folder / "runs/sweep-abc"


def test_a_trial_is_one_run_in_the_sweep_with_its_folds_grouped_beside_it(swept):
    server, folder = swept
    (done,) = (path.parent for path in folder.glob("*/metrics.json"))
    trial = server.runs["trial2"]
    assert [name for name, own in server.runs.items() if own.get("sweep")] == ["trial1", "trial2"]
    assert trial["summary"]["objective"] == json.loads((done / "metrics.json").read_text())["uf1"]
    assert json.loads(trial["config"])["model.domain_weight"]["value"] == 0.5
    folds = [own for own in server.runs.values() if own["groupName"] == trial["groupName"] and own is not trial]
    logged = sorted([row["train/domain_loss"] for row in own["history"]] for own in folds)
    assert logged == sorted(
        [float(row["train/domain_loss"]) for row in rows(path)] for path in done.glob("*/*/curves.csv")
    )
    assert len(logged) == 3


def test_a_diverged_trial_is_marked_failed_and_the_sweep_goes_on(swept, mer, tmp_path):
    server, folder = swept
    assert [server.runs[name]["exitcode"] for name in ("trial1", "trial2")] == [1, 0]
    assert "objective" not in server.runs["trial1"]["summary"]
    assert "failed: 0 of 3 folds" in mer("compare", folder, f"--out={tmp_path / 'r.html'}")


def test_no_picture_is_uploaded(swept):
    assert swept[0].files
    assert {Path(name).suffix for name in swept[0].files} <= {".json", ".yaml", ".txt"}


def test_the_workspace_is_saved_and_shows_only_keys_that_runs_log(swept):
    from mer_lightning.config.defining import flatten
    from mer_lightning.report.workspace import workspace
    from tests.helpers import parse

    server, _ = swept
    result = run(*MER, "compare", "--wandb=team/project", env=os.environ | server.environment())
    assert "/team/project" in result.stdout
    assert "train/domain_accuracy" in server.views[0]["spec"]
    logged = {key for own in server.runs.values() for key in (*own["summary"], *json.loads(own["config"]))}
    logged |= set(flatten(parse(["--config=swarm_samm"]).settings))
    used = set()
    for panel in (panel for section in workspace("team", "project").sections for panel in section.panels):
        for name in ("x", "y", "metrics", "columns", "table_name"):
            value = getattr(panel, name, None) or []
            keys = [getattr(one, "metric", one) for one in (value if isinstance(value, list) else [value])]
            used |= {getattr(key, "name", key) for key in keys}
        used |= {query["tableKey"] for query in getattr(panel, "query", {}).values()}
    assert len(used) > 20
    assert used <= logged
