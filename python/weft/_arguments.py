"""Passing on a constructor's arguments without listing them again."""

from typing import Any


def arguments(scope: dict[str, Any], *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """A method's arguments by name and in order, from its `locals()` before it has made any others."""
    # super() and debuggers add locals that start with an underscore.
    return {name: value for name, value in scope.items() if name[0] != "_" and name not in ("self", *without)}
