"""Functions on trees, seen as functions on lists of tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ._core import Gradients, Tensor, form_of, is_leaf, leaves_of, with_leaves

R = TypeVar("R")


class TreeCall:
    """One call of a function. It keeps the forms of the arguments and of the result, but no tensor."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.function = function
        self.arguments = form_of((tuple(args), kwargs))
        self.result: Any = None

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        args, kwargs = with_leaves(self.arguments, inputs)
        result = self.function(*args, **kwargs)
        self.result = form_of(result)
        return leaves_of(result)

    def args(self, leaves: list[Tensor]) -> Any:
        return with_leaves(self.arguments, leaves)[0]

    def output(self, leaves: list[Tensor]) -> Any:
        return with_leaves(self.result, leaves)


def like(function: Callable[..., Any], wrapper: Callable[..., R]) -> Callable[..., R]:
    """The wrapper, with the function's name and docstring."""
    if not callable(function):
        hint = " Pass the function that computes it, not its result." if is_leaf(function) else ""
        raise TypeError(f"expected a function, but got {type(function).__name__}.{hint}")
    return functools.update_wrapper(wrapper, function, updated=())


def outline(tree: Any) -> str:
    """The structure alone, for a message."""
    if is_leaf(tree):
        return "tensor"
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{key!r}: {outline(item)}" for key, item in tree.items()) + "}"
    if isinstance(tree, tuple | list):
        return "(" + ", ".join(map(outline, tree)) + ("," if len(tree) == 1 else "") + ")"
    return "None" if tree is None else type(tree).__name__


def spread(what: str, prefix: Any, tree: Any, is_entry: Callable[[Any, Any], bool]) -> list[Any]:
    """One entry of `prefix` for each leaf of `tree`; an entry above the leaves stands for all below it."""
    entries: list[Any] = []

    def visit(part: Any, branch: Any) -> None:
        if is_entry(part, branch):
            entries.extend([part] * len(leaves_of(form_of(branch))))
        elif isinstance(part, dict) and isinstance(branch, dict) and part.keys() == branch.keys():
            for key in _ordered(branch):
                visit(part[key], branch[key])
        elif isinstance(part, _ROWS) and isinstance(branch, _ROWS) and len(part) == len(branch):
            for pair in zip(part, branch, strict=True):
                visit(*pair)
        elif leaves_of(form_of(branch)):
            raise ValueError(f"{what} must match {outline(tree)}, but it is {outline(prefix)}.")

    visit(prefix, tree)
    return entries


def leaves_like(what: str, given: Any, tree: Any, *, optional: bool = False) -> list[Any]:
    """The leaves of `given`, which must have the structure of `tree`. If optional, None stands for zeros."""
    entries = spread(what, given, tree, lambda x, y: (optional and x is None) or (is_leaf(x) and is_leaf(y)))
    return [None if entry is None else leaves_of(entry)[0] for entry in entries]


_ROWS = (tuple, list, Gradients)


def _ordered(branch: dict[Any, Any]) -> list[Any]:
    try:
        return sorted(branch)
    except TypeError:
        return list(branch)
