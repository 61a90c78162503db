"""`torch.compile(module, backend="weft")`, which PyTorch finds through an entry point.

Each of Dynamo's graphs becomes two compiled functions. The backward one computes the forward pass again,
with the same random draws, so only the inputs are kept between the two.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import random
from .._compile import compile
from .._convert import from_dlpack
from .._core import Tensor, ops
from .._derivatives import vjp
from .._state import Sealed
from ._dynamo import DynamoGraph
from ._export import Exported, Exports, Layout, export
from ._program import Sizes
from ._tensors import to_torch, to_weft

_MOST_SIZES = 32


class _Compiled:
    """A program for one set of sizes. Its results are the outputs, and then the inputs that it writes."""

    def __init__(self, exported: Exported, sizes: Sizes, device: Any) -> None:
        self.exported, self.device = exported, device
        self._sizes = sizes
        self.is_random = any(step.is_random for step in exported.program.steps)
        self.forward = compile(Sealed(self._forward))
        self.backward = compile(Sealed(self._backward))

    def _forward(self, tensors: list[Tensor], seed: Tensor | None) -> list[Any]:
        program, before = self.exported.program, random.state.value
        if seed is not None:
            random.state.assign(seed)
        run = program.run(dict(enumerate(tensors)), self._sizes, {})
        if seed is not None:
            random.state.assign(before)
        return run.value_of([*program.outputs, *program.written.values()])

    def _backward(
        self, tensors: list[Tensor], wanted: list[int], seed: Tensor | None, cotangents: dict[int, Tensor]
    ) -> Any:
        def differentiated(*varied: Tensor) -> list[Tensor]:
            given = dict(enumerate(tensors)) | dict(zip(wanted, varied, strict=True))
            results = self._forward(list(given.values()), seed)
            return [results[at] for at in cotangents]

        results, pull_back = vjp(differentiated, *(tensors[at] for at in wanted))
        return pull_back([ops.astype(g, x.dtype) for g, x in zip(cotangents.values(), results, strict=True)])


def _lent(tensor: Any, device: Any) -> Tensor:
    """Shares the memory of a tensor on the graph's device. Any other is copied, and follows those."""
    if (
        tensor.ndim == 0
        or tensor.numel() == 0
        or tensor.device != device
        or device.type not in ("cpu", "cuda")
    ):
        return to_weft(tensor)
    tensor = tensor.detach().contiguous()
    return from_dlpack(tensor, copy=None if tensor.data_ptr() % 16 else False)


def _owned(result: Any, device: Any, order: tuple[int, ...] = ()) -> Any:
    """A copy that PyTorch may write, laid out as PyTorch's own result is."""
    if not isinstance(result, Tensor):
        return result
    shared = to_torch(result)
    order = order or tuple(range(shared.ndim))
    return torch.empty_permuted(shared.shape, order, dtype=shared.dtype, device=device).copy_(shared)


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, compiled: _Compiled, *tensors: Any) -> tuple[Any, ...]:
        context.compiled = compiled
        context.save_for_backward(*tensors)
        context.set_materialize_grads(False)
        # PyTorch's generator seeds weft's, so that its seed and its checkpoints hold for these draws too.
        context.seed = (
            to_weft(torch.randint(2**31, random.state.shape, device="cpu")) if compiled.is_random else None
        )
        results = compiled.forward([_lent(x, compiled.device) for x in tensors], context.seed)
        layouts = [*compiled.exported.layouts, *[Layout(compiled.device, (), True)] * len(results)]
        results = [_owned(x, each.device, each.order) for x, each in zip(results, layouts, strict=False)]
        fixed = (
            x
            for x, each in zip(results, layouts, strict=False)
            if torch.is_tensor(x) and not each.has_gradient
        )
        context.mark_non_differentiable(*fixed)
        return tuple(results)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        if (
            torch.is_grad_enabled()
        ):  # `once_differentiable` would pass a constant cotangent's graph in silence
            raise NotImplementedError(
                'backend="weft" has no second derivatives, which create_graph=True asks for. Use from_torch, '
                "or leave this part uncompiled."
            )
        compiled, tensors = context.compiled, context.saved_tensors
        wanted = [at for at, is_needed in enumerate(context.needs_input_grad[1:]) if is_needed]
        given = {
            at: _lent(cotangent, compiled.device)
            for at, cotangent in enumerate(cotangents)
            if cotangent is not None
        }
        used = compiled.exported.program.inputs
        wanted = [at for at in wanted if at in used and given]
        found = (
            compiled.backward([_lent(x, compiled.device) for x in tensors], wanted, context.seed, given)
            if wanted
            else []
        )
        gradients = {at: _owned(g, tensors[at].device) for at, g in zip(wanted, found, strict=True)}
        return None, *map(gradients.get, range(len(tensors)))


class _Graph:
    def __init__(self, module: Any) -> None:
        self._graph = DynamoGraph(module)
        self._exports = Exports()
        self._compiled: dict[Any, _Compiled] = {}

    def _compile(self, args: tuple[Any, ...], tensors: list[Any]) -> _Compiled:
        def examples() -> list[Any]:
            return [torch.empty_like(x, requires_grad=x.requires_grad).clone() for x in tensors]

        make = partial(export, torch.nn.Module(), self._graph.compute, (args, {}), examples)

        numbers = tuple(
            x for at, x in enumerate(args) if not torch.is_tensor(x) and at not in self._graph.sizes
        )
        key = numbers, tuple(x.shape for x in tensors)
        if key not in self._compiled:
            exported, sizes = self._exports.find(numbers, tensors, make)
            device = next((x.device for x in tensors if not x.is_cpu), torch.device("cpu"))
            self._compiled = dict(list(self._compiled.items())[-_MOST_SIZES:])
            self._compiled[key] = _Compiled(exported, sizes, device)
        return self._compiled[key]

    def __call__(self, *args: Any) -> Any:
        tensors = [x for x in args if torch.is_tensor(x)]
        compiled = self._compile(args, tensors)
        program = compiled.exported.program
        written = {tensors[at].untyped_storage()._cdata for at in program.written}
        if sum(x.untyped_storage()._cdata in written for x in tensors) > len(written):
            return self._graph.module(
                *args
            )  # the trace took its inputs for separate, so PyTorch runs this one
        # The backward pass reads the inputs again, and later code may write to any that is no weight.
        keeps = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        given = (
            x.clone() if keeps and (at in program.written or not isinstance(x, torch.nn.Parameter)) else x
            for at, x in enumerate(tensors)
        )
        results = list(_Call.apply(compiled, *given))
        for at, value in zip(program.written, results[len(program.outputs) :], strict=True):
            target = tensors[at]
            with torch.set_grad_enabled(torch.is_grad_enabled() and compiled.exported.records_write[at]):
                target.copy_(value)
        return self._graph.finish(args, compiled.exported.result_from(results))


def backend(module: Any, example_inputs: list[Any]) -> Callable[..., Any]:
    """The export waits for the first call, when Dynamo is no longer tracing."""
    return _Graph(module).__call__
