"""Sliding blocks, bilinear forms, weight norm, alpha dropout and the CTC loss."""

from __future__ import annotations

from typing import Any

from ..._convert import asarray
from ..._core import Tensor, ops
from ...nn import functional as F
from ._table import rule, rules

rules(
    {
        "im2col": F.unfold,
        "col2im": F.fold,
        "bilinear": F.bilinear,
        "alpha_dropout": F.alpha_dropout,
        "_weight_norm": lambda v, g, dim: F.weight_norm(v, g, None if g.ndim == 0 else dim),
    }
)


@rule("ctc_loss.IntList ctc_loss.Tensor")
def _ctc(log_probs: Tensor, targets: Tensor, durations: Any, lengths: Any, *rest: Any) -> Tensor:
    blank, reduction, zero_infinity = rest
    losses = F.ctc_loss(log_probs, targets, durations, lengths, blank, "none")
    # PyTorch's gradient has a further term, which a log-softmax before it cancels.
    totals = ops.sum(ops.exp(log_probs), -1)
    is_used = ops.reshape(ops.arange(len(totals)), (-1, *[1] * losses.ndim)) < ops.reshape(
        asarray(durations), losses.shape
    )
    losses += ops.sum(ops.where(is_used, totals - ops.stop_gradient(totals), 0), 0)
    if zero_infinity:
        losses = ops.where(ops.isinf(losses), 0, losses)
    if reduction == 1:
        return ops.mean(losses / ops.maximum(ops.reshape(asarray(lengths), losses.shape), 1))
    return ops.sum(losses) if reduction else losses
