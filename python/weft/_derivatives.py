"""Gradients, and the other derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from . import _core
from ._core import Gradients, Tensor, Variable, leaves_of, with_items, with_leaves
from ._tree import TreeCall, differentiable, leaves_like, like, mapped, outline

R = TypeVar("R")
Wrt: TypeAlias = int | Iterable[int] | Variable | Iterable[Variable]


def _loss_in(result: Any, has_aux: bool) -> list[Tensor]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"grad: with has_aux the function must return (loss, aux), not {outline(result)}.")
    loss = result[0] if has_aux else result
    if not _core.is_leaf(loss):
        hint = (
            " For (loss, aux), give grad or value_and_grad has_aux=True." if isinstance(loss, tuple) else ""
        )
        raise TypeError(f"grad: the function must return a scalar tensor, not {outline(loss)}.{hint}")
    return [_core.to_tensor(loss)]


def stop_gradient(x: Any) -> Any:
    """The same values, with no gradient through them. A tree of tensors gives a tree."""
    tensors = []

    def stopped(item: Any, _: bool) -> Any:
        if not isinstance(item, Tensor | Variable):
            return item
        tensors.append(item)
        return _core.ops.stop_gradient(item)

    tree = mapped(stopped, x)
    return tree if tensors else _core.ops.stop_gradient(x)


def _picked(args: Sequence[Any], positions: Sequence[int], what: str = "grad") -> tuple[Any, ...]:
    picked = []
    for position in positions:
        if not -len(args) <= position < len(args):
            raise TypeError(f"{what}: wrt is {position}, but there are {len(args)} positional arguments.")
        picked.append(differentiable(what, args[position]))
        if not leaves_of(_core.form_of(picked[-1])):
            raise TypeError(
                f"{what}: argument {position} is {outline(args[position])}, which holds no tensor or float. "
                "For a module, pass wrt=module.parameters()."
            )
    if len({position % len(args) for position in positions}) < len(positions):
        raise ValueError(f"{what}: wrt names an argument twice: {tuple(positions)}.")
    return tuple(picked)


def value_and_grad(
    f: Callable[..., Any], wrt: Wrt = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """The function that gives `(f(*args), gradients)`, where f returns a floating scalar.

    `wrt` is a position or a tuple of them, giving gradients shaped like those arguments, or a list of
    Variables, giving `Gradients`. With `has_aux`, f returns `(loss, aux)`, and so does the first result.
    """
    is_single = isinstance(wrt, int | Variable)
    items: list[Any] = [wrt] if isinstance(wrt, int | Variable) else list(wrt)
    by_position = bool(items) and all(isinstance(item, int) for item in items)
    positions, variables = (items, []) if by_position else ([], items)
    if not all(isinstance(item, Variable) for item in variables):
        raise TypeError(f"grad: wrt takes positions or Variables, not {outline(items)}.")

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        picked = _picked(args, positions)
        results = []

        def loss(leaves: list[Tensor]) -> list[Tensor]:
            given = list(args)
            for position, tree in zip(positions, with_leaves(picked, leaves), strict=True):
                given[position] = tree
            results.append(f(*given, **kwargs))
            return _loss_in(results[-1], has_aux)

        flat = _core.gradients(loss, leaves_of(picked), variables)
        gradients = with_leaves(picked, flat) if by_position else Gradients(variables, flat)
        return results[-1], gradients[0] if is_single else gradients

    return like(f, differentiated)


def grad(f: Callable[..., Any], wrt: Wrt = 0, *, has_aux: bool = False) -> Callable[..., Any]:
    """Like `value_and_grad`, but gives the gradients alone, or with `has_aux`, `(gradients, aux)`."""
    both = value_and_grad(f, wrt, has_aux=has_aux)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return like(f, differentiated)


def vjp(f: Callable[..., R], *primals: Any) -> tuple[R, Callable[[Any], tuple[Any, ...]]]:
    """Gives `(f(*primals), pull_back)`.

    `pull_back(cotangent)` takes a tree like the result, and gives a tuple with one gradient for each primal.
    """
    primals = differentiable("vjp", primals)
    call = TreeCall(f, primals, {})
    linearised = _core.vjp(call, leaves_of(primals))

    def pull_back(cotangent: Any) -> Any:
        flat = leaves_like("vjp: the cotangent", cotangent, call.result, optional=True)
        return call.args(linearised.pull_back(flat))

    return call.output(linearised.outputs), pull_back


def jvp(f: Callable[..., R], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[R, R]:
    """Gives `f(*primals)` and its derivative along the tangents, of which there is one for each primal."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: the primals and the tangents must be tuples, as in jvp(f, (x,), (dx,)).")
    primals = differentiable("jvp", primals)
    call = TreeCall(f, primals, {})
    outputs, slopes = _core.jvp(call, leaves_of(primals), leaves_like("jvp: the tangents", tangents, primals))
    return call.output(outputs), call.output(slopes)


