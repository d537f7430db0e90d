"""Support vector machines on fixed features of a flow map, with settings that each fold chooses for itself."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mer_lightning.errors import require, require_setting
from mer_lightning.models.map_svm.features import MotionNet, RandomFilters, pretrained_weights, remembered, symmetric
from mer_lightning.models.model import Model
from mer_lightning.preprocess.inputs.flow_map import PUBLISHED_SIZE
from mer_lightning.preprocess.recipe import Tensors

if TYPE_CHECKING:
    from mer_lightning.data import TrainingSide

_INNER_FOLDS = 10


def fit_one_vs_one(kernel: np.ndarray, labels: np.ndarray, classes: int, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """Fits a machine to each pair of classes on a kernel (N, N), with classes weighing equally.

    Returns weights (N, classes, classes) and biases (classes, classes). A clip's row of the kernel times the weights,
    plus the biases, is the margin by which each class beats each other.
    """
    from sklearn.svm import SVC  # a second to import, which other models need not wait for

    counts = np.bincount(labels, minlength=classes)
    rarity = len(labels) / np.count_nonzero(counts) / counts[labels]
    weights = np.zeros((len(labels), classes, classes))
    biases = np.zeros((classes, classes))
    for one, other in combinations(range(classes), 2):
        if counts[one] and counts[other]:
            rows = np.flatnonzero((labels == one) | (labels == other))
            machine = SVC(C=cost, kernel="precomputed")
            machine.fit(kernel[np.ix_(rows, rows)], labels[rows] == one, rarity[rows])
            weights[rows[machine.support_], one, other] = machine.dual_coef_[0]
            biases[one, other] = machine.intercept_[0]
        else:  # a class with no clip loses
            biases[one, other] = np.sign(counts[one] - counts[other])
    return weights - weights.swapaxes(1, 2), biases - biases.T


def fit_machines(kernel: np.ndarray, labels: np.ndarray, classes: int, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """Fits machines to class labels (N,) or to action units (N, units), and returns their weights and biases.

    For units, the weights are (N, units) and the biases (units,).
    """
    if labels.ndim == 1:
        return fit_one_vs_one(kernel, labels, classes, cost)
    weights, biases = zip(*(fit_one_vs_one(kernel, has, 2, cost) for has in labels.T), strict=True)
    return np.stack(weights, 1)[..., 1, 0], np.stack(biases)[:, 1, 0]


def held_out_margins(
    kernel: np.ndarray, labels: np.ndarray, classes: int, cost: float, groups: Sequence[str]
) -> np.ndarray:
    """Returns each clip's margins, (N, classes, classes) or (N, units), from machines fitted without its group."""
    from sklearn.model_selection import GroupKFold

    margins = np.zeros((len(labels), classes, classes) if labels.ndim == 1 else labels.shape)
    for fitted, held in GroupKFold(min(_INNER_FOLDS, len(set(groups)))).split(labels, groups=groups):
        weights, biases = fit_machines(kernel[np.ix_(fitted, fitted)], labels[fitted], classes, cost)
        margins[held] = np.tensordot(kernel[np.ix_(held, fitted)], weights, 1) + biases
    return margins


def worst_margins(margins: Tensor) -> Tensor:
    """Turns margins (B, classes, classes) into class scores (B, classes). A class that wins all its pairs comes first.

    A unit has only one margin.
    """
    if margins.ndim == 2:
        return margins
    itself = torch.eye(margins.shape[-1], dtype=torch.bool, device=margins.device)
    return margins.masked_fill(itself, torch.inf).amin(-1)


NOISE = 1.0, 2.0, 3.5
STEPS = 2000
_AXES = {"multiclass": 2, "multilabel": 1}  # a machine for each pair of classes, or for each unit


class _Candidate(NamedTuple):
    share: float
    cost: float
    score: float
    held_out: Tensor


