from __future__ import annotations

from typing import Any

from .. import _core
from . import functional as F
from ._configured import Configured
from ._module import Module, functional_call


class WeightNorm(Configured):
    """Calls `layer` with each slice of its weight along `axis` scaled to a learned length, `g`."""

    name: str
    axis: int | None

    def __init__(self, layer: Module, name: str = "weight", axis: int | None = 0) -> None:
        if not isinstance(getattr(layer, name, None), _core.Parameter):
            raise ValueError(f"WeightNorm: {type(layer).__name__} has no parameter {name!r}.")
        super().__init__(name=name, axis=axis)
        self.layer = layer
        self.g = _core.weight_lengths(getattr(layer, name), axis)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        weight = F.weight_norm(getattr(self.layer, self.name), self.g, self.axis)
        return functional_call(self.layer, {self.name: weight}, *args, **kwargs)
