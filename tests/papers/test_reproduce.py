import json

import yaml

from mer_lightning.config.layers import from_flags
from mer_lightning.papers.paper import Paper
from tests.helpers import MER, run


def test_the_shipped_tables_share_their_runs(tmp_path):
    paper = Paper("ds3dcnn", tmp_path, [], columns=["SAMM"])
    # Five values of α with and without adaptation, two runs without magnification, four more values of λ, and λ = 0.
    assert len(paper.runs) == 17
    headline = [claim for claim in paper.claims if claim.value == 0.7554]
    assert len(headline) == 3 and len({claim.config.out for claim in headline}) == 1
    assert len(Paper("swarm", tmp_path, []).runs) == 2


def test_a_paper_from_dry_run_to_report(tiny, tmp_path, mer):
    table = [
        {"name": "theirs", "drawn": [0.5]},
        {"name": "ours", "flags": [], "drawn": [0.9]},
        {"name": "the same", "flags": ["--preprocess.magnify.alpha=20"], "drawn": [0.9]},
        {"name": "diverges", "flags": ["--model.lr=1e20"], "drawn": [None]},
    ]
    spec = {
        "title": "A paper",
        "columns": {"drawn": "demo"},
        "tables": [{"title": "T", "metrics": ["uf1"], "rows": table}],
    }
    (tmp_path / "paper.yaml").write_text(yaml.safe_dump(spec))
    command = "reproduce", tmp_path / "paper.yaml", *tiny[2:], f"--out={tmp_path / 'out'}", "--stand_in"
    listed = mer(*command, "--dry_run")
    assert [line.split()[3:5] for line in listed.splitlines() if "drawn" in line] == [["3", "18"]] * 2
    assert not (tmp_path / "out").exists()
    plain = Paper(str(tmp_path / "paper.yaml"), tmp_path, from_flags([*tiny[2:4], "--preprocess.magnify=null"]))
    assert [line.partition(":")[0] for line in plain.departures()] == ["preprocess.magnify"]
    report = mer(*command)
    (finished,) = tmp_path.glob("out/*/metrics.json")
    assert report.count(f"| 0.9000 | {json.loads(finished.read_text())['uf1']:.4f} |") == 2
    assert "| 0.5000 |  |  | quoted |" in report and "| failed |" in report
    assert all(text in report for text in ("not the paper's protocol", "stand-ins", "10 in the paper, 2 here"))
    assert finished.with_name("seed_0").joinpath("held_out_drawn_s1/log.txt").read_text().count("started") == 1


def write_paper(folder):
    """Its first run diverges in training, and its second only in the last step, which the first rank alone sees."""
    table = [
        {"name": "loss", "flags": ["--model.lr=1e20"], "drawn": [None]},
        {"name": "outputs", "flags": ["--model.lr=1e30", "--trainer.max_steps=1"], "drawn": [None]},
        {"name": "ours", "flags": [], "drawn": [0.9]},
    ]
    spec = {"title": "P", "columns": {"drawn": "demo"}, "tables": [{"title": "T", "metrics": ["uf1"], "rows": table}]}
    (folder / "paper.yaml").write_text(yaml.safe_dump(spec))
    return folder / "paper.yaml"


def assert_reported(folder):
    (finished,) = folder.glob("*/metrics.json")
    report = (folder / "report.md").read_text()
    assert f"| 0.9000 | {json.loads(finished.read_text())['uf1']:.4f} |" in report and report.count("| failed |") == 2
    errors = {path.read_text()[:12] for path in folder.glob("*/*/*/error.txt")}
    assert errors == {"The loss is ", "The trained "}


def test_a_mistake_in_the_last_run_is_found_before_the_first_trains(tiny, tmp_path, refusal):
    spec = yaml.safe_load(write_paper(tmp_path).read_text())
    spec["tables"][0]["rows"][-1]["flags"] = ["--protocol.name=kfold", "--protocol.k=5"]
    (tmp_path / "paper.yaml").write_text(yaml.safe_dump(spec))
    assert "only 3 subjects" in refusal("reproduce", tmp_path / "paper.yaml", *tiny[2:], f"--out={tmp_path / 'out'}")
    assert not (tmp_path / "out").exists()


def test_ranks_go_on_to_the_next_run_after_a_divergence(tiny, tmp_path):
    flags = *tiny[2:], "--trainer.devices=2", "--launch.threads=1", f"--out={tmp_path / 'out'}"
    assert run(*MER, "reproduce", write_paper(tmp_path), *flags).stdout.count("Written") == 1
    assert_reported(tmp_path / "out")
