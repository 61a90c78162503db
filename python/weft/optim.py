"""Optimisers, with PyTorch's arguments and defaults."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from . import _core
from ._arguments import arguments
from ._core import Array, Gradients, Tensor, Variable, clip_grad_norm
from ._derivatives import value_and_grad
from ._schedules import cosine, exponential, linear, one_cycle, step

if TYPE_CHECKING:
    from ._types import TensorLike

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lion",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "clip_grad_norm",
    "cosine",
    "exponential",
    "linear",
    "one_cycle",
    "step",
]

Rate: TypeAlias = float | Callable[[Tensor], Tensor | float]
Params: TypeAlias = Iterable[Variable] | Iterable[Mapping[str, Any]]


def _listed(params: Any) -> list[Any]:
    return [params] if isinstance(params, Array) else list(params)


class Optimizer:
    """The base of the optimisers. Its state follows the parameters' device and type.

    `params` holds Variables, or groups: dicts with "params" and options of their own. `lr` is a number or a
    schedule, which is a function from the number of updates so far (a tensor) to a rate.
    """

    _make: ClassVar[Any]

    def __init__(self, params: Params, **defaults: Any) -> None:
        items = _listed(params)
        is_grouped = bool(items) and all(isinstance(item, Mapping) for item in items)
        self._groups: list[dict[str, Any]] = []
        for group in items if is_grouped else [{"params": items}]:
            if "params" not in group or not group.keys() - {"params"} <= defaults.keys():
                raise ValueError(
                    f"{type(self).__name__}: a group has 'params' and any of {list(defaults)}, "
                    f"but this one has {list(group)}."
                )
            self._groups.append({**defaults, **group, "params": _listed(group["params"])})
        self._handle = type(self)._make(self._groups)

    def parameters(self) -> list[Variable]:
        """Of all groups, in order."""
        return list({id(p): p for group in self._groups for p in group["params"]}.values())

    def update(self, grads: Gradients) -> None:
        """Takes one step. The gradients are matched to the parameters by identity."""
        if not isinstance(grads, Gradients):
            raise TypeError(
                f"update: expected Gradients, but got {type(grads).__name__}. They come from "
                "grad(f, wrt=parameters), or from Gradients(parameters, tensors)."
            )
        self._handle.update(grads)

    def minimize(self, f: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """Differentiates `f(*args)`, updates, and returns the loss."""
        loss: Tensor
        loss, grads = value_and_grad(f, self.parameters())(*args, **kwargs)
        self.update(grads)
        return loss

    @property
    def lr(self) -> float:
        """The first group's rate for the next update. Assigning sets every group's, without recompiling."""
        return self.get_lr(0)

    @lr.setter
    def lr(self, rate: Rate) -> None:
        for group in range(len(self._groups)):
            self.set_lr(rate, group)

    def get_lr(self, group: int) -> float:
        """The rate of one group's next update. Waits for the device."""
        return self._handle.lr(range(len(self._groups))[group])

    def set_lr(self, rate: Rate, group: int) -> None:
        """Sets the rate of one group."""
        self._handle.set_lr(rate, range(len(self._groups))[group])
        self._groups[group]["lr"] = rate

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot: "step", "param_groups.0.lr", "state.0.exp_avg" and so on."""
        return self._handle.state_dict()

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """Takes what `state_dict` gave. After an error, nothing has changed."""
        self._handle.load_state_dict(state)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_handle": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _handle=type(self)._make(state["_groups"]))
        self.load_state_dict(state["_handle"])

    def __repr__(self) -> str:
        def described(group: dict[str, Any]) -> str:
            options = (f"{name}={value!r}" for name, value in group.items() if name != "params")
            return ", ".join([f"{len(group['params'])} parameters", *options])

        return f"{type(self).__name__}({'; '.join(map(described, self._groups))})"


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    _make = _core.Optimizer.SGD

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adam(Optimizer):
    """Scales each step by running means of the gradient and of its square."""

    _make = _core.Optimizer.Adam

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(**arguments(locals()))


class AdamW(Optimizer):
    """Adam whose weight decay shrinks the parameters directly, not through the gradient."""

    _make = _core.Optimizer.AdamW

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adamax(Optimizer):
    """Adam with a decaying maximum of the gradient's size in place of the root mean square."""

    _make = _core.Optimizer.Adamax

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(**arguments(locals()))


class NAdam(Optimizer):
    """Adam with Nesterov momentum."""

    _make = _core.Optimizer.NAdam

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class RAdam(Optimizer):
    """Adam that trusts the mean square only as far as its estimate has settled."""

    _make = _core.Optimizer.RAdam

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class RMSprop(Optimizer):
    """Divides each step by a running root mean square of the gradient."""

    _make = _core.Optimizer.RMSprop

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adagrad(Optimizer):
    """Divides each step by the root of the sum of all squared gradients."""

    _make = _core.Optimizer.Adagrad

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.01,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adadelta(Optimizer):
    """Scales the gradient by the ratio of the recent steps' size to the recent gradients'."""

    _make = _core.Optimizer.Adadelta

    def __init__(
        self, params: Params, lr: Rate = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0
    ) -> None:
        super().__init__(**arguments(locals()))


class Lion(Optimizer):
    """Steps by the sign of the momentum. Its weight decay is decoupled."""

    _make = _core.Optimizer.Lion

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.0001,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0,
    ) -> None:
        super().__init__(**arguments(locals()))


class Muon(Optimizer):
    """Steps by the momentum, made nearly orthogonal. Every parameter must be a matrix."""

    _make = _core.Optimizer.Muon

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        adjust_lr_fn = adjust_lr_fn or "original"
        super().__init__(**arguments(locals()))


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
        self._params = _listed(params)
        limits = (max_iter, max_eval, tolerance_grad, tolerance_change, history_size)
        self._handle = _core.LBFGS.create(self._params, lr, *limits, line_search_fn)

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
