"""The attributes and globals that a module read while it was exported. Its program holds while they do."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CellType, CodeType
from typing import Any
from unittest import mock

import numpy as np
import torch

from .._state._bytecode import uses_of
from .._state._places import Places, Table
from ._carried import places_in
from ._tensors import tensors_of

# The imported module has its own of these.
_MIRRORED = {"training", "_parameters", "_buffers"}
_WHOLES: dict[type, Any] = {list: Places.elements, np.ndarray: Places.memory, CellType: Places.cell}


class Reads:
    def __init__(self) -> None:
        self.codes: dict[CodeType, dict[str, Any]] = {}  # with their globals
        self.assigned: set[tuple[int, Any]] = set()  # by the module itself: a holder's address, and a key
        self._names: dict[int, tuple[Any, set[str]]] = {}  # by a module's address
        self._may_read_any = False

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        thread = threading.get_ident()

        def read(module: Any, name: str) -> Any:
            if threading.get_ident() == thread:
                self._names.setdefault(id(module), (module, set()))[1].add(name)
            return object.__getattribute__(module, name)

        def cond(*args: Any, own: Any = torch.cond, **kwargs: Any) -> Any:
            """Dynamo traces the branches, and cannot trace `read`."""
            self._may_read_any = True
            with mock.patch.object(torch.nn.Module, "__getattribute__", object.__getattribute__):
                return own(*args, **kwargs)

        with (
            mock.patch.object(torch.nn.Module, "__getattribute__", read, create=True),
            mock.patch.object(torch, "cond", cond),
        ):
            yield

    def _tables(self, module: Any) -> Iterator[tuple[Any, set[str]]]:
        """Dicts and classes, with the names that were read in each."""
        members, classes = set(map(id, module.modules())), defaultdict[type, set[str]](set)
        if self._may_read_any:
            for each in module.modules():
                self._names.setdefault(id(each), (each, set()))[1].update(vars(each))
        for each, names in self._names.values():
            is_member = id(each) in members
            yield vars(each), names - _MIRRORED if is_member else names
            for table in ("_modules",) if is_member else ("_modules", "_parameters", "_buffers"):
                yield vars(each)[table], names & vars(each)[table].keys()
            for kind in type(each).__mro__[:-1]:
                classes[kind] |= names & vars(kind).keys()
        yield from classes.items()
        yield from ((table, set(uses_of(code).globals)) for code, table in self.codes.items())

    def watch(self, module: Any, constants: Iterable[Any]) -> Places:
        watch, seen, tensors = Places(), set[int](), list(constants)
        assigners = {address for address, _ in self.assigned}

        def add(holder: Any, items: dict[Any, Any], is_whole: bool) -> Iterable[Any]:
            items = {key: item for key, item in items.items() if (id(holder), key) not in self.assigned}
            if isinstance(holder, dict | type):
                table = Table(holder, str)
                table.keys, table.is_whole = set(items), is_whole
                watch.table(table)
            elif is_whole and type(holder) in _WHOLES:
                _WHOLES[type(holder)](watch, "", holder)
            tensors.extend(items.values())
            return items.values()

        for table, names in self._tables(module):
            items = vars(table) if isinstance(table, type) else table
            for item in add(table, {name: items.get(name) for name in names}, False) if names else ():
                for _, holder, inner in places_in("", item, 1, seen):
                    add(holder, inner, id(holder) not in assigners)
        weights = set(map(id, tensors_of(module).values()))
        for x in tensors:
            if isinstance(x, torch.Tensor) and id(x) not in weights and not x.is_inference():
                watch.probe("", getattr, x, "_version")
        return watch
