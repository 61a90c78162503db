"""Gathers and scatters."""

from __future__ import annotations

import math
from typing import Any

from ..._core import DType, Tensor, ops
from ..._derivatives import custom_gradient
from ._table import along, is_complex, is_floating, on_axis, rule, with_axis


def _subscripts(indices: list[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


@rule("index _unsafe_index")
def _index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return x[_subscripts(indices)]


@rule("index_select")
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return ops.take(with_axis(x), with_axis(index), dim) if x.ndim else x


def _ranks(mask: Tensor, count: int) -> Tensor:
    """For each true element, how many come before it."""
    running = ops.cumulative_sum(ops.astype(ops.reshape(mask, (mask.size,)), DType.int64))
    return ops.reshape(ops.clip(running - 1, 0, count - 1), mask.shape)


@rule("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if source.size == 0:
        return x
    x, mask = ops.broadcast_arrays(x, mask)
    return ops.where(mask, ops.take(ops.reshape(source, (-1,)), _ranks(mask, source.size), 0), x)


def _put_by_mask(x: Tensor, first: int, mask: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    """The mask covers the axes from `first`. No shape here depends on how much it selects."""
    rest = x.ndim - first - mask.ndim
    rank = first + 1 + rest
    values = ops.reshape(values, ((1,) * rank + values.shape)[-rank:])
    if (count := values.shape[first]) > 1:
        values = ops.take(values, _ranks(mask, count), first)
    elif count == 1:
        values = ops.reshape(values, (*values.shape[:first], *[1] * mask.ndim, *values.shape[first + 1 :]))
    else:
        return x
    return ops.where(ops.reshape(mask, mask.shape + (1,) * rest), x + values if accumulate else values, x)


@rule("index_put _unsafe_index_put")
def _index_put(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool) -> Tensor:
    values = ops.astype(values, x.dtype)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and given[0][1].dtype == DType.bool:
        return _put_by_mask(x, *given[0], values, accumulate)
    places = x.at[_subscripts(indices)]
    return places.add(values) if accumulate else places.set(values)


def _repeated_axes(result: Any, x: Any, dim: int, index: Any, *_: Any) -> dict[str, Any]:
    """Those along which the index is only expanded, as graph networks and relative positions pass it."""
    same = [axis for axis, stride in enumerate(index.stride()) if isinstance(stride, int) and stride == 0]
    return {"repeated": [axis for axis in same if axis != dim % max(1, index.ndim)]}


def _places(x: Tensor, dim: int, index: Tensor, repeated: list[int]) -> tuple[Any, ...]:
    """The subscripts that `scatter` means. Repeated axes at either end become slices, so that a sum by index
    sorts no copies."""
    own = [axis for axis in range(x.ndim) if axis not in repeated]
    kept = range(own[0], own[-1] + 1)
    picked = index[tuple(slice(None) if axis in kept else 0 for axis in range(x.ndim))]

    def subscript(axis: int, size: int) -> Any:
        if axis not in kept:
            return slice(size)
        return picked if axis == dim % x.ndim else on_axis(ops.arange(size), axis - own[0], len(kept))

    return tuple(subscript(axis, size) for axis, size in enumerate(index.shape))


@rule("gather", facts=_repeated_axes)
def _gather(x: Tensor, dim: int, index: Tensor, *, repeated: list[int], sparse_grad: bool = False) -> Tensor:
    if index.size == 0:
        return ops.zeros(index.shape, dtype=x.dtype)
    x, places = with_axis(x), with_axis(index)
    x = x[tuple(slice(None if axis == dim % x.ndim else size) for axis, size in enumerate(places.shape))]
    places = places[tuple(slice(1 if axis in repeated else None) for axis in range(x.ndim))]
    return ops.reshape(ops.take_along_axis(x, places, dim), index.shape)


def _extreme(x: Tensor, places: tuple[Any, ...], source: Tensor, is_max: bool) -> Tensor:
    """Ties share the gradient, where weft's own gives it to the first."""

    def forward(x: Tensor, source: Tensor, _: Any) -> Tensor:
        return x.at[places].max(source) if is_max else x.at[places].min(source)

    def backward(inputs: Any, result: Tensor, cotangent: Tensor) -> Any:
        x, source, places = inputs
        kept, won = x == result, source == result[places]
        share = cotangent / ops.astype(kept, x.dtype).at[places].add(ops.astype(won, x.dtype))
        return ops.where(kept, share, 0), ops.where(won, share[places], 0), None

    return (custom_gradient(forward, backward) if is_floating(x) or is_complex(x) else forward)(
        x, source, places
    )


def _product(x: Tensor, places: tuple[Any, ...], source: Tensor) -> Tensor:
    """weft has no scattered product, so each place looks at the whole source."""
    numbers = ops.arange(x.size)
    targets = ops.reshape(ops.reshape(numbers, x.shape)[places], (-1,))
    factors = ops.where(numbers[:, None] == targets, ops.reshape(source, (-1,)), 1)
    return x * ops.reshape(ops.prod(factors, -1), x.shape)


def _reduce_into(x: Tensor, places: tuple[Any, ...], source: Tensor, how: str, include_self: bool) -> Tensor:
    counts = (
        ops.zeros(x.shape, dtype=DType.int32).at[places].add(1) if how == "mean" or not include_self else 0
    )
    start = x
    if not include_self:
        most = math.inf if is_floating(x) else ops.iinfo(x.dtype).max
        least = -math.inf if is_floating(x) else ops.iinfo(x.dtype).min
        start = ops.where(counts > 0, {"prod": 1, "amax": least, "amin": most}.get(how, 0), x)
    if how in ("amax", "amin"):
        return _extreme(start, places, source, how == "amax")
    if how in ("prod", "multiply"):
        return _product(start, places, source)
    total = start.at[places].add(source)
    if how != "mean":
        return total
    counts = ops.astype(ops.maximum(counts + int(include_self), 1), x.dtype)
    return total / counts if is_floating(x) or is_complex(x) else total // counts


@rule(
    "scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two", facts=_repeated_axes
)
def _scatter(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    reduce: str | None = None,
    *,
    repeated: list[int],
    include_self: bool = True,
) -> Tensor:
    if index.size == 0:
        return x
    shape, x, index = x.shape, with_axis(x), with_axis(index)
    source = ops.astype(source, x.dtype)
    source = source[tuple(map(slice, index.shape))] if source.ndim else ops.broadcast_to(source, index.shape)
    places = _places(x, dim, index, repeated)
    if reduce is None:
        return ops.reshape(x.at[places].set(source), shape)
    return ops.reshape(_reduce_into(x, places, source, reduce, include_self), shape)


@rule("scatter_add", facts=_repeated_axes)
def _scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, repeated: list[int]) -> Tensor:
    source = ops.astype(source, ops.result_type(x, source))
    return _scatter(ops.astype(x, source.dtype), dim, index, source, "sum", repeated=repeated)


@rule("index_reduce")
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    places = along(with_axis(x), dim, with_axis(index))
    return ops.reshape(_reduce_into(with_axis(x), places, with_axis(source), reduce, include_self), x.shape)


@rule("index_add")
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    return _index_reduce(x, dim, index, ops.astype(source if alpha == 1 else source * alpha, x.dtype), "sum")


@rule("put")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    flat, places, values = (ops.reshape(each, (each.size,)) for each in (x, index, source))
    return ops.reshape(_index_put(flat, [places], values, accumulate), x.shape)


@rule("nonzero_static")
def _nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    is_set = ops.reshape(x != 0, (x.size,))
    ranks = ops.where(is_set, ops.minimum(_ranks(is_set, x.size), size), size)
    found = ops.full((size + 1,), -1).at[ranks].set(ops.arange(x.size))[:size, None]
    strides = ops.astype([max(1, math.prod(x.shape[axis + 1 :])) for axis in range(x.ndim)], DType.int64)
    return ops.where(found < 0, fill_value, found // strides % ops.astype(list(x.shape), DType.int64))


@rule("histc")
def _histogram(x: Tensor, bins: int, low: Any, high: Any) -> Tensor:
    x = ops.reshape(ops.stop_gradient(x), (x.size,))
    if low == high and x.size:
        low, high = ops.min(x), ops.max(x)
    widening = ops.where(low == high, 1, 0)
    low, high = low - widening, high + widening
    places = ops.clip(ops.astype((x - low) * bins / (high - low), DType.int64), 0, bins - 1)
    return (
        ops.zeros((bins,), dtype=DType.int32)
        .at[places]
        .add(ops.astype((x >= low) & (x <= high), DType.int32))
    )
