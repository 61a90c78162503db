"""The kinds of case, and who may run them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

from bench import models, networks
from bench.models import Array, Data, Layer
from bench.networks import Network

# In the order that they run: a deadline cuts off the slowest and least likely to win.
CONTENDERS = (
    "weft",
    "weft-step",
    "weft-auto",
    "weft-cpu",
    "weft-vulkan",
    "jax-scan",
    "torch-graph",
    "jax-jit",
    "torch-eager",
    "torch-compile",
)
STEPWISE_PEERS = ("torch-eager", "torch-graph", "torch-compile", "jax-jit")
PEERS = (*STEPWISE_PEERS, "jax-scan")


@dataclass(frozen=True, kw_only=True)
class Workload:
    about: str
    contenders: tuple[str, ...]
    devices: tuple[str, ...] = ("cuda", "cpu")
    #: By device, the least that the fastest peer's time over weft's should be.
    targets: Mapping[str, float] = field(default_factory=dict)
    #: Whether weft gets a process and a cache to itself, to show its compile time and memory.
    isolated: bool = False


@dataclass(frozen=True)
class Training(Workload):
    """A training step: forward, loss, backward and update."""

    layers: tuple[Layer, ...]
    loss: Literal["mse_loss", "cross_entropy", "next_token", "burgers"]
    make_data: Data
    batch: int
    batches: int  # in an epoch
    epochs: int = 3  # run before the loss is read and timing starts
    rate: float = 1e-3
    optimiser: Literal["Adam", "AdamW", "SGD"] = "Adam"  # SGD has momentum 0.9
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"
    network: Network | None = None  # in place of the layers
    contenders: tuple[str, ...] = field(default=("weft", "weft-step", *PEERS), kw_only=True)

    def data(self) -> tuple[Array, ...]:
        return self.make_data(np.random.default_rng(0), self.batches * self.batch)

    def stacked_data(self) -> tuple[Array, ...]:
        """With the leading axes (batches, batch)."""
        return tuple(a.reshape(self.batches, self.batch, *a.shape[1:]) for a in self.data())

    def weights(self) -> list[Array]:
        return list(models.initial_weights(self.layers, np.random.default_rng(1)))

    def weights_for(self, model: Any) -> dict[str, Array]:
        """By the names of a weft or PyTorch module's parameters."""
        shapes = {name: tuple(parameter.shape) for name, parameter in model.named_parameters()}
        if self.network is None:
            return dict(zip(shapes, self.weights(), strict=True))
        return {name: networks.named_weight(self.network, name, shape) for name, shape in shapes.items()}


@dataclass(frozen=True)
class Op(Workload):
    """One expression. Each contender's `FORMS` has the ways to write it."""

    kind: str
    shapes: tuple[tuple[int, ...], ...]
    latency: bool = False  # whether to wait for the device after every call
    eager: bool = False  # whether compiling it is ruled out
    #: Whether the last input is the result's cotangent, and the first two get gradients.
    gradient: bool = False
    repeats: int = 1  # that one scan or CUDA graph may hold
    dtype: str = "float32"
    contenders: tuple[str, ...] = field(default=("weft", *STEPWISE_PEERS), kw_only=True)

    def inputs(self) -> list[Array]:
        rng = np.random.default_rng(0)
        if self.kind == "mixture":
            return [array.astype(self.dtype) for array in models.mixture(rng, *self.shapes[:3])]
        return [models.centred(rng, *shape) for shape in self.shapes]

    def stacked_inputs(self) -> list[Array]:
        """A copy for each repeat, so that no compiler can do the work only once."""
        return [np.stack(self.repeats * [array]) for array in self.inputs()]


@cache
def _noise(seed: int) -> Array:
    """Of a prime length, so that rows differ when it is repeated."""
    return models.centred(np.random.default_rng(seed), 1_000_003)


@dataclass(frozen=True)
class Softmax(Workload):
    """The forward step, or the backward step alone: from the output and its cotangent."""

    shape: tuple[int, ...]
    axis: int
    backward: bool
    brief: bool = False  # whether it is one of a sweep, and gets only a few milliseconds

    @property
    def repeats(self) -> int:
        """How many calls one loop or CUDA graph holds."""
        return 50 if math.prod(self.shape) < 2**25 else 5

    def inputs(self) -> list[Array]:
        """The logits and, for the backward step, the cotangent."""
        return [np.resize(_noise(seed), self.shape) for seed in range(1 + self.backward)]

    @staticmethod
    def checksum(result: Array) -> float:
        """Any softmax has the same mean, so some of its elements are weighted by their logits."""
        places = np.arange(0, result.size, result.size // 10_007 | 1)
        weights = np.exp(2 * _noise(0).take(places, mode="wrap"))
        return float(np.mean(np.abs(result.take(places)) * weights, dtype=np.float64))


@dataclass(frozen=True)
class Launch(Workload):
    """A whole process, from its start to the end of its training."""

    training: Training
    epochs: int | None  # None for a single step


@dataclass(frozen=True)
class Import(Workload):
    """Importing the package, once NumPy is there."""


Timed: TypeAlias = Training | Op | Softmax
Case: TypeAlias = Timed | Launch | Import
