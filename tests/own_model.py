"""A researcher's own model, in two files that tests edit."""

import json
import os
import sys

MODEL = '''\
"""My model."""

from torch import nn

from mer_lightning.models import Classifier


class Net(Classifier):
    inputs = ("map",)

    def __init__(self, width: int = 4, **settings):
        super().__init__(**settings)
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(3 * 28 * 28, width), nn.Linear(width, len(self.classes)))

    def forward(self, batch):
        from my_parts.scaling import scaled

        return self.layers(scaled(batch["map"]))
'''
SCALING = "def scaled(maps):\n    return (maps - 0.5) * 1\n"


class Project:
    """The current folder of someone who works on `my_models.py`. Each command imports it anew, as in a shell."""

    def __init__(self, folder, manifest):
        self.folder = folder
        self.flags = ["--config=maps_linear", "--data=Manifest", f"--data.root={manifest}", "--model=my_models.Net"]
        self.flags += ["--trainer.max_epochs=2", "--trainer.accelerator=cpu"]
        self.write("my_models.py", MODEL)
        self.write("my_parts/scaling.py", SCALING)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        forget_imports()

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def default_folders(self):
        return sorted(self.folder.glob("runs/*"), key=lambda path: len(path.name))


def forget_imports():
    for name in [name for name in sys.modules if name.startswith(("my_models", "my_parts"))]:
        del sys.modules[name]
    sys.path_importer_cache.pop(os.getcwd(), None)  # noqa: PTH109


def metrics(run):
    return json.loads((run / "metrics.json").read_text())
