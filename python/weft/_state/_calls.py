"""The Python functions that ran during a trace, and the objects that they were given."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from inspect import CO_GENERATOR
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from .._core import Tensor
from ._bytecode import Use, Uses, uses_of
from ._opaque import receiver
from ._unseen import GETTERS, OUTSIDE, hands_over
from ._values import MISSING, PLAIN, Sealed, attributes_of

_OWN = __name__.partition(".")[0]
# Their globals are their own business, though what they do with a user's objects counts.
_LIBRARIES = {_OWN, "numpy"}
# Nothing that these do is part of what a function computes.
_MUTED = {"logging", "warnings", "importlib", "_frozen_importlib", "abc", "typing", "bdb", "pdb", "linecache"}
_LEVELS = {"isEnabledFor", "getEffectiveLevel"}  # except where a function asks for its logger's level
_OPENERS = {"open", "fromfile", "load"}
_STANDARD_FOLDER = (sys.modules["os"].__file__ or "").removesuffix("os.py")


def _package(frame: FrameType) -> str:
    """The name of the library that the code is part of, or "" for a user's code."""
    name = str(frame.f_globals.get("__name__")).partition(".")[0]
    file = str(frame.f_globals.get("__file__", _STANDARD_FOLDER))
    return (
        name
        if name in _LIBRARIES or (name in sys.stdlib_module_names and file.startswith(_STANDARD_FOLDER))
        else ""
    )


def _serves_user(frame: FrameType | None) -> bool:
    """Whether a user's code, and not weft's or NumPy's, has called into the standard library here."""
    while frame is not None and (package := _package(frame)):
        if package in _LIBRARIES:
            return False
        frame = frame.f_back
    return True


class Ran(NamedTuple):
    code: CodeType
    uses: Uses
    globals: dict[str, Any] | None  # None in a library
    is_own: bool


class Calls:
    def __init__(self) -> None:
        self.ran: dict[tuple[int, int], Ran] = {}
        self.codes: dict[int, Ran] = {}
        # By address, so that temporaries can go. One that lasts is found again from the function.
        self.given: defaultdict[int, dict[Use, Ran]] = defaultdict(dict)
        self.resumed: Counter[int] = Counter()  # by the address of a generator's frame
        self.imported: set[str] = set()
        self.before: dict[tuple[int, str], tuple[dict[str, Any], Any]] = {}
        self.searches_anything = False
        self.handover = ""  # the function that gave work to another thread
        self.outside = ""  # the function that read what cannot be watched
        self.files: set[str] = set()
        self.getters: set[Any] = set()
        self.methods: defaultdict[int | None, set[str]] = defaultdict(set)  # those in C, by receiver

    @property
    def may_open_files(self) -> bool:
        return any(not _OPENERS.isdisjoint(ran.code.co_names) for ran in self.ran.values())

    def note(self, frame: FrameType, builtin: Any = None) -> bool:
        """Takes a frame that is about to run, or to call `builtin`. Gives True if its calls do not matter."""
        if builtin is not None:
            self._note_builtin(frame, builtin)
            return False
        code = frame.f_code
        key = (id(code), id(frame.f_globals))
        ran = self.ran.get(key)
        if ran is None:
            if code is Sealed.__call__.__code__:
                return True
            package = _package(frame)
            if (package, code.co_name) == ("importlib", "import_module"):
                self.imported.add(frame.f_locals["name"])
            if hands_over(package, code):
                self.handover = f"{package}'s {code.co_name}()"
                return True
            is_import = code.co_filename.startswith("<frozen importlib")
            is_muted = package in _MUTED and code.co_name not in _LEVELS
            if is_muted or is_import or (package, code.co_name) == ("functools", "update_wrapper"):
                return True
            ran = self.ran[key] = Ran(
                code, uses_of(code), None if package else frame.f_globals, package == _OWN
            )
            self.codes[id(code)] = ran
            self._note_values(frame.f_globals, ran.uses.assigned_globals)
        if code.co_flags & CO_GENERATOR:
            self.resumed[id(frame)] += 1
        uses = ran.uses
        if uses.searches_anything and not self.searches_anything:
            self.searches_anything = _serves_user(frame)
        values = frame.f_locals if uses.locals else {}
        for name, use in uses.locals.items():
            value = values.get(name)
            if type(value) in PLAIN or type(value) is Tensor:
                continue
            # Where weft's own code only looked a container over for a module's members, it read no item.
            if (
                ran.is_own
                and isinstance(value, list | tuple | dict | np.ndarray)
                and name not in code.co_freevars
            ):
                continue
            self.given[id(value)][use] = ran
            if uses.assigned_attributes and (attributes := attributes_of(value)) is not None:
                self._note_values(attributes, uses.assigned_attributes)
        return False

    def _note_builtin(self, frame: FrameType, builtin: Any) -> None:
        if builtin not in OUTSIDE and builtin not in GETTERS:
            self.methods[receiver(builtin)].add(builtin.__name__)
        elif _serves_user(frame) and builtin in GETTERS:
            self.getters.add(builtin)
        elif _serves_user(frame):
            self.outside = f"{OUTSIDE[builtin]}, through {builtin.__name__}()"

    def _note_values(self, table: dict[str, Any], names: set[str]) -> None:
        for name in names:
            self.before.setdefault((id(table), name), (table, table.get(name, MISSING)))

    def undo(self, tables: set[int]) -> list[tuple[int, str]]:
        """Takes back the assignments to these dicts that it knows of, and gives their places."""
        undone = []
        for (address, name), (table, value) in self.before.items():
            if address in tables and table.get(name, MISSING) is not value:
                undone.append((address, name))
                if value is MISSING:
                    del table[name]
                else:
                    table[name] = value
        return undone
