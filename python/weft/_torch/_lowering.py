"""From an exported graph to a Program."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from .._core import DType, ops
from ._aliases import Traced, slot_for
from ._functions import gradient, with_gradient
from ._markers import COTANGENT, GRADIENT, WITH_GRADIENT
from ._masks import note_patterns
from ._problems import MISSING, STATE, report, users_line
from ._program import Program, Sizes, Slot, Step, following, pruned, slots_in
from ._translation import Translator, gives_back_operand

#: The attribute under which the exported wrapper holds the module.
INNER = "inner"

# What else can be done with a number that `item()` gave, which stays a tensor here.
_ON_NUMBERS: dict[Any, Any] = {
    torch.sym_float: lambda x: ops.astype(x, DType.float32),
    torch.sym_not: ops.logical_not,
    torch.sym_max: ops.maximum,
    torch.sym_min: ops.minimum,
}


def _inner_name(name: str) -> str:
    return name.removeprefix(INNER).removeprefix(".")


class _Lowering(Translator):
    def __init__(self) -> None:
        super().__init__()
        self.context = {"has_gradient": True, "name": ""}
        self._backward_starts: dict[Slot, int] = {}
        self._originals: dict[Traced, Traced] = {}

    @contextlib.contextmanager
    def _within(self, **context: Any) -> Iterator[None]:
        outer, self.context = self.context, self.context | context
        yield
        self.context = outer

    def graph(self, module: Any, inputs: list[Any]) -> Any:
        nodes = list(module.graph.nodes)
        values = dict(zip((node for node in nodes if node.op == "placeholder"), inputs, strict=True))

        def value_of(item: Any) -> Any:
            if isinstance(item, torch.fx.Node):
                return values[item]
            return [value_of(each) for each in item] if isinstance(item, list | tuple) else item

        for node in nodes:
            if node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
            elif node.op == "call_function":
                scopes = list((node.meta.get("nn_module_stack") or {}).values())
                scope = _inner_name(scopes[-1][0]) if scopes else ""
                name = getattr(node.target, "__name__", "")
                name = str(node.target) if isinstance(node.target, torch._ops.OpOverload) else name
                line = users_line(node.meta.get("stack_trace"))
                has_gradient = node.meta.get("custom", {}).get("has_gradient", self.context["has_gradient"])
                with self._within(name=name, line=line, scope=scope, has_gradient=has_gradient):
                    kwargs = {key: value_of(item) for key, item in node.kwargs.items()}
                    values[node] = self._node(node.target, value_of(node.args), kwargs, node.meta.get("val"))
        return value_of(nodes[-1].args[0])

    def _node(self, target: Any, args: list[Any], kwargs: dict[str, Any], result: Any) -> Any:
        name = self.context["name"]
        if target is operator.getitem:
            return args[0][args[1]]
        if name == "wrap_with_set_grad_enabled":
            with self._within(has_gradient=args[0]):
                return self.graph(args[1], args[2:])
        if name == "wrap_with_autocast":
            with self._within(in_float32=not args[2]):
                return self.graph(args[4], args[5:])
        if name == "cond":
            return self._choice(args[0], self.graph(args[1], args[3]), self.graph(args[2], args[3]), result)
        if target is COTANGENT:
            self._backward_starts[slot := Slot()] = len(self.steps)
            return Traced(result, slot)
        if target is WITH_GRADIENT:
            return self._with_gradient(args, result)
        if target is GRADIENT:
            return self._gradient(args, result)
        is_number = isinstance(result, torch.SymInt | torch.SymFloat | torch.SymBool | int | float)
        if is_number and (isinstance(result, int | float) or not free_unbacked_symbols(result)):
            return result
        if isinstance(target, torch._ops.OpOverload):
            if name.startswith("aten.sym_") or (result is None and not target._schema.is_mutable):
                return result  # a size, or an assertion
            if not gives_back_operand(target, args, kwargs, result):
                return self.call(target, args, kwargs, result)
            # The graph's later nodes read this one in the operand's place, even outside a `no_grad`.
            with self._within(has_gradient=True):
                value = self.call(target, args, kwargs, result)
            self._originals[value] = self._originals.get(args[0], args[0])
            return value
        if is_number and (target in _ON_NUMBERS or getattr(operator, name, None) is target):
            step = self.emit(_ON_NUMBERS.get(target, target), self.operand(args), {}, Slot())
            self.numbers.setdefault(result.node.expr, step.results)
            return result
        return self.refuse(MISSING, "", args, result)

    def _choice(self, condition: Any, if_true: Any, if_false: Any, result: Any) -> list[Traced]:
        """Both branches are computed, which they allow, since neither may write."""
        chosen = []
        for a, b, fake in zip(if_true, if_false, result, strict=True):
            operands = self.operand([condition, a, b])
            step = self.emit(lambda c, a, b: ops.where(ops.any(c), a, b), operands, {}, slot_for(fake))
            chosen.append(Traced(fake, step.results))
        return chosen

    def _with_gradient(self, args: list[Any], result: Any) -> Any:
        """The steps since the first cotangent are an `autograd.Function`'s backward pass."""
        outputs, inputs, cotangents, gradients = args
        given, wanted = self.operand(cotangents), self.operand(gradients)
        start = self._backward_starts[given[0]]
        steps, needed = pruned([replace(step) for step in self.steps[start:]], wanted)
        backward = set(following(self.steps[start:], given))
        self.steps[start:] = [
            step for step in self.steps[start:] if step not in backward and not step.variables
        ]
        saved = [slot for slot in needed if slot not in given]
        function = partial(with_gradient, steps, saved, given, wanted)
        return self._around(steps, function, [self.operand(outputs), self.operand(inputs), saved], result)

    def _around(self, steps: list[Step], function: Any, operands: list[Any], result: Any) -> list[Traced]:
        """One step whose function runs `steps`, and which so has their problems."""
        slots = [slot_for(fake) for fake in result]
        step = self.emit(function, [*operands, Sizes], {}, list(slots))
        step.problems = [problem for each in steps for problem in each.problems]
        return list(map(Traced, result, slots))

    def _gradient(self, args: list[Any], result: Any) -> Any:
        """`torch.autograd.grad` takes the steps from its inputs to its outputs again, under `vjp`."""
        outputs, seeds = self.operand(args[0]), self.operand(args[2])
        inputs = self.operand([self._originals.get(x, x) for x in args[1]])
        between = [replace(step) for step in following(self.steps, inputs)]
        if any(slot in inputs for step in between for slot in slots_in(step.results)):  # one feeds another
            alone = zip(args[1], result, strict=True)
            return [self._gradient([args[0], [x], args[2]], [fake])[0] for x, fake in alone]
        steps, needed = pruned(between, outputs)
        if any(step.is_random or step.variables for step in steps):
            return self.refuse(
                MISSING, "autograd.grad through a random draw or a buffer's update", args, result
            )
        saved = [slot for slot in needed if slot not in inputs]
        function = partial(gradient, steps, saved, inputs, outputs)
        with self._within(has_gradient=True):
            return self._around(steps, function, [saved, inputs, seeds], result)


