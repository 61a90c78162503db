"""Tracing a module with `torch.export`, and keeping the programs."""

from __future__ import annotations

import contextlib
import io
import logging
import math
import pickle
import random
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from torch.fx.traceback import preserve_node_meta

from .._core import Tensor
from ._functions import tracing_backward_passes
from ._lowering import INNER, lower
from ._observer import Observer, State, TooSlow
from ._problems import VALUE_ADVICE, VALUE_ERRORS, users_line
from ._program import Program, Sizes
from ._tensors import TORCH_DTYPES, as_tree, with_tensors

Shapes = tuple[tuple[int, ...], ...]
_MOST_PROGRAMS = 32
#: Exporting changes PyTorch's global state, and the module's.
EXPORTING = threading.RLock()


class Output:
    """The place of a tensor, or of a size, in a result."""

    __slots__ = ("position",)

    def __init__(self, position: int) -> None:
        self.position = position


class Layout(NamedTuple):
    """How PyTorch holds an output."""

    device: Any
    order: tuple[int, ...]  # of the axes in memory
    has_gradient: bool


class Attempt(NamedTuple):
    symbolic: list[list[int]] | None  # the axes of each tensor
    patience: float


class Exported(NamedTuple):
    program: Program
    result: Any  # a tree of Outputs
    layouts: list[Layout]
    records_write: list[bool]  # for each input, whether a gradient goes through what is written to it

    def result_from(self, outputs: list[Any]) -> Any:
        return as_tree(
            self.result, lambda leaf: outputs[leaf.position], lambda item: isinstance(item, Output)
        )


def _is_output(item: Any) -> bool:
    return isinstance(item, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool)


def _flat(module: Any, call: Callable[..., Any], arguments: Any, results: list[Any], patience: float) -> Any:
    """A module from tensors to tensors, so that export need not know the classes of the trees."""

    class Flat(torch.nn.Module):
        def forward(self, tensors: list[Any]) -> list[Any]:
            args, kwargs = with_tensors(arguments, iter(tensors).__next__)
            nodes, state = [x.grad_fn for x in tensors], State(module)
            outputs: list[Any] = []

            def noted(leaf: Any) -> Output:
                outputs.append(leaf)
                return Output(len(outputs) - 1)

            try:
                with preserve_node_meta(), Observer(patience) as observer, tracing_backward_passes(observer):
                    tree = as_tree(call(*args, **kwargs), noted, _is_output)
                recorded = [x.grad_fn is not node for x, node in zip(tensors, nodes, strict=True)]
                results[:] = state.replaced_tensors(), tree, list(map(_layout, outputs)), recorded
                kept = state.keep_buffers(outputs)
                state.refuse_counters(lambda: call(*args, **kwargs))
                return kept
            finally:
                state.restore()

    flat = Flat()
    flat.add_module(INNER, module)
    return flat


def _host_generators() -> Any:
    return random.getstate(), pickle.dumps(np.random.get_state())


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch prints the whole graph when it meets a value that it cannot know."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _trusting_the_causal_hint() -> Any:
    """PyTorch's Transformers would read a mask's values for it. Without the hint they apply the mask."""
    return mock.patch.object(
        torch.nn.modules.transformer,
        "_detect_is_causal_mask",
        lambda mask, is_causal=None, size=None: is_causal is True,
    )


def export(
    module: Any,
    call: Callable[..., Any],
    arguments: Any,
    make_examples: Callable[[], list[Any]],
    attempts: Iterator[Attempt],
) -> Exported:
    """By the first attempt that succeeds. One that fails leaves marks on its examples."""
    results: list[Any] = []
    for symbolic, patience in attempts:
        flat, examples = _flat(module, call, arguments, results, patience), make_examples()
        free = (
            None if symbolic is None else ([dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in symbolic],)
        )
        generators = _host_generators()
        try:
            with _quietly(), _trusting_the_causal_hint():
                exported = torch.export.export(flat, (examples,), dynamic_shapes=free, strict=False)
            break
        except VALUE_ERRORS as error:
            line = users_line("".join(traceback.format_tb(error.__traceback__)))
            raise ValueError(
                f"a branch or a shape depends on the values in a tensor{line}\n{VALUE_ADVICE}"
            ) from None
        except (Exception, TooSlow):
            if symbolic is None:
                raise
    if generators != _host_generators():
        raise ValueError(
            "the module draws from Python's or NumPy's random generator, and an imported one would repeat "
            "that draw for ever. Draw with PyTorch, or turn that part of the module off."
        )
    with _quietly():
        program = lower(exported, tuple(tuple(x.shape) for x in examples), results[0])
    return Exported(program, *results[1:])


def _layout(output: Any) -> Layout:
    if not isinstance(output, torch.Tensor) or output.layout != torch.strided:
        return Layout(None, (), False)
    hints = [stride if isinstance(stride, int) else stride.node.hint for stride in output.stride()]
    order = sorted(range(len(hints)), key=lambda axis: -(hints[axis] or np.inf))
    return Layout(output.device, tuple(order), output.requires_grad)


def example_like(tensor: Tensor, device: Any) -> Any:
    return torch.empty(tensor.shape, dtype=TORCH_DTYPES[tensor.dtype], device=device)


class Exports:
    """The programs of one module, of which the first that holds for a call's sizes serves it."""

    def __init__(self) -> None:
        self._kept: list[tuple[object, Exported, Shapes]] = []
        self._has_failed = False  # with every size symbolic

    def _attempts(self, key: object, shapes: Shapes) -> Iterator[Attempt]:
        """Every size is symbolic; or else the rows and the sizes that have changed; or else none."""
        if not self._has_failed:
            yield Attempt([list(range(len(shape))) for shape in shapes], 3)
        self._has_failed = True
        seen = [shapes, *(earlier for other, _, earlier in self._kept if other == key)]
        sizes = [enumerate(zip(*each, strict=True)) for each in zip(*seen, strict=True)]
        yield Attempt([[axis for axis, met in each if axis == 0 or len(set(met)) > 1] for each in sizes], 10)
        yield Attempt(None, math.inf)

    def find(
        self, key: object, tensors: list[Any], make: Callable[[Iterator[Attempt]], Exported]
    ) -> tuple[Exported, Sizes]:
        key = key, tuple((x.dtype, x.ndim) for x in tensors)
        shapes = tuple(tuple(x.shape) for x in tensors)
        with EXPORTING:
            for other, exported, _ in self._kept:
                if other == key and (sizes := exported.program.sizes_for(shapes)) is not None:
                    return exported, sizes
            exported = make(self._attempts(key, shapes))
            self._kept = [*self._kept[1 - _MOST_PROGRAMS :], (key, exported, shapes)]
            sizes = exported.program.sizes_for(shapes)
        assert sizes is not None
        return exported, sizes

    def __reduce__(self) -> tuple[Any, ...]:
        return Exports, ()
