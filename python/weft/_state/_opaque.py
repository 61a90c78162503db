"""Objects whose state C code keeps out of sight, such as a StringIO, a hash or a database."""

from __future__ import annotations

import builtins
import io
import pickle
import struct
import sys
from contextlib import suppress
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

from ._unseen import is_familiar, open_file_state
from ._values import attributes_of

_HOLDS_OBJECTS = 1 << 14  # a flag of types, for the garbage collector
_POINTER = struct.calcsize("P")


def _is_understood(kind: type) -> bool:
    if kind.__module__ == "builtins":  # which an extension's class also says if it names no module
        return hasattr(builtins, kind.__name__) or bool(kind.__flags__ & _HOLDS_OBJECTS)
    return is_familiar(kind)


def _has_hidden_fields(kind: type) -> bool:
    """Whether a base that is written in C makes an object larger than its attributes account for."""
    if kind is object or _is_understood(kind):
        return False
    base: Any = kind.__base__
    tables = (kind.__dictoffset__ > 0 >= base.__dictoffset__) + (
        kind.__weakrefoffset__ > 0 >= base.__weakrefoffset__
    )
    fields = (kind.__basicsize__ - base.__basicsize__) // _POINTER - tables
    members = (type(member) is MemberDescriptorType for member in vars(kind).values())
    return (fields > 0 and fields > sum(members)) or _has_hidden_fields(base)


def is_opaque(value: object) -> bool:
    is_constant = type(value).__hash__ not in (None, object.__hash__)  # as all that hashes by value is
    if is_constant or not _has_hidden_fields(type(value)):
        return False
    # As with `print`, what is only written to does not bear on the result.
    if any(value is stream for stream in (sys.stdout, sys.stderr)):
        return False
    return not isinstance(value, io.IOBase) or (not value.closed and value.readable())


def state_of(value: object) -> object:
    """None if it cannot show it. A function would only pickle as its name."""
    attributes_of(value)  # which makes its dict, as the walk would later
    with suppress(Exception):
        if isinstance(value, io.TextIOWrapper | io.BufferedReader | io.BufferedRandom | io.FileIO):
            return value.tell(), open_file_state(value.fileno())
        return None if callable(value) else pickle.dumps(value)
    return None


def receiver(method: BuiltinFunctionType) -> int | None:
    """The address of the object that a method in C is bound to. pybind11 binds it to a record of its own."""
    return id(method.__self__) if hasattr(type(method.__self__), method.__name__) else None


def called_method(value: Any, methods: dict[int | None, set[str]]) -> str | None:
    """The name of one among `methods`, by receiver, that has been called on it, or may have been."""
    unbound = (name for name in methods.get(None, ()) if hasattr(type(value), name))
    return min((*methods.get(id(value), ()), *unbound), default=None)
