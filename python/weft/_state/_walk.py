"""From the code that ran and the objects that outlast it, to the places that it can have read."""

from __future__ import annotations

import operator
import os
import sys
from collections import deque
from collections.abc import Callable
from threading import local
from types import (
    CodeType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from .. import _core
from ._bytecode import Use
from ._calls import Calls, Ran
from ._contents import contents, is_fixed, is_memory
from ._opaque import is_opaque, state_of
from ._places import Places, Table, cell_value
from ._unseen import builtins_of, file_state, has_unseen_methods, is_patched, may_search
from ._values import MISSING, PLAIN, Sealed, attributes_of, holds_members, is_generator

_OPAQUE = PLAIN | {CodeType, _core.DType, _core.Variable, _core.Parameter, _core.Tensor, np.ufunc, Sealed}
_REACHED = Use()  # Only the functions that were given the value know what they did with it.
_ESCAPED = Use.of(escapes=True)
_SEARCHED = Use.of(escapes=True, is_searched=True)


def _slot(owner: object, member: Any) -> Any:
    try:
        return member.__get__(owner)
    except AttributeError:
        return MISSING


def _call(function: Callable[[], Any]) -> Any:
    return function()


def _holds(watch: Places) -> bool:
    return not watch.failures(False)


def _decimal_settings(decimal: Any) -> tuple[int, str]:
    return decimal.getcontext().prec, decimal.getcontext().rounding


def _is_stored(owner: object, member: object) -> bool:
    """Whether it is a field that C code keeps, and not one that it makes anew for each read."""
    is_bound_in_c = (
        isinstance(member, property) and type(member.fget) is not FunctionType and is_opaque(owner)
    )
    if not (is_bound_in_c or isinstance(member, MemberDescriptorType | GetSetDescriptorType)):
        return False
    try:
        return _core.same_value(_slot(owner, member), _slot(owner, member))
    except Exception:
        return False


def _is_users_module(value: ModuleType) -> bool:
    """A search of a library's module would lead through all that it imports."""
    package = str(vars(value).get("__name__")).partition(".")[0]
    is_installed = "-packages" in str(vars(value).get("__file__"))
    return not ("__path__" in vars(value) or is_installed or package in sys.stdlib_module_names)


class Walk:
    def __init__(self, calls: Calls, roots: object) -> None:
        self.places = Places()
        self.tables: dict[int, Table] = {}
        self.leftovers: list[str] = []  # the names of tensors without values
        self.unwatched: list[tuple[Any, str]] = []  # objects that do not show their state, and their names
        self._calls = calls
        self._done: dict[tuple[int, object], object] = {}
        self._pending: deque[tuple[Any, Use, str, bool]] = deque()
        self._escaped: list[tuple[Any, str]] = []

        everything = calls.ran.values()
        self._loose = {name for ran in everything for name in ran.uses.loose}
        self._assigned = {name for ran in everything for name in ran.uses.assigned_attributes}
        self._searches_anything = calls.searches_anything
        self._through(roots, "an argument")
        for ran in everything:
            self._globals(ran)
        for path in calls.files:
            self.places.probe(path, file_state, path)
        for getter in calls.getters:
            self.places.probe(f"{getter.__name__}()", _call, getter)
        if id(os.environ) in calls.given:  # by `getenv`, whose globals are not followed
            self._follow(os.environ, _REACHED, "os.environ")
        for name in calls.imported:
            self._follow(sys.modules.get(name), _ESCAPED, name)
        self._run()
        # A temporary may hold anything that escaped, or take attributes from its class.
        for address, uses in calls.given.items():
            if (address, "reached") not in self._done:
                for use, ran in uses.items():
                    self._loosen(use, searches=ran.globals is not None)
        self._run()
        for table in self.tables.values():
            self.places.table(table)

    def _run(self) -> None:
        while True:
            while self._pending:
                self._apply(*self._pending.popleft())
            before = (len(self._escaped), len(self._loose), self._searches_anything)
            for value, name in self._escaped:
                self._loose_attributes(value, name)
            if not self._pending and before == (
                len(self._escaped),
                len(self._loose),
                self._searches_anything,
            ):
                return

    def _follow(self, value: Any, use: Use, name: str, is_own: bool = False) -> None:
        """`is_own` says that the use is in weft's own code."""
        if type(value) not in _OPAQUE:
            self._pending.append((value, use, name, is_own))
        elif _core.is_stand_in(value):
            self.leftovers.append(name)
        elif type(value) is Sealed:
            for watch in filter(_holds, getattr(value.function, "watches", list)()):
                self.places.probe("an attribute of PyTorch's module", _holds, watch)

    def _is_new(self, value: object, aspect: object) -> bool:
        key = (id(value), aspect)
        is_new = key not in self._done
        self._done[key] = value
        return is_new

    def _through(self, value: Any, name: str) -> None:
        """For containers that the user cannot change."""
        if type(value) is dict:
            value = [*value, *value.values()]
        if type(value) not in (list, tuple):
            self._follow(value, _ESCAPED, name)
        elif not (value and value[0] is _core.Watch):
            for item in value:
                self._through(item, name)

    def _table(self, owner: Any, name: Callable[[Any], str]) -> Table:
        if id(owner) not in self.tables:
            self.tables[id(owner)] = Table(owner, name)
        return self.tables[id(owner)]

    def _attribute_table(self, value: Any, attributes: dict[str, Any]) -> Table:
        owner = attributes.get("__name__") if type(value) is ModuleType else type(value).__name__
        return self._table(attributes, lambda key: f"{owner}.{key}")

    def _class_table(self, kind: type) -> Table:
        return self._table(kind, lambda key: f"{kind.__name__}.{key}")

    def _item_table(self, items: dict[Any, Any], name: str) -> Table:
        return self._table(items, lambda key: f"{name}[{key!r}]")

    def _globals(self, ran: Ran) -> None:
        if ran.globals is None:
            return
        uses = dict(ran.uses.globals)
        if uses.keys() & {"globals", "eval", "exec"}:
            uses |= {name: _ESCAPED for name in list(ran.globals) if not name.startswith("_")}
        for name, use in uses.items():
            self._table(ran.globals, str).add(name, use.is_read)
            if name in ran.globals:
                self._follow_read(ran.globals[name], use, name)
            elif use.is_read:
                builtins = builtins_of(ran.globals)
                self._table(builtins, str).add(name)
                if is_patched(name, builtins.get(name)):
                    self._follow(builtins.get(name), use, name)
        package = str(ran.globals.get("__package__"))
        for name in ran.uses.imports:
            for full in (name, name.partition(".")[0], package, f"{package}.{name}"):
                self._follow(sys.modules.get(full), _ESCAPED, full)

    def _follow_read(self, value: Any, use: Use, name: str, is_own: bool = False) -> None:
        if use.is_read:
            self._follow(value, use, name, is_own)

    def _apply(self, value: Any, use: Use, name: str, is_own: bool) -> None:
        kind = type(value)
        if not self._is_new(value, use):
            return
        if is_generator(kind):
            if self._is_new(value, "reached"):
                self.places.generator(name, value)
            return
        if self._is_new(value, "reached"):
            self._reach(value, name)
        if use.is_searched:
            self._search(value, name, is_own)
        if use.is_measured and kind in (list, dict, set, deque, np.ndarray):
            self.places.probe(f"len({name})", operator.length_hint, value)
        if use.is_asked:
            self._keys(value, name)
        if use.escapes or (use.is_measured and kind not in (list, dict, set, deque, np.ndarray)):
            self._escape(value, name)
        for attribute, inner in use.attributes.items():
            if kind is dict and attribute == "get" and inner.items and not inner.escapes:
                self._items(value, inner, name)
            else:
                self._attribute(value, attribute, inner, name, is_own)
        if use.items:
            self._items(value, use, name)

    def _reach(self, value: Any, name: str) -> None:
        kind = type(value)
        for use, ran in self._calls.given.get(id(value), {}).items():
            self._follow(value, use, name, ran.is_own)
        if kind is FunctionType:
            self._function(value)
        elif issubclass(kind, type):
            self._special_methods(value)
        elif kind is ModuleType and vars(value).get("__name__") == "torch":
            self._follow(vars(value).get("default_generator"), _ESCAPED, "torch")
        if (value if issubclass(kind, type) else kind).__module__ == "decimal":
            self.places.probe("the decimal context", _decimal_settings, sys.modules["decimal"])
        if not is_fixed(kind):
            self.places.identity(name, value)
            self._special_methods(kind)

    def _function(self, function: FunctionType) -> None:
        ran = self._calls.codes.get(id(function.__code__))
        if ran is None:
            return
        if not ran.is_own:
            self.places.function(function)
        name = f"a default argument of {function.__qualname__}"
        for value in function.__defaults__ or ():
            self._follow(value, _REACHED, name)
        self._follow(function.__kwdefaults__, _ESCAPED, name)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if not ran.is_own and name != "__class__" and self._is_new(cell, "cell"):
                self.places.cell(name, cell)
            self._follow(cell_value(cell), _REACHED, name)

    def _special_methods(self, kind: type) -> None:
        """Python calls these without naming them."""
        for base in kind.__mro__:
            if is_fixed(base) or not self._is_new(base, "methods"):
                continue
            table = self._class_table(base)
            table.add("__call__")
            for attribute, method in list(vars(base).items()):
                has_run = type(method) is not FunctionType or id(method.__code__) in self._calls.codes
                if attribute.startswith("__") and callable(method) and has_run:
                    table.add(attribute)
                    self._follow(method, _ESCAPED, table.name(attribute))

    def _attribute(self, value: Any, attribute: str, use: Use, name: str, is_own: bool = False) -> None:
        kind = type(value)
        if kind is np.ndarray and attribute in ("shape", "dtype", "ndim", "size"):
            self.places.probe(name, getattr, value, attribute)
            return
        is_found = False
        if issubclass(kind, local):
            found = self.places.probe(f"{name}.{attribute}", getattr, value, attribute, MISSING)
            self._follow_read(found, use, f"{name}.{attribute}")
        elif (attributes := attributes_of(value)) is not None:
            table = self._attribute_table(value, attributes)
            table.add(attribute, use.is_read)
            is_found = attribute in attributes
            self._follow_read(attributes.get(attribute), use, table.name(attribute), is_own)
        for base in (*(value.__mro__ if issubclass(kind, type) else ()), *kind.__mro__):
            if not is_fixed(base):
                self._class_table(base).add(attribute, use.is_read)
            if attribute in vars(base):
                is_found = True
                self._class_member(value, base, attribute, use, name, is_own)
        if not is_found and use.is_read:
            self._loose.add(attribute)  # a proxy passes it on
            self._computed(value, use, name)

    def _class_member(
        self, value: Any, base: type, attribute: str, use: Use, name: str, is_own: bool
    ) -> None:
        member, full = vars(base)[attribute], f"{base.__name__}.{attribute}"
        if is_fixed(base):
            self._searches_anything |= may_search(member)
            if not is_own and attribute != "__class__" and _is_stored(value, member):
                self._follow_read(self.places.probe(full, _slot, value, member), use, full)
            self._computed(value, use, name)
        elif type(member) is MemberDescriptorType and not issubclass(type(value), type):
            # A module's handle is set once, and the library counts its changes.
            if not base.__module__.startswith(f"{_core.__package__}."):
                self._follow_read(self.places.probe(full, _slot, value, member), use, full)
        elif type(member) is FunctionType:
            self._follow_read(member, use, full)
            self._escape(value, name)  # as `self`
        elif not hasattr(type(member), "__get__"):
            self._follow_read(member, use, full)
        elif isinstance(member, property) and _is_stored(value, member):
            self._follow_read(self.places.probe(full, _slot, value, member), use, full)
        else:
            self._follow(member, _ESCAPED, full)
            self._follow(type(value), _ESCAPED, name)
            self._computed(value, use, name)

    def _keys(self, value: Any, name: str) -> None:
        """`in` reads no value of a dict, and those of `sys.modules` lead to every object."""
        if type(value) is not dict:
            return self._escape(value, name)
        self._item_table(value, name).is_whole = True
        for key in list(value):
            self._follow(key, _ESCAPED, name)

    def _items(self, value: Any, use: Use, name: str) -> None:
        if type(value) is not dict:
            return self._computed(value, use, name)
        table = self._item_table(value, name)
        for key, inner in use.items.items():
            table.add(key, inner.is_read)
            self._follow_read(value.get(key), inner, table.name(key))

    def _computed(self, value: Any, use: Use, name: str) -> None:
        """Code that is not seen here takes the next step, so the rest of the path may lead anywhere."""
        self._escape(value, name)
        self._loosen(use, searches=True)

    def _loosen(self, use: Use, *, searches: bool) -> None:
        rest = [use]
        for each in rest:
            self._searches_anything |= each.is_searched and searches
            self._loose.update(each.attributes)
            rest += [*each.attributes.values(), *each.items.values()]

    def _escape(self, value: Any, name: str) -> None:
        if not self._is_new(value, "escaped"):
            return
        if isinstance(value, dict):
            self._item_table(value, name).is_whole = True
        for inner_name, inner in contents(value, name, self.places):
            self._follow(inner, _ESCAPED, inner_name)
        if is_opaque(value) and not is_memory(value):
            if (state := state_of(value)) is None or state != state_of(value):
                self.unwatched.append((value, name))
            else:
                self.places.probe(name, state_of, value)
        if type(value) is GeneratorType:
            self.places.probe(name, dict.get, self._calls.resumed, id(value.gi_frame))
        elif may_search(value):
            self._searches_anything = True
        elif not is_fixed(type(value)) or issubclass(type(value), type) or attributes_of(value) is not None:
            self._escaped.append((value, name))
        if has_unseen_methods(type(value)) and (attributes := attributes_of(value)) is not None:
            self._attribute_table(value, attributes).is_whole = True
            for attribute in list(attributes):
                self._attribute(value, attribute, _ESCAPED, name)

    def _names(self, value: Any) -> set[str]:
        """Of the attributes that it has now."""
        kind = type(value)
        bases = (*(value.__mro__ if issubclass(kind, type) else ()), *kind.__mro__)
        return set(attributes_of(value) or ()).union(*(vars(base) for base in bases if not is_fixed(base)))

    def _loose_attributes(self, value: Any, name: str) -> None:
        is_library = (
            not _is_users_module(value)
            if type(value) is ModuleType
            else type(value) is FunctionType and not vars(value)
        )
        if self._searches_anything and not is_library:
            self._search(value, name, False)
        if not self._is_new(value, len(self._loose)):
            return
        names = self._names(value)
        for attribute in names & (self._loose | {"__wrapped__"}):
            self._attribute(value, attribute, _ESCAPED, name)
        for attribute in names & self._assigned - self._loose:
            self._attribute(value, attribute, _REACHED, name)
        if (attributes := attributes_of(value)) is not None and type(value) is not FunctionType:
            self._attribute_table(value, attributes).add_all(self._loose)
        for base in (*(value.__mro__ if issubclass(type(value), type) else ()), *type(value).__mro__):
            if not is_fixed(base):
                self._class_table(base).add_all(self._loose)

    def _search(self, value: Any, name: str, is_own: bool) -> None:
        """Any attribute may have been read. weft itself looks only for a module's members."""
        if not self._is_new(value, ("searched", is_own)):
            return
        if type(value) in (FunctionType, MethodType):
            self._searches_anything |= not is_own  # the subject is what it returned
        elif isinstance(value, list | tuple | dict):
            for inner_name, inner in contents(value, name, self.places):
                self._follow(inner, _SEARCHED, inner_name, is_own)
        attributes = attributes_of(value) or {}
        if is_own:
            empty = {key for key, item in attributes.items() if type(item) in (list, dict) and not item}
            names = empty | {key for key, item in attributes.items() if holds_members(item)}
        else:
            names = {key for key in self._names(value) if not key.startswith("__")}
            if attributes_of(value) is not None:
                self._attribute_table(value, attributes).is_whole = True
        for attribute in names:
            self._attribute(value, attribute, _ESCAPED, name)
