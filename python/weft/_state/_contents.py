"""What the containers and wrappers that are written in C hold, and how to watch it."""

from __future__ import annotations

import gc
import itertools
import operator
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from types import BuiltinFunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from .. import _core
from ._places import Places
from ._values import MISSING, PLAIN

_IMMUTABLE_TYPE = 1 << 8


def is_fixed(kind: type) -> bool:
    """Whether no program changes the class's attributes."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE) or kind.__module__ == _core.__name__


def _can_change(memory: Any) -> bool:
    """A read-only view does not stop the owner of its memory, such as a mapped file, from changing."""
    if isinstance(memory, np.ndarray):
        return memory.flags.writeable or (memory.base is not None and _can_change(memory.base))
    if isinstance(memory, memoryview):
        return _can_change(memory.obj)
    return not isinstance(memory, bytes | np.number | np.bool_ | np.character)


def _flattened(values: Any) -> tuple[Any, ...]:
    return tuple(values.flat)


def _torch_bytes(tensor: Any) -> bytes:
    elements = tensor.detach().to_dense().cpu().contiguous().view(-1)
    return bytes(elements.view(sys.modules["torch"].uint8).numpy())


def is_memory(value: Any) -> bool:
    try:
        with memoryview(value):
            return True
    except (BufferError, TypeError, ValueError):
        return isinstance(value, np.ndarray)


def _is_constant(item: Any) -> bool:
    return type(item) in PLAIN or (type(item) is tuple and PLAIN.issuperset(map(type, item)))


def _named(name: str, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[str, Any]]:
    return [(f"{name}[{key!r}]", item) for key, item in pairs if not _is_constant(item)]


def contents(value: Any, name: str, places: Places) -> list[tuple[str, Any]]:
    """Watches all that it holds, apart from a dict's items, and gives those objects with their names."""
    kind = type(value)
    if issubclass(kind, dict):
        if issubclass(kind, OrderedDict):
            places.probe(name, tuple, value)
        pairs = list(dict.items(value))
        factory = value.default_factory if issubclass(kind, defaultdict) else None
        return [
            *_named(name, pairs),
            *((name, key) for key, _ in pairs if not _is_constant(key)),
            (name, factory),
        ]
    if issubclass(kind, list):
        return _named(name, enumerate(places.elements(name, value)))
    if issubclass(kind, tuple | frozenset):
        return _named(name, enumerate(value))
    if issubclass(kind, set | deque):
        return _named(name, enumerate(places.probe(name, tuple, value)))
    if issubclass(kind, np.ndarray) and value.dtype.hasobject:
        return _named(name, enumerate(places.probe(name, _flattened, value)))
    if is_memory(value) and _can_change(value):
        places.memory(name, value)
    elif issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
        places.probe(name, _torch_bytes, value)
    elif is_fixed(kind) and hasattr(kind, "__next__"):  # how far an iterator has come
        places.probe(name, repr if kind is itertools.count else operator.length_hint, value)
    return [(name, inner) for inner in _wrapped(value, name, places)]


def _wrapped(value: Any, name: str, places: Places) -> Iterable[Any]:
    kind = type(value)
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if issubclass(kind, np.void):  # a record of a structured array
        return [value.base]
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
    if kind is _core.Optimizer:  # its schedules
        return [
            item for kept in gc.get_referents(value) if type(kept) is list for item in kept if callable(item)
        ]
    if kind is GeneratorType or issubclass(kind, type) or kind.__module__ == _core.__name__:
        return []
    # What has a dict is searched by the names that the code uses.
    is_closed = is_fixed(kind) and not kind.__dictoffset__
    return gc.get_referents(value) if is_closed or kind.__module__ == "functools" else []
