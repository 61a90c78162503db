"""Resizing, and sampling at given points."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._core import Tensor, ops
from ...nn import functional as F
from ._table import result_shape, rule, rules


def _triangle(distance: Any) -> Any:
    return np.maximum(0, 1 - distance)


def _cubic(a: float, distance: Any) -> Any:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _step(size: int, count: int, corners: bool, factor: float | None) -> float:
    """The distance in the input between two results."""
    if corners:
        return (size - 1) / (count - 1) if count > 1 else 0
    return 1 / factor if factor else size / count


def _filtered(
    kernel: Callable[[Any], Any], reach: int, antialias: bool, x: Tensor, _: Any, *rest: Any, shape: list[int]
) -> Tensor:
    corners, factors = rest
    for axis, factor in zip(range(2, x.ndim), factors or [None] * (x.ndim - 2), strict=True):
        size, count = x.shape[axis], shape[axis]
        step = _step(size, count, corners, factor)
        centres = (
            np.arange(count) * step if corners and not antialias else (np.arange(count) + 0.5) * step - 0.5
        )
        width = max(1, step) if antialias else 1
        taps = int(np.ceil(reach * width))
        places = np.floor(centres).astype(np.int64)[:, None] + np.arange(1 - taps, taps + 1)
        weights = kernel(np.abs(places - centres[:, None]) / width)
        if antialias:  # leaves out what is beyond the edge, where the plain filter repeats the edge
            weights = np.where((places >= 0) & (places < size), weights, 0)
            weights /= weights.sum(1, keepdims=True)
        weights = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
        x = ops.sum(ops.take(x, places.clip(0, size - 1), axis) * ops.astype(weights, x.dtype), axis + 1)
    return x


def _interpolated(mode: str, x: Tensor, size: Any, *rest: Any) -> Tensor:
    *corners, factors = rest
    return F.interpolate(x, size, factors, mode, *corners)


rules(
    {
        "upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec": partial(
            _interpolated, "nearest"
        ),
        "upsample_linear1d.vec": partial(_interpolated, "linear"),
        "upsample_bilinear2d.vec": partial(_interpolated, "bilinear"),
        "upsample_trilinear3d.vec": partial(_interpolated, "trilinear"),
    }
)
rules(
    {
        "upsample_bicubic2d.vec": partial(_filtered, partial(_cubic, -0.75), 2, False),
        "_upsample_bicubic2d_aa.vec": partial(_filtered, partial(_cubic, -0.5), 2, True),
        "_upsample_bilinear2d_aa.vec": partial(_filtered, _triangle, 1, True),
    },
    facts=result_shape,
)


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return F.grid_sample(x, grid, modes[mode], paddings[padding], corners)
