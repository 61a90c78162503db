"""More activations, as modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from .._core import Parameter, Tensor
from .._core.ops import full
from . import functional as F
from ._configured import Configured

if TYPE_CHECKING:
    from .._types import DTypeLike, TensorLike


class Activation(Configured):
    _function: ClassVar[Callable[..., Tensor]]

    def forward(self, input: TensorLike) -> Tensor:
        return type(self)._function(input, **self._options)


class Plain(Activation):
    def __init__(self) -> None:
        super().__init__()


class LeakyReLU(Activation):
    """The input, times the slope where it is negative."""

    _function = staticmethod(F.leaky_relu)

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__(negative_slope=negative_slope)


class ELU(Activation):
    """The input, or alpha * (exp(input) - 1) where it is negative."""

    _function = staticmethod(F.elu)

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(alpha=alpha)


class CELU(Activation):
    """The input, or alpha * (exp(input / alpha) - 1) where it is negative."""

    _function = staticmethod(F.celu)

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(alpha=alpha)


class SELU(Plain):
    """An elu, scaled so that it keeps a mean of 0 and a variance of 1."""

    _function = staticmethod(F.selu)


class SiLU(Plain):
    """input * sigmoid(input)."""

    _function = staticmethod(F.silu)


class Mish(Plain):
    """input * tanh(softplus(input))."""

    _function = staticmethod(F.mish)


class LogSigmoid(Plain):
    """log(sigmoid(input)), without underflow."""

    _function = staticmethod(F.logsigmoid)


class Softsign(Plain):
    """input / (1 + abs(input))."""

    _function = staticmethod(F.softsign)


class Tanhshrink(Plain):
    """input - tanh(input)."""

    _function = staticmethod(F.tanhshrink)


class Hardtanh(Activation):
    """The input, limited to [min_val, max_val]."""

    _function = staticmethod(F.hardtanh)

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__(min_val=min_val, max_val=max_val)


class ReLU6(Plain):
    """The input, limited to [0, 6]."""

    _function = staticmethod(F.relu6)


class Hardsigmoid(Plain):
    """relu6(input + 3) / 6."""

    _function = staticmethod(F.hardsigmoid)


class Hardswish(Plain):
    """input * hardsigmoid(input)."""

    _function = staticmethod(F.hardswish)


class Hardshrink(Activation):
    """Zero where abs(input) <= lambd, and the input elsewhere."""

    _function = staticmethod(F.hardshrink)

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(lambd=lambd)


class Softshrink(Activation):
    """Moves the input towards zero by at most lambd."""

    _function = staticmethod(F.softshrink)

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(lambd=lambd)


class GLU(Activation):
    """The first half along an axis, times the sigmoid of the second."""

    _function = staticmethod(F.glu)

    def __init__(self, axis: int = -1) -> None:
        super().__init__(axis=axis)


class Softmin(Activation):
    """softmax(-input)."""

    _function = staticmethod(F.softmin)

    def __init__(self, axis: int = -1) -> None:
        super().__init__(axis=axis)


class Softplus(Activation):
    """log(1 + exp(beta * input)) / beta, without overflow."""

    _function = staticmethod(F.softplus)

    def __init__(self, beta: float = 1.0) -> None:
        super().__init__(beta=beta)


class PReLU(Configured):
    """The input, times a learned slope where it is negative: one, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(num_parameters=num_parameters)
        self.weight = Parameter(full(num_parameters, init, dtype=dtype, device=device))

    def forward(self, input: TensorLike) -> Tensor:
        return F.prelu(input, self.weight)
