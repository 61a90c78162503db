"""The attributes and globals that a module read while it was exported. Its program holds while they do."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any
from unittest import mock

import numpy as np
import torch

from .._state._bytecode import uses_of
from .._state._places import Places, Table
from ._carried import places_in

# The imported module has its own of these.
_MIRRORED = {"training", "_parameters", "_buffers"}


class Reads:
    def __init__(self) -> None:
        self.codes: dict[CodeType, dict[str, Any]] = {}  # with their globals
        self.assigned: set[tuple[int, Any]] = set()  # by the module itself: a holder's address, and a key
        self._names: defaultdict[int, set[str]] = defaultdict(set)
        self._may_read_any = False

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        thread = threading.get_ident()

        def read(module: Any, name: str) -> Any:
            if threading.get_ident() == thread:
                self._names[id(module)].add(name)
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

    def watch(self, module: Any) -> Places:
        watch, seen = Places(), set[int]()
        weights = set(map(id, [*module.parameters(), *module.buffers()]))

        def add(holder: Any, items: dict[Any, Any], is_whole: bool) -> None:
            kept = {key for key in items if (id(holder), key) not in self.assigned}
            is_whole &= all(address != id(holder) for address, _ in self.assigned)
            if isinstance(holder, dict):
                table = Table(holder, str)
                table.keys, table.is_whole = kept, is_whole
                watch.table(table)
            elif is_whole and isinstance(holder, list):
                watch.elements("", holder)
            elif is_whole and isinstance(holder, np.ndarray):
                watch.memory("", holder)
            for x in map(items.get, kept):
                if isinstance(x, torch.Tensor) and id(x) not in weights and not x.is_inference():
                    watch.probe("", getattr, x, "_version")

        tables = [(table, set(uses_of(code).globals)) for code, table in self.codes.items()]
        for each in module.modules():
            names = (set(vars(each)) if self._may_read_any else self._names[id(each)]) - _MIRRORED
            tables += [(vars(each), names), (each._modules, names & each._modules.keys())]
        for table, names in tables:
            add(table, {name: table.get(name) for name in names}, is_whole=False)
            for name in names:
                if (id(table), name) not in self.assigned:
                    for _, holder, items in places_in(name, table.get(name), 1, seen):
                        add(holder, items, is_whole=True)
        return watch
