"""Refusing a mistyped flag before torch and Lightning are imported, which takes seconds."""

from collections.abc import Sequence
from dataclasses import fields
from difflib import get_close_matches

from mer_lightning.config.execution import Launch, Tracking
from mer_lightning.errors import BadSetting
from mer_lightning.evaluation.folds import Protocol

SECTIONS = (
    *("out", "seed", "repeats", "final", "keep_weights", "leak_gauge", "task", "units", "recogniser"),
    *("data", "source", "preprocess", "model", "protocol", "trainer", "launch", "wandb"),
)
_OTHER_FLAGS = "config", "resume", "help", "print_config"
# Those of the Trainer. Its others would break a fold's isolation, its resuming or its score, or are handled by the run.
TRAINER_FLAGS = {
    "accelerator": "cpu, gpu, or auto for a CUDA GPU if there is one.",
    "accumulate_grad_batches": "How many batches make one step of the optimiser.",
    "benchmark": "Let cuDNN time its kernels and take the fastest, which makes results vary.",
    "detect_anomaly": "Name the operation that first gives NaN. This is slow.",
    "deterministic": "Null uses deterministic kernels on a GPU where they exist. False trades that for speed.",
    "devices": "How many devices train one fold together, by DDP. Null gives each fold one, and uses all GPUs.",
    "gradient_clip_algorithm": "Clip gradients by their norm or by their value.",
    "gradient_clip_val": "The size at which gradients are clipped.",
    "max_epochs": "How many epochs each fold trains.",
    "max_steps": "End a fold after so many steps; -1 sets no limit.",
    "num_nodes": "How many machines train one fold together.",
    "precision": "32-true, 16-mixed or bf16-mixed.",
    "profiler": "One of Lightning's profilers, such as simple.",
    "strategy": "auto or ddp.",
    "sync_batchnorm": "Under DDP, compute BatchNorm's statistics over all devices.",
}


def refuse_mistyped(words: Sequence[str]) -> None:
    """Refuses a flag that no run has. Those of the data, the model and the preprocessing need their classes to tell."""
    known = {"protocol": Protocol, "launch": Launch, "wandb": Tracking}
    names = {section: [one.name for one in fields(cls)] for section, cls in known.items()}
    names |= {"trainer": [*TRAINER_FLAGS, "callbacks"], "": [*SECTIONS, *_OTHER_FLAGS]}
    for key in (word[2:].partition("=")[0] for word in words if word.startswith("--")):
        first, second = (*key.split("."), "")[:2]
        for section, name in (("", first), (first, second)):
            if name and name not in names.get(section, [name]):
                close = get_close_matches(name, names[section], 1)
                hint = f" Did you mean {key.replace(name, close[0], 1)}?" if close else ""
                raise BadSetting(f"There is no setting {key}.{hint} See mer train --help.")
