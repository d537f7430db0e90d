"""Finding where in one clip a model sees evidence for a class."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import torch
from captum.attr import InputXGradient, IntegratedGradients
from torch import Tensor

from mer_lightning.models import Classifier, Inception, Model, SwarmInception
from mer_lightning.models.builtin.actions import Actions
from mer_lightning.preprocess.compute import as_served
from mer_lightning.preprocess.prepare import Prepared
from mer_lightning.preprocess.recipe import Recipe, Tensors


@dataclass(frozen=True)
class Grid:
    """The cells of the map that explains one of a batch's tensors.

    Attributes:
        size: Its rows and columns.
        cells: Each value's cell, numbered row by row. It broadcasts to the tensor's shape.
        covers_face: Whether it lies on the aligned face.
        usual: The tensor's mean over clips; None for pictures.
    """

    size: tuple[int, int]
    cells: Tensor
    covers_face: bool
    usual: Tensor | None = None

    @classmethod
    def of_last_axes(cls, shape: Sequence[int], covers_face: bool = True, usual: Tensor | None = None) -> "Grid":
        *_, rows, columns = 1, 1, *shape
        return cls((rows, columns), torch.arange(rows * columns).view(tuple(shape[-2:])), covers_face, usual)

    @property
    def is_picture(self) -> bool:
        return self.usual is None

    def blank(self, values: Tensor) -> Tensor:
        """Returns what stands in for one clip's values (1, ...) when they are taken away.

        Each plane of a picture gets its median, which in flow means no motion.
        """
        if self.usual is not None:
            return self.usual[None]
        return values.flatten(-2).median(-1).values[..., None, None].expand_as(values)

    def summed(self, values: Tensor) -> Tensor:
        """Adds up one clip's values (1, ...) into a map (rows, columns)."""
        cells = self.cells.expand(values.shape).flatten()
        return torch.zeros(math.prod(self.size)).index_add_(0, cells, values.flatten().float()).view(self.size)


def grids_of(recipe: Recipe, clips: Sequence[Prepared]) -> dict[str, Grid]:
    """Returns the grid of each tensor that a model gets, by its batch key."""

    def usual(key: str) -> Tensor:
        return sum((as_served(clip.load())[key] for clip in clips), torch.zeros(())) / len(clips)

    grids = {}
    shapes = recipe.shapes()
    for part in recipe.parts:
        for key in part.model_keys(recipe):
            if part.is_picture:
                grids[key] = Grid.of_last_axes(shapes[key])
                continue
            mean = usual(key)
            if cells := part.face_cells(mean):
                grids[key] = Grid(*cells, covers_face=True, usual=mean)
            else:
                grids[key] = Grid.of_last_axes(shapes[key], covers_face=False, usual=mean)
    return grids


Score = Callable[..., Tensor]  # from a tensor (B, ...) for each grid, in their order, to (B,)

STEPS = 16  # of integrated gradients
_PLACES = 7  # of the occluding patch, down and across
_BATCH_BYTES = 8_000_000
_LEAST = 1e-12  # probability, so that a certain prediction has finite odds


@dataclass(frozen=True)
class Evidence:
    """The evidence for a class in one clip, as maps.

    Attributes:
        method: How it was found, in words.
        maps: By batch key, what each cell adds to the log odds of the class: (rows, columns).
        made: What the model made of the clip before its network saw it, if the maps are of that.
    """

    method: str
    maps: dict[str, np.ndarray]
    made: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def size(self) -> float:
        """The evidence for and against the class together, in log odds."""
        return sum(float(np.abs(values).sum()) for values in self.maps.values())


def evidence(model: Model, batch: Tensors, grids: dict[str, Grid], name: str) -> Evidence:
    """Finds the evidence for the class `name` in a batch of one clip."""
    if isinstance(model, SwarmInception) and type(model).predict_step is SwarmInception.predict_step:
        return _in_chosen_motion(model, batch, name)
    score = _score(model.predict_step, model, batch, list(grids), name)
    inputs = tuple(batch[key] for key in grids)
    if isinstance(model, Classifier | Actions) and _has_gradients(score, inputs):
        maps = _integrated_gradients(score, inputs, grids)
        if all(np.isfinite(one).all() for one in maps.values()):
            return Evidence("integrated gradients", maps)
    return Evidence("occlusion", {key: _occlusion(score, inputs, grids, key) for key in grids})


