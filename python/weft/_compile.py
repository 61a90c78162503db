"""Compiled functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _core

R = TypeVar("R")


class Compiled(_core.Compiled, Generic[R]):
    """What `compile` returns."""

    def __init__(self, function: Callable[..., R]) -> None:
        if not callable(function):
            raise TypeError(f"compile: expected a function, but got {type(function).__name__}.")
        super().__init__(function)
        functools.update_wrapper(self, function, updated=())

    if TYPE_CHECKING:
        __wrapped__: Callable[..., R]

        def __call__(self, *args: Any, **kwargs: Any) -> R: ...

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator it has taken its function's name, under which pickle finds it.
        name = getattr(self, "__qualname__", "")
        found = getattr(self.__wrapped__, "__globals__", {}).get(name)
        return name if found is self else (Compiled, (self.__wrapped__,))

    def __repr__(self) -> str:
        return f"weft.compile({self.__wrapped__!r})"


def compile(function: Callable[..., R]) -> Compiled[R]:
    """Traces a function on first use, and runs it as one optimised program.

    It gives what the function gives eagerly, or raises an error. Tensors, NumPy arrays and floats are inputs,
    and Variables stay live. It traces again when a shape, type or device changes, or any other argument, or
    a Python value that the function reads. Writing Python state at every call is an error.
    """
    return Compiled(function)
