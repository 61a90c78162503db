from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _core
from .._core import Tensor
from . import functional as F
from ._configured import Configured

if TYPE_CHECKING:
    from .._types import DTypeLike, TensorLike


class Bilinear(Configured):
    """y[..., k] = input1[..., i] * weight[k, i, j] * input2[..., j] + bias[k]."""

    in1_features: int
    in2_features: int
    out_features: int

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(in1_features=in1_features, in2_features=in2_features, out_features=out_features)
        weights = _core.bilinear_weights(in1_features, in2_features, out_features, bias, device, dtype)
        self.weight = weights[0]
        self.bias = weights[1] if bias else None

    def forward(self, input1: TensorLike, input2: TensorLike) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)
