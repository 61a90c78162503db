"""Applying a function to each slice of some tensors: to all at once, or to one after another."""

from collections.abc import Callable
from typing import Any, TypeVar

from . import _core
from ._core import Tensor, form_of, leaves_of, with_leaves
from ._tree import TreeCall, leaves_like, like, mapped, outline, spread

R = TypeVar("R")


def _axes(what: str, axes: Any, tree: Any) -> list[int | None]:
    return spread(f"vmap: {what}", axes, tree, lambda axis, _: axis is None or isinstance(axis, int))


def vmap(f: Callable[..., R], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., R]:
    """The function that applies f to every slice of its arguments at once, and stacks the results.

    `in_axes` is an axis, None for a value that all slices share, or a tuple with one of those (or a tree of
    them) for each argument. `out_axes` says the same of the result. Keyword arguments are mapped on axis 0.
    """

    def batched(*args: Any, **kwargs: Any) -> Any:
        call = TreeCall(f, args, kwargs)

        def flat(inputs: list[Tensor]) -> tuple[list[Tensor], list[int | None]]:
            return call(inputs), _axes("out_axes", out_axes, call.result)

        axes = _axes("in_axes", in_axes, args) + _axes("in_axes", 0, kwargs)
        return call.output(_core.vmap(flat, leaves_of((args, kwargs)), axes))

    return like(f, batched)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    carry: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each slice x along the first axis of the tree `xs`.

    Gives the last carry and the stacked y. Either of `xs` and y may be None; without `xs`, give a `length`.
    An integer in the carry becomes a tensor.
    """
    first = _with_tensors(carry)
    forms = []

    def body(state: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        result = f(with_leaves(first, state), with_leaves(xs, slices))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"scan: the function must return (carry, y), not {outline(result)}.")
        following, y = _with_tensors(result)
        forms.append(form_of(y))
        return leaves_like("scan: the new carry", following, first), leaves_of(y)

    last, stacked = _core.scan(body, leaves_of(first), leaves_of(xs), length, reverse)
    return with_leaves(first, last), with_leaves(forms[-1], stacked)


def associative_scan(
    combine: Callable[[Any, Any], Any], xs: Any, axis: int = 0, reverse: bool = False
) -> Any:
    """Gives x0, combine(x0, x1), combine(combine(x0, x1), x2) and so on along an axis of the tree `xs`.

    It takes a logarithmic number of rounds, so `combine` must be associative, and gets many elements at once
    along that axis. In reverse it starts at the last element, and its first argument is the later one.
    """

    def flat(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
        result = combine(with_leaves(xs, first), with_leaves(xs, second))
        return leaves_like("associative_scan: the function's result", result, xs)

    return with_leaves(xs, _core.associative_scan(flat, leaves_of(xs), axis, reverse))


def _with_tensors(tree: Any) -> Any:
    """Elsewhere an integer or a dataclass of numbers is a constant, but here it may change at each step."""

    def as_tensor(item: Any, in_dataclass: bool) -> Any:
        if _core.is_leaf(item):
            return leaves_of(item)[0] if in_dataclass else item
        return _core.to_tensor(item) if hasattr(item, "__index__") else item

    return mapped(as_tensor, tree)
