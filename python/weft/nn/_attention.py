"""Attention layers. A sequence has the shape (batch, length, features), or (length, features)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import Parameter, Tensor
from ._configured import Configured
from ._layer import check_batch_first
from ._layers import GELU, Dropout, LayerNorm, Linear, ReLU
from ._module import Module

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
    self_attn: MultiheadAttention
    linear1: Linear
    linear2: Linear
    norm1: LayerNorm
    norm2: LayerNorm
    dropout: Dropout
    dropout1: Dropout
    dropout2: Dropout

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
        makers: dict[str, Callable[[int, int], Module]] = {
            "attention": lambda n, _: MultiheadAttention(n, nhead, dropout, bias, device=device, dtype=dtype),
            "linear": lambda inputs, outputs: Linear(inputs, outputs, bias, device, dtype),
            "norm": lambda n, _: LayerNorm(n, layer_norm_eps, True, bias, device, dtype),
            "dropout": lambda *_: Dropout(dropout),
        }
        for name, kind, inputs, outputs in _core.encoder_parts(d_model, dim_feedforward):
            setattr(self, name, makers[kind](inputs, outputs))
        self.activation = activation

    def forward(
        self,
        src: TensorLike,
        src_mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """The masks are those of MultiheadAttention."""

        def apply(name: str, x: Tensor) -> Any:
            if name != "self_attn":
                return getattr(self, name)(x)
            return self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)[0]

        return _core.encode(src, self.norm_first, apply)
