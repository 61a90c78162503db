"""PyTorch's tensors change in place and share memory. Here each write becomes a new value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .._core import Tensor, Variable, ops
from .._derivatives import custom_gradient
from ._operators import DTYPES, written_back
from ._program import Size, Slot, Step

# Where one of these gives a view, the view is all of its base.
_WHOLE = {"alias", "detach", "detach_", "contiguous", "to", "type_as", "dropout", "lift_fresh", "view_of"}


@dataclass(eq=False)
class Traced:
    """One of PyTorch's tensors, whose slot holds its present value."""

    fake: Any
    slot: Slot
    #: A view has the tensor that it was taken from, and the step that took it.
    base: Traced | None = None
    view: Step | None = None
    #: A root counts the writes to its memory, and a view notes how many its slot has seen.
    writes: int = 0
    #: For a weight or a buffer, the slot of its Variable.
    variable: Slot | None = None

    @property
    def root(self) -> Traced:
        return self if self.base is None else self.base.root


def size_of(number: Any) -> Any:
    """A symbolic number as a Size, and any other as it is."""
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    if (kind := kinds.get(type(number))) is None:
        return number
    expression = number.node.expr
    return Size(expression, kind) if expression.free_symbols else kind(expression)


def slot_for(fake: Any) -> Slot:
    if not isinstance(fake, torch.Tensor):
        return Slot()
    return Slot(DTYPES.get(fake.dtype), [size_of(size) for size in fake.shape])


def shares_memory(a: Any, b: Any) -> bool:
    is_dense = all(isinstance(x, torch.Tensor) and x.layout == torch.strided for x in (a, b))
    return is_dense and a.untyped_storage()._cdata == b.untyped_storage()._cdata


def _assign(target: Variable, value: Tensor) -> list[Tensor]:
    target.assign(ops.stop_gradient(ops.astype(value, target.dtype)))
    return []


def _unnoticed(old: Tensor, new: Tensor) -> Tensor:
    """PyTorch's gradient passes through a write that it does not record."""
    if not ops.isdtype(old.dtype, ("real floating", "complex floating")):
        return new
    replaced = custom_gradient(lambda old, new: new, lambda inputs, output, cotangent: (cotangent, None))
    return replaced(old, ops.astype(new, old.dtype))


class Aliases:
    def __init__(self, emit: Callable[..., Step]) -> None:
        self._emit = emit

    def _new(self, like: Traced, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Step:
        step = self._emit(function, args, kwargs, slot_for(like.fake))
        step.has_gradient = True
        return step

    def read(self, tensor: Traced) -> Slot:
        """Takes a view again if its memory has been written since."""
        if tensor.base is not None and tensor.view is not None and tensor.writes != tensor.root.writes:
            view, slot = tensor.view, slot_for(tensor.fake)
            part = _part(tensor)
            results = (
                slot if part is None else [slot if at == part else None for at in range(len(view.results))]
            )
            step = self._emit(view.function, [self.read(tensor.base), *view.args[1:]], view.kwargs, results)
            step.has_gradient, step.name = view.has_gradient, view.name
            tensor.slot, tensor.view, tensor.writes = slot, step, tensor.root.writes
        return tensor.slot

    def write(self, tensor: Traced, value: Slot, is_recorded: bool) -> None:
        while (base := tensor.base) is not None and (view := tensor.view) is not None:
            is_recorded &= view.has_gradient and view.function is not ops.stop_gradient
            if view.name.split(".")[1] not in _WHOLE:
                arguments = (self.read(base), value, view.function, *view.args[1:])
                value = self._new(base, written_back, *arguments, **view.kwargs, part=_part(tensor)).results
            tensor = base
        if not is_recorded:
            value = self._new(tensor, _unnoticed, tensor.slot, value).results
        if tensor.variable is not None:
            self._emit(_assign, [tensor.variable, value], {}, []).variables = (0,)
        tensor.slot = value
        tensor.writes += 1


def _part(tensor: Traced) -> int | None:
    results = tensor.view and tensor.view.results
    return results.index(tensor.slot) if isinstance(results, list) else None
