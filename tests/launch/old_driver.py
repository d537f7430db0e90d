"""GPUs that the driver counts and CUDA cannot start, as under a driver that is too old for the wheel."""

import os

import pytest
import torch


def pretend_gpus(monkeypatch, folder, count=2, driver="550.54.15", capability="8.0"):
    """Only NVML's count and nvidia-smi are stand-ins. torch itself then fails on starting CUDA."""
    if torch.cuda.device_count() or not torch.version.cuda:
        pytest.skip("it needs torch's CUDA build, and no CUDA device")
    lines = "".join(f"echo '{i}, GPU-{i}abc, Some GPU, {driver}, {capability}'\n" for i in range(count))
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin/nvidia-smi").write_text(f"#!/bin/sh\n{lines}")
    (folder / "bin/nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # as importing Lightning does
    monkeypatch.setattr(torch.cuda, "_raw_device_count_nvml", lambda: count)
