"""What a function's bytecode does with its variables.

A path such as `self.config["rate"]` is followed for as long as its steps are spelt out. Where it ends, the
value escapes: anything may be done with it. An attribute of a value that no path leads to is a loose name,
which may be read from any object that has escaped. So a read is never missed, and at worst one is assumed.
"""

from __future__ import annotations

import dis
import re
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

_KINDS = {
    "LOAD_GLOBAL LOAD_NAME": "global",
    "STORE_GLOBAL DELETE_GLOBAL": "set global",
    "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_DEREF LOAD_CLASSDEREF": "local",
    "STORE_FAST STORE_DEREF": "set local",
    "LOAD_ATTR LOAD_METHOD": "attribute",
    "LOAD_SUPER_ATTR IMPORT_FROM": "loose attribute",
    "STORE_ATTR DELETE_ATTR": "set attribute",
    "LOAD_CONST LOAD_SMALL_INT": "constant",
    "BINARY_SUBSCR": "item",
    "STORE_SUBSCR DELETE_SUBSCR": "set item",
    "CALL CALL_FUNCTION CALL_METHOD": "call",
    "CONTAINS_OP": "in",
    "IMPORT_NAME": "import",
    "MATCH_CLASS": "match",
    "EXTENDED_ARG NOP PUSH_NULL PRECALL": "",
}
_KIND_OF = {name: kind for names, kind in _KINDS.items() for name in names.split()}
_WHOLE_OBJECT = ("__dict__", "__reduce__", "__reduce_ex__", "__getstate__", "__getattribute__", "__dir__")
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr", "vars", "dir")
_FIELD_WITH_ATTRIBUTE = re.compile(r"\{[^{}]*\.[^\W\d]")


class Use:
    """What is done with a value, and with those that are reached from it."""

    def __init__(self) -> None:
        self.attributes: defaultdict[str, Use] = defaultdict(Use)
        self.items: defaultdict[Any, Use] = defaultdict(Use)
        self.escapes = False
        self.is_measured = False  # by len
        self.is_asked = False  # by `in`
        self.is_searched = False  # for attributes whose names are computed

    @staticmethod
    def of(*, escapes: bool = False, is_searched: bool = False) -> Use:
        use = Use()
        use.escapes, use.is_searched = escapes, is_searched
        return use

    @property
    def is_read(self) -> bool:
        return bool(self.escapes or self.is_measured or self.is_asked or self.attributes or self.items)


class _Step(NamedTuple):
    kind: str
    value: Any
    is_target: bool  # of a jump, so the value before it may have come from elsewhere


def _steps(code: CodeType) -> Iterator[_Step]:
    cells = {*code.co_cellvars, *code.co_freevars}
    is_target = False
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        is_target |= instruction.is_jump_target
        parts = [(name, value)]
        if name.count("FAST") == 2:
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            parts = [(f"{verb}_FAST", each) for verb, each in zip(verbs, value, strict=True)]
        for name, value in parts:
            # This loads the cell itself, for an inner function, whose own code tells what it reads.
            is_closure = name.startswith("LOAD_FAST") and value in cells
            if kind := "other" if is_closure else _KIND_OF.get(name, "other"):
                yield _Step(kind, value, is_target)
                is_target = False


def _may_format_attributes(template: _Step, step: _Step) -> bool:
    if step.kind != "attribute" or step.value not in ("format", "format_map"):
        return False
    is_known = template.kind == "constant" and not step.is_target
    return not is_known or bool(_FIELD_WITH_ATTRIBUTE.search(str(template.value)))


