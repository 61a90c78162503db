"""Resizing, and sampling at given points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._core import DType, Tensor, ops
from ...nn import functional as F
from ._table import result_shape, rule, rules


def _triangle(distance: Any) -> Any:
    return np.maximum(0, 1 - distance)


def _cubic(a: float, distance: Any, where: Callable[..., Any] = np.where) -> Any:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return where(distance < 1, near, where(distance < 2, far, 0))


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


def _brought_inside(place: Tensor, size: int, padding: int, corners: bool) -> Tensor:
    """The padding is zeros, the border or a reflection."""
    if padding == 2:
        low, span = (0, size - 1) if corners else (-0.5, size)
        place = low + span - abs(abs(place - low) % (2 * span) - span) if span else place * 0
    return ops.where(place <= 0, 0, ops.where(place >= size - 1, size - 1, place)) if padding else place


def _taps(point: Tensor, size: int, mode: int, padding: int, corners: bool) -> list[tuple[Tensor, Any]]:
    """The places along one axis that a point reads, with their weights: linear, nearest or cubic."""
    place = (point + 1) / 2 * (size - 1) if corners else ((point + 1) * size - 1) / 2
    if mode != 2:
        place = _brought_inside(place, size, padding, corners)
    if mode == 1:
        return [(ops.round(place), 1)]
    below = ops.floor(place)
    part = place - below
    if mode == 0:
        return [(below, 1 - part), (below + 1, part)]
    distances = {-1: 1 + part, 0: part, 1: 1 - part, 2: 2 - part}
    return [
        (_brought_inside(below + step, size, padding, corners), _cubic(-0.75, distance, ops.where))
        for step, distance in distances.items()
    ]


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sample(x: Tensor, grid: Tensor, *options: Any) -> Tensor:
    sizes, rows = x.shape[2:], ops.reshape(ops.arange(len(x)), (-1, *[1] * (x.ndim - 2)))
    axes = [_taps(grid[..., -1 - axis], size, *options) for axis, size in enumerate(sizes)]
    x, terms = ops.moveaxis(x, 1, -1), []
    for taps in itertools.product(*axes):
        places = [ops.astype(place, DType.int64) for place, _ in taps]
        kept = [ops.clip(place, 0, size - 1) for place, size in zip(places, sizes, strict=True)]
        is_inside = ops.all(ops.stack(places) == ops.stack(kept), 0)
        weight = math.prod((weight for _, weight in taps), start=ops.ones(is_inside.shape, dtype=grid.dtype))
        terms.append(ops.where(is_inside[..., None], x[(rows, *kept)], 0) * weight[..., None])
    return ops.moveaxis(sum(terms[1:], terms[0]), -1, 1)
