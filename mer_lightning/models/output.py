"""The typed result of a network's `forward`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.evaluation.tasks import Task


class Output(NamedTuple):
    """A network's output. `forward` may return this, a dictionary with these names, or the logits alone.

    Attributes:
        logits: The logits (B, classes) for the run's task.
        units: The logits (B, units) of the action units, in the order of `--units`, for `--task emotion+units`.
        features: An embedding (B, D), which the run stores for its test clips.
        loss: A number, or one for each clip (B,), that is added to the loss.
        class_logits: A spotter's logits (B, T, classes) for the class of each frame.
        logged: Parts of the `loss`, which are only logged. A dictionary gives each under a key of its own.

    Example:
        >>> import torch
        >>> from mer_lightning.models.output import Output
        >>> output = Output.of({"logits": torch.zeros(4, 3), "features": torch.zeros(4, 16)}, "MyNet")
        >>> output.features.shape, output.units
        (torch.Size([4, 16]), None)
    """

    logits: Tensor
    units: Tensor | None = None
    features: Tensor | None = None
    loss: Tensor | None = None
    class_logits: Tensor | None = None
    logged: Mapping[str, Tensor] | None = None

    @classmethod
    def of(cls, returned: Any, network: str) -> "Output":
        """Converts whatever a network's `forward` has returned into an `Output`.

        Args:
            returned: Logits, a dictionary, an `Output`, or a library's object with the attribute `logits`.
            network: The network's name, for error messages.

        Returns:
            The same tensors, as an `Output`.

        Raises:
            BadSetting: If there are no logits, or a dictionary has a key that is not known.
        """
        if isinstance(returned, cls):
            return returned
        if isinstance(returned, Tensor):
            return cls(returned)
        if hasattr(returned, "logits"):  # a library's own kind of output, whose other parts mean other things
            return cls(returned.logits)
        allowed = f"logits, or a dictionary with logits and any of {', '.join(cls._fields[1:-1])}"
        if not isinstance(returned, Mapping):
            raise BadSetting(f"{network} returns a {type(returned).__name__}, but must return {allowed}.")
        logged = {name: value for name, value in returned.items() if name not in cls._fields[:-1]}
        are_parts = "loss" in returned and all(isinstance(one, Tensor) and one.ndim <= 1 for one in logged.values())
        is_known = "logits" in returned and (are_parts or not logged)
        require_setting(is_known, f"{network} returns {', '.join(map(str, returned))}, but must return {allowed}.")
        return cls(**{name: value for name, value in returned.items() if name not in logged}, logged=logged or None)

    def embedding(self, network: str) -> Tensor:
        """Returns the `features` as (B, D), also if the network has squeezed a batch of one."""
        features, clips = self.features, len(self.logits)
        if not isinstance(features, Tensor) or (clips > 1 and features.shape[:1] != (clips,)):
            found = tuple(features.shape) if isinstance(features, Tensor) else f"a {type(features).__name__}"
            raise BadSetting(f"The features of {network} must be a tensor (B, D), but are {found} for {clips} clips.")
        return features.float().reshape(clips, -1)

    def secondary(self, task: Task, network: str) -> Tensor:
        """Returns the logits for a run's secondary task, and refuses a network that gives none of the right shape."""
        logits = getattr(self, task.name, None)
        count = len(task.classes())
        if logits is None or logits.shape != (len(self.logits), count):
            found = "none" if logits is None else tuple(logits.shape)
            raise BadSetting(
                f"The task needs logits (B, {count}) for {', '.join(task.classes())}, but {network} gives {found}. "
                f"Return them from forward in a dictionary, as `{task.name}` beside `logits`."
            )
        return logits
