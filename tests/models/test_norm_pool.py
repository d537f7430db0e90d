import copy

import pytest
import torch
from torch import nn

from mer_lightning.models.baselines.norm_pool import normalised_and_pooled


@pytest.mark.parametrize("lowest_weight", [0.2, -1])
@pytest.mark.parametrize("shape", [(5, 16, 28, 28), (1, 4, 10, 7)])
def test_outputs_gradients_and_statistics_are_torchs(shape, lowest_weight):
    torch.manual_seed(0)
    ours, pool = nn.BatchNorm2d(shape[1]), nn.MaxPool2d(3, padding=1)
    ours.weight.data, ours.bias.data = torch.linspace(lowest_weight, 2, shape[1]), torch.randn(shape[1])
    theirs = copy.deepcopy(ours)
    values = (torch.randn(shape) + 1).contiguous(memory_format=torch.channels_last).requires_grad_()
    outputs = normalised_and_pooled(values.relu(), ours, pool), pool(theirs(values.relu()))
    above = torch.randn_like(outputs[1])
    gradients = [
        torch.autograd.grad(output, [values, *norm.parameters()], above)
        for output, norm in zip(outputs, (ours, theirs), strict=True)
    ]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
