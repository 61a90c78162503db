"""Reads that no bytecode shows: those of code that is written in C, of other threads, and of files."""

from __future__ import annotations

import builtins
import operator
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from .. import _core
from ._contents import is_fixed

# Their functions in C use an object only through its special methods, apart from those named next.
_BLIND = {
    *"builtins types math cmath itertools operator functools collections bisect heapq".split(),
    *"re time random weakref contextvars thread multiprocessing struct typing numpy torch weft".split(),
}
_BY_NAME = (getattr, hasattr, vars, dir, eval, exec, operator.attrgetter, operator.methodcaller)
_METHODS_BY_NAME = {"format", "format_map", "__getattribute__", "__reduce__", "__reduce_ex__", "__getstate__"}

#: What these give can differ at the next call, and there is no place to watch.
OUTSIDE: dict[Any, str] = {
    function: what
    for what, owner, names in [
        ("a clock", time, "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns"),
        ("a clock", time, "process_time process_time_ns thread_time thread_time_ns clock_gettime"),
        ("a clock", os, "times"),
        ("a clock", datetime, "now utcnow today"),
        ("a clock", date, "today"),
        ("the system's random generator", os, "urandom"),
        ("the state of the file system", os, "stat lstat fstat statvfs access listdir scandir readlink"),
        ("a file or a terminal", os, "read pread"),
        ("a file or a terminal", builtins, "input"),
        ("the load of the system", os, "getloadavg"),
    ]
    for function in (getattr(owner, name) for name in names.split())
}

#: These give a setting that C code keeps, and do nothing else, so a watch can call them again.
GETTERS = {os.getcwd, os.getpid, sys.getrecursionlimit}

_CONCURRENCY = {"threading", "concurrent", "queue", "multiprocessing", "subprocess"}
_HANDOVERS = {"start", "submit", "join", "wait", "result", "get", "recv", "communicate"}


def may_search(value: Any) -> bool:
    """Whether a call of it may read any attribute of what it is given, unseen."""
    kind = value if issubclass(type(value), type) else type(value)
    if not callable(value) or kind is FunctionType or not is_fixed(kind):
        return False
    if any(value is each or kind is each for each in _BY_NAME):
        return True
    owner = None if kind is value else getattr(value, "__objclass__", None)
    if kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
        owner = value.__self__ if isinstance(value.__self__, type) else type(value.__self__)
    if owner is not None and getattr(value, "__name__", None) in _METHODS_BY_NAME:
        return True
    if kind is not value and owner is None and not hasattr(value, "__nb_signature__"):
        owner = value if kind is BuiltinFunctionType else kind
    return not is_familiar(value if owner is None else owner)


def is_familiar(kind: Any) -> bool:
    return str(kind.__module__).partition(".")[0].lstrip("_") in _BLIND


def has_unseen_methods(kind: type) -> bool:
    """Whether C code keeps its objects' attributes, and may show or compare them, as SimpleNamespace's."""
    return not issubclass(kind, type | ModuleType | FunctionType) and any(
        is_fixed(base) and base.__dictoffset__ and base.__module__ != _core.__name__ for base in kind.__mro__
    )


def builtins_of(scope: dict[str, Any]) -> dict[str, Any]:
    found = scope.get("__builtins__", builtins)
    return found if isinstance(found, dict) else vars(found)


def is_patched(name: str, builtin: Any) -> bool:
    is_in_c = type(builtin) is BuiltinFunctionType or (type(builtin) is type and is_fixed(builtin))
    return not (is_in_c and builtin.__name__ == name)


def hands_over(package: str, code: CodeType) -> bool:
    """Whether it gives work to another thread or process, or waits for one."""
    return package in _CONCURRENCY and code.co_name in _HANDOVERS


_opened = threading.local()


@cache
def _listen_for_files() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (paths := getattr(_opened, "paths", None)) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                paths.add(os.fsdecode(path))

    sys.addaudithook(note)


@contextmanager
def noting_files(paths: set[str]) -> Iterator[None]:
    """Adds the files that this thread opens for reading. The hook stays, so use it only where one may be."""
    _listen_for_files()
    outer, _opened.paths = getattr(_opened, "paths", None), paths
    try:
        yield
    finally:
        _opened.paths = outer


def file_state(path: str) -> tuple[Any, ...]:
    if not os.path.isfile(path):
        return ()
    with open(path, "rb") as file:
        return open_file_state(file.fileno())


def open_file_state(descriptor: int) -> tuple[Any, ...]:
    """With its start, since two writes in quick succession can have one time."""
    status = os.fstat(descriptor)
    return status.st_ino, status.st_size, status.st_mtime_ns, os.pread(descriptor, 4096, 0)
