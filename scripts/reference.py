"""Writes docs/reference.md from the Python package's docstrings and the C++ headers."""

import ast
import inspect
import re
from collections.abc import Iterator
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference.md"

INTRODUCTION = """\
# Reference

<!-- Made by `python scripts/reference.py` from the docstrings and the headers. -->

Every public name in Python, with its arguments and the start of its docstring; `help` gives the rest and the
types. [C++](cpp.md) has the same names, in the [headers](#c-headers) at the end.
"""


def public(owner: Any) -> dict[str, Any]:
    names = getattr(owner, "__all__", dir(owner))
    return {name: getattr(owner, name) for name in sorted(names, key=str.lower) if not name.startswith("_")}


def modules(name: str = "weft") -> Iterator[str]:
    yield name
    for member, item in public(import_module(name)).items():
        if inspect.ismodule(item):
            yield from modules(f"{name}.{member}")


def is_bound_from_cpp(function: Any) -> bool:
    return hasattr(function, "__nb_signature__")


def signature(function: Any) -> str:
    """The arguments in brackets, without `self` and the types."""
    if is_bound_from_cpp(function):
        text = "(" + function.__doc__.splitlines()[0].partition("(")[2]
    else:
        full = inspect.signature(function)
        bare = [parameter.replace(annotation=parameter.empty) for parameter in full.parameters.values()]
        text = str(inspect.Signature(bare))
    [arguments] = [node for node in ast.walk(ast.parse(f"def f{text}: ...")) if type(node) is ast.arguments]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    text = re.sub(r"^self(, /)?(, |$)", "", ast.unparse(arguments))
    return "(" + re.sub(r"\bweft\.(_core\.)?(DType\.)?", "", text) + ")"


def summary(item: Any) -> str:
    """The first paragraph of its docstring."""
    paragraphs = inspect.cleandoc(item.__doc__ or "").split("\n\n")
    if is_bound_from_cpp(item):
        paragraphs = paragraphs[1:]
    text = " ".join(paragraphs[0].split()) if paragraphs else ""
    if re.match(r"\(self\) ->|Alias for field", text):  # what an attribute has for lack of a docstring
        return ""
    # Outside code, Markdown would take these for emphasis or a tag.
    return re.sub(r"`[^`]*`|[*<]", lambda found: found[0] if len(found[0]) > 1 else "\\" + found[0], text)


def entry(name: str, item: Any) -> str:
    function = item.__init__ if inspect.isclass(item) and not issubclass(item, Enum) else item
    has_arguments = inspect.isfunction(function) or is_bound_from_cpp(function)
    text = summary(item)
    return f"- `{name}{signature(function) if has_arguments else ''}`" + (f": {text}" if text else "")


def class_entries(name: str, cls: type, classes: list[type]) -> Iterator[str]:
    """Leaves out what a listed base has, apart from a `forward` with a docstring."""
    yield entry(name, cls)
    inherited = {member for base in cls.__mro__[1:] if base in (*classes, tuple) for member in dir(base)}
    undescribed = []
    for member, item in public(cls).items():
        if not (callable(item) or inspect.isdatadescriptor(item)):
            continue
        if summary(item) and (member not in inherited or member == "forward"):
            yield "  " + entry(member, item)
        elif member not in inherited:
            undescribed.append(entry(member, item).removeprefix("- "))
    if undescribed:
        yield "  - " + ", ".join(undescribed)


def module_section(title: str, classes: list[type]) -> Iterator[str]:
    module = import_module(title)
    items = {name: item for name, item in public(module).items() if not inspect.ismodule(item)}
    yield f"## {title}\n\n{summary(module)}\n"
    if values := [f"`{name}`" for name, item in items.items() if not callable(item)]:
        yield f"Values: {', '.join(values)}.\n"
    for name, item in items.items():
        if inspect.isclass(item):
            yield from class_entries(name, item, classes)
    yield from (
        entry(name, item) for name, item in items.items() if callable(item) and not inspect.isclass(item)
    )
    yield ""


def declared_in(header: Path) -> list[str]:
    """The types and functions outside `detail`. Formatting starts each at the left margin."""
    text = re.sub(r"(?ms)^namespace ((?:weft::)?detail) \{.*?^\}  // namespace \1$", "", header.read_text())
    types = r"(?:struct|class|enum class|using) (?:\[\[nodiscard\]\] )?(\w+)\b(?!;)"
    functions = r"\w[\w:<>,&* ]* (\w+)\("
    names = (a or b for a, b in re.findall(rf"(?m)^(?:\[\[nodiscard\]\] )?(?:{types}|{functions})", text))
    return [name for name in dict.fromkeys(names) if not name.endswith("Options")]


def header_section() -> Iterator[str]:
    yield "## C++ headers\n\n`weft/weft.hpp` includes them all. A function's options struct is beside it.\n"
    folder = ROOT / "include" / "weft"
    for path in sorted(header.relative_to(folder).as_posix() for header in folder.rglob("*.hpp")):
        if names := declared_in(folder / path):
            yield f"- [{path}](../include/weft/{path}): " + ", ".join(f"`{name}`" for name in names)


def page() -> str:
    items = [item for title in modules() for item in public(import_module(title)).values()]
    classes = [item for item in items if inspect.isclass(item)]
    lines = [line for title in modules() for line in module_section(title, classes)]
    return "\n".join([INTRODUCTION, *lines, *header_section()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
