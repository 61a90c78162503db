"""The base of the layers that the library initialises and runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from .. import _core, random
from .._core import Parameter, Tensor
from ._module import Module

if TYPE_CHECKING:
    from .._types import TensorLike


def check_batch_first(module: object, batch_first: bool) -> None:
    if not batch_first:
        raise ValueError(
            f"{type(module).__name__}: sequences are always batch first. "
            "Leave batch_first out, and pass moveaxis(x, 0, 1)."
        )


class Layer(Module):
    """Wraps the library's layer of the same name. Its options become attributes that cannot change."""

    _handle: _core.Layer
    _makers: ClassVar[type[_core.Module]] = _core.Layer
    _kind: ClassVar[str]
    _variables: ClassVar[tuple[str, ...]] = ()  # attributes that are None where the options leave them out

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls, "_kind") and hasattr(cls._makers, cls.__name__):
            cls._kind = cls.__name__

    def __init__(self, **options: Any) -> None:
        self._build(options)
        variables = self._handle.own_variables()
        if "device" in options:
            options["device"] = "cpu"  # a copy is rebuilt there, and then given its Variables
        hidden = ("device", "dtype", *self._variables)
        shown = {name: value for name, value in options.items() if name not in hidden}
        vars(self).update(
            {**dict.fromkeys(self._variables), **variables, **shown}, _recipe=(options, tuple(shown))
        )

    def _build(self, options: dict[str, Any]) -> None:
        self._adopt(getattr(self._makers, self._kind)(**options))

    def forward(self, input: TensorLike) -> Tensor:
        return self._handle.forward(input)

    if TYPE_CHECKING:

        def __call__(self, input: TensorLike) -> Tensor: ...

    def __setattr__(self, name: str, value: object) -> None:
        if "_recipe" in vars(self) and name in vars(self)["_recipe"][1]:
            raise AttributeError(f"{type(self).__name__}: '{name}' cannot change. Make a new layer.")
        if name in ("weight", "bias") and not (value is None or isinstance(value, Parameter)):
            raise TypeError(f"'{name}' must be a Parameter or None. For new values, write {name}.assign(x).")
        super().__setattr__(name, value)

    def _members_changed(self) -> None:
        self._synced()

    def __setstate__(self, state: dict[str, Any]) -> None:
        options, _ = state["_recipe"]
        # The draws for weights that are about to be replaced must not advance the random stream.
        stream = _core.Module()
        stream.set_members({"state": random.state})
        stream.with_state(stream.state_dict(), lambda: self._build(options))
        super().__setstate__(state)
        self._synced()
