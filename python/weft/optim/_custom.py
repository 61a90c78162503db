"""An optimiser whose rule its user wrote."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import Tensor
from ._optimizer import Optimizer, Params, Rate

if TYPE_CHECKING:
    from .._types import TensorLike


@dataclass(frozen=True)
class Rule:
    """How to update one parameter. A checkpoint knows it by its `name`.

    `init(parameter)` gives the first state, a dict of tensors. `update(parameter, gradient, state, options)`
    replaces the entries of `state` and returns the new parameter. `options` has tensors: "lr", "step", which
    is 1 in the first update, and the optimiser's own.
    """

    name: str
    init: Callable[[Tensor], Mapping[str, TensorLike]] | None
    update: Callable[[Tensor, Tensor, dict[str, Tensor], dict[str, Tensor]], Tensor]


class Custom(Optimizer):
    """Updates by a `Rule`. Each further option is a number or a tuple of them, and becomes an attribute."""

    def __init__(self, rule: Rule, params: Params, lr: Rate = 1e-3, **options: Any) -> None:
        if not isinstance(rule, Rule):
            raise TypeError(f"Custom: expected a Rule first, but got {type(rule).__name__}.")
        self._rule = rule
        super().__init__(params, lr=lr, **options)

    def _made(self) -> _core.Optimizer:
        return _core.Optimizer.Custom(self._rule.name, self._rule.init, self._rule.update, self._groups)

    def _has_option(self, name: str) -> bool:
        return name != "params" and any(name in group for group in vars(self).get("_groups", ()))

    def __getattr__(self, name: str) -> Any:
        if not self._has_option(name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.get_option(name)

    def __setattr__(self, name: str, value: object) -> None:
        self.set_option(name, value) if self._has_option(name) else super().__setattr__(name, value)
