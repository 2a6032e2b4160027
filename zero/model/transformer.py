"""A causal transformer with banded attention. One function serves cached and uncached calls."""

import functools

import numpy as np
import torch
from torch import Tensor, nn

from zero.config import ModelConfig
from zero.model.precision import large_layers
from zero.model.tower import feed_forward
from zero.ops.constants import constant

# Adam moves every parameter at about one speed. Attention scores must move by whole units to single out a
# distance, so their bias is scaled up.
DISTANCE_GAIN = 10.0
# A query has many weights that move together. At full speed the scores of contents saturate before a distance is found.
QUERY_GAIN = 0.125
NEVER = 1e30


@functools.cache
def _distances(queries: int, keys: int, window: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """From each of the last `queries` tokens to each key: as an index, and as NEVER outside the band."""
    distance = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    inside = (distance >= 0) & (distance < window)
    index, far = (tuple(map(tuple, np.where(inside, distance, other).tolist())) for other in (0, NEVER))
    return constant(index, torch.int64, device), constant(far, torch.float32, device)


def _softmax(score: Tensor, barred: Tensor) -> Tensor:
    return torch.where(barred, -NEVER, score).softmax(-1)


class Block(nn.Module):
    """Pre-norm attention and a feed-forward layer. The heads share keys and values, for a small cache."""

    def __init__(self, config: ModelConfig, window: int):
        super().__init__()
        self.width, self.heads, self.window = config.width, config.heads, window
        self.head_size = config.width // config.heads
        self.attention_norm = nn.LayerNorm(self.width)
        self.query = nn.Linear(self.width, self.width, bias=False)
        self.key_value = nn.Linear(self.width, 2 * self.head_size)
        bias = torch.empty(self.heads, window).uniform_(-1, 1)
        self.distance_bias = nn.Parameter(bias if bias.is_meta else bias / DISTANCE_GAIN)
        self.mix = nn.Linear(self.width, self.width, bias=False)
        # The model starts as a function of the present, and takes from the past only what helps.
        nn.init.zeros_(self.mix.weight)
        self.feed_forward = feed_forward(config)

    def forward(
        self, x: Tensor, position: Tensor, past: Tensor | None, tokens: int, keys: int, queries: int
    ) -> tuple[Tensor, Tensor]:
        """`x` is [N * tokens, width]; matrices run faster than batches of them, in both runtimes."""
        normed = self.attention_norm(x)
        cache = self.key_value(normed).view(-1, tokens, 2 * self.head_size)
        if past is not None:
            cache = torch.cat([past, cache], 1)
        if queries < tokens:
            x, normed = (t.view(-1, tokens, self.width)[:, -queries:].reshape(-1, self.width) for t in (x, normed))
            position = position[:, -queries:]
        key, value = cache.split(self.head_size, -1)
        index, distance = _distances(queries, keys, self.window, x.device)
        query = self.query(normed).view(-1, queries * self.heads, self.head_size)
        score = query @ key.transpose(1, 2) * (QUERY_GAIN * self.head_size**-0.5)
        bias, barred = DISTANCE_GAIN * self.distance_bias, distance > position[:, :, None]
        if queries == 1:  # acting pays for each operation, and here the shapes already broadcast
            weights = _softmax(score + bias[:, index[0]], barred)
        else:
            score = score.view(-1, queries, self.heads, keys) + bias[:, index].transpose(0, 1)
            weights = _softmax(score, barred[:, :, None]).view(-1, queries * self.heads, keys)
        attended = weights @ value
        x = x + self.mix(attended.view(-1, self.width))
        return x + self.feed_forward(x), cache


class Transformer(nn.Module):
    """Each token attends to the last `window` tokens of its own episode."""

    def __init__(self, config: ModelConfig):
        super().__init__()
        self.width, window = config.width, 2 * config.context - 1
        self.blocks = nn.ModuleList(Block(config, window) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)
        # One layer's cache. It is never empty, since exported graphs cannot reshape empty tensors.
        self.cache_shape = (max(window - 1, 1), 2 * config.width // config.heads)

    @large_layers
    def forward(
        self, x: Tensor, position: Tensor, caches: list[Tensor] | None, tokens: int, outputs: int
    ) -> tuple[Tensor, list[Tensor]]:
        """Run `tokens` new tokens a sequence, `x` [N * tokens, width], after those in `caches`.

        `position` [N, tokens] counts the earlier tokens of each one's episode. Returns the last `outputs` tokens
        of each sequence, [N * outputs, width], and the new caches.
        """
        kept = self.cache_shape[0]
        keys, updated = tokens + (kept if caches else 0), []
        for layer, block in enumerate(self.blocks):
            queries = outputs if layer == len(self.blocks) - 1 else tokens
            x, cache = block(x, position, caches[layer] if caches else None, tokens, keys, queries)
            updated.append(cache[:, -kept:])
        return self.norm(x), updated
