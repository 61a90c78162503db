"""`torch.compile(module, backend="weft")`, which PyTorch finds through an entry point.

Each of Dynamo's graphs becomes two compiled functions. The backward one computes the forward pass again,
with the same random draws, so only the inputs are kept between the two.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .. import random
from .._compile import compile
from .._convert import from_dlpack
from .._core import Tensor, ops
from .._derivatives import vjp
from .._state import Sealed
from ._export import Exported, Exports, Layout, export
from ._program import Sizes
from ._tensors import to_torch, to_weft

_MOST_SIZES = 32


class _Compiled:
    """A program for one set of sizes. Its results are the outputs, and then the inputs that it writes."""

    def __init__(self, exported: Exported, sizes: Sizes, device: Any) -> None:
        self.exported, self.device = exported, device
        self._sizes = sizes
        self.forward = compile(Sealed(self._forward))
        self.backward = compile(Sealed(self._backward))

    def _run(self, tensors: list[Tensor]) -> list[Any]:
        program = self.exported.program
        run = program.run(dict(enumerate(tensors)), self._sizes, {})
        return run.value_of([*program.outputs, *program.written.values()])

    def _forward(self, tensors: list[Tensor]) -> tuple[Tensor, list[Any]]:
        return random.state.value, self._run(tensors)

    def _backward(
        self, tensors: list[Tensor], wanted: list[int], draws: Tensor, cotangents: dict[int, Tensor]
    ) -> Any:
        def differentiated(*varied: Tensor) -> list[Tensor]:
            given = dict(enumerate(tensors)) | dict(zip(wanted, varied, strict=True))
            results = self._run(list(given.values()))
            return [results[at] for at in cotangents]

        later = random.state.value
        random.state.assign(draws)
        results, pull_back = vjp(differentiated, *(tensors[at] for at in wanted))
        random.state.assign(later)
        return pull_back([ops.astype(g, x.dtype) for g, x in zip(cotangents.values(), results, strict=True)])


def _lent(tensor: Any) -> Tensor:
    """Shares the memory of a tensor that is not written during the call. A scalar follows the others."""
    if tensor.ndim == 0 or tensor.numel() == 0 or tensor.device.type not in ("cpu", "cuda"):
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
        context.draws, results = compiled.forward(list(map(_lent, tensors)))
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
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        tensors = context.saved_tensors
        wanted = [at for at, is_needed in enumerate(context.needs_input_grad[1:]) if is_needed]
        given = {at: _lent(cotangent) for at, cotangent in enumerate(cotangents) if cotangent is not None}
        used = context.compiled.exported.program.inputs
        wanted = [at for at in wanted if at in used and given]
        found = (
            context.compiled.backward(list(map(_lent, tensors)), wanted, context.draws, given)
            if wanted
            else []
        )
        gradients = {at: _owned(g, tensors[at].device) for at, g in zip(wanted, found, strict=True)}
        return None, *map(gradients.get, range(len(tensors)))


class _Graph:
    def __init__(self, module: Any) -> None:
        self._module = module
        self._exports = Exports()
        self._compiled: dict[Any, _Compiled] = {}
        # Dynamo passes the sizes that vary beside their tensors. Reading them there keeps them symbolic.
        examples = [node.meta.get("example_value") for node in module.graph.nodes if node.op == "placeholder"]
        axes = {
            size.node.expr: (at, axis)
            for at, example in enumerate(examples)
            for axis, size in enumerate(getattr(example, "shape", ()))
            if isinstance(size, torch.SymInt)
        }
        symbols = {at: each.node.expr for at, each in enumerate(examples) if isinstance(each, torch.SymInt)}
        self._sizes = {at: axes[symbol] for at, symbol in symbols.items() if symbol in axes}

    def _interpret(self, *args: Any) -> Any:
        sizes = {at: args[tensor].shape[axis] for at, (tensor, axis) in self._sizes.items()}
        with torch.fx.traceback.preserve_node_meta():  # for the user's lines
            return torch.fx.Interpreter(self._module).run(*(sizes.get(at, x) for at, x in enumerate(args)))

    def _compile(self, args: tuple[Any, ...], tensors: list[Any]) -> _Compiled:
        def make() -> Exported:
            examples = [torch.empty_like(x, requires_grad=x.requires_grad).clone() for x in tensors]
            return export(torch.nn.Module(), self._interpret, (args, {}), examples)

        numbers = tuple(x for at, x in enumerate(args) if not torch.is_tensor(x) and at not in self._sizes)
        key = numbers, tuple(x.shape for x in tensors)
        if key not in self._compiled:
            exported, sizes = self._exports.find(numbers, tensors, make)
            device = next((x.device for x in tensors if x.ndim), "cpu")
            self._compiled = dict(list(self._compiled.items())[-_MOST_SIZES:])
            self._compiled[key] = _Compiled(exported, sizes, device)
        return self._compiled[key]

    def __call__(self, *args: Any) -> Any:
        tensors = [x for x in args if torch.is_tensor(x)]
        compiled = self._compile(args, tensors)
        program = compiled.exported.program
        given = (x.clone() if at in program.written else x for at, x in enumerate(tensors))
        results = list(_Call.apply(compiled, *given))
        for at, value in zip(program.written, results[len(program.outputs) :], strict=True):
            target = tensors[at]
            with torch.set_grad_enabled(torch.is_grad_enabled() and compiled.exported.records_write[at]):
                target.copy_(value)
        return compiled.exported.result_from(results)


def backend(module: Any, example_inputs: list[Any]) -> Callable[..., Any]:
    """The export waits for the first call, when Dynamo is no longer tracing."""
    return _Graph(module).__call__
