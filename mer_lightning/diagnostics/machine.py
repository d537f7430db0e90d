"""Checks of the video decoder, the driver, the ranks, the file systems, SLURM and W&B."""

import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
import psutil
import torch

from mer_lightning.diagnostics.checks import Absent
from mer_lightning.errors import UserError, require
from mer_lightning.io import layout
from mer_lightning.io.files import try_lock
from mer_lightning.tracking.login import default_mode, login_state
from mer_lightning.training import devices
from mer_lightning.training.ranks import can_run_ranks
from mer_lightning.video.decoding import Video

_RANKS_SECONDS = 180
_SLURM_SECONDS = 30
_LOCAL_LOCKS = {"localflock", "nolock", "local_lock=all", "local_lock=flock"}  # Lustre's and NFS's mount options


def video(folder: Path) -> str:
    """Checks that a video which OpenCV writes into the folder is decoded to the frames that went in."""
    path = folder / "greys.mp4"
    greys = [50, 100, 150]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (64, 64))
    for grey in greys:
        writer.write(np.full((64, 64, 3), grey, np.uint8))
    writer.release()
    decoded = Video(path)
    found = [round(decoded.frame(position).mean()) for position in range(len(decoded.times))]
    require(len(found) == len(greys) and np.allclose(found, greys, atol=8), f"The greys {greys} were read as {found}.")
    return f"PyAV {av.__version__} decodes a video."


def driver() -> str:
    listed = devices.listed()
    if devices.accelerator("auto") == "cpu":
        if mismatch := devices.mismatch(listed):
            raise UserError(mismatch)
        raise Absent("This process has no NVIDIA GPU, so runs use the CPU.")
    count = torch.cuda.device_count()
    names = [torch.cuda.get_device_name(devices.usable(torch.device("cuda", i))) for i in range(count)]
    version = f"driver {listed[0].driver}" if listed else "the driver"
    return f"torch {torch.__version__} computes with {version} on {', '.join(names)}."


def all_reduce(device: torch.device) -> str:
    if not can_run_ranks():
        raise Absent("On Windows, one fold is not spread over several devices.")
    backend = "nccl" if device.type == "cuda" and torch.cuda.device_count() > 1 else "gloo"
    with TemporaryDirectory() as folder, ExitStack() as stack:
        logs = [Path(folder, f"{rank}.txt") for rank in range(2)]
        ranks = []
        for rank, log in enumerate(logs):
            store = Path(folder, "store").as_uri()
            command = [sys.executable, "-m", "mer_lightning.diagnostics.rank", str(rank), backend, store]
            errors = stack.enter_context(log.open("w"))
            ranks.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors)))
            stack.callback(ranks[-1].kill)
        _wait_for(ranks, logs, backend)
        sums = [rank.communicate()[0].decode().splitlines() for rank in ranks]
    require(all("3.0" in lines for lines in sums), f"Over {backend}, two ranks added 1 and 2 up to {sums}.")
    return f"Two ranks agree over {backend}."


def _wait_for(ranks: list[subprocess.Popen[bytes]], logs: list[Path], backend: str) -> None:
    deadline = time.monotonic() + _RANKS_SECONDS
    while True:
        statuses = [rank.poll() for rank in ranks]
        for status, log in zip(statuses, logs, strict=True):
            if status:
                errors = [line for line in log.read_text(errors="replace").splitlines() if "Error" in line]
                raise UserError(f"Over {backend}, a rank ended with status {status}. {' '.join(errors[-2:])}")
        if None not in statuses:
            return
        require(time.monotonic() < deadline, f"Over {backend}, two ranks hung for {_RANKS_SECONDS} seconds.")
        time.sleep(0.1)


def locks(folder: Path) -> str:
    """Checks that locks work on the file system on which this folder is, or would be made."""
    folder = folder.expanduser().resolve()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    with TemporaryDirectory(dir=existing, prefix=".mer-doctor-") as trial:
        path = Path(trial, layout.LOCK)
        with try_lock(path) as first, try_lock(path) as second:
            require(first and not second, f"In {folder}, a lock does not keep a second job out.")
        with try_lock(path) as again:
            require(again, f"In {folder}, a lock is not freed.")
    mounts = [mount for mount in psutil.disk_partitions(all=True) if existing.is_relative_to(mount.mountpoint)]
    options = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).opts.split(",") if mounts else []
    if local := _LOCAL_LOCKS.intersection(options):
        raise UserError(f"{folder} is mounted with {min(local)}, so its locks do not keep out jobs on other nodes.")
    return f"They work in {folder}, which has {shutil.disk_usage(existing).free / 1e9:.0f} GB free."


def slurm() -> str:
    if not shutil.which("sbatch"):
        raise Absent("There is no sbatch here.")
    missing = [name for name in ("srun", "sinfo", "squeue", "scontrol") if not shutil.which(name)]
    require(not missing, f"There is sbatch, but no {', '.join(missing)}.")
    command = "sinfo", "--noheader", "--format=%P %G"
    asked = subprocess.run(command, capture_output=True, text=True, timeout=_SLURM_SECONDS)
    if "Could not establish a configuration source" in asked.stderr:
        raise Absent("SLURM's commands are installed, but they know no cluster.")
    require(asked.returncode == 0, f"SLURM does not answer: {asked.stderr.strip()}")
    partitions = [line.removesuffix(" (null)") for line in asked.stdout.splitlines()]
    require(partitions, "SLURM has no partition for you.")
    return f"The partitions are: {'; '.join(partitions)}."


def wandb() -> str:
    mode = default_mode()
    if mode != "online":
        raise Absent(f"W&B is set to {mode}." if mode else "W&B has no login. To use it, run wandb login.")
    is_accepted, sentence = login_state()
    require(is_accepted, sentence)
    return sentence
