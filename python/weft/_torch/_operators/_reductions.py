"""Reductions, running totals, sorting and distances."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._core import DType, Tensor, ops
from ..._loops import associative_scan
from ...nn import functional as F
from ._table import along, is_complex, is_floating, on_axis, rule, rules, with_axis


def _axes(x: Tensor, dims: int | list[int] | None) -> tuple[int, ...] | None:
    """No axes mean all of them."""
    if x.ndim == 0 or dims is None:
        return None
    return (dims,) if isinstance(dims, int) else tuple(dims) or None


def _typed(x: Tensor, dtype: DType | None) -> Tensor:
    return x if dtype is None else ops.astype(x, dtype)


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dims=None, keepdim=False, *, dtype=None: reduce(
        _typed(x, dtype), _axes(x, dims), keepdims=keepdim
    )


def _logical(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dims=None, keepdim=False: reduce(
        ops.astype(x, DType.bool), () if dims == [] else _axes(x, dims), keepdims=keepdim
    )


def _position(find: Callable[..., Tensor], x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return find(x, dim if x.ndim else None, keepdims=keepdim)


def _picked(x: Tensor, positions: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The gradient goes to the one element at each position."""
    if x.ndim == 0:
        return x, ops.reshape(positions, ())
    values = ops.take_along_axis(x, positions, dim)
    return (values, positions) if keepdim else (ops.squeeze(values, dim), ops.squeeze(positions, dim))


