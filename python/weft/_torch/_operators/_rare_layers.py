"""Sliding blocks, bilinear forms, weight norm and alpha dropout."""

from __future__ import annotations

from ...nn import functional as F
from ._table import rules

rules(
    {
        "im2col": F.unfold,
        "col2im": F.fold,
        "bilinear": F.bilinear,
        "alpha_dropout": F.alpha_dropout,
        "_weight_norm": lambda v, g, dim: F.weight_norm(v, g, None if g.ndim == 0 else dim),
    }
)
