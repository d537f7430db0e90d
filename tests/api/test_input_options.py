"""The user's inputs are stored, fitted and shown as ours are."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

import mer_lightning as mer
from mer_lightning.data import Manifest, Maps
from mer_lightning.explaining.evidence import grids_of
from mer_lightning.models import Trained
from mer_lightning.preprocess.inputs import Input
from mer_lightning.preprocess.motion.magnify import Magnify
from mer_lightning.preprocess.recipe import Recipe
from tests import layouts
from tests.helpers import parse, rows, write_rows


@dataclass
class Rows(Input):
    """As many rows of the face as the data has clips."""

    count: int = 1
    gain: float = 1.0

    is_picture = True

    def fitted_to(self, clips):
        assert not any(clip.emotion for clip in clips)
        return replace(self, count=len(clips))

    def shapes(self, recipe):
        return {"rows": (self.count, recipe.align.size[1])}

    def compute(self, faces, recipe):
        return {"rows": faces.frames[:, 0, -1, 60 : 60 + self.count] * self.gain}


class Level(Input):
    colour = True
    is_picture = True

    def __init__(self, gain=1.0):
        self.gain = gain

    def shapes(self, recipe):
        return {"level": (3, *recipe.align.size)}

    def compute(self, faces, recipe):
        return {"level": faces.frames[:, :, 0] * self.gain}


def test_what_the_data_has_decided_is_stored_and_stays_for_other_data(faces, tmp_path):
    settings = {"data.root": faces[0], "preprocess.inputs": Rows, "protocol.only": "s1"}
    run = mer.train(None, settings, model="sklearn.svm.SVC", out=tmp_path / "run")
    assert Trained(str(run.folder)).recipe.parts[0].count == 9
    table = [row | {"path": faces[0].parent / row["path"]} for row in rows(faces[0]) if row["subject"] == "s1"]
    again = mer.evaluate(run.folder, {"data.root": write_rows(tmp_path / "m.csv", table)}, out=tmp_path / "again")
    assert again.predictions["p_positive"].tolist() == pytest.approx(run.predictions["p_positive"].tolist())


@pytest.mark.parametrize(("name", "value"), [("mean", 3.0), ("gain", object())])
def test_what_a_checkpoint_could_not_restore_is_refused(name, value):
    class Forgetful(Level):
        def fitted_to(self, clips):
            setattr(self, name, value)
            return self

    with pytest.raises(mer.UserError, match=f"sets {name}, which a checkpoint cannot store"):
        Recipe(Forgetful).fitted_to([])


@pytest.mark.parametrize(
    ("options", "gains"), [(["gain=2"], [2, 2]), (["Level.gain=3"], [1, 3]), (["gain=2", "Rows.gain=5"], [5, 2])]
)
def test_an_option_goes_to_all_inputs_or_to_the_one_that_it_names(options, gains):
    inputs = ", ".join(Recipe([Rows, Level]).names)
    flags = [f"--preprocess.options.{option}" for option in options]
    recipe = parse(["--model=sklearn.svm.SVC", f"--preprocess.inputs=[{inputs}]", *flags]).recipe
    assert [part.gain for part in recipe.parts] == gains


def test_an_option_of_another_input_is_refused():
    with pytest.raises(mer.UserError, match=r"has Level\.count"):
        Recipe([Rows, Level], options={"Level": {"count": 2}})


def test_a_picture_is_previewed_in_colour_and_explained_on_the_face():
    recipe = Recipe(Level)
    red = np.zeros((3, 144, 120))
    red[0] = 9
    ((_, picture),) = recipe.parts[0].preview({"level": red}, [], recipe)[0].pictures
    assert picture[0, 0].tolist() == [255, 0, 0]
    assert grids_of(recipe, [])["level"].covers_face


def test_ready_made_maps_need_no_word_on_magnification_but_refuse_a_chosen_one(tmp_path):
    root = str(layouts.maps(tmp_path))
    assert Maps(root, recipe=Recipe(inputs="map")).load().clips
    with pytest.raises(mer.UserError, match="cannot be magnified"):
        Maps(root, recipe=Recipe(inputs="map", magnify=Magnify(alpha=3))).load()


class Gaze(Input):
    side_files = ("gaze_file",)

    def shapes(self, recipe):
        return {"gaze": (2,)}

    def compute(self, faces, recipe):
        return {"gaze": torch.tensor(np.array([np.loadtxt(clip.side_files["gaze_file"]) for clip in faces.clips]))}


def test_a_side_file_counts_in_the_cache_and_the_fingerprint_only_where_it_is_read(faces, tmp_path):
    row = rows(faces[0])[0]
    row["path"] = faces[0].parent / row["path"]
    plain = write_rows(tmp_path / "plain.csv", [row])
    manifest = write_rows(tmp_path / "m.csv", [row | {"Gaze file": "gaze.txt"}])
    fingerprints = set()
    for gaze in ([1, 2], [3, 4]):
        np.savetxt(tmp_path / "gaze.txt", gaze)
        data = Manifest(str(manifest), recipe=Recipe(Gaze))
        assert data.load().prepared[0].load()["gaze"].tolist() == gaze
        fingerprints.add(data.load().fingerprint())
    assert len(fingerprints) == 2
    with_column, without = (Manifest(str(one), recipe=Recipe("onset")).load() for one in (manifest, plain))
    assert with_column.fingerprint() == without.fingerprint()
    with pytest.raises(mer.UserError, match="in a column 'gaze_file'"):
        Manifest(str(plain), recipe=Recipe(Gaze)).load()
