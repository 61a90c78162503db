"""The optimiser that evaluates the loss many times a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .._arguments import arguments, check_assignment
from .._core import Gradients, Tensor, Variable
from .._derivatives import value_and_grad
from ._optimizer import listed


class LBFGS:
    """Limited-memory BFGS, for a smooth loss on all the data at once. `line_search_fn` may be "strong_wolfe".

    It chooses its steps on the host, so it cannot run inside `compile` or a Trainer.
    """

    def __init__(
        self,
        params: Iterable[Variable],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        self._options = arguments(locals(), without=("params",))
        self._params = listed(params)
        self._handle = _core.LBFGS.create(self._params, self._options)
        vars(self).update(self._options)

    def __setattr__(self, name: str, value: object) -> None:
        options = vars(self).get("_options", {})
        if name in options:
            self._handle.set_options({**options, name: value})
            options[name] = value
        else:
            check_assignment(self, name, options)
        super().__setattr__(name, value)

    def parameters(self) -> list[Variable]:
        """Those that it changes."""
        return list(self._params)

    def step(self, evaluate: Callable[[], tuple[Tensor, Gradients]]) -> Tensor:
        """Takes up to `max_iter` steps, and returns the loss before them. `evaluate` may be compiled."""
        return self._handle.step(evaluate)

    def minimize(self, f: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """`step`, for the loss `f(*args)`."""
        both = value_and_grad(f, self._params)
        return self.step(lambda: both(*args, **kwargs))