def _score(predict: Callable[[Tensors], Tensors], model: Model, batch: Tensors, keys: list[str], name: str) -> Score:
    def score(*inputs: Tensor) -> Tensor:
        others = {key: tensor.expand(len(inputs[0]), *tensor.shape[1:]) for key, tensor in batch.items()}
        copies = {key: tensor.clone() for key, tensor in zip(keys, inputs, strict=True)}  # a model may work in place
        return _log_odds(predict(others | copies), model, name)

    return score


def _log_odds(output: Tensors, model: Model, name: str) -> Tensor:
    """Returns the log odds of a class, which unlike its probability still respond where the model is sure."""
    head = next((head for head in model.predicted_task.heads(model.classes) if name in head.classes), None)
    if head is None:  # `none`, which the built-in model gives beside its classes
        probability = output["none"]
        rest = 1 - probability
    else:
        probability = output[head.key][:, head.classes.index(name)]
        rest = head.task.probability_against(output[head.key], head.classes.index(name))
    return (probability + _LEAST).log() - (rest + _LEAST).log()


def _has_gradients(score: Score, inputs: tuple[Tensor, ...]) -> bool:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    try:
        torch.autograd.grad(score(*leaves).sum(), leaves)
    except RuntimeError:  # an input goes through NumPy, through no_grad, or nowhere
        return False
    return True


def _integrated_gradients(score: Score, inputs: tuple[Tensor, ...], grids: dict[str, Grid]) -> dict[str, np.ndarray]:
    blanks = tuple(grid.blank(values) for grid, values in zip(grids.values(), inputs, strict=True))
    parts = IntegratedGradients(score).attribute(inputs, blanks, n_steps=STEPS, internal_batch_size=_batch_size(inputs))
    return {key: grids[key].summed(part.detach()).numpy() for key, part in zip(grids, parts, strict=True)}


@torch.no_grad()
def _occlusion(score: Score, inputs: tuple[Tensor, ...], grids: dict[str, Grid], key: str) -> np.ndarray:
    """Maps what the score loses as each patch is hidden, shared among its cells.

    A patch goes through all channels and frames.
    """
    grid = grids[key]
    place = list(grids).index(key)
    values = inputs[place]
    blank = grid.blank(values)
    patches = _patches(*grid.size)
    scores = []
    # The first hides nothing.
    for some in torch.cat([torch.zeros_like(patches[:1]), patches]).split(_batch_size(inputs)):
        batch = [tensor.expand(len(some), *tensor.shape[1:]) for tensor in inputs]
        batch[place] = torch.cat([torch.where(patch.flatten()[grid.cells], blank, values) for patch in some])
        scores.append(score(*batch))
    whole, *hidden = torch.cat(scores).float()
    lost = sum((whole - one) * patch / patch.sum() for one, patch in zip(hidden, patches, strict=True))
    return (lost / patches.sum(0)).numpy()


def _patches(rows: int, columns: int) -> Tensor:
    """Masks (patches, rows, columns) that cover the grid, each overlapping the next by about half."""
    places = _PLACES if min(rows, columns) > 1 else _PLACES**2

    def spans(side: int) -> list[slice]:
        length = 1 if side <= places else math.ceil(2 * side / (places + 1))
        starts = np.linspace(0, side - length, min(side, places)).round().astype(int)
        return [slice(start, start + length) for start in starts]

    areas = list(product(spans(rows), spans(columns)))
    masks = torch.zeros(len(areas), rows, columns, dtype=torch.bool)
    for mask, area in zip(masks, areas, strict=True):
        mask[area] = True
    return masks


def _batch_size(inputs: tuple[Tensor, ...]) -> int:
    return int(np.clip(_BATCH_BYTES // sum(tensor.nbytes for tensor in inputs), 1, STEPS))


def _in_chosen_motion(model: SwarmInception, batch: Tensors, name: str) -> Evidence:
    """Finds the evidence in the flow along a swarm's chosen frames. The choice has no gradient, so it stays as it is.

    The network scales that flow to one size, so integrating on the way from no motion would add nothing.
    """
    motion = model.select(batch, model.region_logits.softmax(0)[None])["motion"]
    score = _score(partial(Inception.predict_step, model), model, {}, ["motion"], name)
    parts = InputXGradient(score).attribute(motion.clone().requires_grad_()).detach()
    parts = parts.where(motion != 0, 0)  # the length of no motion has no gradient
    maps = {"motion": parts[0].sum(0).numpy()}
    return Evidence("gradient times input", maps, {"motion": motion[0].numpy()})
