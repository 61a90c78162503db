"""The standard layers. The library initialises and runs them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from .. import _core, random
from .._core import DType, Parameter, Tensor
from ._module import Module

if TYPE_CHECKING:
    from .._types import DTypeLike, Ints, TensorLike


class Layer(Module):
    """Wraps the library's layer of one kind. Its options become attributes that cannot change."""

    _handle: _core.Layer
    _makers: ClassVar[type[_core.Module]] = _core.Layer

    def __init__(self, kind: str, *, optional: tuple[str, ...] = (), **options: Any) -> None:
        self._adopt(getattr(self._makers, kind)(**options))
        variables = self._handle.own_variables()
        if "device" in options:
            options["device"] = "cpu"  # a copy is rebuilt there, and then given its Variables
        shown = {name: value for name, value in options.items() if name not in ("device", "dtype", *optional)}
        vars(self).update(
            {**dict.fromkeys(optional), **variables, **shown}, _recipe=(kind, options, tuple(shown))
        )

    def forward(self, input: TensorLike) -> Tensor:
        return self._handle.forward(input)

    if TYPE_CHECKING:

        def __call__(self, input: TensorLike) -> Tensor: ...

    def __setattr__(self, name: str, value: object) -> None:
        if "_recipe" in vars(self) and name in vars(self)["_recipe"][2]:
            raise AttributeError(f"{type(self).__name__}: '{name}' cannot change. Make a new layer.")
        if name in ("weight", "bias") and not (value is None or isinstance(value, Parameter)):
            raise TypeError(f"'{name}' must be a Parameter or None. For new values, write {name}.assign(x).")
        super().__setattr__(name, value)

    def _members_changed(self) -> None:
        self._synced()

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind, options, _ = state["_recipe"]
        # The draws for weights that are about to be replaced must not advance the random stream.
        stream = _core.Module()
        stream.set_members({"state": random.state})
        stream.with_state(stream.state_dict(), lambda: self._adopt(getattr(self._makers, kind)(**options)))
        super().__setstate__(state)
        self._synced()


class Linear(Layer):
    """input @ weight.T + bias."""

    weight: Parameter
    bias: Parameter | None
    in_features: int
    out_features: int

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike = DType.float32,
    ) -> None:
        super().__init__(
            "Linear",
            optional=("weight", "bias"),
            in_features=in_features,
            out_features=out_features,
            bias=bias,
            device=device,
            dtype=dtype,
        )


class LayerNorm(Layer):
    """Gives the last axes mean 0 and variance 1, then scales and shifts them."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike = DType.float32,
    ) -> None:
        super().__init__(
            "LayerNorm",
            optional=("weight", "bias"),
            normalized_shape=normalized_shape,
            eps=eps,
            elementwise_affine=elementwise_affine,
            bias=bias,
            device=device,
            dtype=dtype,
        )


class Dropout(Layer):
    """Zeroes each element with probability p, and divides the others by 1 - p. Does nothing in eval mode."""

    p: float

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("Dropout", p=p)


class Flatten(Layer):
    """Joins the axes from start to end, both included."""

    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        super().__init__("Flatten", start_axis=start_axis, end_axis=end_axis)


class ReLU(Layer):
    """max(input, 0)."""

    def __init__(self) -> None:
        super().__init__("ReLU")


class Sigmoid(Layer):
    """1 / (1 + exp(-input))."""

    def __init__(self) -> None:
        super().__init__("Sigmoid")


class Tanh(Layer):
    """The hyperbolic tangent."""

    def __init__(self) -> None:
        super().__init__("Tanh")


class GELU(Layer):
    """The input times its normal distribution function, or that function's "tanh" form."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__("GELU", approximate=approximate)


class Softmax(Layer):
    """exp(input), scaled to add up to 1 over an axis, or over several together."""

    def __init__(self, axis: Ints = -1) -> None:
        super().__init__("Softmax", axis=axis)


class LogSoftmax(Layer):
    """The logarithm of softmax, without underflow."""

    def __init__(self, axis: Ints = -1) -> None:
        super().__init__("LogSoftmax", axis=axis)