class Uses:
    """Of one code object."""

    def __init__(self, code: CodeType) -> None:
        self.globals: defaultdict[str, Use] = defaultdict(Use)
        self.locals: defaultdict[str, Use] = defaultdict(Use)  # those that have a value on entry
        self.loose: set[str] = set()
        self.assigned_attributes: set[str] = set()
        self.assigned_globals: set[str] = set()
        self.imports: set[str] = set()

        self._steps = [*_steps(code), *[_Step("other", None, False)] * 3]
        self.searches_anything = any(map(_may_format_attributes, self._steps, self._steps[1:]))
        count = code.co_argcount + code.co_kwonlyargcount
        self._given = {*code.co_varnames[:count], *code.co_freevars}
        self._assigned = {step.value for step in self._steps if step.kind == "set local"}
        position = 0
        while position < len(self._steps):
            position = self._take(position)
        del self._steps

    def _take(self, position: int) -> int:
        kind, value, _ = self._steps[position]
        if kind == "global" or (kind == "local" and value in self._given):
            end = self._follow(position)
            # A variable that is assigned may hold any other value by then.
            if kind == "global" or value not in self._assigned:
                return end
        elif kind in ("attribute", "loose attribute"):
            self.loose.add(value)
            self.searches_anything |= value in _WHOLE_OBJECT
        elif kind == "set attribute":
            self.assigned_attributes.add(value)
        elif kind == "set global":
            self.assigned_globals.add(value)
            self.globals.setdefault(value, Use())
        elif kind == "import":
            self.imports.add(value)
        elif kind == "match":
            self.searches_anything = True
        return position + 1

    def _ahead(self, position: int, *kinds: str) -> bool:
        steps = self._steps[position : position + len(kinds)]
        return all(step.kind == kind and not step.is_target for step, kind in zip(steps, kinds, strict=False))

    def _follow(self, start: int) -> int:
        """Notes the path that starts here, and gives its end."""
        steps = self._steps
        kind, root, is_target = steps[start]
        use = (self.globals if kind == "global" else self.locals)[root]
        end = start + 1
        if kind == "global" and root in _BY_NAME:
            self._note_unknown_subject(end)
        self.searches_anything |= kind == "global" and root in ("eval", "exec")
        while True:
            value = steps[end].value
            if self._ahead(end, "attribute") and value in _WHOLE_OBJECT:
                use.escapes = use.is_searched = True
                self.searches_anything |= kind == "global" and value != "__dict__"  # as a class's method
                return end + 1
            if self._ahead(end, "attribute") and value == "get" and (key := self._constant_name(end + 1, 0)):
                use.attributes[value].items[key].escapes = True
                return end + 1
            if self._ahead(end, "attribute"):
                use, end = use.attributes[value], end + 1
            elif self._ahead(end, "set attribute"):
                use.attributes.setdefault(value, Use())
                return end
            elif self._ahead(end, "constant", "item") and isinstance(value, int | str):
                use, end = use.items[value], end + 2
            elif self._ahead(end, "constant", "set item") and isinstance(value, int | str):
                use.items.setdefault(value, Use())
                return end + 2
            else:
                break
        before = steps[start - 1]
        self._end_path(use, before.value if before.kind == "global" and not is_target else None, end)
        return end

    def _end_path(self, use: Use, function: str | None, end: int) -> None:
        """`function` is the global that the value may be the first argument of."""
        name = self._constant_name(end) if function in ("getattr", "hasattr") else None
        if function == "len" and self._ahead(end, "call") and self._steps[end].value == 1:
            use.is_measured = True
        elif self._ahead(end, "in"):
            use.is_asked = True
        elif name is not None:
            use.attributes[name].escapes = True
        else:
            use.escapes = True
            use.is_searched |= function in _BY_NAME

    def _constant_name(self, position: int, earlier: int = 1) -> str | None:
        """The name in `getattr(x, "name")` or `x.get("name")`, with or without a constant default."""
        for kinds in (("constant", "call"), ("constant", "constant", "call")):
            constants = len(kinds) - 1
            if (
                self._ahead(position, *kinds)
                and self._steps[position + constants].value == earlier + constants
            ):
                name = self._steps[position].value
                return name if isinstance(name, str) and name not in _WHOLE_OBJECT else None
        return None

    def _note_unknown_subject(self, position: int) -> None:
        """For getattr and its like, unless a path is sure to lead to their first argument."""
        kind, root, _ = self._steps[position]
        if kind == "global" or (kind == "local" and root in self._given and root not in self._assigned):
            return
        name = self._constant_name(position + 1) if kind == "local" else None
        if name is None:
            self.searches_anything = True
        else:
            self.loose.add(name)


_known: WeakKeyDictionary[CodeType, Uses] = WeakKeyDictionary()


def uses_of(code: CodeType) -> Uses:
    uses = _known.get(code)
    if uses is None:
        uses = _known[code] = Uses(code)
    return uses
