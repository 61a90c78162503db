"""How a rule is stated and found."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

import torch

from ..._core import DType, Tensor, ops

F = TypeVar("F", bound=Callable[..., Any])

DTYPES = {getattr(torch, name): dtype for name, dtype in DType.__members__.items() if hasattr(torch, name)}

# A name without an overload stands for these, which differ only in taking a number for a tensor.
_PLAIN_OVERLOADS = {"default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"}


class Rule(NamedTuple):
    """The function takes the operator's positional arguments, and those keywords that are not at default."""

    function: Callable[..., Any]
    #: The type that tensors are converted to first: that of the result, or the one that they promote to.
    #: With "floats", only floating ones take the result's.
    operands: Literal["result", "common", "floats"] | None = None
    #: Further keywords, from the traced result and arguments.
    facts: Callable[..., dict[str, Any]] | None = None
    #: For a norm, whose schema does not say that it writes: the new running mean and variance.
    statistics: Callable[..., Any] | None = None


RULES: dict[str, Rule] = {}
#: The views that change the elements, each with the function that undoes it.
INVERSE_VIEWS: dict[Callable[..., Any], Callable[[Tensor], Tensor]] = {}


def rule(names: str, **options: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES.update(dict.fromkeys(names.split(), Rule(function, **options)))
        return function

    return register


def rules(functions: dict[str, Callable[..., Any]], **options: Any) -> None:
    for names, function in functions.items():
        rule(names, **options)(function)


@cache
def find_rule(operator: Any, positional: int, keywords: tuple[str, ...]) -> Rule | None:
    """A rule that does not take one of the arguments does not apply, so that none is ever ignored."""
    name, _, overload = str(operator).removeprefix("aten.").rpartition(".")
    found = RULES.get(f"{name}.{overload}") or (RULES.get(name) if overload in _PLAIN_OVERLOADS else None)
    if found is None or not inspect.isfunction(found.function):
        return None if keywords else found
    try:
        inspect.signature(found.function).bind_partial(*range(positional), **dict.fromkeys(keywords))
    except TypeError:
        return None
    return found


def result_type(result: Any, *_: Any) -> dict[str, Any]:
    """Facts for a function that makes its result in the right type from the start."""
    return {"dtype": result.dtype}


def result_shape(result: Any, *_: Any) -> dict[str, Any]:
    return {"shape": list(result.shape)}


def is_floating(x: Tensor) -> bool:
    return ops.isdtype(x.dtype, "real floating")


def is_complex(x: Tensor | DType) -> bool:
    return ops.isdtype(x if isinstance(x, DType) else x.dtype, "complex floating")


def with_axis(x: Tensor) -> Tensor:
    """PyTorch lets a scalar have the axis 0 or -1."""
    return x if x.ndim else ops.reshape(x, (1,))


def along(x: Tensor, dim: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), index)


def on_axis(vector: Tensor, axis: int, ndim: int) -> Tensor:
    return ops.reshape(vector, [vector.size if each == axis % ndim else 1 for each in range(ndim)])
