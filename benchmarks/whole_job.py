"""From command to score on the 68 folds of the flow maps, with default flags, beside bare scripts."""

import json
import os
from pathlib import Path

from benchmarks.generated_maps import write_maps
from benchmarks.timing import command, python
from mer_lightning.io.files import write_csv
from mer_lightning.readers import Maps, list_clips

_BARE = Path(__file__).with_name("bare")


def whole_job(folder: Path, device: str) -> None:
    """On the maps at MER_MAPS_ROOT, or else on generated ones."""
    if root := os.environ.get("MER_MAPS_ROOT"):
        manifest = folder / "maps.csv"
        clips = list_clips(Maps(), root).clips
        write_csv(manifest, [{"path": one.files[0], "subject": one.person, "label": one.emotion} for one in clips])
        data = ["--data=Maps"]
    else:
        manifest = write_maps(folder / "maps")
        data = ["--data=Manifest", f"--data.root={manifest}"]

    def ours(name: str, flag: str, baseline: float) -> None:
        out = folder / name.replace(" ", "_")
        seconds = command("train", flag, *data, f"--trainer.accelerator={device}", f"--out={out}")
        uf1 = json.loads((out / "metrics.json").read_text())["uf1"]
        print(f"{name}: {seconds:.1f} s, {baseline / seconds:.1f}x, UF1 {uf1:.4f}")

    def bare(script: str) -> float:
        seconds, uf1 = python(_BARE / script, manifest)
        print(f"bare {script}: {seconds:.1f} s, UF1 {uf1.strip()}")
        return seconds

    loop = bare("ststnet.py")
    ours("maps_ststnet", "--config=maps_ststnet", loop)
    ours("maps_best", "--config=maps_best", loop)
    ours("maps_best again", "--config=maps_best", loop)
    ours("SVC", "--model=sklearn.svm.SVC", bare("svc.py"))
