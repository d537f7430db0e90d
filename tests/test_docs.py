import json
import re
import runpy
import shlex
import shutil

import pytest

from tests.helpers import ROOT, rows


def test_the_extending_page_runs(faces, tmp_path, monkeypatch, mer):
    page = (ROOT / "docs/extending.md").read_text()
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code)
    for i, row in enumerate(rows(faces[0])):
        shutil.copytree(faces[0].parent / row["path"], tmp_path / "clips" / row["subject"] / f"{row['label']}_{i}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    mer(*shlex.split(re.search(r"PYTHONPATH=\. mer (.*?)```", page, re.DOTALL)[1].replace("\\\n", "")))
    assert len(rows(tmp_path / "runs/mine/predictions.csv")) == 9
    held_out = next(row for row in rows(tmp_path / "runs/mine/predictions.csv") if row["clip"] == "positive_0")
    command = "predict", f"runs/mine/seed_0/{held_out['fold']}", "clips/s1/positive_0", "--cropped", "--json"
    (predicted,) = json.loads(mer(*command, f"--apex={len(list(tmp_path.glob('clips/s1/positive_0/*'))) // 2}"))
    for name, probability in predicted["probabilities"].items():
        assert probability == pytest.approx(float(held_out[f"p_{name}"]), abs=1e-6)
    assert "test/uf1" in runpy.run_path("plain.py")["trainer"].callback_metrics


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor
