"""Modules. Their attributes are the truth; the library's tree is brought up to date before each use."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .. import _core
from .._core import DType, Parameter, Tensor, Variable

if TYPE_CHECKING:
    from .._types import DTypeLike, TensorLike

M = TypeVar("M", bound="Module")


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` left over: the module's names with no value, and the state's extra ones."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _members(name: str, value: object) -> Iterator[tuple[str, Module | Variable]]:
    if isinstance(value, Module | Variable):
        yield name, value
    elif isinstance(value, _core.Compiled):
        yield from _members(name, getattr(value, "__wrapped__", None))
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, str | int | float):
                yield from _members(f"{name}.{key}", item)


def _advise_on_keywords(cls: type[Module], keywords: Mapping[str, object]) -> None:
    """PyTorch's `dim` is `axis` in the library's own modules."""
    if not keywords or not getattr(cls.__init__, "__module__", "").startswith("weft.nn."):
        return
    parameters = cls.__init__.__code__.co_varnames
    for theirs in keywords:
        if theirs not in parameters and (ours := theirs.replace("dim", "axis")) in parameters:
            raise TypeError(f"{cls.__name__}: write {ours}= in place of {theirs}=.")


class Module:
    """Subclass it and write `forward`.

    Modules, Parameters and Variables (as buffers) register themselves when they are attributes, also inside
    lists, tuples and dicts.
    """

    __slots__ = ("__dict__", "__weakref__", "_handle")
    _handle: _core.Module

    def __new__(cls: type[M], *args: Any, **kwargs: Any) -> M:
        _advise_on_keywords(cls, kwargs)
        module = super().__new__(cls)
        module._adopt(_core.Module())
        return module

    def __init__(self) -> None:
        pass

    def _adopt(self, handle: _core.Module) -> None:
        handle.set_kind(type(self).__name__)
        object.__setattr__(self, "_handle", handle)

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{type(self).__name__} cannot be called, because it has no forward method.")

    forward: Callable[..., Any] = _no_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._handle.note_use():
            return self._handle.call_by_name(self.forward, args, kwargs)
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: object) -> None:
        earlier = vars(self).get(name)
        if isinstance(earlier, Variable) and isinstance(value, Tensor):
            raise TypeError(f"'{name}' is a Variable. Write {name}.assign(x), or give it a new Variable.")
        object.__setattr__(self, name, value)
        if any(True for _ in _members(name, (earlier, value))):
            self._members_changed()

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._members_changed()

    def _members_changed(self) -> None:
        self._handle.revise()

    def _sync(self, path: str, found: dict[str, Any], ancestors: tuple[int, ...]) -> None:
        """Updates the library's tree from here down, and notes each member under its full name."""
        if id(self) in ancestors:
            raise ValueError(f"the module '{path[:-1]}' holds itself. Refer to a parent through a weakref.")
        handles: dict[str, Any] = {}
        for attribute, value in vars(self).items():
            for name, member in _members(attribute, value):
                if path + name in found:
                    raise ValueError(f"two members are both named '{path + name}'. Rename one.")
                found[path + name] = member
                if isinstance(member, Module):
                    member._sync(f"{path}{name}.", found, (*ancestors, id(self)))
                handles[name] = member._handle if isinstance(member, Module) else member
        self._handle.set_members(handles)

    def _children(self) -> list[Module]:
        members = (member for name, value in vars(self).items() for _, member in _members(name, value))
        return list({id(member): member for member in members if isinstance(member, Module)}.values())

    def _synced(self) -> _core.Module:
        self._sync("", {}, ())
        return self._handle

    def _named(self, names: Callable[[], list[str]]) -> list[tuple[str, Any]]:
        found: dict[str, Any] = {"": self}
        self._sync("", found, ())
        return [(name, found[name]) for name in names()]

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Of the whole tree, in PyTorch's order. What is shared is listed once."""
        return self._named(self._handle.parameter_names)

    def named_buffers(self) -> list[tuple[str, Variable]]:
        """The Variables that are not Parameters."""
        return self._named(self._handle.buffer_names)

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, with an empty name, and all below it."""
        return self._named(self._handle.module_names)

    def parameters(self) -> list[Parameter]:
        """Of the whole tree, in PyTorch's order. What is shared is listed once."""
        return [parameter for _, parameter in self.named_parameters()]

    def modules(self) -> list[Module]:
        """This module and all below it."""
        return [module for _, module in self.named_modules()]

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the parameters and buffers. A shared one appears under each of its names."""
        found: dict[str, Any] = {}
        self._sync("", found, ())
        state = self._handle.state_dict()
        return {name: state[name] for name in found if name in state}

    def load_state_dict(self, state: Mapping[str, TensorLike], strict: bool = True) -> IncompatibleKeys:
        """Each value takes its Variable's type and device. After an error, nothing has changed."""
        missing, unexpected = map(set, self._synced().load_state_dict(state, strict))
        own = Module.state_dict(self) if missing else ()  # for its order, which is PyTorch's
        return IncompatibleKeys(
            [name for name in own if name in missing], [name for name in state if name in unexpected]
        )

    @property
    def training(self) -> bool:
        """Whether it is in training mode. A compiled function that read this follows its changes."""
        return self._handle.training

    @training.setter
    def training(self, mode: bool) -> None:
        self._handle.training = mode

    def train(self: M, mode: bool = True) -> M:
        """Sets the whole tree's mode, by calling each member's own `train`."""
        self.training = mode
        try:
            for child in self._children():
                child.train(mode)
        except RecursionError:
            self._synced()  # names the module that holds itself
            raise
        return self

    def eval(self: M) -> M:
        """The same as `train(False)`."""
        return self.train(False)

    def to(self: M, device: str | DType | None = None, dtype: DTypeLike | None = None) -> M:
        """Moves the Variables in place, and converts the floating ones. An optimiser's state follows."""
        if isinstance(device, DType):
            device, dtype = None, device
        self._synced().to(device, dtype)
        return self

    def clone(self: M) -> M:
        """A deep copy, with Variables of its own."""
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "training": self.training}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.training = vars(self).pop("training")

    def __repr__(self) -> str:
        return str(self._synced()).replace("=true", "=True").replace("=false", "=False")


def functional_call(module: Module, state: Mapping[str, TensorLike], /, *args: Any, **kwargs: Any) -> Any:
    """`module(*args)` with some or all of its parameters and buffers replaced. The module does not change."""
    results = []
    module._synced().with_state(state, lambda: results.append(module(*args, **kwargs)))
    return results[0]
