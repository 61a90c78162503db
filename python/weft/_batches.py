"""A batch as its arrays, and the form that puts them back into the arguments of a loss."""

import copy
import enum
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._core import Tensor, fields_of

_CONSTANTS = (type(None), str, bytes, int, enum.Enum)
_NUMBERS = (int, float, np.number, np.bool_)
_ARRAY = object()


def _is_numbers(item: Any) -> bool:
    """A nested list of numbers is one array."""
    while isinstance(item, list | tuple) and item and not hasattr(item, "_fields"):
        if all(isinstance(part, _NUMBERS) for part in item):
            return True
        item = item[0] if isinstance(item[0], list | tuple) else None
    return False


def _is_rectangular(item: Any) -> bool:
    try:
        return np.asarray(item).dtype.kind in "biuf"
    except (ValueError, TypeError):
        return False


def _changed(tree: Any, change: Callable[[Any], Any], note: Callable[[Any], Any]) -> Any:
    """The tree with `change(array)` for each array, in the order of its keys. `note` is told all else."""
    if isinstance(tree, _CONSTANTS):
        note((id(type(tree)), tree))
        return tree
    if isinstance(tree, Mapping):
        note(list(tree))
        return {key: _changed(item, change, note) for key, item in tree.items()}
    if isinstance(tree, list | tuple) and not (_is_numbers(tree) and _is_rectangular(tree)):
        note((id(type(tree)), len(tree)))
        make = getattr(tree, "_make", list if isinstance(tree, list) else tuple)
        return make([_changed(item, change, note) for item in tree])
    if fields := fields_of(tree):
        note((id(type(tree)), *fields))
        duplicate = copy.copy(tree)
        for name in fields:
            object.__setattr__(duplicate, name, _changed(getattr(tree, name), change, note))
        return duplicate
    return change(tree)


def split(arguments: Any) -> tuple[tuple[Any, ...], tuple[Any, ...] | None, str]:
    """The arrays, the form, and a text that only equal forms share. Plain arrays have no form."""
    arrays: list[Any] = []
    notes: list[Any] = []

    def take(array: Any) -> object:
        notes.append(0)
        arrays.append(array)
        return _ARRAY

    # A number that is a whole argument is an input, so that it can change without compiling.
    form = tuple(
        take(item) if type(item) in (int, bool) else _changed(item, take, notes.append) for item in arguments
    )
    return tuple(arrays), None if all(item is _ARRAY for item in form) else form, ascii(notes)


def joined(form: tuple[Any, ...], tensors: tuple[Tensor, ...]) -> tuple[Any, ...]:
    """The arguments, made afresh, so that a loss may change them."""
    rest = list(tensors[::-1])
    return tuple(_changed(item, lambda _: rest.pop(), id) for item in form)
