"""The real networks' sizes, weights and data. weft's are in examples/, and PyTorch's beside its cases."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bench.models import Array, Data, Rng, centred


@dataclass(frozen=True)
class ResNet:
    depth: int

    def spread(self, shape: tuple[int, ...]) -> float:
        """The standard deviation that torchvision gives a weight."""
        return (3 * shape[1]) ** -0.5 if len(shape) == 2 else (2 * shape[1] / math.prod(shape)) ** 0.5


@dataclass(frozen=True)
class GPT:
    layers: int
    width: int
    heads: int
    context: int

    def spread(self, shape: tuple[int, ...]) -> float:
        return 0.02


Network: TypeAlias = ResNet | GPT


def named_weight(network: Network, name: str, shape: tuple[int, ...]) -> Array:
    """Depends on the name alone, so frameworks may list their parameters in any order."""
    if len(shape) == 1:
        return np.full(shape, name.endswith("weight"), np.float32)
    uniform = centred(np.random.default_rng(zlib.crc32(name.encode())), *shape)
    return uniform * np.float32(math.sqrt(3) * network.spread(shape))


def english(context: int) -> Data:
    """Rows of bytes and their successors, from the language reference that comes with Python."""

    def make(rng: Rng, rows: int) -> tuple[Array, ...]:
        from pydoc_data.topics import topics

        text = np.frombuffer("".join(topics.values()).encode(), np.uint8).astype(np.int64)
        places = rng.integers(len(text) - context, size=(rows, 1)) + np.arange(context)
        return text[places], text[places + 1]

    return make
