"""Pooling."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..._core import Tensor, ops
from ..._derivatives import custom_gradient
from ...nn import functional as F
from ._table import on_axis, rules


def _each(sizes: list[int], rank: int) -> list[int]:
    return sizes * rank if len(sizes) == 1 else sizes


def _first_maxima(x: Tensor, windows: list[Any]) -> Tensor:
    """Where each window's maximum is, in the flattened spatial axes.

    For each of those axes, `windows` has a row of positions for each result. -1 fills a row up.
    """
    rank = len(windows)
    places, is_inside = np.zeros((), np.int64), np.ones((), bool)
    for axis, (rows, size) in enumerate(zip(windows, x.shape[-rank:], strict=True)):
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = rows.shape
        places, is_inside = places * size + rows.reshape(shape), is_inside & (rows.reshape(shape) >= 0)
    places = np.where(is_inside, places, -1).reshape(*places.shape[:rank], -1)
    # A place outside repeats the first one inside, which wins a tie anyway.
    first = np.take_along_axis(places, np.argmax(places >= 0, -1, keepdims=True), -1)
    table = ops.astype(np.where(places >= 0, places, first), np.int64)
    flat = ops.reshape(x, (*x.shape[:-rank], math.prod(x.shape[-rank:])))
    values = ops.take(flat, table, -1)
    winners = ops.argmax(values, -1, keepdims=True)
    return ops.take_along_axis(ops.broadcast_to(table, values.shape), winners, -1)[..., 0]


def _max_pool(rank: int, x: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> Any:
    sizes = (_each(each, rank) for each in (kernel, stride or kernel, padding, dilation))
    return getattr(F, f"max_pool{rank}d")(x, *sizes, ceil)


def _max_pool_with_indices(
    rank: int, x: Tensor, kernel: Any, stride: Any, *rest: Any
) -> tuple[Tensor, Tensor]:
    pooled = _max_pool(rank, x, kernel, stride, *rest)
    sizes = (_each(each, rank) for each in (kernel, stride or kernel, *rest[:2]))
    windows = []
    for size, count, k, step, pad, gap in zip(x.shape[-rank:], pooled.shape[-rank:], *sizes, strict=True):
        rows = np.arange(count)[:, None] * step - pad + np.arange(k) * gap
        windows.append(np.where((rows >= 0) & (rows < size), rows, -1))
    return pooled, _first_maxima(x, windows)


def _adaptive_max_pool(rank: int, x: Tensor, counts: list[int]) -> tuple[Tensor, Tensor]:
    windows = []
    for size, count in zip(x.shape[-rank:], _each(counts, rank), strict=True):
        starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
        rows = starts[:, None] + np.arange(max(ends - starts))
        windows.append(np.where(rows < ends[:, None], rows, -1))
    return getattr(F, f"adaptive_max_pool{rank}d")(x, _each(counts, rank)), _first_maxima(x, windows)


def _avg_pool(rank: int, x: Tensor, kernel: Any, stride: Any, padding: Any, *rest: Any) -> Any:
    ceil, counts_padding, divisor = (*rest, None)[:3]
    sizes = [_each(each, rank) for each in (kernel, stride or kernel, padding)]
    means = getattr(F, f"avg_pool{rank}d")(x, *sizes, ceil, counts_padding or divisor is not None)
    if divisor is None:
        return means
    for axis, k, step, pad in zip(range(-rank, 0), *sizes, strict=True):
        lengths = ops.minimum(x.shape[axis] + 2 * pad - ops.arange(means.shape[axis]) * step, k)
        means = means * on_axis(lengths, axis, means.ndim)
    return means / divisor


def _adaptive_avg_pool(rank: int, x: Tensor, counts: list[int]) -> Any:
    return getattr(F, f"adaptive_avg_pool{rank}d")(x, _each(counts, rank))


def _unpool(rank: int, x: Tensor, places: Tensor, size: list[int], *_: Any) -> Tensor:
    """Where windows overlap, each one that names a place gets its whole gradient, as in PyTorch."""
    planes = math.prod(x.shape[:-rank])
    rows, places = ops.arange(planes)[:, None], ops.reshape(places, (planes, math.prod(x.shape[-rank:])))
    spread = custom_gradient(
        lambda x, places: ops.zeros((planes, math.prod(size)), dtype=x.dtype).at[rows, places].set(x),
        lambda given, _, cotangent: (ops.take_along_axis(cotangent, given[1], 1), None),
    )
    return ops.reshape(spread(ops.reshape(x, places.shape), places), (*x.shape[:-rank], *size))


for _rank in (1, 2, 3):
    rules(
        {
            f"max_pool{_rank}d": partial(_max_pool, _rank),
            f"max_pool{_rank}d_with_indices": partial(_max_pool_with_indices, _rank),
            f"adaptive_max_pool{_rank}d": partial(_adaptive_max_pool, _rank),
            f"max_unpool{_rank}d": partial(_unpool, _rank),
            f"avg_pool{_rank}d": partial(_avg_pool, _rank),
            f"adaptive_avg_pool{_rank}d _adaptive_avg_pool{_rank}d": partial(_adaptive_avg_pool, _rank),
        }
    )
