"""The leaderboard in the docs is what the stored predictions score."""

import re

import pandas as pd
from sklearn.metrics import f1_score

from tests.helpers import ROOT


def test_each_stored_run_has_its_scores_in_the_docs(monkeypatch, capsys):
    page = (ROOT / "docs/results.md").read_text()
    table = pd.read_csv(ROOT / "docs/data/megc2019.csv", dtype=str)
    parts = [table, *(table[table["dataset"] == name] for name in ("smic", "casme2", "samm"))]
    for run in table.columns[4:]:
        whole, *datasets = (f"{f1_score(part['label'], part[run], average='macro'):.3f}" for part in parts)
        assert re.search(rf"\| {whole} \[.*\| {' [|] '.join(datasets)} \|", page), run
    monkeypatch.chdir(ROOT)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert f"| {float(capsys.readouterr().out):.3f} [" in page
