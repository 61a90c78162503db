"""Functions on trees, seen as functions on lists of tensors."""

import copy
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from ._core import Array, Gradients, Tensor, fields_of, form_of, is_leaf, leaves_of, with_items, with_leaves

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
    if fields := fields_of(tree):
        return (
            f"{type(tree).__name__}({', '.join(f'{name}={outline(getattr(tree, name))}' for name in fields)})"
        )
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
        elif type(part) is type(branch) and (fields := fields_of(branch)):
            for name in fields:
                visit(getattr(part, name), getattr(branch, name))
        elif leaves_of(form_of(branch)):
            raise ValueError(f"{what} must match {outline(tree)}, but it is {outline(prefix)}.")

    visit(prefix, tree)
    return entries


def leaves_like(what: str, given: Any, tree: Any, *, optional: bool = False) -> list[Any]:
    """The leaves of `given`, which must have the structure of `tree`. If optional, None stands for zeros."""
    entries = spread(what, given, tree, lambda x, y: (optional and x is None) or (is_leaf(x) and is_leaf(y)))
    return [None if entry is None else leaves_of(entry)[0] for entry in entries]


def tree_map(f: Callable[..., Any], *trees: Any) -> Any:
    """A tree like the first, with `f` of the trees' leaves at each place. Its constants stay as they are."""
    if not trees:
        raise TypeError("tree_map: give a function and at least one tree.")
    others = [leaves_like("tree_map: each tree", tree, trees[0]) for tree in trees[1:]]
    return with_items(trees[0], [f(*leaves) for leaves in zip(leaves_of(trees[0]), *others, strict=True)])


def mapped(change: Callable[[Any, bool], Any], tree: Any, in_dataclass: bool = False) -> Any:
    """The tree with `change(item, whether it is in a dataclass)` for each of its leaves and constants."""
    if isinstance(tree, dict):
        changed = tree.copy()
        changed.update((key, mapped(change, item, in_dataclass)) for key, item in tree.items())
        return changed
    if isinstance(tree, tuple | list):
        make = getattr(tree, "_make", list if isinstance(tree, list) else tuple)
        return make(mapped(change, item, in_dataclass) for item in tree)
    fields = fields_of(tree)
    if not fields or hasattr(tree, "named_parameters"):
        return change(tree, in_dataclass)
    duplicate = copy.copy(tree)
    for name in fields:
        object.__setattr__(duplicate, name, mapped(change, getattr(tree, name), True))
    return duplicate


def differentiable(what: str, tree: Any) -> Any:
    """An argument that a derivative is taken by. All its floats count, and no tensor may hide in it."""

    def checked(item: Any, in_dataclass: bool) -> Any:
        if is_leaf(item) or isinstance(item, Gradients):
            return leaves_of(item)[0] if in_dataclass and is_leaf(item) else item
        if _hides_tensor(item, set()):
            raise TypeError(
                f"{what}: a {type(item).__name__} holds tensors, but is not a tree, so they would get no "
                "derivative. Use a dataclass, a tuple, a list or a dict. For a module, pass "
                "wrt=module.parameters()."
            )
        return item

    return tree if is_leaf(tree) else mapped(checked, tree)


def _hides_tensor(item: Any, seen: set[int]) -> bool:
    if isinstance(item, Array) or (is_leaf(item) and getattr(item, "ndim", 0) > 0):
        return True
    if id(item) in seen or isinstance(item, str | bytes | range | type | ModuleType | FunctionType):
        return False
    seen.add(id(item))
    if isinstance(item, Mapping):
        parts = list(item.values())
    elif isinstance(item, Collection):
        parts = list(item)
    else:
        slots = [getattr(item, name, None) for name in getattr(item, "__slots__", ())]
        parts = [*getattr(item, "__dict__", {}).values(), *slots]
    return any(_hides_tensor(part, seen) for part in parts)


_ROWS = (tuple, list, Gradients)


def _ordered(branch: dict[Any, Any]) -> list[Any]:
    try:
        return sorted(branch)
    except TypeError:
        return list(branch)
