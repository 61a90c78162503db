"""What the zoo knows about a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

T = TypeVar("T")


@dataclass(frozen=True)
class Scale:
    """The real size is for a GPU. The tiny one is for checks, and has a second size of batch."""

    is_tiny: bool
    is_second: bool = False

    def __call__(self, real: T, tiny: T, second: T | None = None) -> T:
        return real if not self.is_tiny else second if self.is_second and second is not None else tiny


@dataclass(frozen=True)
class Model:
    about: str
    build: Callable[[Scale], nn.Module]
    batch: Callable[[Scale], tuple[Tensor, ...]]
    loss: Callable[..., Tensor]  # of the module and a batch
    precision: str = "bfloat16"
    gib: int = 2  # about how much of a card either contender takes
    effort: int = 1  # a model that takes longer to compile starts earlier

    def precision_at(self, size: str) -> str:
        return "float32" if size == "short" else self.precision

    def make(self, scale: Scale) -> WithLoss:
        """With the same weights in every process."""
        torch.manual_seed(0)
        return WithLoss(self.build(scale), self.loss)

    def data(self, scale: Scale) -> tuple[Tensor, ...]:
        torch.manual_seed(1 + scale.is_second)
        return self.batch(scale)


class WithLoss(nn.Module):
    def __init__(self, model: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, *batch: Tensor) -> Tensor:
        return self.loss(self.model, *batch)


def classify(model: Any, *batch: Tensor) -> Tensor:
    return F.cross_entropy(model(*batch[:-1]).flatten(0, -2), batch[-1].flatten())


def regress(model: Any, *batch: Tensor) -> Tensor:
    return F.mse_loss(model(*batch[:-1]), batch[-1])


def padding_mask(rows: int, length: int) -> Tensor:
    return (torch.arange(length) < torch.randint(length // 2, length + 1, (rows, 1))).long()


def images(rows: int, side: int, classes: int = 1000) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, 3, side, side), torch.randint(classes, (rows,))


def graph(nodes: int, edges: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    return torch.randn(nodes, width), torch.randint(nodes, (2, edges)), torch.randint(16, (nodes,))
