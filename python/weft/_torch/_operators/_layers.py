"""Norms, dropout, embeddings, recurrence and losses, which weft has kernels or better gradients for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ... import random
from ..._core import DType, Tensor, ops
from ..._derivatives import custom_gradient
from ..._loops import scan
from ...nn import functional as F
from ._indexing import _reduce_into
from ._table import rule, rules

_REDUCTIONS = ("none", "mean", "sum")

rules(
    {
        "layer_norm": lambda x, shape, weight, bias, eps, _: F.layer_norm(x, shape, weight, bias, eps),
        "rms_norm": F.rms_norm,
        "group_norm": lambda x, groups, weight, bias, eps, _: F.group_norm(x, groups, weight, bias, eps),
        "cross_entropy_loss": lambda x, target, weight, how, ignored, smoothing: F.cross_entropy(
            x, target, weight, reduction=_REDUCTIONS[how], ignore_index=ignored, label_smoothing=smoothing
        ),
        "nll_loss nll_loss_nd nll_loss2d": lambda x, target, weight, how, ignored: F.nll_loss(
            x, target, weight, reduction=_REDUCTIONS[how], ignore_index=ignored
        ),
        "mse_loss": lambda x, target, how: F.mse_loss(
            *ops.broadcast_arrays(x, target), reduction=_REDUCTIONS[how]
        ),
        "binary_cross_entropy": lambda x, target, weight, how: F.binary_cross_entropy(
            x, target, weight, reduction=_REDUCTIONS[how]
        ),
        "binary_cross_entropy_with_logits": lambda x, target, weight, positive, how: (
            F.binary_cross_entropy_with_logits(
                x, target, weight, pos_weight=positive, reduction=_REDUCTIONS[how]
            )
        ),
    },
    operands="floats",
)


def _running(first: int, x: Tensor, mean: Tensor, variance: Tensor, momentum: float) -> list[Tensor]:
    """The statistics are taken over the axes from `first` on, apart from the channels."""
    x = ops.astype(ops.stop_gradient(x), mean.dtype)
    axes = tuple(axis for axis in range(first, x.ndim) if axis != 1)
    news = ops.mean(x, axes, keepdims=True), ops.var(x, axes, correction=1, keepdims=True)
    pairs = zip((mean, variance), news, strict=True)
    return [old + momentum * (ops.reshape(ops.mean(new, 0), old.shape) - old) for old, new in pairs]


def _norm(normalise: Callable[..., Tensor], x: Tensor, weight: Any, bias: Any, *rest: Any) -> Tensor:
    mean, variance, is_training, momentum, eps, _ = rest
    return normalise(x, mean, variance, weight, bias, is_training, momentum, eps)


rule("batch_norm", statistics=partial(_running, 0))(partial(_norm, F.batch_norm))
rule("instance_norm", statistics=partial(_running, 2))(partial(_norm, F.instance_norm))
rule("dropout")(F.dropout)


@rule("native_dropout")
def _dropout_with_mask(x: Tensor, p: float, training: bool | None) -> tuple[Tensor, Tensor]:
    if training is False:
        return x, ops.ones(x.shape, dtype=DType.bool)
    is_kept = random.uniform(x.shape) >= p
    return ops.where(is_kept, x * (1 / (1 - p) if p < 1 else 0), 0), is_kept


@rule("embedding")
def _embedding(weight: Tensor, ids: Tensor, padding: int, by_frequency: bool, sparse: bool = False) -> Tensor:
    rows = F.embedding(ids, weight, None if padding < 0 else padding)
    if not by_frequency:
        return rows
    counts = ops.zeros(weight.shape[:1], dtype=weight.dtype).at[ids].add(1)[ids][..., None]
    divided = custom_gradient(lambda rows, _: rows, lambda given, _, cotangent: (cotangent / given[1], None))
    return divided(rows, counts)


@rule("embedding_bag.padding_idx embedding_bag _embedding_bag _embedding_bag_forward_only")
def _embedding_bag(weight: Tensor, ids: Tensor, starts: Tensor, *rest: Any) -> tuple[Tensor | None, ...]:
    """The results after the first serve only PyTorch's own gradient."""
    by_frequency, mode, _, factors, has_last_end = rest[:5]
    padding = rest[5] if len(rest) > 5 else None
    count = len(starts) - has_last_end
    rows = _embedding(weight, ids, -1, by_frequency)
    bags = ops.searchsorted(starts, ops.arange(len(ids), dtype=starts.dtype), side="right") - 1
    if padding is not None and padding >= 0:
        bags = ops.where(ids == padding, count, bags)
    empty = ops.zeros((count + 1, weight.shape[1]), dtype=weight.dtype)
    if mode == 2:  # of equal rows, the first takes the gradient
        is_used = ops.zeros((count + 1, 1), dtype=DType.int32).at[bags].add(1) > 0
        reduced = ops.where(is_used, (empty - float("inf")).at[bags].max(rows), 0)
    else:
        rows = rows if factors is None else rows * factors[:, None]
        reduced = _reduce_into(empty, (bags,), rows, ("sum", "mean")[mode], mode == 0)
    return reduced[:count], None, None, None