class _Guards:
    """What the trace assumed about the sizes of its inputs."""

    def __init__(self, fakes: list[Any], shapes: tuple[tuple[int, ...], ...]) -> None:
        sizes = [size for fake in fakes for size in fake.shape]
        self._example = shapes
        self._sizes = [
            size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size) for size in sizes
        ]
        self._hints, self._ranges, self._guards = {}, {}, []
        self._symbols = [size.node._expr if isinstance(size, torch.SymInt) else None for size in sizes]
        for environment in {size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)}:
            asserted = (each for group in environment.deferred_runtime_asserts.values() for each in group)
            guards = {each.expr for each in (*environment.guards, *asserted)}
            self._guards = [
                environment.replace(guard) for guard in guards if not free_unbacked_symbols(guard)
            ]
            self._ranges = {
                # A trace takes every symbol for at least 2, whatever its range says.
                symbol: (max(2, float(each.lower)), float(each.upper))
                for symbol, each in environment.var_to_range.items()
            }
            self._hints = dict(getattr(environment, "backed_var_to_val", None) or environment.var_to_val)

    def __call__(self, shapes: tuple[tuple[int, ...], ...]) -> dict[Any, Any] | None:
        if shapes == self._example:
            return self._hints
        sizes = [sympy.Integer(size) for shape in shapes for size in shape]
        pairs = [*zip(self._symbols, sizes, strict=True), *zip(self._sizes, sizes, strict=True)]
        symbols = {symbol: size for symbol, size in pairs if isinstance(symbol, sympy.Symbol)}
        if not all(
            self._ranges[each][0] <= int(size) <= self._ranges[each][1] for each, size in symbols.items()
        ):
            return None
        if any(expected.xreplace(symbols) != size for expected, size in zip(self._sizes, sizes, strict=True)):
            return None
        try:
            return symbols if all(guard.xreplace(symbols) == sympy.true for guard in self._guards) else None
        except ZeroDivisionError:  # an earlier guard would have failed
            return None


def lower(exported: Any, shapes: tuple[tuple[int, ...], ...]) -> Program:
    """`shapes` are those of the example's tensors."""
    lowering = _Lowering()
    signature = exported.graph_signature
    placeholders = [node for node in exported.graph.nodes if node.op == "placeholder"]
    inputs: dict[int | str, Traced] = {}
    fakes: list[Any] = []
    given, constants = [], {}
    for spec, node in zip(signature.input_specs, placeholders, strict=True):
        fake = node.meta["val"]
        if spec.kind == InputKind.CONSTANT_TENSOR:
            constants[_inner_name(spec.target)] = tensor = lowering.constant(
                exported.constants[spec.target], fake
            )
        elif spec.kind == InputKind.USER_INPUT:
            inputs[len(fakes)] = tensor = Traced(fake, Slot())
            fakes.append(fake)
        else:
            inputs[_inner_name(spec.target)] = tensor = Traced(fake, slot := Slot(), variable=slot)
        given.append(tensor)
    slots = {key: tensor.slot for key, tensor in inputs.items()}

    outputs = []
    results = tree_leaves(lowering.graph(exported.graph_module, given))
    for spec, result in zip(signature.output_specs, results, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            outputs.append(result)
        elif spec.kind == OutputKind.BUFFER_MUTATION:
            lowering.aliases.write(inputs[_inner_name(spec.target)], lowering.operand(result), False)
    outputs = lowering.operand(outputs)
    written = {at: inputs[at].slot for at in range(len(fakes)) if inputs[at].writes}
    steps, needed = pruned(lowering.steps, [outputs, written])
    changed = [(STATE, name) for name, x in constants.items() if x.writes]
    report([problem for step in steps for problem in step.problems] + changed)
    note_patterns(steps)
    is_needed = set(needed).__contains__
    used = {key: slot for key, slot in slots.items() if is_needed(slot)}
    return Program(used, steps, outputs, written, _Guards(fakes, shapes))