def _extreme(find: Callable[..., Tensor], x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    return _picked(x, find(with_axis(x), dim, keepdims=True), dim, keepdim)


def _variance(x: Tensor, dims: Any, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    return ops.var(x, _axes(x, dims), correction=1 if correction is None else correction, keepdims=keepdim)


def _root(x: Tensor, degree: float = 2) -> Tensor:
    """Its slope at 0 is 0, as for PyTorch's norms and deviations."""
    if degree != 2:
        return ops.where(x == 0, 0, x ** (1 / degree))
    # A root that cannot be steep spares the backward pass from following what each gradient reaches.
    least_positive = 2.0**-1074 if x.dtype == DType.float64 else 2.0**-149
    return ops.where(x == 0, 0, ops.sqrt(ops.maximum(x, least_positive)))


@rule("linalg_vector_norm")
def _norm(x: Tensor, p: float, dims: Any, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    x, axes = _typed(x, dtype), _axes(x, dims)
    if is_complex(x):
        x = abs(x)
    if x.dtype in (DType.float16, DType.bfloat16):
        x = ops.astype(x, DType.float32)
    if p == 0:
        return ops.astype(ops.count_nonzero(x, axes, keepdims=keepdim), x.dtype)
    if math.isinf(p):
        return (ops.max if p > 0 else ops.min)(abs(x), axes, keepdims=keepdim)
    if p == 1:
        return ops.sum(abs(x), axes, keepdims=keepdim)
    powers = x * x if p == 2 else ops.where(x == 0, 0 if p > 0 else math.inf, abs(x) ** p)
    return _root(ops.sum(powers, axes, keepdims=keepdim), p)


@rule("_pdist_forward")
def _pairwise_distances(x: Tensor, p: float) -> Tensor:
    first = [i for i in range(len(x)) for _ in range(i + 1, len(x))]
    second = [j for i in range(len(x)) for j in range(i + 1, len(x))]
    return _norm(x[first] - x[second], p, -1) if first else ops.zeros((0,), dtype=x.dtype)


def _along_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dim, dtype=None: ops.reshape(function(with_axis(_typed(x, dtype)), axis=dim), x.shape)


def _safe_softmax(x: Tensor, axis: int) -> Tensor:
    is_masked = ops.all(x == -math.inf, axis, keepdims=True)
    return ops.where(is_masked, 0, F.softmax(ops.where(is_masked, 0, x), axis))


@rule("sort sort.stable")
def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    return _picked(x, ops.argsort(with_axis(x), dim, descending=descending), dim, True)


def _in_order(x: Tensor, ranks: slice, dim: int, keepdim: bool, descending: bool = False) -> Any:
    order = ops.argsort(with_axis(x), dim, descending=descending)
    return _picked(x, order[along(order, dim, ranks)], dim, keepdim)


@rule("median.dim")
def _median(x: Tensor, dim: int, keepdim: bool) -> Any:
    rows = with_axis(x)
    middle = (rows.shape[dim] - 1) // 2
    positions = ops.argsort(rows, dim)[along(rows, dim, slice(middle, middle + 1))]
    has_nan = ops.any(ops.isnan(rows), dim, keepdims=True)
    return _picked(x, ops.where(has_nan, ops.argmax(rows, dim, keepdims=True), positions), dim, keepdim)


def _running_extreme(is_beaten: Callable[..., Tensor], x: Tensor, dim: int) -> Any:
    """The last of equal ones wins."""

    def better(earlier: tuple[Tensor, ...], later: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        keeps = (is_beaten(later[0], earlier[0]) | ops.isnan(earlier[0])) & ~ops.isnan(later[0])
        return tuple(ops.where(keeps, *each) for each in zip(earlier, later, strict=True))

    rows = ops.stop_gradient(with_axis(x))
    places = ops.broadcast_to(
        on_axis(ops.arange(rows.shape[dim], dtype=DType.int32), dim, rows.ndim), rows.shape
    )
    best = associative_scan(better, (rows, places), axis=dim)[1]
    return _picked(x, ops.astype(best, DType.int64), dim, True)


@rule("searchsorted")
def _searchsorted(
    ends: Tensor, x: Any, *, out_int32: bool = False, right: bool = False, side: str | None = None
) -> Tensor:
    right = right or side == "right"
    if ends.ndim == 1:
        return ops.searchsorted(ends, x, side="right" if right else "left")
    ends, x = ends[..., None, :], x[..., None]
    return ops.count_nonzero(~(ends > x) if right else ~(ends >= x), -1)


rules(
    {
        "sum sum.dim_IntList": _reduction(ops.sum),
        "prod prod.dim_int": _reduction(ops.prod),
        "mean mean.dim": _reduction(ops.mean),
        "amax max.default": _reduction(ops.max),
        "amin min.default": _reduction(ops.min),
        "logsumexp": _reduction(ops.logsumexp),
        "any any.dim any.dims": _logical(ops.any),
        "all all.dim all.dims": _logical(ops.all),
        "argmax": partial(_position, ops.argmax),
        "argmin": partial(_position, ops.argmin),
        "max.dim": partial(_extreme, ops.argmax),
        "min.dim": partial(_extreme, ops.argmin),
        "var.correction": _variance,
        "std.correction": lambda x, dims, **options: _root(_variance(x, dims, **options)),
        "var_mean.correction": lambda x, dims, correction=None, keepdim=False: (
            _variance(x, dims, correction=correction, keepdim=keepdim),
            ops.mean(x, _axes(x, dims), keepdims=keepdim),
        ),
        "cumsum": _along_axis(ops.cumulative_sum),
        "cumprod": _along_axis(ops.cumulative_prod),
        "logcumsumexp": _along_axis(lambda x, axis: associative_scan(ops.logaddexp, x, axis=axis)),
        "cummax": partial(_running_extreme, ops.less),
        "cummin": partial(_running_extreme, ops.greater),
        "softmax.int": _along_axis(F.softmax),
        "log_softmax.int": _along_axis(F.log_softmax),
        "_safe_softmax": _along_axis(_safe_softmax),
        "topk": lambda x, k, dim, largest, ordered: _in_order(x, slice(k), dim, True, largest),
        "kthvalue": lambda x, k, dim, keepdim: _in_order(x, slice(k - 1, k), dim, keepdim),
        "median.default": lambda x: _median(ops.reshape(x, (x.size,)), 0, False)[0],
        "bucketize": lambda x, ends, out_int32=False, right=False: _searchsorted(ends, x, right=right),
        "cdist _cdist_forward": lambda a, b, p, mode: _norm(a[..., :, None, :] - b[..., None, :, :], p, -1),
        "nansum": _reduction(
            lambda x, axes, keepdims: ops.sum(
                ops.where(ops.isnan(x), 0, x) if is_floating(x) or is_complex(x) else x,
                axes,
                keepdims=keepdims,
            )
        ),
    }
)
rules(
    {
        "_softmax": lambda x, dim, half_to_float: _along_axis(F.softmax)(x, dim),
        "_log_softmax": lambda x, dim, half_to_float: _along_axis(F.log_softmax)(x, dim),
    },
    operands="result",
)
