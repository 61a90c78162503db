"""A `torch.autograd.Function` keeps its own backward pass, which `torch.export` would drop.

While exporting, `forward` traces the backward pass too, on stand-ins for the cotangents. Two operators mark
where it starts and ends, and the lowering moves what is between them into a `custom_gradient`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils.checkpoint import CheckpointFunction

from .._core import Tensor, ops
from .._derivatives import custom_gradient, vjp
from ._markers import COTANGENT, WITH_GRADIENT
from ._observer import Observer
from ._program import Run, Sizes, Slot, Step
from ._tensors import is_floating


class _Context:
    def __init__(self, args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(map(is_floating, args))
        self.saved_tensors: tuple[Any, ...] = ()
        self.non_differentiable: tuple[Any, ...] = ()
        self.dirty: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self.non_differentiable = tensors

    def mark_dirty(self, *tensors: Any) -> None:
        self.dirty = tensors

    def _ignore(self, *_: Any) -> None:
        pass

    save_for_forward = set_materialize_grads = set_output_grad_dtype = _ignore


def _with_backward(function: Any, forward: Any, args: tuple[Any, ...]) -> Any:
    takes_context = function.setup_context is torch.autograd.Function.setup_context
    args = args[1:] if takes_context else args
    before = {id(x): (x, x.clone(), x._version) for x in args if is_floating(x)}
    if takes_context:
        result = forward(context := _Context(args), *args)
    else:
        result = forward(*args)
        function.setup_context(context := _Context(args), args, result)
    results = list(result) if isinstance(result, tuple) else [result]
    varied = [
        at
        for at, x in enumerate(results)
        if is_floating(x) and all(x is not y for y in context.non_differentiable)
    ]
    places = {id(x): at for at, x in enumerate(results)}
    results = [x.detach().clone() if is_floating(x) else x for x in results]
    for x, old, version in before.values():
        if x._version != version:  # PyTorch does not record the writes in `forward`
            new = x.detach().clone()
            x.copy_(old).detach().copy_(new)
    if varied and any(context.needs_input_grad) and torch.is_grad_enabled():
        cotangents = {at: COTANGENT(results[at]) for at in varied}
        gradients = function.backward(context, *map(cotangents.get, range(len(results))))
        gradients = gradients if isinstance(gradients, tuple | list) else [gradients]
        pairs = [(x, g) for x, g in zip(args, gradients, strict=False) if is_floating(x) and g is not None]
        inputs, gradients = [before[id(x)][1] for x, _ in pairs], [g.sum_to_size(x.shape) for x, g in pairs]
        outputs = WITH_GRADIENT([results[at] for at in varied], inputs, list(cotangents.values()), gradients)
        for at, output in zip(varied, outputs, strict=True):
            results[at] = output
    for x in filter(is_floating, context.dirty):
        x.copy_(results[places[id(x)]])
    return tuple(results) if isinstance(result, tuple) else results[0]


def _subclasses(kind: Any) -> Iterator[Any]:
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)


@contextlib.contextmanager
def tracing_backward_passes(observer: Observer) -> Iterator[None]:
    """Wraps every Function's `forward`. Its `apply` is written in C, and modules keep it bound."""
    active: list[Any] = []

    def wrap(function: Any) -> None:
        forward = function.forward

        @functools.wraps(forward)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            # Up to PyTorch 2.11 at least, a checkpoint applies one whose backward pass is never to run.
            if active or not observer.is_watching() or function.__name__ == "_NoopSaveInputs":
                return forward(*args, **kwargs)
            with torch._C.DisableTorchFunction():  # `apply` puts it back
                torch._C._set_grad_enabled(observer.has_gradient)
            if function is CheckpointFunction:
                return args[1](*args[3:])
            active.append(function)
            try:
                return _with_backward(function, functools.partial(forward, **kwargs), args)
            finally:
                active.pop()

        patches.enter_context(mock.patch.object(function, "forward", staticmethod(wrapped)))

    with contextlib.ExitStack() as patches:
        for function in list(dict.fromkeys(_subclasses(torch.autograd.Function)))[::-1]:
            wrap(function)
        patches.enter_context(
            mock.patch.object(torch.autograd.Function, "__init_subclass__", classmethod(wrap))
        )
        yield


def with_gradient(
    steps: list[Step],
    saved: list[Slot],
    cotangents: list[Slot],
    gradients: list[Slot],
    outputs: list[Tensor],
    inputs: list[Tensor],
    kept: list[Tensor],
    sizes: Sizes,
) -> list[Tensor]:
    def backward(given: Any, _: Any, seeds: list[Tensor]) -> Any:
        values = dict(zip([*saved, *cotangents], [*given[2], *seeds], strict=True))
        found = Run(values, sizes, {}).through(steps).value_of(gradients)
        return None, [ops.astype(g, x.dtype) for g, x in zip(found, given[1], strict=True)], None

    return custom_gradient(lambda outputs, inputs, kept: outputs, backward)(outputs, inputs, kept)


def gradient(
    steps: list[Step],
    saved: list[Slot],
    inputs: list[Slot],
    outputs: list[Slot],
    kept: list[Tensor],
    primals: list[Tensor],
    seeds: list[Tensor],
    sizes: Sizes,
) -> list[Tensor]:
    def again(*varied: Tensor) -> list[Tensor]:
        values = dict(zip([*saved, *inputs], [*kept, *varied], strict=True))
        return Run(values, sizes, {}).through(steps).value_of(outputs)

    results, pull_back = vjp(again, *primals)
    return list(pull_back([ops.astype(g, y.dtype) for g, y in zip(seeds, results, strict=True)]))
