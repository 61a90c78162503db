"""What the optimisers share: groups, rates and state."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from .. import _core
from .._arguments import check_assignment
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


# An optimiser's attribute for the option of the same name. The reference would repeat a docstring for each.
class Option:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, optimizer: Optimizer | None, owner: type | None = None) -> Any:
        return self if optimizer is None else optimizer.get_option(self._name)

    def __set__(self, optimizer: Optimizer, value: object) -> None:
        optimizer.set_option(self._name, value)


class Optimizer:
    """The base of the optimisers. Its state follows the parameters' device and type.

    `params` holds Variables, or groups: dicts with "params" and options of their own. `lr` is a number or a
    schedule, which is a function from the number of updates so far (a tensor) to a rate.
    Each option is an attribute: reading gives the first group's, and assigning sets every group's.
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
        self._params = list({id(p): p for group in self._groups for p in group["params"]}.values())
        self._handle = self._made()

    def _made(self) -> _core.Optimizer:
        handle: _core.Optimizer = type(self)._make(self._groups)
        return handle

    def parameters(self) -> list[Variable]:
        """Of all groups, in order."""
        return list(self._params)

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
        self.set_option("lr", rate)

    def get_lr(self, group: int) -> float:
        """The rate of one group's next update. Waits for the device."""
        return self._handle.lr(range(len(self._groups))[group])

    def set_lr(self, rate: Rate, group: int) -> None:
        """Sets the rate of one group."""
        self._handle.set_lr(rate, range(len(self._groups))[group])
        self._groups[group]["lr"] = rate

    def get_option(self, name: str, group: int = 0) -> Any:
        """One group's option, such as "weight_decay"."""
        return self._handle.option(name, range(len(self._groups))[group])

    def set_option(self, name: str, value: Any, group: int | None = None) -> None:
        """Sets an option of one group, or of all. A number takes effect without recompiling."""
        everyone = range(len(self._groups))
        groups = everyone if group is None else [everyone[group]]
        if name == "lr":
            for each in groups:
                self.set_lr(value, each)
            return
        self._handle.set_option(name, value, None if group is None else groups[0])
        for each in groups:
            self._groups[each][name] = self.get_option(name, each)

    def __setattr__(self, name: str, value: object) -> None:
        options = (option for group in vars(self).get("_groups", ())[:1] for option in group)
        check_assignment(self, name, (option for option in options if option != "params"))
        super().__setattr__(name, value)

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot: "step", "param_groups.0.lr", "state.0.exp_avg" and so on."""
        return self._handle.state_dict()

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """Takes what `state_dict` gave, options included. After an error, nothing has changed."""
        self._handle.load_state_dict(state)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_handle": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._handle = self._made()
        self.load_state_dict(state["_handle"])

    def __repr__(self) -> str:
        state = self.state_dict()  # a load may have changed the options

        def described(index: int, group: dict[str, Any]) -> str:
            options = {name: self.get_option(name, index) for name in group if name not in ("params", "lr")}
            rate = float(state[f"param_groups.{index}.lr"].item())
            options = {"lr": group["lr"] if math.isnan(rate) else rate, **options}
            return ", ".join(
                [f"{len(group['params'])} parameters", *(f"{k}={v!r}" for k, v in options.items())]
            )

        return f"{type(self).__name__}({'; '.join(described(*each) for each in enumerate(self._groups))})"
