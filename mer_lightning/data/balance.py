"""How much each training clip weighs in the loss."""

from collections import Counter

import torch

from mer_lightning.preprocess.recipe import Tensors


def loss_weights(labels: torch.Tensor, domains: list[int], balance: bool) -> Tensors:
    """Each clip's `weight` (N,) and, for action units (N, units), each decision's `label_weight` of that shape.

    With `balance` the classes weigh equally within each domain, or a unit's presence as much as its absence.
    """
    if labels.ndim == 2:
        shares = labels.float().mean(0)
        balanced = 0.5 / torch.where(labels > 0, shares, 1 - shares)
        return {"weight": torch.ones(len(labels)), "label_weight": balanced if balance else torch.ones_like(balanced)}
    groups = list(zip(domains, labels.tolist(), strict=True))
    in_class = Counter(groups)
    in_domain = Counter(domains)
    return {"weight": torch.tensor([in_domain[group[0]] / in_class[group] if balance else 1.0 for group in groups])}
