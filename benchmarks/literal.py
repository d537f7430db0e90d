"""DS-3DCNN exactly as the paper's tables list it: the baseline of the benchmarks and the reference of the tests."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, max_pool3d


class LiteralDS3DCNN(nn.Module):
    """Its parameters have the names of `DS3DCNN`'s, so that one can load the other's."""

    def __init__(self, width: int = 130_112, dropout: float = 0.5) -> None:
        super().__init__()
        self.video, self.flow = nn.Conv3d(1, 32, (15, 3, 3)), nn.Conv3d(1, 32, (6, 3, 3), (2, 1, 1))
        self.dropout = nn.Dropout(dropout)

        def dense(inputs: int, outputs: int) -> list[nn.Module]:
            return [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]

        self.hidden, self.emotions = nn.Sequential(*dense(width, 128)), nn.Linear(128, 3)
        self.discriminator = nn.Sequential(*dense(width, 128), *dense(128, 64), *dense(64, 32), nn.Linear(32, 1))

    def forward(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        streams = self.video(batch["video"]), self.flow(batch["flow"])
        features = torch.cat([self.dropout(max_pool3d(stream.relu(), 3)).flatten(1) for stream in streams], 1)
        reversed_features = features.view_as(features)
        if features.requires_grad:
            reversed_features.register_hook(torch.neg)
        return self.emotions(self.hidden(features)), self.discriminator(reversed_features)[:, 0]

    def loss(self, batch: dict[str, Tensor], domain_weight: float = 15.0) -> Tensor:
        emotions, domains = self(batch)
        domain_loss = binary_cross_entropy_with_logits(domains, batch["domain"])
        return cross_entropy(emotions, batch["label"]) + domain_weight * domain_loss
