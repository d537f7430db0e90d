"""The switches that make a GPU repeat its results."""

import warnings

import pytest
import torch
from torch.nn import functional

from mer_lightning.progress import showing_messages
from mer_lightning.training.devices import deterministic


def switches():
    return (
        torch.get_deterministic_debug_mode(),
        torch.backends.cudnn.benchmark,
        torch.backends.cuda.flash_sdp_enabled(),
        torch.backends.cuda.mem_efficient_sdp_enabled(),
    )


def test_the_switches_are_set_and_put_back(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with deterministic(tmp_path):
        assert switches() == (1, False, False, False)
    assert switches() == (0, True, True, True)


def unpool():
    """It has no deterministic kernel on a CPU either."""
    functional.max_unpool1d(torch.ones(1, 1, 2), torch.tensor([[[0, 2]]]), 2)


def pool_backwards():
    functional.adaptive_avg_pool2d(torch.ones(1, 1, 5, 5, device="cuda", requires_grad=True), 2).sum().backward()


@pytest.mark.parametrize("step", [unpool, pytest.param(pool_backwards, marks=pytest.mark.gpu)])
def test_an_operation_with_no_deterministic_kernel_runs_and_is_named_once(step, tmp_path, capfd):
    with showing_messages(), warnings.catch_warnings(record=True) as others:
        for _ in range(2):
            with deterministic(tmp_path):
                step()
                step()
        with deterministic(tmp_path):
            warnings.warn("the user's own", stacklevel=1)
    assert capfd.readouterr().err.count("has no deterministic kernel") == 1
    assert [str(warning.message) for warning in others] == ["the user's own"]


@pytest.mark.gpu
def test_attention_has_the_same_gradient_each_time(tmp_path):
    tokens = torch.randn(8, 4, 2048, 64, device="cuda", requires_grad=True)

    def gradient():
        return torch.autograd.grad(
            functional.scaled_dot_product_attention(tokens, tokens, tokens).square().sum(), tokens
        )

    with deterministic(tmp_path):
        assert torch.equal(*gradient(), *gradient())
