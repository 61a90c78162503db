"""A constructor's arguments: passing them on without listing them again, and assigning them later."""

from collections.abc import Iterable
from typing import Any


def arguments(scope: dict[str, Any], *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """A method's arguments by name and in order, from its `locals()` before it has made any others."""
    # super() and debuggers add locals that start with an underscore.
    return {name: value for name, value in scope.items() if name[0] != "_" and name not in ("self", *without)}


def check_assignment(owner: object, name: str, settable: Iterable[str], fixed: Iterable[str] = ()) -> None:
    """Refuses an attribute that nothing would read. A user's subclass may have attributes of its own."""
    kind = type(owner)
    if name in fixed:
        raise AttributeError(f"{kind.__name__}: '{name}' cannot change. Make a new {kind.__name__}.")
    if name[0] != "_" and not hasattr(kind, name) and kind.__module__.startswith(f"{__package__}."):
        raise AttributeError(f"{kind.__name__} has no option '{name}'. You can assign {', '.join(settable)}.")
