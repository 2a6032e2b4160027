"""Residual feed-forward layers: the body of the models that have no attention."""

from torch import Tensor, nn

from zero.config import ModelConfig
from zero.model.precision import large_layers


def feed_forward(config: ModelConfig) -> nn.Module:
    # Beside critics, the hidden size is theirs, and every replayed step still passes through here.
    hidden = min(config.hidden, 2 * config.width) if config.critics else config.hidden
    return nn.Sequential(
        nn.LayerNorm(config.width), nn.Linear(config.width, hidden), nn.ReLU(True), nn.Linear(hidden, config.width)
    )


class Tower(nn.Module):
    def __init__(self, config: ModelConfig):
        super().__init__()
        self.width = config.width
        self.blocks = nn.ModuleList(feed_forward(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    @large_layers
    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = x + block(x)
        return self.norm(x)
