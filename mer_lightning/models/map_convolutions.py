"""The convolutions of the small networks that are pre-trained on generated motion."""

from torch import nn

OUTPUTS = 64 * 7 * 7


def convolutions(channels: int) -> nn.Sequential:
    """(B, channels, 28, 28) -> (B, 64, 7, 7)."""
    return nn.Sequential(_layer(channels, 32, 2), _layer(32, 32, 1), _layer(32, 64, 2), _layer(64, 64, 1))


def _layer(inputs: int, outputs: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
