"""A traced function as a list of weft's calls, and the input sizes for which it holds."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._core import DType, Tensor, Variable, current_precision, ops
from .._numerics import precision

_MOST_SIZES = 256


@dataclass(eq=False)
class Slot:
    """A value that a step computes, or an input. The type and the shape are those that PyTorch gave it."""

    dtype: DType | None = None
    shape: list[Any] | None = None


class Derived(ABC):
    """An argument that follows from the inputs' sizes."""

    @abstractmethod
    def evaluate(self, sizes: Sizes) -> Any: ...


@dataclass(frozen=True)
class Size(Derived):
    expression: Any  # of SymPy's
    kind: type

    def evaluate(self, sizes: Sizes) -> Any:
        return self.kind(self.expression.xreplace(sizes.symbols))


class Sizes(dict[Derived, Any]):
    """What each derived argument is for some inputs."""

    def __init__(self, symbols: dict[Any, Any]) -> None:
        self.symbols = symbols

    def __missing__(self, item: Derived) -> Any:
        return self.setdefault(item, item.evaluate(self))


@dataclass(eq=False)
class Step:
    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    results: Any  # a slot, or a list with a slot or None for each
    name: str = ""  # of the operator
    line: str = ""  # of the user's code
    scope: str = ""  # the name of the module that it is part of
    has_gradient: bool = True
    is_random: bool = False
    in_float32: bool = False  # whether autocast was turned off
    variables: tuple[int, ...] = ()  # the arguments that it assigns to
    #: Why it cannot run. That matters only if its results are needed.
    problems: list[tuple[str, str]] = field(default_factory=list)
    last_uses: list[Slot] = field(default_factory=list)


def slots_in(tree: Any) -> Iterator[Slot]:
    if isinstance(tree, Slot):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from slots_in(item)


def pruned(steps: list[Step], results: Any) -> tuple[list[Step], list[Slot]]:
    """The steps that the results or a Variable depend on, and the slots that those need from outside."""
    needed, kept = dict.fromkeys(slots_in(results)), []
    for step in reversed(steps):
        made = [slot for slot in slots_in(step.results) if slot in needed]
        if not made and not step.variables:
            continue
        step.last_uses = [slot for slot in set(slots_in((step.args, step.kwargs))) if slot not in needed]
        needed.update(dict.fromkeys(slots_in((step.args, step.kwargs))))
        for slot in made:
            del needed[slot]
        kept.append(step)
    return kept[::-1], list(needed)


def following(steps: list[Step], slots: list[Slot]) -> Iterator[Step]:
    """The steps that depend on any of the slots."""
    reached = set(slots)
    for step in steps:
        if not reached.isdisjoint(slots_in((step.args, step.kwargs))):
            reached.update(slots_in(step.results))
            yield step


class Run:
    """One run of some steps."""

    def __init__(self, values: dict[Slot, Any], sizes: Sizes, scopes: Mapping[str, Any]) -> None:
        self._values, self._sizes, self._scopes = values, sizes, scopes
        self._is_mixed = current_precision() in ("bfloat16", "float16")

    def value_of(self, item: Any) -> Any:
        kind = type(item)
        if kind is Slot:
            value = self._values[item]
            return value.value if isinstance(value, Variable) else value
        if isinstance(item, Derived):
            return self._sizes[item]
        if kind is list or kind is tuple:
            return [self.value_of(each) for each in item]
        return self._sizes if item is Sizes else item

    def through(self, steps: list[Step]) -> Run:
        for step in steps:
            try:
                self._take(step)
            except (TypeError, ValueError, NotImplementedError) as error:
                if step.name and len(error.args) == 1:
                    error.args = (f"{error}\nIt came from {step.name}{step.line}",)
                raise
        return self

    def _take(self, step: Step) -> None:
        args = [
            self._values[item] if at in step.variables else self.value_of(item)
            for at, item in enumerate(step.args)
        ]
        kwargs = {name: self.value_of(item) for name, item in step.kwargs.items()}
        scope = self._scopes.get(step.scope)
        with precision("float32") if step.in_float32 and self._is_mixed else contextlib.nullcontext():
            if scope is not None and scope.note_use():  # which names the kernels for the profiler
                results = scope.call_by_name(step.function, tuple(args), kwargs)
            else:
                results = step.function(*args, **kwargs)
        pairs = (
            [(step.results, results)]
            if isinstance(step.results, Slot)
            else zip(step.results, results, strict=True)
        )
        for slot, value in pairs:
            if slot is not None and value is not None:
                self._values[slot] = self._settled(step, slot, value) if type(value) is Tensor else value
        for slot in step.last_uses:
            del self._values[slot]

    def _settled(self, step: Step, slot: Slot, value: Tensor) -> Tensor:
        """In PyTorch's type, except where weft's mixed precision has chosen among the floating ones."""
        if slot.shape is not None and list(value.shape) != (shape := self.value_of(slot.shape)):
            raise NotImplementedError(
                f"weft's result has the shape {value.shape}, and PyTorch's {tuple(shape)}."
            )
        if slot.dtype is not None and value.dtype != slot.dtype:
            is_half = value.dtype in (DType.bfloat16, DType.float16)
            if not (self._is_mixed and is_half and slot.dtype == DType.float32):
                value = ops.astype(value, slot.dtype)
        return value if step.has_gradient else ops.stop_gradient(value)


@dataclass(eq=False)
class Program:
    #: Each input's slot, by its position among the tensors, or by its name in the module.
    inputs: dict[int | str, Slot]
    steps: list[Step]
    outputs: list[Any]
    #: The last values of the arguments that it writes.
    written: dict[int, Slot]
    #: Gives the symbols' values for the tensors' shapes, or None if the trace does not hold for them.
    solve: Callable[[tuple[tuple[int, ...], ...]], dict[Any, Any] | None]
    _sizes: dict[Any, Sizes | None] = field(default_factory=dict)

    def sizes_for(self, shapes: tuple[tuple[int, ...], ...]) -> Sizes | None:
        if shapes not in self._sizes:
            if len(self._sizes) >= _MOST_SIZES:
                self._sizes = {}
            symbols = self.solve(shapes)
            return self._sizes.setdefault(shapes, None if symbols is None else Sizes(symbols))
        return self._sizes.get(shapes)

    def run(self, given: Mapping[Any, Any], sizes: Sizes, scopes: Mapping[str, Any]) -> Run:
        values = {slot: given[key] for key, slot in self.inputs.items()}
        return Run(values, sizes, scopes).through(self.steps)