class MapSVM(Model):
    """Support vector machines on fixed features of a flow map, fitted on the CPU.

    Each fold tries every pair of `share` and `cost`.
    """

    inputs = ("map",)
    weight: Tensor
    bias: Tensor
    chosen: Tensor
    sharpness: Tensor

    def __init__(
        self,
        noise: Sequence[float] = NOISE,
        steps: int = STEPS,
        share: Sequence[float] = (0.0, 0.5, 0.75, 1.0),
        cost: Sequence[float] = (0.5, 1.0, 2.0),
        keep: int = 4,
        **settings: Any,
    ) -> None:
        """Sets the candidates that a fold chooses from.

        Classes always weigh equally, and a map and its mirror image get the same prediction.

        Args:
            noise: A network is pre-trained on generated motion at each of these levels of noise.
            steps: Each network's steps of pre-training, on 64 new maps each.
            share: The networks' share of the kernel, from 0 to 1. The rest goes to random filters.
            cost: The machines' C, for features whose total variance is 1.
            keep: How many candidates are averaged: those with the best score in a cross-validation over the fold's own
                training subjects.
        """
        super().__init__(**settings)
        require_setting(
            (self.recipe.map.size, self.recipe.map.scale) == (PUBLISHED_SIZE, "unit"),
            "MapSVM's networks know only maps like the published ones: 28x28, from 0 to 1.",
        )
        self.noise = noise
        self.steps = steps
        self.shares = share
        self.costs = cost
        require_setting(noise and min(noise) >= 0, f"model.noise is {noise}, but must list levels of 0 or more.")
        require_setting(
            share and 0 <= min(share) <= max(share) <= 1, f"model.share is {share}, but each must be from 0 to 1."
        )
        require_setting(
            cost and min(*cost, steps, keep) > 0, "model.cost, model.steps and model.keep must be positive."
        )
        self.random = RandomFilters()
        self.networks = nn.ModuleList(MotionNet() for _ in noise)
        self.networks.requires_grad_(False).eval()
        require_setting(self.task.target_type in _AXES, "MapSVM gives classes. Use a network or a regressor.")
        require_setting(not self.task.secondary, "MapSVM learns one task. Train it once for each --task.")
        pairs = [len(self.classes)] * _AXES[self.task.target_type]
        width = self.recipe.map.sets * sum(RandomFilters.sizes + MotionNet.sizes * len(noise))
        self.register_buffer("weight", torch.zeros(width, *pairs))
        self.register_buffer("bias", torch.zeros(pairs))
        self.register_buffer("chosen", torch.zeros(min(keep, len(share) * len(cost)), 2))  # their share and cost
        self.register_buffer("sharpness", torch.ones(()))  # of the softmax

    def features(self, maps: Tensor) -> list[Tensor]:
        """Returns the features of maps (B, 3 · sets, 28, 28): a block (B, size) of unit length for each set and layer.

        In each set, the block of the random filters comes first.
        """
        extractors = self.random, *self.networks.eval()
        return [block for one in maps.split(3, 1) for extract in extractors for block in symmetric(extract, one)]

    def _shares(self, share: float) -> Tensor:
        learned = len(self.networks) * len(MotionNet.sizes)
        sets = self.recipe.map.sets  # their kernels are averaged
        return torch.tensor([1 - share] + [share / learned] * learned, dtype=torch.float64).repeat(sets) / sets

    def fit(self, data: "TrainingSide") -> None:
        groups = data.groups(data.fold.train)
        require(len(set(groups)) > 1, "MapSVM chooses its settings across training subjects, so it needs two or more.")
        for network, noise in zip(self.networks, self.noise, strict=True):
            network.load_state_dict(pretrained_weights(data.cache, noise, self.steps, data.seed))
        batches = list(data.batches(data.fold.train, labelled=True))
        maps, labels = (torch.cat([batch[name] for batch in batches]).cpu() for name in ("map", "label"))
        self.cpu().networks.eval()
        blocks = []
        for one in maps.split(3, 1):
            blocks.append(torch.cat([symmetric(self.random, part)[0] for part in one.split(32)]))
            blocks += [block for network in self.networks for block in remembered(network, one)]
        self._fit(blocks, labels, groups)

    def _fit(self, blocks: list[Tensor], labels: Tensor, groups: list[str]) -> None:
        classes = len(self.classes)
        means = [block.mean(0) for block in blocks]
        blocks = [block - mean for block, mean in zip(blocks, means, strict=True)]
        kernels = torch.stack([block @ block.T for block in blocks]).double()
        variances = kernels.diagonal(dim1=1, dim2=2).mean(1).clamp(min=1e-12)
        kernels /= variances.view(-1, 1, 1)
        mixed = {share: torch.tensordot(self._shares(share), kernels, 1).numpy() for share in self.shares}

        def tried(share: float, cost: float) -> _Candidate:
            margins = torch.from_numpy(held_out_margins(mixed[share], labels.numpy(), classes, cost, groups))
            return _Candidate(share, cost, self._score(worst_margins(margins), labels), margins)

        candidates = [tried(*pair) for pair in product(self.shares, self.costs)]
        kept = sorted(candidates, key=lambda candidate: -candidate.score)[: len(self.chosen)]
        weights, biases = [], []
        for share, cost, _, _ in kept:
            dual, bias = map(torch.from_numpy, fit_machines(mixed[share], labels.numpy(), classes, cost))
            scales = self._shares(share) / variances
            parts = [torch.tensordot(block.T, dual.float(), 1) for block in blocks]
            weights.append(torch.cat([part * scale for part, scale in zip(parts, scales, strict=True)]))
            biases.append(bias - torch.tensordot(torch.cat(means), weights[-1], 1))
        self.weight.copy_(torch.stack(weights).mean(0))
        self.bias.copy_(torch.stack(biases).mean(0))
        self.chosen.copy_(torch.tensor([candidate[:2] for candidate in kept]))
        # Margins on the training clips are too wide to set the temperature by.
        scores = worst_margins(torch.stack([candidate.held_out for candidate in kept]).mean(0))
        losses = {value: self.task.losses(value * scores, labels).mean() for value in torch.logspace(-1, 1, 41)}
        self.sharpness.fill_(min(losses, key=losses.__getitem__))
        self.thresholds = self.task.thresholds(self.task.activation(self.sharpness * scores).numpy(), labels.numpy())

    def _score(self, scores: Tensor, labels: Tensor) -> float:
        outputs = self.task.activation(scores).numpy()
        predicted = self.task.decoded(outputs, self.task.thresholds(outputs, labels.numpy()))
        return self.task.scores_of(labels.numpy(), predicted, len(self.classes))[self.task.main]

    def fit_thresholds(self, data: "TrainingSide") -> None:
        """Does nothing, since `fit` has chosen the thresholds on margins of held-out training subjects."""

    def scores(self, maps: Tensor) -> Tensor:
        """Returns each class's worst margin against any other (B, classes)."""
        return worst_margins(torch.tensordot(torch.cat(self.features(maps), 1), self.weight, 1) + self.bias)

    def predict(self, batch: Tensors) -> Tensor:
        return self.task.activation(self.sharpness.abs() * self.scores(batch["map"]))