def jacobian(f: Callable[..., Any], wrt: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the derivative of f's result, with that result's axes and then the argument's.

    For trees, it gives the result's tree with a tree like the argument at each leaf. A tuple of positions
    counts as a tuple of those arguments.
    """
    positions = [wrt] if isinstance(wrt, int) else list(wrt)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        picked = _picked(args, positions, "jacobian")

        def of_picked(*trees: Any) -> Any:
            given = list(args)
            for position, tree in zip(positions, trees, strict=True):
                given[position] = tree
            return f(*given, **kwargs)

        call, inputs = TreeCall(of_picked, picked, {}), leaves_of(picked)
        blocks = _core.jacobian(call, inputs)
        rows = [
            call.args(blocks[first : first + len(inputs)]) for first in range(0, len(blocks), len(inputs))
        ]
        return with_items(call.result, [row[0] for row in rows] if isinstance(wrt, int) else rows)

    return like(f, differentiated)


def hessian(f: Callable[..., Any], wrt: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the second derivative: the Jacobian of f's Jacobian."""
    return jacobian(jacobian(f, wrt), wrt)


def recompute(f: Callable[..., R]) -> Callable[..., R]:
    """The same function, whose gradient runs it again instead of keeping its intermediate values."""

    def recomputed(*args: Any, **kwargs: Any) -> Any:
        call = TreeCall(f, args, kwargs)
        return call.output(_core.recompute(call, leaves_of((args, kwargs))))

    return like(f, recomputed)


def custom_gradient(f: Callable[..., R], backward: Callable[[Any, R, R], Any]) -> Callable[..., R]:
    """The same function with a gradient of your own.

    `backward(inputs, output, cotangent)` receives the arguments as a tuple, and gives a tuple with one
    gradient for each of them. None stands for zero.
    """

    def customised(*args: Any) -> Any:
        call = TreeCall(f, args, {})

        def flat_backward(inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Any]:
            gradients = backward(call.args(inputs), call.output(outputs), call.output(cotangents))
            if len(call.arguments[0]) == 1 and not isinstance(gradients, tuple | list):
                gradients = (gradients,)
            return leaves_like(
                "custom_gradient: backward's result", gradients, call.arguments[0], optional=True
            )

        return call.output(_core.custom_gradient(call, flat_backward, leaves_of(args)))

    return like(f, customised)


def custom_jvp(f: Callable[..., R], forward: Callable[[Any, R, Any], R]) -> Callable[..., R]:
    """The same function with a forward derivative of your own, from which its gradient follows too.

    `forward(inputs, output, tangents)` receives the arguments and their tangents as tuples, and gives the
    output's tangent, which must be linear in theirs. None stands for zero.
    """

    def customised(*args: Any) -> Any:
        call = TreeCall(f, args, {})

        def flat_forward(inputs: list[Tensor], outputs: list[Tensor], tangents: list[Tensor]) -> list[Any]:
            tangent = forward(call.args(inputs), call.output(outputs), call.args(tangents))
            return leaves_like("custom_jvp: forward's result", tangent, call.result, optional=True)

        return call.output(_core.custom_jvp(call, flat_forward, leaves_of(args)))

    return like(f, customised)
