"""The leaderboard in the docs is what the stored predictions score."""

import re

import pandas as pd
import pytest
from sklearn.metrics import f1_score

import mer_lightning as api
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


def test_maps_of_another_framing_are_refused_until_they_are_cut(real_data, tmp_path):
    settings = {"data": "Maps", "data.root": real_data / "megc2019_causalnet"}
    with pytest.raises(api.UserError, match=r"--preprocess.map.crop 0.20,1,0,1"):
        api.evaluate("builtin", settings, out=tmp_path / "whole")
    cut = api.evaluate("builtin", settings | {"preprocess.map.crop": [0.2, 1, 0, 1]}, out=tmp_path / "cut")
    assert cut.metrics["uf1"] > 0.74


def test_a_model_takes_two_sets_of_maps_and_refuses_one(real_data, tmp_path, mer):
    roots = f"[{real_data / 'megc2019'}, {real_data / 'megc2019_causalnet'}]"
    mer("train", "--config=maps_best", "--data.root", roots, "--protocol.name=kfold", f"--out={tmp_path / 'both'}")
    assert api.Run(tmp_path / "both").metrics["uf1"] > 0.76
    mer("train", "--config", tmp_path / "both/config.yaml", f"--out={tmp_path / 'both'}")
    with pytest.raises(api.UserError, match="reads 2 sets of maps"):
        api.predict(next(real_data.glob("megc2019/*/*.png")), tmp_path / "both")
