import json
import multiprocessing
import os
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import wandb
import yaml

import mer_lightning as api
from mer_lightning.cli import main
from mer_lightning.config.execution import Tracking
from mer_lightning.runs.run import Run
from mer_lightning.tracking.login import login_state
from mer_lightning.training import callbacks, fold
from mer_lightning.training.tracking import WandbRuns
from tests.helpers import MER, ROOT, parse, rows, run
from tests.wandb_server import KEY, Server

BIN = Path(MER[0]).parent


@pytest.fixture
def fresh_client(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    wandb.teardown()
    yield
    wandb.teardown()


@pytest.fixture
def server(fresh_client, monkeypatch):
    """A server that the user is logged in to."""
    monkeypatch.setattr("mer_lightning.tracking.mirror._FIRST_TRY_SECONDS", 0.5)
    with Server() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        yield server
        wandb.teardown()


@pytest.fixture
def impatient(monkeypatch):
    """Gives up on a server within a second. A run may then go offline at any time, so tests must allow that."""
    monkeypatch.setattr("mer_lightning.tracking.mirror._FINISH_SECONDS", 1)
    monkeypatch.setattr("wandb.Api._HTTP_TIMEOUT", 1)


@pytest.fixture(scope="module")
def untracked(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("untracked") / "run"
    main(["train", *tiny, f"--out={folder}", "--wandb.mode=disabled"])
    return folder


def histories(server):
    """Each fold's epochs and losses, as the server has them."""
    folds = [own for own in server.runs.values() if own["jobType"] == "fold"]
    return sorted([(row["epoch"], row["train/emotion_loss"]) for row in own["history"]] for own in folds)


def curves(folder):
    tables = map(rows, folder.glob("seed_*/*/curves.csv"))
    return sorted([(int(row["epoch"]), float(row["train/emotion_loss"])) for row in table] for table in tables)


def summaries(server):
    return [own for own in server.runs.values() if own["jobType"] == "summary"]


def logged(own, name):
    return [row[name] for row in own["history"] if name in row]


def assert_mirrors(server, folder):
    (summary,) = summaries(server)
    assert histories(server) == curves(folder) != []
    assert logged(summary, "uf1") == [Run(folder).metrics["uf1"]]
    assert logged(summary, "mean/train/emotion_loss") == pytest.approx(np.mean(curves(folder), axis=0)[:, 1])
    assert {"confusion_table", "subjects"} <= summary["summary"].keys()
    assert {(own["groupName"], own["exitcode"]) for own in server.runs.values()} == {(summary["groupName"], 0)}


def synced(folder):
    """A new server, after `wandb sync` of the run's offline folders."""
    with Server() as server:
        offline = sorted(folder.glob("wandb/offline-run-*"))
        run(BIN / "wandb", "sync", *offline, env=os.environ | server.environment(), cwd=folder)
    return server


def after_epoch(monkeypatch, number, action):
    """Calls `action` once, when the first fold has logged that epoch."""
    original, todo = callbacks.Curves.on_train_epoch_end, [action]

    def hook(self, *arguments):
        original(self, *arguments)
        if len(self.state["rows"]) == number and todo:
            todo.pop()()

    monkeypatch.setattr(callbacks.Curves, "on_train_epoch_end", hook)


def crash():
    raise RuntimeError("out of memory")


def test_with_no_login_wandb_is_not_imported_and_the_message_names_the_upload(tiny, tmp_path):
    script = "import sys; from mer_lightning.cli import main; main(); assert 'wandb' not in sys.modules"
    environment = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
    environment |= {"WANDB_CONFIG_DIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    result = run(sys.executable, "-c", script, "train", *tiny, "--out=my run", env=environment, cwd=tmp_path)
    assert result.stderr.count(f"wandb login && mer upload '{tmp_path / 'my run'}'") == 1
    assert not (tmp_path / "my run/wandb").exists()


@pytest.mark.parametrize("place", ["netrc", "settings"])
def test_a_login_in_a_file_is_found_by_a_new_process(place, tmp_path):
    with Server() as server:
        texts = {
            "netrc": f"machine {server.url.removeprefix('http://')} login user password {KEY}",
            "settings": f"[default]\napi_key = {KEY}",
        }
        (tmp_path / place).write_text(texts[place])
        places = {"NETRC": str(tmp_path / "netrc"), "WANDB_CONFIG_DIR": str(tmp_path), "WANDB_BASE_URL": server.url}
        script = "from mer_lightning.tracking.login import login_state; print(*login_state())"
        assert run(sys.executable, "-c", script, env=os.environ | places).stdout == "True W&B is logged in as team.\n"


def test_a_wrong_key_and_no_key_are_told_apart(server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "1" * 40)
    is_usable, sentence = login_state()
    assert not is_usable and "refuses the login" in sentence
    wandb.teardown()
    monkeypatch.delenv("WANDB_API_KEY")
    assert login_state() == (False, "W&B has no login: run wandb login.")


def test_a_fold_resumed_offline_syncs_as_one_whole_history(fresh_client, tiny, tmp_path, mer, monkeypatch):
    command = "train", *tiny, f"--out={tmp_path}", "--wandb.mode=offline", "--launch.checkpoint_seconds=0"
    after_epoch(monkeypatch, 2, crash)
    with pytest.raises(RuntimeError):
        mer(*command)
    mer(*command)
    assert "resumes after epoch 1" in (tmp_path / "seed_0/held_out_drawn_s1/log.txt").read_text()
    assert_mirrors(synced(tmp_path), tmp_path)
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 4


@pytest.mark.parametrize("first", ["online", "offline"])
def test_a_fold_resumed_online_has_each_epoch_once(first, server, tiny, tmp_path, mer, monkeypatch):
    command = "train", *tiny, f"--out={tmp_path}", "--protocol.only=[s1]", "--launch.checkpoint_seconds=0"
    after_epoch(monkeypatch, 2, crash)
    with pytest.raises(RuntimeError):
        mer(*command, f"--wandb.mode={first}")
    mer(*command)
    assert histories(server) == curves(tmp_path) != []
    assert not list(tmp_path.glob("wandb/offline-run-*"))


@pytest.mark.parametrize("failing", ["wandb.init", "wandb.Run.log", "wandb.Run.finish"])
def test_when_wandb_fails_offline_too_the_run_is_whole(failing, server, tiny, tmp_path, mer, monkeypatch):
    def fail(*arguments, finish=wandb.Run.finish, **options):
        if failing == "wandb.Run.finish":  # or its threads would outlive the test
            finish(*arguments, **options)
        crash()

    with monkeypatch.context() as patch:
        patch.setattr(failing, fail)
        mer("train", *tiny, f"--out={tmp_path}")
    assert Run(tmp_path).metrics["complete"]


@pytest.mark.parametrize("fault", ["rate limit", "server down", "fold deleted"])
def test_a_fault_during_a_fold_loses_no_epoch(fault, server, impatient, tiny, tmp_path, capsys, monkeypatch):
    faults = {
        "rate limit": lambda: setattr(server, "rate_limited", True),
        "server down": server.__exit__,
        "fold deleted": lambda: server.delete(list(server.runs)[-1]),
    }
    after_epoch(monkeypatch, 1, faults[fault])
    main(["train", *tiny, f"--out={tmp_path}"])
    assert capsys.readouterr().err.count(f"mer upload {tmp_path}") == 1
    later = synced(tmp_path)
    assert histories(later) == curves(tmp_path)
    assert any("uf1" in own["summary"] for own in summaries(server) + summaries(later))


def test_a_fold_that_cannot_start_online_is_logged_offline(server, impatient, tiny, tmp_path, mer, monkeypatch):
    def limit_then_train(*arguments, train=fold._new_model):
        server.rate_limited = True
        monkeypatch.setattr("mer_lightning.tracking.login.CONNECT_SECONDS", 0.5)
        return train(*arguments)

    monkeypatch.setattr(fold, "_new_model", limit_then_train)
    mer("train", *tiny, f"--out={tmp_path}")
    assert_mirrors(synced(tmp_path), tmp_path)


def test_a_server_that_is_down_makes_it_log_offline(fresh_client, tiny, tmp_path, mer, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setattr("mer_lightning.tracking.login.CONNECT_SECONDS", 1)
    mer("train", *tiny, f"--out={tmp_path}")
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 4


def test_a_run_whose_summary_was_deleted_goes_on_online(server, tiny, tmp_path, mer):
    mer("train", *tiny, f"--out={tmp_path}", "--protocol.only=[s1]")
    server.delete(Run(tmp_path).record["id"])
    mer("train", *tiny, f"--out={tmp_path}")
    assert_mirrors(server, tmp_path)


def test_forked_children_log_folds_while_the_summary_run_is_open(server, untracked, tmp_path, monkeypatch):
    def child(fold_run):
        with WandbRuns(ours, Tracking(mode=parent.mode)).fold(fold_run) as track:
            for row in rows(fold_run.folder / "curves.csv"):
                track({name: float(value) for name, value in row.items()})

    # As after `wandb login`: a child then has no variable to find the key in.
    monkeypatch.delenv("WANDB_API_KEY")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    (tmp_path / "netrc").write_text(f"machine {server.url.removeprefix('http://')} login user password {KEY}")
    ours = Run(shutil.copytree(untracked, tmp_path / "run"))
    parent = WandbRuns(ours, Tracking())
    parent.connect()
    parent.start_summary()
    children = [
        multiprocessing.get_context("fork").Process(target=child, args=[fold_run], daemon=True)
        for fold_run in ours.fold_runs
    ]
    for process in children:
        process.start()
    for process in children:
        process.join(400)
    assert [process.exitcode for process in children] == [0, 0, 0]
    assert "exitcode" not in summaries(server)[0]
    parent.finish_summary(ours.metrics, failed=False)
    assert_mirrors(server, ours.folder)


def test_both_kinds_of_tags_are_kept_and_a_long_name_is_shortened(server, tiny, tmp_path, mer, monkeypatch):
    monkeypatch.setenv("WANDB_TAGS", "cluster,ours")
    mer("train", *tiny, f"--out={tmp_path / ('x' * 200)}", "--wandb.tags=[ours,new]")
    assert_mirrors(server, tmp_path / ("x" * 200))
    assert [sorted(own["tags"]) for own in server.runs.values()] == [["cluster", "new", "ours"]] * 4
    assert len({own["displayName"] for own in server.runs.values()}) == 4


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("--wandb.project", "team/project", "wandb.entity"),
        ("--wandb.project", "p" * 129, "128"),
        ("--wandb.tags", f"[{'t' * 65}]", "65 characters"),
        ("WANDB_PROJECT", "50%", "'50%'"),
        ("WANDB_TAGS", "a,,b", "0 characters"),
    ],
)
def test_bad_names_are_refused_before_training(name, value, named, fresh_client, tiny, tmp_path, refusal, monkeypatch):
    flags = [f"{name}={value}"] if name.startswith("--") else []
    if not flags:
        monkeypatch.setenv(name, value)
    assert named in refusal("train", *tiny, f"--out={tmp_path}", *flags)
    assert not list(tmp_path.iterdir())


def test_upload_rebuilds_a_run_once_however_often_it_is_repeated(server, untracked, mer, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    for _ in range(2):
        assert "3 of 3 folds" in mer("upload", untracked, "--project=other", "--tag=late")
        assert_mirrors(server, untracked)
    assert {(own["project"], *own["tags"]) for own in server.runs.values()} == {("other", "late")}
    assert not (untracked / "wandb").exists()


def test_upload_sends_the_score_first_and_a_second_time_only_asks(server, untracked, mer):
    said = mer("upload", untracked)
    assert [own["jobType"] for own in server.runs.values()] == ["summary", "fold", "fold", "fold"]
    server.requests.clear()
    assert mer("upload", untracked) == said
    assert len(server.requests) <= 6
    assert not [request for request in server.requests if "mutation" in request]
    mer("upload", untracked, "--tag=late")
    assert [own["tags"] for own in server.runs.values()] == [["late"]] * 4


def test_upload_adds_the_mean_curves_to_a_summary_that_has_only_scores(server, untracked, mer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mer_lightning.tracking.mirror.summary_curves", lambda run, metrics: [])
        mer("upload", untracked)
    mer("upload", untracked)
    assert_mirrors(server, untracked)


@pytest.mark.parametrize(
    ("command", "flags", "folds"),
    [("train", ["--wandb.folds=false"], 0), ("sweep", [], 0), ("sweep", ["--wandb.folds=true"], 3)],
)
def test_folds_get_runs_as_the_setting_says_also_in_an_upload(command, flags, folds, server, tiny, tmp_path, mer):
    file = tmp_path / "sweep.yaml"
    file.write_text("{method: grid, parameters: {model.lr: {values: [0.01]}}}")
    words = ["sweep", file] if command == "sweep" else ["train"]
    for sending in ([*words, *tiny, *flags, f"--out={tmp_path / 'out'}"], ["upload", tmp_path / "out"]):
        server.runs.clear()
        mer(*sending)
        assert len(server.runs) == 1 + folds
        assert len(logged(summaries(server)[0], "mean/train/accuracy")) == 2


def test_under_wandb_launch_our_ids_hold(server, tiny, tmp_path, mer, monkeypatch):
    monkeypatch.setenv("WANDB_LAUNCH", "True")
    monkeypatch.setenv("WANDB_RUN_ID", "launched")
    mer("train", *tiny, f"--out={tmp_path}")
    assert server.runs["launched"]["jobType"] == "summary"
    wandb.teardown()
    monkeypatch.delenv("WANDB_LAUNCH")
    mer("upload", tmp_path)
    assert_mirrors(server, tmp_path)


def test_wandb_gets_no_folder_of_the_user_and_no_list_of_packages(server, tiny, faces, tmp_path, mer):
    mer("train", *tiny, f"--out={tmp_path / 'run'}", f"--data.cache={tmp_path / 'cache'}")
    sent = "\n".join(server.requests)
    assert "manifest.csv" in sent
    assert [text for text in (str(faces[0].parents[1]), str(tmp_path), "torch==") if text in sent] == []


def test_upload_leaves_the_environment_as_it_was(server, untracked, monkeypatch):
    monkeypatch.setenv("WANDB_TAGS", "")
    monkeypatch.delenv("WANDB_ERROR_REPORTING")
    before = dict(os.environ)
    api.upload(untracked)
    assert dict(os.environ) == before
    assert_mirrors(server, untracked)


def test_upload_leaves_the_users_own_run_open(server, untracked):
    with wandb.init(id="own", dir=untracked.parent, settings={"silent": True}) as own:
        api.upload(untracked)
        own.log({"afterwards": 1})
    assert logged(server.runs["own"], "afterwards") == [1]


def test_the_function_uploads_and_returns_the_address(server, untracked):
    (sent,) = api.upload(untracked, tags="late")
    assert (sent["run"], sent["uploaded"], sent["folds"]) == (untracked, 3, 3)
    assert Run(untracked).record["id"] in sent["url"]
    assert {tuple(run["tags"]) for run in server.runs.values()} == {("late",)}


def test_upload_fills_in_lost_epochs_and_deleted_runs(server, untracked, mer):
    mer("upload", untracked)
    summary, cut, deleted, _ = server.runs
    del server.runs[cut]["history"][1:]
    server.runs[cut]["summary"] = server.runs[cut]["history"][0]
    server.delete(deleted)
    server.delete(summary)
    for _ in range(2):
        mer("upload", untracked)
        assert_mirrors(server, untracked)


def test_upload_sends_what_was_logged_live_to_where_it_was_meant_to_go(server, tiny, tmp_path, mer, monkeypatch):
    def content():
        return {
            name: (own["project"], own["tags"], [{k: row[k] for k in row if k[0] != "_"} for row in own["history"]])
            for name, own in server.runs.items()
        }

    with monkeypatch.context() as patch:
        patch.setenv("WANDB_PROJECT", "ours")
        patch.setenv("WANDB_TAGS", "cluster")
        mer("train", *tiny, f"--out={tmp_path}")
    wandb.teardown()
    live = content()
    server.runs.clear()
    mer("upload", tmp_path)
    again = content()
    summary = Run(tmp_path).record["id"]
    assert again.pop(summary)[:2] == live.pop(summary)[:2] == ("ours", ["cluster"])
    assert again == live


def test_upload_takes_a_stored_run_and_a_stored_sweep(server, tmp_path, mer):
    with tarfile.open(ROOT / "tests/stored/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    mer("upload", tmp_path)
    stored = [Run(path.parent) for path in tmp_path.rglob("run.json")]
    assert len(summaries(server)) == len(stored) > 2
    for own in stored:
        prefix = "" if own.metrics["complete"] else "partial/"
        assert server.runs[own.record["id"]]["summary"][f"{prefix}uf1"] == own.metrics["uf1"]
    alone = [own for own in stored if not (own.folder.parent / "sweep.json").exists()]
    folds = [path for own in alone for path in own.folder.glob("seed_*/*/predictions.csv")]
    assert len(server.runs) == len(stored) + len(folds)


def test_upload_says_why_it_cannot(server, untracked, tmp_path, refusal, mer, monkeypatch):
    assert "not a run folder" in refusal("upload", tmp_path)
    assert "wandb.entity" in refusal("upload", untracked, "--project=a/b")
    assert "entity strangers not found" in refusal("upload", untracked, "--entity=strangers")
    busy = Run(shutil.copytree(untracked, tmp_path / "busy")).fold_runs[0]
    busy.begin()
    with busy.try_lock():
        assert "still training" in mer("upload", busy.run)
    wandb.teardown()
    monkeypatch.delenv("WANDB_API_KEY")
    assert "wandb login" in refusal("upload", untracked)
    assert not server.runs


@pytest.fixture(scope="module")
def swept(tiny, tmp_path_factory):
    """The shipped file through the real programs. Only its preset is swapped for one that takes a second."""
    folder, spec = tmp_path_factory.mktemp("agent"), yaml.safe_load((ROOT / "sweeps/alpha_lambda.yaml").read_text())
    at = spec["command"].index("ds3dcnn_samm")
    spec["command"][at - 1 : at + 1] = [*tiny, "--protocol.validation=0.5", "--wandb.folds=true"]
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
    losses = sorted(logged(own, "train/domain_loss") for own in folds)
    assert losses == sorted(
        [float(row["train/domain_loss"]) for row in rows(path)] for path in done.glob("*/*/curves.csv")
    )
    assert len(losses) == 3


def test_a_diverged_trial_is_marked_failed_and_the_sweep_goes_on(swept, mer, tmp_path):
    server, folder = swept
    assert [server.runs[name]["exitcode"] for name in ("trial1", "trial2")] == [1, 0]
    assert "objective" not in server.runs["trial1"]["summary"]
    assert "failed: 0 of 3 folds" in mer("compare", folder, f"--out={tmp_path / 'r.html'}")


def test_no_picture_is_uploaded(swept):
    assert swept[0].files
    assert {Path(name).suffix for name in swept[0].files} <= {".json", ".yaml", ".txt"}


def test_uploading_an_agents_sweep_adds_no_run(swept):
    server, folder = swept
    before = {name: (len(own["history"]), own["exitcode"], own.get("sweep")) for name, own in server.runs.items()}
    run(*MER, "upload", folder, env=os.environ | server.environment())
    after = {name: (len(own["history"]), own["exitcode"], own.get("sweep")) for name, own in server.runs.items()}
    assert after == before


def keys_of(panel):
    """As the web page resolves them: `section:name` in most panels, and plain names in bar and line plots."""
    config = panel["config"]
    match panel["viewType"]:
        case "Bar Chart":
            return [f"summary:{name}" for name in config["metrics"]]
        case "Run History Line Plot":
            return [f"history:{name}" for name in (config["xAxis"], *config["metrics"])]
        case "Scatter Plot":
            return [config["xAxis"], config["yAxis"]]
        case "Parallel Coordinates Plot":
            return [column["accessor"] for column in config["columns"]]
        case "Vega2":
            return [f"summary:{config['userQuery']['queryFields'][0]['fields'][0]['args'][0]['value']}"]
        case "Weave":
            return [f"summary:{config['panel2Config']['exp']['fromOp']['inputs']['key']['val']}"]
    assert panel["viewType"] == "Run Comparer"
    return []


def logged_keys(own):
    keys = {f"config:{name}.value" for name in json.loads(own["config"])}
    keys |= {f"summary:{name}" for name in own["summary"]}
    return keys | {f"history:{name}" for row in own["history"] for name in row}


def test_each_saved_panel_finds_all_its_keys_in_one_of_the_runs_that_it_shows(
    swept, server, untracked, tiny, tmp_path, mer
):
    mer("train", *tiny, "--task=units", "--units=[4,12]", "--wandb.mode=disabled", f"--out={tmp_path / 'units'}")
    swarm = Run(shutil.copytree(untracked, tmp_path / "swarm"))  # with the swarm's settings, which is all it adds
    (swarm.folder / "run.json").write_text(
        json.dumps(swarm.record | {"settings": parse(["--config=swarm_samm"]).settings})
    )
    mer("upload", swarm.folder, tmp_path / "units", "--project=project")
    server.runs |= swept[0].runs
    assert mer("compare", "--wandb=team/project").count("/team/project") == 2
    shown = []
    for view in server.views:
        section = json.loads(view["spec"])["section"]
        (only,) = section["runSets"][0]["filters"]["filters"]
        assert (only["key"], only["op"]) == ({"section": "run", "name": "jobType"}, "=")
        runs = [logged_keys(own) for own in server.runs.values() if own["jobType"] == only["value"]]
        panels = [panel for own in section["panelBankConfig"]["sections"] for panel in own["panels"]]
        assert [keys_of(panel) for panel in panels if not any(set(keys_of(panel)) <= keys for keys in runs)] == []
        shown.append((only["value"], len(panels)))
    assert shown == [("summary", 13), ("summary", 5)]


def test_the_function_returns_the_addresses_of_the_workspace(server, untracked):
    api.upload(untracked, project="project")
    views = api.create_workspace("team/project")
    assert "team/project" in views["scores"]
    assert views["scores"] != views["folds"]


def test_a_workspace_in_a_project_that_does_not_exist_is_refused(server, refusal):
    assert "project exists" in refusal("compare", "--wandb=team/nowhere")
