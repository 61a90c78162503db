"""Operators that only rearrange elements, and how a write to a view reaches its base."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from ..._core import Tensor, ops
from ._table import INVERSE_VIEWS, along, on_axis, result_shape, rule, rules, with_axis


@rule(
    """view _unsafe_view reshape _reshape_alias view_as reshape_as flatten.using_ints unflatten.int unsqueeze
    squeeze squeeze.dim squeeze.dims prims.collapse_view prims.split_dim prims.squeeze""",
    facts=result_shape,
)
def _reshape(x: Tensor, *_: Any, shape: list[int]) -> Tensor:
    return ops.reshape(x, shape)


@rule("expand expand_as broadcast_to", facts=result_shape)
def _expand(x: Tensor, _: Any, *, shape: list[int], implicit: bool = False) -> Tensor:
    return ops.broadcast_to(x, shape)


@rule("prims.broadcast_in_dim")
def _broadcast_in_dim(x: Tensor, shape: list[int], axes: list[int]) -> Tensor:
    sizes = dict(zip(axes, x.shape, strict=True))
    return ops.broadcast_to(ops.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


@rule("transpose.int")
def _transpose(x: Tensor, a: int, b: int) -> Tensor:
    order = list(range(x.ndim))
    if order:
        order[a], order[b] = order[b], order[a]
    return ops.permute_dims(x, order)


@rule("t")
def _transpose_matrix(x: Tensor) -> Tensor:
    return _transpose(x, 0, -1)


@rule("permute prims.transpose")
def _permute(x: Tensor, dims: list[int]) -> Tensor:
    return ops.permute_dims(x, [dim % x.ndim for dim in dims])


@rule("slice")
def _slice(x: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    return x[along(x, dim, slice(start, end, step))]


@rule("slice_scatter")
def _slice_scatter(
    x: Tensor, source: Tensor, dim: int, start: int | None, end: int | None, step: int
) -> Tensor:
    source = ops.astype(source, x.dtype)
    first, last, _ = slice(start, end, step).indices(x.shape[dim])
    if step != 1:
        return x.at[along(x, dim, slice(first, last, step))].set(source)
    return _concat([_slice(x, dim, 0, first, 1), source, _slice(x, dim, max(first, last), None, 1)], dim)


@rule("select.int")
def _select(x: Tensor, dim: int, index: int) -> Tensor:
    return x[along(x, dim, index)]


@rule("select_scatter")
def _select_scatter(x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    is_chosen = on_axis(ops.arange(x.shape[dim]) == index % x.shape[dim], dim, x.ndim)
    return ops.where(is_chosen, ops.expand_dims(ops.astype(source, x.dtype), dim), x)


@rule("cat", operands="result")
def _concat(parts: list[Tensor], dim: int) -> Tensor:
    # An empty vector may stand beside tensors of any shape.
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]
    parts = [part for part in parts if part.size] or parts
    return parts[0] if len(parts) == 1 else ops.concat(parts, dim)


def _part_sizes(result: Any, x: Any, _: Any, dim: int) -> dict[str, Any]:
    return {"sizes": [part.shape[dim] for part in result]}


@rule("split split.sizes split_with_sizes unsafe_split chunk unsafe_chunk", facts=_part_sizes)
def _split(x: Tensor, _: Any, dim: int, *, sizes: list[int]) -> list[Tensor]:
    return [_slice(x, dim, *ends, 1) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@rule("diagonal")
def _diagonal(x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    x = ops.moveaxis(x, (rows, columns), (-2, -1))[..., max(0, -offset) :, max(0, offset) :]
    height, width = x.shape[-2:]
    return ops.reshape(x, (*x.shape[:-2], height * width))[..., :: width + 1][..., : min(height, width)]


@rule("unfold")
def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if x.ndim == 0:
        return with_axis(x)[:size]
    starts, dim = ops.arange(0, x.shape[dim] - size + 1, step), dim % x.ndim
    if size == step:  # patches, whose gradient then needs no sum by index
        shape = (*x.shape[:dim], starts.size, size, *x.shape[dim + 1 :])
        windows = ops.reshape(_slice(x, dim, 0, starts.size * size, 1), shape)
    else:
        windows = ops.take(x, starts[:, None] + ops.arange(size), dim)
    return ops.moveaxis(windows, dim + 1, -1)


@rule("as_strided")
def _as_strided(memory: Tensor, size: list[int], stride: list[int], offset: int) -> Tensor:
    """The lowering passes all of the base's elements, in the order of PyTorch's memory."""
    positions = ops.full(size, offset)
    for axis, (length, step) in enumerate(zip(size, stride, strict=True)):
        positions = positions + on_axis(ops.arange(length) * step, axis, len(size))
    return ops.take(ops.reshape(memory, (memory.size,)), positions, 0)


_PADDINGS = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _pad(x: Tensor, widths: list[int], mode: str, value: Any = 0) -> Tensor:
    """The widths start at the last axis, and a negative one crops."""
    pairs = [*zip(widths[::2], widths[1::2], strict=True), *[(0, 0)] * (x.ndim - len(widths) // 2)][::-1]
    if not any(widths):
        return x

    def cropped(x: Tensor) -> Tensor:
        ends = zip(pairs, x.shape, strict=True)
        return x[tuple(slice(max(0, -before), size + min(0, after)) for (before, after), size in ends)]

    grown = [(max(0, before), max(0, after)) for before, after in pairs]
    return ops.pad(cropped(x), grown, mode) if mode == "wrap" else cropped(ops.pad(x, grown, mode, value))


rules(
    {
        "alias clone contiguous lift_fresh lift_fresh_copy prims.view_of": lambda x: x,
        "detach": ops.stop_gradient,
        "unbind.int": lambda x, dim: ops.unstack(x, dim),
        "flip prims.rev": lambda x, dims: ops.flip(x, tuple(dims)) if x.ndim and dims else x,
        "repeat": lambda x, repeats: ops.tile(x, repeats),
        "repeat_interleave.self_int": lambda x, count, dim, output_size=None: ops.repeat(x, count, dim),
        "roll": lambda x, shifts, dims: (
            x if x.size <= 1 else ops.roll(x, shifts, dims) if dims else ops.roll(x, shifts[0])
        ),
        "tril": ops.tril,
        "triu": ops.triu,
        "pad": lambda x, widths, mode, value: _pad(x, widths, _PADDINGS[mode], value or 0),
        "constant_pad_nd": lambda x, widths, value: _pad(x, widths, "constant", value),
        "reflection_pad1d reflection_pad2d reflection_pad3d": lambda x, widths: _pad(x, widths, "reflect"),
        "replication_pad1d replication_pad2d replication_pad3d": lambda x, widths: _pad(x, widths, "edge"),
    }
)
rule("stack", operands="result")(ops.stack)


def written_back(base: Tensor, value: Tensor, view: Callable[..., Any], *args: Any, **kwargs: Any) -> Tensor:
    """The base, after `view(base, *args)` has become the value. `part` picks among several views."""
    part = kwargs.pop("part")
    if view in INVERSE_VIEWS:
        return INVERSE_VIEWS[view](value)
    if view is _slice:
        return _slice_scatter(base, value, *args)
    if view is _select:
        return _select_scatter(base, value, *args)
    if view is _split:
        start = sum(kwargs["sizes"][:part])
        return _slice_scatter(base, value, args[1], start, start + kwargs["sizes"][part], 1)
    if view in (_transpose, _transpose_matrix):
        return view(value, *args)
    if view is _permute:
        return ops.moveaxis(value, tuple(range(value.ndim)), tuple(args[0]))
    if view is _reshape:
        return ops.reshape(value, base.shape)
    positions = view(ops.reshape(ops.arange(base.size), base.shape), *args, **kwargs)
    positions = positions if part is None else positions[part]
    flat = ops.reshape(base, (base.size,))
    return ops.reshape(flat.at[positions].set(ops.astype(value, base.dtype)), base.shape)


@rule("diagonal_scatter")
def _diagonal_scatter(x: Tensor, source: Tensor, *where: int) -> Tensor:
    return written_back(x, source, _diagonal, *where, part=None)
