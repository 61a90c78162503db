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

import numpy as np
import torch
from torch.fx.traceback import preserve_node_meta

from .._core import Tensor
from .._state._places import Places
from .._state._values import generator_state
from ._carried import Snapshot
from ._functions import tracing_backward_passes
from ._lowering import INNER, lower
from ._observer import Call, Observer, Refused, TooSlow
from ._patches import patched
from ._problems import VALUE_ADVICE, VALUE_ERRORS, users_line
from ._program import Program, Sizes
from ._reads import Reads
from ._tensors import TORCH_DTYPES, as_tree, refuse_shared_memory, tensors_of, with_tensors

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
    watch: Places  # of the Python values that it holds for

    def result_from(self, outputs: list[Any]) -> Any:
        return as_tree(
            self.result, lambda leaf: outputs[leaf.position], lambda item: isinstance(item, Output)
        )


def _is_output(item: Any) -> bool:
    return isinstance(item, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool)


def _flat(module: Any, call: Callable[..., Any], arguments: Any, results: list[Any], attempt: Attempt) -> Any:
    """A module from tensors to tensors, so that export need not know the classes of the trees."""
    real = tensors_of(module)

    @contextlib.contextmanager
    def observed(inputs: list[Any], weights: dict[str, Any], patience: float) -> Iterator[Observer]:
        # The last attempt also suits a module that insists on inputs without a gradient.
        varied = [] if attempt.symbolic is None else inputs
        observer = Observer(patience, varied, [(x, weights[name]) for name, x in real.items()])
        with preserve_node_meta(), observer, tracing_backward_passes(observer), patched(observer):
            yield observer

    class Flat(torch.nn.Module):
        def forward(self, tensors: list[Any]) -> list[Any]:
            args, kwargs = with_tensors(arguments, iter(tensors).__next__)
            nodes, before, weights = [x.grad_fn for x in tensors], Snapshot(module), tensors_of(module)
            outputs: list[Any] = []
            reads = Reads()

            def noted(leaf: Any) -> Output:
                outputs.append(leaf)
                return Output(len(outputs) - 1)

            def again() -> list[Call]:
                with observed(tensors, weights, math.inf) as second:
                    call(*args, **kwargs)
                return second.calls

            try:
                with observed(tensors, weights, attempt.patience) as observer, reads.noting():
                    tree = as_tree(call(*args, **kwargs), noted, _is_output)
                recorded = [x.grad_fn is not node for x, node in zip(tensors, nodes, strict=True)]
                reads.codes, reads.assigned = observer.codes, before.assigned()
                results[:] = observer.has_seeded, reads, tree, list(map(_layout, outputs)), recorded
                kept = before.keep_buffers(outputs)
                before.refuse_state(tensors, observer.calls, again)
                return kept
            finally:
                before.restore()

    flat = Flat()
    flat.add_module(INNER, module)
    return flat


def _host_generators(own: list[Any]) -> Any:
    return random.getstate(), pickle.dumps(np.random.get_state()), list(map(generator_state, own))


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


def export(
    module: Any,
    call: Callable[..., Any],
    arguments: Any,
    make_examples: Callable[[], list[Any]],
    attempts: Iterator[Attempt],
) -> Exported:
    """By the first attempt that succeeds. One that fails leaves marks on its examples."""
    results: list[Any] = []
    for attempt in attempts:
        symbolic = attempt.symbolic
        flat, examples = _flat(module, call, arguments, results, attempt), make_examples()
        free = (
            None if symbolic is None else ([dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in symbolic],)
        )
        before = Snapshot(module)
        generators = _host_generators(before.generators)
        try:
            with _quietly():
                exported = torch.export.export(flat, (examples,), dynamic_shapes=free, strict=False)
            break
        except VALUE_ERRORS as error:
            line = users_line("".join(traceback.format_tb(error.__traceback__)))
            raise ValueError(
                f"a branch or a shape depends on the values in a tensor{line}\n{VALUE_ADVICE}"
            ) from None
        except Refused as error:
            line = users_line("".join(traceback.format_tb(error.__traceback__)))
            raise ValueError(f"{error}\nIt does so{line.removeprefix(',')}" if line else str(error)) from None
        except (Exception, TooSlow):
            if symbolic is None:
                raise
        finally:
            before.restore()  # PyTorch leaves copies in place of the module's lists and dicts
    has_seeded, reads, tree, layouts, recorded = results
    if generators != _host_generators(before.generators):
        raise ValueError(
            "the module draws from Python's or NumPy's random generator, and an imported one would repeat "
            "that draw for ever. Draw with PyTorch, or turn that part of the module off."
        )
    constants = {name.removeprefix(f"{INNER}."): x for name, x in exported.constants.items()}
    refuse_shared_memory(tensors_of(module) | constants)
    with _quietly():
        program = lower(exported, tuple(tuple(x.shape) for x in examples))
    if has_seeded and any(step.is_random for step in program.steps):
        raise ValueError(
            "the module sets PyTorch's seed or random state, which weft's draws do not follow. Draw once "
            "and use the result again, or keep a fixed draw in a buffer."
        )
    return Exported(program, tree, layouts, recorded, reads.watch(module, constants.values()))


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
                sizes = exported.program.sizes_for(shapes) if other == key else None
                if sizes is not None and not exported.watch.failures(False):
                    return exported, sizes
            exported = make(self._attempts(key, shapes))
            self._kept = [*self._kept[1 - _MOST_PROGRAMS :], (key, exported, shapes)]
            sizes = exported.program.sizes_for(shapes)
        assert sizes is not None
        return exported, sizes

    def watches(self) -> list[Places]:
        return [exported.watch for _, exported, _ in self._kept]

    def __reduce__(self) -> tuple[Any, ...]:
        return Exports, ()
