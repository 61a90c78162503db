"""Layers that shrink or enlarge the spatial axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._arguments import arguments
from ._layer import Layer

if TYPE_CHECKING:
    from .._types import Ints


class _MaxPool(Layer):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class MaxPool1d(_MaxPool):
    """The maximum of each window of (N, C, L)."""


class MaxPool2d(_MaxPool):
    """The maximum of each window of (N, C, H, W)."""


class MaxPool3d(_MaxPool):
    """The maximum of each window of (N, C, D, H, W)."""


class _AvgPool(Layer):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(**arguments(locals()))


class AvgPool1d(_AvgPool):
    """The mean of each window of (N, C, L)."""


class AvgPool2d(_AvgPool):
    """The mean of each window of (N, C, H, W)."""


class AvgPool3d(_AvgPool):
    """The mean of each window of (N, C, D, H, W)."""


class _AdaptiveMaxPool(Layer):
    def __init__(self, output_size: Ints) -> None:
        super().__init__(**arguments(locals()))


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Max pooling of (N, C, L) to a given size."""


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Max pooling of (N, C, H, W) to a given size."""


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Max pooling of (N, C, D, H, W) to a given size."""


class _AdaptiveAvgPool(Layer):
    def __init__(self, output_size: Ints) -> None:
        super().__init__(**arguments(locals()))


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Average pooling of (N, C, L) to a given size."""


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Average pooling of (N, C, H, W) to a given size."""


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Average pooling of (N, C, D, H, W) to a given size."""


class Upsample(Layer):
    """Resizes the axes after (N, C). The mode is "nearest", "linear", "bilinear" or "trilinear"."""

    def __init__(
        self,
        size: Ints | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        super().__init__(**arguments(locals()))


class PixelShuffle(Layer):
    """From (..., C * r * r, H, W) to (..., C, H * r, W * r)."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__(**arguments(locals()))


class PixelUnshuffle(Layer):
    """From (..., C, H * r, W * r) to (..., C * r * r, H, W)."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__(**arguments(locals()))


class _LPPool(Layer):
    def __init__(
        self, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__(**arguments(locals()))


class LPPool1d(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of (N, C, L)."""


class LPPool2d(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of (N, C, H, W)."""


class LPPool3d(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of (N, C, D, H, W)."""


class Unfold(Layer):
    """The blocks of (N, C, H, W) as the columns of (N, C * kernel elements, blocks)."""

    def __init__(self, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> None:
        super().__init__(**arguments(locals()))


class Fold(Layer):
    """The way back from Unfold, in which blocks that overlap add up."""

    def __init__(
        self, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
    ) -> None:
        super().__init__(**arguments(locals()))
