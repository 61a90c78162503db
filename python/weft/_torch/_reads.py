"""The attributes and globals that a module read while it was exported. Its program holds while they do."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from logging import Logger
from types import CellType, CodeType, ModuleType
from typing import Any
from unittest import mock

import numpy as np
import torch

from .._state._bytecode import uses_of
from .._state._contents import is_fixed
from .._state._places import Places, Table
from .._state._values import attributes_of
from ._carried import places_in
from ._tensors import tensors_of

# The imported module has its own of these.
_MIRRORED = {"training", "_parameters", "_buffers"}
_NO_RECORDS = (dict, list, tuple, torch.Tensor, np.ndarray, ModuleType, Logger, Enum)
_WHOLES: dict[type, Any] = {list: Places.elements, np.ndarray: Places.memory, CellType: Places.cell}


def _is_record(value: Any) -> bool:
    """An object such as a configuration, of which a training loop may change fields that no module reads."""
    is_other = callable(value) or issubclass(type(value), _NO_RECORDS)
    return not is_other and not is_fixed(type(value)) and attributes_of(value) is not None


class Reads:
    def __init__(self) -> None:
        self.codes: dict[CodeType, dict[str, Any]] = {}  # with their globals
        self.assigned: set[tuple[int, Any]] = set()  # by the module itself: a holder's address, and a key
        self._names: dict[int, tuple[Any, set[str]]] = {}  # by the address of a module or a record
        self._may_read_any = False

    def _names_in(self, owner: Any) -> set[str]:
        return self._names.setdefault(id(owner), (owner, set()))[1]

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        thread = threading.get_ident()
        getters: dict[type, Any] = {}

        def follow(kind: Any) -> None:
            getters[kind] = own = kind.__getattribute__

            def read(owner: Any, name: str) -> Any:
                if threading.get_ident() != thread:
                    return own(owner, name)
                self._names_in(owner).add(name)
                value = own(owner, name)
                if type(value) not in getters and _is_record(value):
                    follow(type(value))
                return value

            patches.enter_context(mock.patch.object(kind, "__getattribute__", read))

        def cond(*args: Any, own: Any = torch.cond, **kwargs: Any) -> Any:
            """Dynamo traces the branches, and cannot trace `read`."""
            self._may_read_any = True
            with contextlib.ExitStack() as lifted:
                for kind, getter in getters.items():
                    lifted.enter_context(mock.patch.object(kind, "__getattribute__", getter))
                return own(*args, **kwargs)

        with contextlib.ExitStack() as patches, mock.patch.object(torch, "cond", cond):
            follow(torch.nn.Module)
            yield

    def _tables(self, module: Any) -> Iterator[tuple[Any, set[str]]]:
        """Dicts and classes, with the names that were read in each."""
        members, classes = set(map(id, module.modules())), defaultdict[type, set[str]](set)
        for code, table in self.codes.items():
            uses = uses_of(code).globals
            yield table, set(uses)
            for name, use in uses.items():
                if _is_record(record := table.get(name)):
                    is_plain = not use.escapes and use.attributes.keys() <= vars(record).keys()
                    self._names_in(record).update(use.attributes if is_plain else vars(record))
        for each in module.modules() if self._may_read_any else ():
            self._names_in(each)
        for each, names in self._names.values():
            is_member, is_module = id(each) in members, isinstance(each, torch.nn.Module)
            if self._may_read_any or (not is_module and "__dict__" in names):
                names.update(vars(each))
            yield vars(each), names - _MIRRORED if is_member else names
            if is_module:
                registries = {"_modules"} if is_member else {"_modules", "_parameters", "_buffers"}
                for inner in registries - names:  # one that was itself read is watched whole
                    yield vars(each)[inner], names & vars(each)[inner].keys()
            for kind in type(each).__mro__[:-1]:
                classes[kind] |= names & vars(kind).keys()
        yield from classes.items()

    def watch(self, module: Any, constants: Iterable[Any]) -> Places:
        watch, tables, tensors = Places(), list(self._tables(module)), list(constants)
        seen = {id(table) for table, _ in tables}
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

        for table, names in tables:
            items = vars(table) if isinstance(table, type) else table
            for item in add(table, {name: items.get(name) for name in names}, False) if names else ():
                for _, holder, inner in places_in("", item, 1, seen):
                    add(holder, inner, id(holder) not in assigners)
        weights = set(map(id, tensors_of(module).values()))
        for x in tensors:
            if isinstance(x, torch.Tensor) and id(x) not in weights and not x.is_inference():
                watch.probe("", getattr, x, "_version")
        return watch
