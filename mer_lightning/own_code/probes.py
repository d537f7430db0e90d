"""Probes: a few numbers that the user's code computes, which are stored to tell later whether it is the same code."""

import random
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypedDict

import numpy as np
import torch
from torch.nn.functional import pad

_FOLDED = 1021  # a prime, so that no two rows of a layer or a picture fall on the same places
# Stored probes depend on these numbers. NumPy guarantees that RandomState always gives the same.
_DIRECTIONS = np.random.RandomState(0).standard_normal((_FOLDED, 4)) / 2
_NOISE_FLOOR = 0.01  # as a share of the whole reading; a gradient that is truly 0 is all rounding
_LARGEST = 1e30


class Reading(TypedDict):
    """One thing that a probe measured: a sketch of each of its tensors, and by what share rounding may move one."""

    tolerance: float
    sketches: list[list[float]]


Probe = dict[str, Reading]  # by what was measured, in words


def reading(tensors: Iterable[Any], tolerance: float) -> Reading:
    return {"tolerance": tolerance, "sketches": [_sketch(tensor) for tensor in tensors]}


def _sketch(values: Any) -> list[float]:
    """A tensor's length and four random projections, which keep its distance to other tensors but not its content."""
    tensor = torch.as_tensor(values).detach().to_dense()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    flat = tensor.cpu().double().flatten().nan_to_num(0, _LARGEST, -_LARGEST)
    folded = pad(flat, (0, -len(flat) % _FOLDED)).view(-1, _FOLDED).sum(0)
    return [float(f"{number:.8g}") for number in (flat.norm().item(), *folded.numpy() @ _DIRECTIONS)]


def differing(stored: Mapping[str, Reading], now: Mapping[str, Reading]) -> list[str]:
    """The names of the stored readings that are now missing, or differ by more than their tolerance."""
    return [name for name in stored if name not in now or not _agree(stored[name], now[name])]


def _agree(stored: Reading, now: Reading) -> bool:
    if len(stored["sketches"]) != len(now["sketches"]):
        return False
    if not stored["sketches"]:
        return True
    before, after = np.array(stored["sketches"]), np.array(now["sketches"])
    sizes = np.linalg.norm(before, axis=1) + _NOISE_FLOOR * np.linalg.norm(before)
    return bool((np.linalg.norm(after - before, axis=1) <= stored["tolerance"] * sizes).all())


def repeatable(first: Probe, second: Probe) -> Probe:
    """The readings on which two tries agree. Code with a random generator of its own gives no evidence."""
    return {name: one for name, one in first.items() if second.get(name) == one}


@contextmanager
def from_a_fixed_seed() -> Iterator[None]:
    """Seeds the CPU's random generators, hides warnings, and afterwards puts both back as they were."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        yield
