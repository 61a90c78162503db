"""Attention layers. A sequence has the shape (batch, length, features), or (length, features)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _core
from .._convert import asarray
from .._core import Parameter, Tensor
from ._configured import Configured
from ._layer import check_batch_first
from ._layers import GELU, Dropout, LayerNorm, Linear, ReLU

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


class TransformerEncoderLayer(Configured):
    """Self-attention and then two dense layers, each part with a residual connection and a LayerNorm."""

    norm_first: bool

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = True,
        norm_first: bool = False,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_batch_first(self, batch_first)
        if isinstance(activation, str):
            if activation not in ("relu", "gelu"):
                raise ValueError(
                    f"activation must be 'relu', 'gelu' or a function, but it is {activation!r}."
                )
            activation = ReLU() if activation == "relu" else GELU()
        super().__init__(norm_first=norm_first)
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, device=device, dtype=dtype)
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        self.norm1, self.norm2 = (
            LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype) for _ in range(2)
        )
        self.dropout, self.dropout1, self.dropout2 = (Dropout(dropout) for _ in range(3))
        self.activation = activation

    def forward(
        self,
        src: TensorLike,
        src_mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """The masks are those of MultiheadAttention."""

        def mixed(x: Tensor) -> Tensor:
            output, _ = self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)
            return self.dropout1(output)

        def dense(x: Tensor) -> Tensor:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x = asarray(src)
        if self.norm_first:
            x = x + mixed(self.norm1(x))
            return x + dense(self.norm2(x))
        x = self.norm1(x + mixed(x))
        return self.norm2(x + dense(x))
