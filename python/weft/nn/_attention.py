"""Attention layers. A sequence has the shape (batch, length, features), or (length, features)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import Parameter, Tensor
from ._configured import Configured
from ._layer import check_batch_first
from ._layers import Linear

if TYPE_CHECKING:
    from .._types import DTypeLike, TensorLike


class MultiheadAttention(Configured):
    """Projects queries, keys and values, attends with each head, and projects the result."""

    embed_dim: int
    num_heads: int
    dropout: float
    in_proj_weight: Parameter | None
    in_proj_bias: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_batch_first(self, batch_first)
        super().__init__(embed_dim=embed_dim, num_heads=num_heads, dropout=dropout)
        out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        widths = (embed_dim if kdim is None else kdim, embed_dim if vdim is None else vdim)
        _core.add_projections(
            self._handle, out_proj._handle, embed_dim, num_heads, dropout, bias, *widths, device, dtype
        )
        vars(self).update(self._handle.own_variables())
        for name in ("in_proj_weight", "in_proj_bias"):
            vars(self).setdefault(name)
        self.out_proj = out_proj

    def forward(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike | None = None,
        need_weights: bool = True,
        attn_mask: TensorLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the weights if needed. A bool mask is true where attention is not allowed."""
        options = (key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal)
        heads, *weights = _core.attend(
            self._handle, (query, key, value), self.num_heads, self.dropout, *options
        )
        return self.out_proj(heads), weights[0] if weights else None

    def _members_changed(self) -> None:
        self._synced()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._synced()
