"""The standard layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._arguments import arguments
from .._core import Parameter
from ._layer import Layer

if TYPE_CHECKING:
    from .._types import DTypeLike, Ints


class Linear(Layer):
    """input @ weight.T + bias."""

    weight: Parameter
    bias: Parameter | None
    in_features: int
    out_features: int
    _variables = ("weight", "bias")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(**arguments(locals()))


class LayerNorm(Layer):
    """Gives the last axes mean 0 and variance 1, then scales and shifts them."""

    weight: Parameter | None
    bias: Parameter | None
    _variables = ("weight", "bias")

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(**arguments(locals()))


class _Dropout(Layer):
    p: float

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(**arguments(locals()))


class Dropout(_Dropout):
    """Zeroes each element with probability p, and divides the others by 1 - p. Does nothing in eval mode."""


class AlphaDropout(_Dropout):
    """The dropout that goes with SELU: it keeps a mean of 0 and a variance of 1."""


class Dropout1d(_Dropout):
    """Dropout of whole channels of (N, C, L) or (C, L)."""


class Dropout2d(_Dropout):
    """Dropout of whole channels of (N, C, H, W)."""


class Dropout3d(_Dropout):
    """Dropout of whole channels of (N, C, D, H, W) or (C, D, H, W)."""


class Flatten(Layer):
    """Joins the axes from start to end, both included."""

    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        super().__init__(**arguments(locals()))


class Unflatten(Layer):
    """Splits one axis into several. One of their sizes may be -1, for whatever is left."""

    def __init__(self, axis: int, unflattened_size: Ints) -> None:
        super().__init__(**arguments(locals()))


class Identity(Layer):
    """Stands in for a layer that has been taken out, such as a network's head."""

    def __init__(self) -> None:
        super().__init__()


class ReLU(Layer):
    """max(input, 0)."""

    def __init__(self) -> None:
        super().__init__()


class Sigmoid(Layer):
    """1 / (1 + exp(-input))."""

    def __init__(self) -> None:
        super().__init__()


class Tanh(Layer):
    """The hyperbolic tangent."""

    def __init__(self) -> None:
        super().__init__()


class GELU(Layer):
    """The input times its normal distribution function, or that function's "tanh" form."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__(**arguments(locals()))


class Softmax(Layer):
    """exp(input), scaled to add up to 1 over an axis, or over several together."""

    def __init__(self, axis: Ints = -1) -> None:
        super().__init__(**arguments(locals()))


class LogSoftmax(Layer):
    """The logarithm of softmax, without underflow."""

    def __init__(self, axis: Ints = -1) -> None:
        super().__init__(**arguments(locals()))
