"""What the optimisers share: groups, rates and state."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from .._core import Array, Gradients, Tensor, Variable
from .._derivatives import value_and_grad

if TYPE_CHECKING:
    from .._types import TensorLike

Rate: TypeAlias = float | Callable[[Tensor], Tensor | float]
Params: TypeAlias = Iterable[Variable] | Iterable[Mapping[str, Any]]


def listed(params: Any) -> list[Any]:
    if callable(params):
        raise TypeError(f"an optimiser takes model.parameters(), not a {type(params).__name__}.")
    return [params] if isinstance(params, Array) else list(params)


class Optimizer:
    """The base of the optimisers. Its state follows the parameters' device and type.

    `params` holds Variables, or groups: dicts with "params" and options of their own. `lr` is a number or a
    schedule, which is a function from the number of updates so far (a tensor) to a rate.
    """

    _make: ClassVar[Any]

    def __init__(self, params: Params, **defaults: Any) -> None:
        items = listed(params)
        is_grouped = bool(items) and all(isinstance(item, Mapping) for item in items)
        self._groups: list[dict[str, Any]] = []
        for group in items if is_grouped else [{"params": items}]:
            if "params" not in group or not group.keys() - {"params"} <= defaults.keys():
                raise ValueError(
                    f"{type(self).__name__}: a group has 'params' and any of {list(defaults)}, "
                    f"but this one has {list(group)}."
                )
            self._groups.append({**defaults, **group, "params": listed(group["params"])})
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
