"""Convolution and transposed convolution. The batch axis N may be left out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._arguments import arguments
from .._core import Parameter
from ._layer import Layer

if TYPE_CHECKING:
    from .._types import DTypeLike, Ints


class _Conv(Layer):
    weight: Parameter
    bias: Parameter | None
    in_channels: int
    out_channels: int
    _variables = ("weight", "bias")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(**arguments(locals()))


class Conv1d(_Conv):
    """Convolution of (N, C, L). The padding may be "same" or "valid"."""


class Conv2d(_Conv):
    """Convolution of (N, C, H, W). The padding may be "same" or "valid"."""


class Conv3d(_Conv):
    """Convolution of (N, C, D, H, W). The padding may be "same" or "valid"."""


class _ConvTranspose(Layer):
    weight: Parameter
    bias: Parameter | None
    in_channels: int
    out_channels: int
    _variables = ("weight", "bias")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(**arguments(locals()))


class ConvTranspose1d(_ConvTranspose):
    """Transposed convolution of (N, C, L)."""


class ConvTranspose2d(_ConvTranspose):
    """Transposed convolution of (N, C, H, W)."""


class ConvTranspose3d(_ConvTranspose):
    """Transposed convolution of (N, C, D, H, W)."""
