"""`mer doctor`: whether this machine will work."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from mer_lightning.doctor import machine
from mer_lightning.doctor.checks import Check, examine
from mer_lightning.doctor.computing import Computations
from mer_lightning.errors import UserError
from mer_lightning.io.files import default_cache
from mer_lightning.report.text import print_json
from mer_lightning.runs.run import environment
from mer_lightning.training import devices, process


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer doctor", description="Check whether this machine will work.")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="where your runs go; by default runs")
    parser.add_argument("--json", action="store_true", help="for a bug report; it holds no keys")
    given = parser.parse_args(arguments)

    findings = []
    with process.restored(), TemporaryDirectory() as folder:
        process.configure(None)
        for name, check in _checks(given.out, Path(folder)):
            findings.append(finding := examine(name, check))
            if not given.json:
                print(f"{finding.status:7}{name:24}{finding.detail}", flush=True)
    failed = [finding.name for finding in findings if finding.status == "failed"]
    if given.json:
        print_json({"ok": not failed, "checks": list(map(asdict, findings)), **environment()})
    elif not failed:
        print("\nNo check failed.")
    if failed:
        sys.exit(f"mer doctor: these checks failed: {', '.join(failed)}.")


def _checks(out: Path, scratch: Path) -> Iterator[tuple[str, Check]]:
    device = _device()
    yield "GPU", machine.driver
    yield from Computations(device, scratch).checks()
    yield "all-reduce", partial(machine.all_reduce, device)
    yield "locks on runs", partial(machine.locks, out)
    yield "locks on the cache", partial(machine.locks, default_cache())
    yield "SLURM", machine.slurm
    yield "W&B", machine.wandb


def _device() -> torch.device:
    """The one that a run would get. The first check says why that cannot be used, and the others go on without it."""
    try:
        return devices.usable(torch.device(devices.accelerator("auto")))
    except UserError:
        return devices.CPU
