"""Generated flow maps with known classes and action units: `python -m benchmarks.generated_maps FOLDER`."""

import argparse
from pathlib import Path

import cv2
import torch

from mer_lightning.evaluation.tasks import written
from mer_lightning.io.files import write_csv
from mer_lightning.labels import MEGC2019
from mer_lightning.models.map_svm.features import ACTIONS, generate

_VISIBLE = 0.4  # the strength from which a unit is coded, which is the least that an expression's own units have


def write_maps(folder: Path, clips: int = 442, subjects: int = 68, noise: float = 3.0) -> Path:
    """Returns the manifest. Subjects are dealt in turn, and share nothing but their name."""
    torch.manual_seed(clips)
    maps, labels, strengths = generate(clips, noise)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, (flow, label, own) in enumerate(zip(maps, labels, strengths.tolist(), strict=True)):
        strain = torch.stack([torch.gradient(flow[0])[1], torch.gradient(flow[1])[0]]).norm(dim=0)
        picture = torch.stack([strain / strain.max(), flow[1], flow[0]], -1)  # blue, green and red
        cv2.imwrite(str(folder / f"{number}.png"), (picture * 255).round().byte().numpy())
        units = [int(name) for name, size in zip(ACTIONS, own, strict=True) if name.isdigit() and size >= _VISIBLE]
        row = {"path": f"{number}.png", "subject": f"s{number % subjects}", "label": MEGC2019[label]}
        rows.append(row | {"dataset": "generated", "units": written(units), "flow_map": True})
    write_csv(folder / "manifest.csv", rows)
    return folder / "manifest.csv"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(write_maps(parser.parse_args().folder))
