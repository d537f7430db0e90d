"""Ridge regression on random convolutional features of a flow map, solved exactly.

With some 400 clips, fixed features and a closed-form fit do as well as a trained network, and the fit also gives
every training subject's held-out prediction for free. Each fold can therefore choose its own settings.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, conv2d, normalize, one_hot

from mer_lightning.data import ClipDataModule
from mer_lightning.errors import require
from mer_lightning.evaluation import bootstrap
from mer_lightning.models.classifier import Classifier
from mer_lightning.preprocess.recipe import Tensors


class RandomFeatures(nn.Module):
    """Rectified responses of fixed random filters, pooled on a grid. A map and its mirror image give the same."""

    filters: Tensor
    mean: Tensor
    weight: Tensor

    def __init__(
        self,
        filters: int,
        patch: int,
        grid: int,
        strain: float,
        power: float,
        squash: float,
        focus: float,
        classes: int,
    ) -> None:
        super().__init__()
        self.grid, self.power, self.squash, self.focus = grid, power, squash, focus
        random = torch.randn(filters, 3, patch, patch) * torch.tensor([1, 1, strain]).view(3, 1, 1)
        self.register_buffer("filters", random)
        self.register_buffer("mean", torch.zeros(2 * filters * grid * ((grid + 1) // 2)))
        self.register_buffer("weight", torch.zeros(len(self.mean), classes))

    def features(self, maps: Tensor) -> Tensor:
        """Maps (B, 3, 28, 28) -> (B, features) of unit length."""
        # Scaling to the range lost the flow's zero; most of a face is still, so the median restores it.
        maps = avg_pool2d(maps - maps.flatten(2).quantile(0.5, 2)[..., None, None], 2)
        if self.squash:
            maps = torch.tanh(self.squash * maps / maps.square().mean((2, 3), keepdim=True).sqrt().clamp(min=1e-6))
        mirrored = maps.flip(-1) * maps.new_tensor([-1, 1, 1]).view(3, 1, 1)
        both = torch.cat([maps, mirrored]).contiguous(memory_format=torch.channels_last)
        responses = conv2d(both, self.filters, padding=self.filters.shape[-1] // 2)
        signed, size = (adaptive_avg_pool2d(part, self.grid) for part in (responses, responses.abs()))
        own, other = (torch.cat([size + signed, size - signed], 1).clamp(min=0) ** self.power).chunk(2)
        half = (self.grid + 1) // 2
        return normalize((own[..., :half] + other[..., :half]).flatten(1))

    def emphasis(self, centred: Tensor, known: Tensor) -> Tensor:
        """A weight (features,) that favours the grid's cells in which the classes' means differ most."""
        means = known.T @ centred / known.sum(0).clamp(min=1)[:, None]
        between, total = (part.square().mean(0).view(2 * len(self.filters), -1).sum(0) for part in (means, centred))
        return ((between / total.clamp(min=1e-12)) ** self.focus).repeat(2 * len(self.filters))

    def forward(self, maps: Tensor) -> Tensor:
        return (self.features(maps) - self.mean) @ self.weight


def held_out_fit(kernel: Tensor, targets: Tensor, penalties: Tensor, groups: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Kernel ridge regression with a penalty for each clip: the dual weights (N, classes), and the predictions
    (N, classes) that each group of clips would get from a fit without it."""
    inverse = torch.linalg.inv(kernel + penalties.diag())
    dual, held_out = inverse @ targets, targets.clone()
    for group in groups:
        held_out[group] -= torch.linalg.solve(inverse[group][:, group], dual[group])
    return dual, held_out


class MapRidge(Classifier):
    """Every combination of the listed settings is a candidate. Gradient steps only fit the softmax's temperature."""

    inputs = ("map",)
    chosen: Tensor

    def __init__(
        self,
        filters: int = 64,
        patch: Sequence[int] = (3,),
        grid: Sequence[int] = (7,),
        strain: Sequence[float] = (1.0,),
        power: Sequence[float] = (0.5,),
        squash: Sequence[float] = (0.0,),
        focus: Sequence[float] = (0.0,),
        penalty: Sequence[float] = (1.0,),
        keep: int = 1,
        **settings: Any,
    ) -> None:
        """Classes always weigh equally.

        Args:
            filters: Random filters, each used with both signs.
            patch: Their side in pixels of the map at half size; odd.
            grid: Cells a side over which their responses are averaged.
            strain: The weight of the strain channel against the flow's.
            power: The exponent applied to the pooled responses.
            squash: Above 0, each channel is scaled to this root mean square, and its peaks are flattened by tanh.
            focus: Above 0, cells are weighted by this power of how well they part the training clips' classes.
            penalty: The ridge penalty, relative to the features' total variance.
            keep: How many candidates are averaged: those with the best leave-one-subject-out UF1 on the fold's own
                training subjects.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        listed = patch and grid and strain and power and squash and focus and penalty
        require(
            listed and min(filters, keep, *patch, *grid, *power, *penalty) > 0, "MapRidge's settings must be positive."
        )
        require(all(side % 2 for side in patch), f"model.patch is {patch}, but must be odd.")
        self.candidates = nn.ModuleList(
            RandomFeatures(filters, *own, len(self.classes))
            for own in product(patch, grid, strain, power, squash, focus)
        )
        self.register_buffer("chosen", torch.zeros(len(self.candidates), len(penalty), dtype=torch.bool))
        self.sharpness = nn.Parameter(torch.tensor(4.0))

    @torch.no_grad()
    def fit_statistics(self, data: ClipDataModule) -> None:
        batches = list(data.batches(data.fold.train, labelled=True))
        maps, labels = (torch.cat([batch[name] for batch in batches]).cpu() for name in ("map", "label"))
        people = defaultdict(list)
        for i, clip in enumerate(data.clips(data.fold.train)):
            people[clip.group].append(i)
        groups, known = [torch.tensor(own) for own in people.values()], one_hot(labels, len(self.classes)).double()
        targets, rarity = known - 1 / len(self.classes), len(labels) / len(self.classes) / known.sum(0)[labels]
        fits = []
        self.chosen.zero_()
        for i, candidate in enumerate(self.cpu().candidates):
            assert isinstance(candidate, RandomFeatures)
            features = torch.cat([candidate.features(part) for part in maps.split(32)])
            candidate.mean.copy_(rarity.float() @ features / rarity.sum())
            candidate.weight.zero_()
            centred = features - candidate.mean
            weighted = centred * candidate.emphasis(centred, known.float())
            kernel = (centred @ weighted.T).double()
            for j, penalty in enumerate(self.hparams["penalty"]):
                scaled = penalty * kernel.diagonal().mean().clamp(min=1e-12) / rarity
                dual, held_out = held_out_fit(kernel, targets, scaled, groups)
                confusion = known.T @ one_hot(held_out.argmax(1), len(self.classes)).double()
                fits.append((float(bootstrap.scores(confusion.numpy())["uf1"]), i, j, weighted.T @ dual.float()))
        kept = sorted(fits, key=lambda fit: -fit[0])[: self.hparams["keep"]]
        for _, i, j, weight in kept:
            self.candidates[i].get_buffer("weight").add_(weight / len(kept))
            self.chosen[i, j] = True

    def forward(self, batch: Tensors) -> Tensor:
        used = self.chosen.any(1).tolist()
        scores = [candidate(batch["map"]) for candidate, use in zip(self.candidates, used, strict=True) if use]
        return self.sharpness.abs() * sum(scores, batch["map"].new_zeros(len(batch["map"]), len(self.classes)))