State = tuple[Tensor, ...]


def _lstm_cell(given: Tensor, recurrent: Tensor, state: State) -> State:
    enter, forget, candidate, leave = ops.split(given + recurrent, 4, -1)
    cell = F.sigmoid(forget) * state[1] + F.sigmoid(enter) * ops.tanh(candidate)
    return F.sigmoid(leave) * ops.tanh(cell), cell


def _gru_cell(given: Tensor, recurrent: Tensor, state: State) -> State:
    (reset, update, new), (r, u, n) = ops.split(given, 3, -1), ops.split(recurrent, 3, -1)
    candidate = ops.tanh(new + F.sigmoid(reset + r) * n)
    return (candidate + F.sigmoid(update + u) * (state[0] - candidate),)


def _one_direction(
    cell: Callable[..., State], x: Tensor, start: State, weights: list[Tensor], has_bias: bool, reverse: bool
) -> tuple[State, Tensor]:
    input_bias, state_bias = weights[2:4] if has_bias else (None, None)

    def step(state: State, given: Tensor) -> tuple[State, Tensor]:
        hidden, *rest = cell(given, F.linear(state[0], weights[1], state_bias), state)
        if len(weights) % 2:  # an LSTM's projection
            hidden = F.linear(hidden, weights[-1])
        state = tuple(ops.astype(each, start[0].dtype) for each in (hidden, *rest))
        return state, state[0]

    return scan(step, start, F.linear(x, weights[0], input_bias), reverse=reverse)


_CELLS: dict[str, Callable[..., State]] = {
    "lstm": _lstm_cell,
    "gru": _gru_cell,
    "rnn_tanh": lambda given, recurrent, _: (ops.tanh(given + recurrent),),
    "rnn_relu": lambda given, recurrent, _: (F.relu(given + recurrent),),
}


@rule("weft.recurrent")
def _recurrent(x: Tensor, starts: list[Tensor], weights: list[Tensor], cell: str, *rest: Any) -> State:
    has_bias, layers, dropout, training, is_bidirectional, batch_first = rest
    directions = 1 + is_bidirectional
    each = len(weights) // (layers * directions)
    x, lasts = ops.moveaxis(x, int(batch_first), 0), []
    for layer in range(layers):
        x, outputs = F.dropout(x, dropout, training and layer > 0), []
        for at in range(layer * directions, (layer + 1) * directions):
            start, own = tuple(state[at] for state in starts), weights[at * each : (at + 1) * each]
            last, output = _one_direction(_CELLS[cell], x, start, own, has_bias, at % directions == 1)
            lasts.append(last)
            outputs.append(output)
        x = ops.concat(outputs, -1)
    return ops.moveaxis(x, 0, int(batch_first)), *(ops.stack(parts) for parts in zip(*lasts, strict=True))
