"""Encoder and decoder layers, and their stacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from .. import _core
from .._core import Tensor
from ._attention import MultiheadAttention
from ._configured import Configured
from ._layer import check_batch_first
from ._layers import GELU, Dropout, LayerNorm, Linear, ReLU
from ._module import Module

if TYPE_CHECKING:
    from .._types import DTypeLike, TensorLike


class _TransformerLayer(Configured):
    _has_memory: ClassVar[bool]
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
        for name, kind, inputs, outputs in _core.encoder_parts(d_model, dim_feedforward, self._has_memory):
            setattr(self, name, makers[kind](inputs, outputs))
        self.activation = activation


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and then two dense layers, each part with a residual connection and a LayerNorm."""

    _has_memory = False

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

        return _core.encode(src, self.norm_first, False, apply)


class TransformerDecoderLayer(_TransformerLayer):
    """An encoder layer that attends to the `memory` as well, after its own sequence."""

    _has_memory = True
    multihead_attn: MultiheadAttention
    norm3: LayerNorm
    dropout3: Dropout

    def forward(
        self,
        tgt: TensorLike,
        memory: TensorLike,
        tgt_mask: TensorLike | None = None,
        memory_mask: TensorLike | None = None,
        tgt_key_padding_mask: TensorLike | None = None,
        memory_key_padding_mask: TensorLike | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """The masks are those of MultiheadAttention."""

        def apply(name: str, x: Tensor) -> Any:
            part = getattr(self, name)
            if name == "self_attn":
                return part(x, x, x, tgt_key_padding_mask, False, tgt_mask, is_causal=tgt_is_causal)[0]
            if name == "multihead_attn":
                options = (memory_key_padding_mask, False, memory_mask)
                return part(x, memory, memory, *options, is_causal=memory_is_causal)[0]
            return part(x)

        return _core.encode(tgt, self.norm_first, True, apply)


class _Stack(Configured):
    num_layers: int

    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        if num_layers <= 0:
            raise ValueError(f"{type(self).__name__}: num_layers must be positive, but it is {num_layers}.")
        super().__init__(num_layers=num_layers)
        self.layers = [layer.clone() for _ in range(num_layers)]
        self.norm = norm

    def _through(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of one layer in turn, and then `norm` if there is one."""

    def __init__(self, encoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: TensorLike,
        mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool = False,
    ) -> Any:
        """Each layer gets the masks."""
        return self._through(src, mask, src_key_padding_mask, is_causal)


class TransformerDecoder(_Stack):
    """Copies of one layer in turn, which all attend to one memory, and then `norm` if there is one."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: TensorLike, memory: TensorLike, *masks: Any, **options: Any) -> Any:
        """Each layer gets these arguments."""
        return self._through(tgt, memory, *masks, **options)
