"""An accelerator for machines that have none. Its tensors keep their numbers in CPU tensors.

Code takes its branches for a GPU, an operation on tensors of two devices raises as under CUDA, and `watching` counts
the work. It says nothing of CUDA's own kernels, autocast, NCCL or speed. It rests on private parts of torch and
Lightning, and `install` cannot be undone, so it needs a process of its own:

    python -m tests.pretend_device train --config demo --trainer.accelerator pretend
"""

import sys
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial, partialmethod
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "pretend"
aten = torch.ops.aten

# The host needs a value of theirs, or their result's shape depends on one, or they check for errors.
_WAITING = {
    *("_local_scalar_dense", "equal", "is_nonzero", "allclose", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors", "_linalg_svd", "_linalg_eigh"),
}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_FACTORIES = (
    *("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step"),
    *("eye", "eye.m", "linspace", "logspace", "randperm", "triu_indices", "tril_indices"),
)


@dataclass
class Work:
    """What the device was asked for.

    Attributes:
        kernels: By operation. Views and allocations are none.
        syncs: By source line, the times that the host waited for the device, as it does for any blocking copy.
        uploads: By source line, the copies to the device with `non_blocking`, for which it does not wait.
        downloaded: In bytes.
    """

    kernels: Counter = field(default_factory=Counter)
    syncs: Counter = field(default_factory=Counter)
    uploads: Counter = field(default_factory=Counter)
    downloaded: int = 0


_watchers = {}


@contextmanager
def watching():
    """Gives the `Work` of all threads meanwhile."""
    work = Work()
    _watchers[id(work)] = work
    try:
        yield work
    finally:
        del _watchers[id(work)]


class Remote(torch.Tensor):
    """A tensor on the device. `numbers` is its memory."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        tensor = cls._make_wrapper_subclass(
            cls, numbers.shape, numbers.stride(), numbers.storage_offset(), dtype=numbers.dtype, device=f"{NAME}:0"
        )
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, *args, **kwargs or {})

    def __repr__(self):
        return f"Remote({self.numbers})"

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()


def _run(operation, /, *args, **kwargs):
    name = operation.overloadpacket.__name__
    destination = kwargs.get("device")
    stays = destination is None or destination.type == NAME
    _check_and_count(operation, name, args, kwargs, stays)
    plain_args, plain_kwargs = tree_map_only(Remote, lambda tensor: tensor.numbers, (args, kwargs))
    if destination is not None:
        plain_kwargs |= {"device": torch.device("cpu")} | ({"pin_memory": False} if "pin_memory" in kwargs else {})
    result = _ON_THE_CPU.get(operation, operation)(*plain_args, **plain_kwargs)
    if not stays:
        return result
    given = [tensor for tensor in tree_leaves((args, kwargs)) if isinstance(tensor, torch.Tensor)]

    def on_device(numbers):
        if operation._schema.is_mutable:
            for tensor in given:
                if getattr(tensor, "numbers", tensor) is numbers:
                    return _with_the_layout_of(numbers, tensor)
        # A view of an ordinary tensor is ordinary, even under inference mode.
        with torch.inference_mode(args[0].is_inference() if operation.is_view else torch.is_inference_mode_enabled()):
            return Remote(numbers)

    return tree_map_only(torch.Tensor, on_device, result)


def _with_the_layout_of(numbers, tensor):
    """An operation in place may have changed the shape."""
    if (tensor.shape, tensor.stride()) != (numbers.shape, numbers.stride()):
        tensor.data = Remote(numbers)
    return tensor


def _convolution_backward(gradient, input, weight, *settings):
    return aten.convolution_backward(gradient, input, weight, [len(weight)], *settings)


_ON_THE_CPU = {
    aten.convolution_overrideable.default: aten.convolution.default,
    aten.convolution_backward_overrideable.default: _convolution_backward,
}


def _check_and_count(operation, name, args, kwargs, stays):
    tensors = [tensor for tensor in tree_leaves((args, kwargs)) if isinstance(tensor, torch.Tensor)]
    on_host = [tensor for tensor in tensors if not isinstance(tensor, Remote)]
    is_download = (name == "_to_copy" and not stays) or (name == "copy_" and not isinstance(args[0], Remote))
    is_upload = name == "copy_" and not isinstance(args[1], Remote)
    waits = is_download or name in _WAITING
    if is_upload:
        waits = not (args[2:] and args[2])  # non_blocking
    elif name in _INDEXING and isinstance(args[0], Remote):
        waits = any(not isinstance(i, Remote) or i.dtype == torch.bool for i in args[1] if i is not None)
    elif name == "repeat_interleave":
        waits = "output_size" not in kwargs
    elif not is_download and any(tensor.ndim for tensor in on_host):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {NAME}:0 and cpu.")
    for work in list(_watchers.values()):
        if waits or is_upload:
            (work.syncs if waits else work.uploads)[f"{_source_line()} {name}"] += 1
        if is_download:
            work.downloaded += tensors[-1].numel() * tensors[-1].element_size()
        if not (operation.is_view or "empty" in name or name in ("_unsafe_view", "_local_scalar_dense")):
            work.kernels[name] += 1


def _source_line():
    """The innermost that is ours or Lightning's."""
    for frame, line in traceback.walk_stack(None):
        path = Path(frame.f_code.co_filename)
        if {"mer_lightning", "lightning"} & set(path.parts):
            return f"{path.parent.name}/{path.name}:{line}"
    return "elsewhere"


def _copy_from(source, target, non_blocking=False):
    """`torch.tensor(..., device=...)` copies below the level at which subclasses are asked."""
    return _run(aten.copy_.default, target, source, non_blocking)


@cache
def install():
    """Gives the device, which from then on is also the accelerator `pretend` of Lightning and Fabric."""
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
    install.library = library = torch.library.Library("aten", "IMPL")  # its kernels last as long as it does
    for name in _FACTORIES:
        packet, _, overload = name.partition(".")
        library.impl(name, partial(_run, getattr(getattr(aten, packet), overload or "default")), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    device = torch.device(NAME, 0)
    _tell_lightning(device)
    return device


def _tell_lightning(device):
    from lightning import fabric, pytorch
    from lightning.fabric.connector import _Connector
    from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector

    class Accelerator(pytorch.accelerators.Accelerator):
        def setup_device(self, device):
            pass

        def teardown(self):
            pass

        @staticmethod
        def parse_devices(devices):
            return devices

        @staticmethod
        def get_parallel_devices(devices):
            return [device]

        @staticmethod
        def auto_device_count():
            return 1

        @staticmethod
        def is_available():
            return True

        @staticmethod
        def name():
            return NAME

    def choose(connector, usual, strategy):
        return strategy(device) if connector._accelerator_flag == NAME else usual(connector)

    fabric.accelerators.ACCELERATOR_REGISTRY.register(NAME, Accelerator)
    pytorch.accelerators.AcceleratorRegistry.register(NAME, Accelerator)
    for connector, package in ((_Connector, fabric), (_AcceleratorConnector, pytorch)):
        connector._choose_strategy = partialmethod(
            choose, connector._choose_strategy, package.strategies.SingleDeviceStrategy
        )


def main(arguments):
    """Runs a command of `mer`, and then reports its work on standard error."""
    from mer_lightning import cli

    install()
    with watching() as work:
        try:
            cli.main(arguments)
        finally:
            lines = (f"{count:8} {line}" for line, count in work.syncs.most_common(20))
            print(f"{work.kernels.total()} kernels, {work.syncs.total()} syncs", *lines, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
