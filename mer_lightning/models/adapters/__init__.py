"""Models that know nothing of this package: a plain nn.Module, a timm or torchvision network, or an estimator."""
