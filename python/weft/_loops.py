"""Applying a function to each slice of some tensors: to all at once, or to one after another.

Also the branches and loops that depend on the values in tensors.
"""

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


def cond(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands) if predicate else if_false(*operands)`, in a form that can be compiled.

    The predicate is a bool with one element. Both functions are traced, and must give trees of the same form,
    shapes and types. Only the chosen one runs.
    """
    _check_callable("cond", if_true=if_true, if_false=if_false)
    forms: list[Any] = []

    def first(inputs: list[Tensor]) -> list[Tensor]:
        result = _with_tensors(if_true(*with_leaves(operands, inputs)))
        forms.append(form_of(result))
        return leaves_of(result)

    def second(inputs: list[Tensor]) -> list[Tensor]:
        result = _with_tensors(if_false(*with_leaves(operands, inputs)))
        if _constants(result) != _constants(forms[0]):
            raise ValueError(
                f"cond: the branches give {outline(forms[0])} and {outline(result)}, which differ in more "
                "than the values of their tensors."
            )
        return leaves_like("cond: the result of if_false", result, forms[0])

    results = _core.cond(_core.to_tensor(predicate), first, second, leaves_of(operands))
    return with_leaves(forms[0], results)


def while_loop(
    keep_going: Callable[[Any], Any], body: Callable[[Any], Any], carry: Any, max_steps: int | None = None
) -> Any:
    """Runs `carry = body(carry)` while `keep_going(carry)`, in a form that can be compiled.

    Gives the last carry, a tree that keeps its form, shapes and types. An integer in it becomes a tensor.
    Running past `max_steps` is an error. A gradient needs that limit, but only the steps taken cost time.
    """
    _check_callable("while_loop", keep_going=keep_going, body=body)
    first = _with_tensors(carry)

    def holds(state: list[Tensor]) -> list[Tensor]:
        return [_core.to_tensor(keep_going(with_leaves(first, state)))]

    def step(state: list[Tensor]) -> list[Tensor]:
        following = _with_tensors(body(with_leaves(first, state)))
        return leaves_like("while_loop: the new carry", following, first)

    return with_leaves(first, _core.while_loop(holds, step, leaves_of(first), max_steps))


def _check_callable(function: str, **given: object) -> None:
    for name, value in given.items():
        if not callable(value):
            raise TypeError(
                f"{function}: {name} must be a function, not {type(value).__name__}. Pass the function that "
                "computes it, such as a lambda."
            )


def _constants(tree: Any) -> Any:
    """The tree without its tensors."""
    return mapped(lambda item, _: Tensor if _core.is_leaf(item) else item, tree)


def _with_tensors(tree: Any) -> Any:
    """Elsewhere an integer or a dataclass of numbers is a constant, but here it may change at each step."""

    def as_tensor(item: Any, in_dataclass: bool) -> Any:
        if _core.is_leaf(item):
            return leaves_of(item)[0] if in_dataclass else item
        return _core.to_tensor(item) if hasattr(item, "__index__") else item

    return mapped(as_tensor, tree)
