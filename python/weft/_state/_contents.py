"""What the containers and wrappers that are written in C hold, and how to watch it."""

from __future__ import annotations

import array
import gc
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from .. import _core
from ._places import Places
from ._values import MISSING, PLAIN

_IMMUTABLE_TYPE = 1 << 8


def is_fixed(kind: type) -> bool:
    """Whether no program changes the class's attributes."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE) or kind.__module__ == _core.__name__


def _can_change(values: Any) -> bool:
    return isinstance(values, np.ndarray) and (values.flags.writeable or _can_change(values.base))


def _flattened(values: Any) -> tuple[Any, ...]:
    return tuple(values.flat)


def _named(name: str, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[str, Any]]:
    return [(f"{name}[{key!r}]", item) for key, item in pairs if type(item) not in PLAIN]


def contents(value: Any, name: str, places: Places) -> list[tuple[str, Any]]:
    """Watches all that it holds, apart from a dict's items, and gives those objects with their names."""
    kind = type(value)
    if issubclass(kind, dict):
        if issubclass(kind, OrderedDict):
            places.probe(name, tuple, value)
        pairs = list(dict.items(value))
        keys = [(name, key) for key, _ in pairs if type(key) not in PLAIN]
        return [
            *_named(name, pairs),
            *keys,
            (name, getattr(kind, "default_factory", None) and value.default_factory),
        ]
    if issubclass(kind, list):
        return _named(name, enumerate(places.elements(name, value)))
    if issubclass(kind, tuple | frozenset):
        return _named(name, enumerate(value))
    if issubclass(kind, set | deque):
        return _named(name, enumerate(places.probe(name, tuple, value)))
    if issubclass(kind, np.ndarray) and value.dtype.hasobject:
        return _named(name, enumerate(places.probe(name, _flattened, value)))
    if issubclass(kind, np.ndarray | bytearray | array.array | memoryview):
        if _can_change(value) or not issubclass(kind, np.ndarray):
            places.memory(name, value)
        return []
    if hasattr(kind, "__dlpack__") and hasattr(kind, "_version"):  # PyTorch counts changes in place
        places.probe(name, getattr, value, "_version")
        return []
    return [(name, inner) for inner in _wrapped(value, name, places)]


def _wrapped(value: Any, name: str, places: Places) -> Iterable[Any]:
    kind = type(value)
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind is BuiltinFunctionType:
        return [] if type(value.__self__) is ModuleType else [value.__self__]
    if issubclass(kind, partial):
        return [value.func, *value.args, value.keywords]
    if issubclass(kind, property):
        return [value.fget, value.fset]
    if issubclass(kind, weakref.ref):
        return [places.probe(name, weakref.ref.__call__, value) if kind is weakref.ref else value()]
    if kind in weakref.ProxyTypes:
        return [getattr(getattr(value, "__init__", None), "__self__", None)]
    if kind is ContextVar:
        return [places.probe(name, ContextVar.get, value, MISSING)]
    if kind is _core.Optimizer:
        return [
            schedule
            for kept in gc.get_referents(value)
            if type(kept) is list
            for schedule in kept
            if callable(schedule)
        ]
    if (
        kind in (FunctionType, ModuleType, GeneratorType)
        or issubclass(kind, type)
        or kind.__module__ == _core.__name__
    ):
        return []
    return (
        gc.get_referents(value)
        if is_fixed(kind) and not kind.__dictoffset__ or kind.__module__ == "functools"
        else []
    )
