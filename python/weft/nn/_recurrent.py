"""Recurrent cells and layers. A sequence has the shape (batch, time, features), or (time, features)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._arguments import arguments
from .._core import Tensor
from ._layer import Layer, check_batch_first

if TYPE_CHECKING:
    from .._types import DTypeLike, TensorLike


class Recurrent(Layer):
    _handle: _core.Recurrent  # type: ignore[assignment]
    _makers = _core.Recurrent

    input_size: int
    hidden_size: int

    if TYPE_CHECKING:

        def __call__(self, input: TensorLike, hx: Any = None, **options: Any) -> Any: ...

    def _parts(self, hx: Any) -> tuple[Any, ...]:
        if not self._kind.startswith("LSTM"):
            return (hx,)
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"{self._kind}: hx must be the pair (h, c).")
        return (None, None) if hx is None else tuple(hx)


def _state(parts: list[Tensor]) -> Any:
    return parts[0] if len(parts) == 1 else tuple(parts)


class Cell(Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(**arguments(locals()))

    def forward(self, input: TensorLike, hx: Any = None) -> Any:
        """The next state, for an input of shape (batch, features) or (features,). It starts as zeros."""
        return _state(self._handle.step(input, self._parts(hx)))


class RNNCell(Cell):
    """One step of an RNN."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        Recurrent.__init__(self, **arguments(locals()))


class GRUCell(Cell):
    """One step of a GRU."""


class LSTMCell(Cell):
    """One step of an LSTM, whose state is the pair (h, c)."""


class Stack(Recurrent):
    num_layers: int
    bidirectional: bool

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_batch_first(self, batch_first)
        super().__init__(**arguments(locals(), without=("batch_first",)))

    def forward(self, input: TensorLike, hx: Any = None, *, lengths: TensorLike | None = None) -> Any:
        """Gives (the last layer's output at every step, the last state).

        A state has the shape (layers * directions, batch, hidden), and starts as zeros. `lengths` says how
        many steps of each sequence count: the state stops there, and later outputs are zero.
        """
        output, *state = self._handle.run(input, self._parts(hx), lengths)
        return output, _state(state)


class RNN(Stack):
    """Layers of h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh), with "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_batch_first(self, batch_first)
        Recurrent.__init__(self, **arguments(locals(), without=("batch_first",)))


class GRU(Stack):
    """Layers of gated recurrent units."""


class LSTM(Stack):
    """Layers of long short-term memory, whose state is the pair (h, c)."""
