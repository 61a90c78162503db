"""Looking at values without running their code."""

from __future__ import annotations

import pickle
import weakref
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from .._core import Tensor, Variable, is_stand_in, same_value
from .._types import Size

MISSING: Any = type("Missing", (), {})()
PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...), type(MISSING), Size})
_GENERATORS = {
    "Random": ["random"],
    "RandomState": ["numpy"],
    "BitGenerator": ["numpy"],
    "Generator": ["numpy", "torch"],
}


class Sealed:
    """A function whose reads are not followed. If any matter, its method `watches` lists them."""

    __slots__ = ("function",)

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def attributes_of(value: object) -> dict[str, Any] | None:
    """The dict of an instance's attributes, if it has one."""
    if not type(value).__dictoffset__ or issubclass(type(value), type):
        return None
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return None
    return found if isinstance(found, dict) else None


def is_generator(kind: type) -> bool:
    """Whether it is a class of random generators on the host."""
    named = (base for base in kind.__mro__ if base.__name__ in _GENERATORS)
    return any(base.__module__.partition(".")[0] in _GENERATORS[base.__name__] for base in named)


def generator_state(generator: Any) -> bytes:
    if type(generator).__module__.startswith("torch"):
        return bytes(generator.get_state().numpy())
    try:
        return pickle.dumps(generator.getstate() if hasattr(generator, "getstate") else generator)
    except NotImplementedError:  # the system's generator has none
        return b""


def is_light(value: object) -> bool:
    """Whether it holds no memory to speak of, and may well come back: a flag, a number or a function."""
    if isinstance(value, tuple):
        return all(map(is_light, value))
    is_function = callable(value) and not hasattr(type(value), "parameters")
    return type(value) in PLAIN or is_function or isinstance(value, Enum | np.generic)


def new_numbers(old: Any, new: Any) -> list[float]:
    """Those that have taken the place of others."""
    if isinstance(old, tuple) and isinstance(new, tuple):
        pairs = zip(old, new, strict=False)
        return [number for a, b in pairs if not same_value(a, b) for number in new_numbers(a, b)]
    is_real = isinstance(new, float | np.floating | np.integer) or (
        type(new) in (int, Size) and abs(new) < 2**63
    )
    return [float(new)] if is_real else []


def holds_members(value: object) -> bool:
    """Whether a module's search for its members finds one here."""
    if isinstance(value, list | tuple | dict):
        return any(map(holds_members, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Variable) or callable(value)


def holds_stand_in(value: object, depth: int = 8) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return depth > 0 and any(holds_stand_in(item, depth - 1) for item in value)
    return is_stand_in(value)


def alike(a: Any, b: Any, depth: int = 8) -> bool:
    """Whether two runs of the same code have made equal values, taking traced tensors for equal."""
    if same_value(a, b):
        return True
    if type(a) is not type(b) or depth == 0:
        return False
    if is_stand_in(a) or is_stand_in(b):
        return is_stand_in(a) and is_stand_in(b)
    if isinstance(a, Tensor | np.ndarray | np.generic):
        return np.array_equal(a, b)
    if isinstance(a, set | frozenset | slice | range | BuiltinFunctionType | MethodType):
        return bool(a == b)
    if isinstance(a, FunctionType):
        return a.__code__ is b.__code__
    if isinstance(a, dict):
        return alike(list(a.items()), list(b.items()), depth)
    if isinstance(a, list | tuple):
        # A library may list weak references to the temporaries that share an object's memory.
        a, b = ([x for x in items if type(x) is not weakref.ref or x() is not None] for items in (a, b))
        return len(a) == len(b) and all(alike(x, y, depth - 1) for x, y in zip(a, b, strict=True))
    return attributes_of(a) is not None and alike(attributes_of(a), attributes_of(b), depth - 1)
