"""Sliding blocks, bilinear forms, weight norm, alpha dropout and the CTC loss."""

from __future__ import annotations

from typing import Any

from ..._core import Tensor, ops
from ...nn import functional as F
from ._table import on_axis, rule, rules

rules(
    {
        "im2col": F.unfold,
        "col2im": F.fold,
        "bilinear": F.bilinear,
        "alpha_dropout": F.alpha_dropout,
        "_weight_norm": lambda v, g, dim: F.weight_norm(v, g, None if g.ndim == 0 else dim),
    }
)


@rule("weft.ctc_loss")
def _ctc_loss(x: Tensor, targets: Tensor, steps: Tensor, lengths: Tensor, *options: Any) -> Tensor:
    blank, reduction, zero_infinity = options
    losses = F.ctc_loss(x, targets, steps, lengths, blank, "none", zero_infinity)
    # PyTorch's gradient also has that of the total probability, which is 0 behind a log_softmax.
    is_used = (on_axis(ops.arange(len(x)), 0, x.ndim - 1) < steps) & (losses != 0)
    total = ops.sum(ops.where(is_used, ops.sum(ops.exp(x), -1), 0), 0)
    losses += total - ops.stop_gradient(total)
    if reduction == 0:
        return losses
    return ops.sum(losses) if reduction == 2 else ops.mean(losses / ops.maximum(lengths, 1))
