"""The places that a trace read, with their names and the values that they had."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ._values import MISSING, generator_state


class Change(NamedTuple):
    name: str
    old: Any
    new: Any
    is_read: bool = True


class Table:
    """The keys that matter in a dict, or among a class's attributes."""

    def __init__(self, owner: dict[Any, Any] | type, name: Callable[[Any], str]) -> None:
        self.owner = owner
        self.name = name
        self.keys: set[Any] = set()
        self.unread: set[Any] = set()  # keys that are only assigned
        self.is_whole = False

    def add(self, key: Any, is_read: bool = True) -> None:
        if is_read:
            self.unread.discard(key)
        elif key not in self.keys:
            self.unread.add(key)
        self.keys.add(key)

    def add_all(self, keys: set[Any]) -> None:
        self.keys |= keys
        self.unread -= keys

    def values(self) -> dict[Any, Any]:
        items = vars(self.owner) if isinstance(self.owner, type) else self.owner
        pairs = list(items.items() if isinstance(self.owner, type) else dict.items(self.owner))
        return {key: value for key, value in pairs if self.is_whole or key in self.keys}

    def changes(self, seen: dict[Any, Any]) -> Iterator[Change]:
        now = self.values()
        for key in {**seen, **now}:
            old, new = seen.get(key, MISSING), now.get(key, MISSING)
            if not _core.same_value(old, new):
                yield Change(self.name(key), old, new, self.is_whole or key not in self.unread)


def cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _change(name: str, seen: Any, read: Callable[[], Any]) -> list[Change]:
    return [Change(name, seen, read())]


def _opaque_change(name: str) -> list[Change]:
    return [Change(name, object(), object())]


class Places(_core.Watch):
    """Each of the extension's checks has an entry here that says what changed."""

    def __init__(self) -> None:
        super().__init__()
        self._reports: list[Callable[[], Any]] = []
        self._generators: list[tuple[str, Any, bytes]] = []
        self.signature: set[Any] = set()  # equal for two that make the same checks

    def _add(self, report: Callable[[], Any], *signature: Any) -> None:
        self._reports.append(report)
        self.signature.add(signature)

    def table(self, table: Table) -> None:
        keys = None if table.is_whole else frozenset(table.keys)
        if isinstance(table.owner, type):
            self.add_class_items(table.owner, keys)
        else:
            self.add_items(table.owner, keys)
        self._add(partial(table.changes, table.values()), id(table.owner), keys)

    def identity(self, name: str, value: object) -> None:
        self.add_identity(value)
        self._add(partial(_opaque_change, name), id(value), "identity")

    def elements(self, name: str, items: list[Any]) -> tuple[Any, ...]:
        read = partial(_elements, items)
        seen = read()
        if (id(items), "elements") not in self.signature:
            self.add_elements(items, seen)
            self._add(partial(_change, name, seen, read), id(items), "elements")
        return seen

    def cell(self, name: str, cell: CellType) -> None:
        self.add_cell(cell)
        self._add(partial(_change, name, cell_value(cell), partial(cell_value, cell)), id(cell), "cell")

    def function(self, function: FunctionType) -> None:
        self.add_function(function)
        self._add(partial(_opaque_change, function.__qualname__), id(function), "function")

    def memory(self, name: str, array: Any) -> None:
        if not self.add_bytes(array):
            read = array.tobytes if isinstance(array, np.ndarray) else partial(bytes, array)
            self.add_probe(read, read())
        self._add(partial(_opaque_change, name), id(array), "memory")

    def probe(self, name: str, function: Callable[..., Any], owner: object, *args: Any) -> Any:
        """Watches what `function(owner, *args)` gives, and returns that."""
        read = partial(function, owner, *args)
        seen = read()
        signature = (id(owner), function, args)
        if signature not in self.signature:
            self.add_probe(read, seen)
            self._add(partial(_change, name, seen, read), *signature)
        return seen

    def generator(self, name: str, generator: object) -> None:
        self._generators.append((name, generator, generator_state(generator)))

    def changes(self, *, strict: bool) -> list[Change]:
        """With `strict`, one tensor without values differs from another."""
        return [change for index in self.failures(strict) for change in self._reports[index]()]

    def drawn(self) -> list[str]:
        """The names of the generators that have moved."""
        return [name for name, generator, state in self._generators if generator_state(generator) != state]


def _elements(items: list[Any]) -> tuple[Any, ...]:
    return tuple(list.__iter__(items))
