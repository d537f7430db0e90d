"""What the model inputs would be for the left-right mirror image of a clip."""

from torch import Tensor

from mer_lightning.preprocess.recipe import Tensors


def mirror_maps(maps: Tensor) -> Tensor:
    """Maps (B, C, H, W) whose first channel is horizontal flow, scaled to run from 0 to 1."""
    flipped = maps.flip(-1)
    flipped[:, 0] = 1 - flipped[:, 0]
    return flipped


def mirror_inputs(batch: Tensors) -> Tensors:
    """Those of `video`, `flow`, `map`, `frames` and `still` that the batch has, with horizontal motion reversed."""
    flipped: Tensors = {name: batch[name].flip(-1) for name in ("video", "flow", "frames", "still") if name in batch}
    if "flow" in batch:
        flipped["flow"][:, :, 0::2].neg_()
    if "map" in batch:
        flipped["map"] = mirror_maps(batch["map"])
    return flipped
