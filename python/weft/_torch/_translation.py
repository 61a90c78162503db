"""From one of ATen's operators to steps: by its rule, or else through PyTorch's decomposition of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .._convert import asarray
from .._core import ops
from ._aliases import Aliases, Traced, shares_memory, size_of, slot_for
from ._operators import DTYPES, RULES, Rule, find_rule
from ._problems import MISSING, VALUE_DEPENDENT, VALUE_ERRORS
from ._program import Slot, Step
from ._schemas import arguments_of, draws, functional_form, written_arguments
from ._tensors import as_array

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _fakes(tree: Any) -> Any:
    return tree_map(lambda item: item.fake if isinstance(item, Traced) else item, tree)


def _has_unknown_shape(tree: Any) -> bool:
    tensors = (item for item in tree_leaves(tree) if isinstance(item, torch.Tensor))
    return any(
        isinstance(size, torch.SymInt) and free_unbacked_symbols(size) for x in tensors for size in x.shape
    )


def gives_back_operand(operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> bool:
    """Whether the result is the first operand itself, with its values, as that of a needless `to` is."""
    if not args or not isinstance(args[0], Traced) or not shares_memory(result, fake := args[0].fake):
        return False
    if torch.Tag.inplace_view in operator.tags:
        return operator is not torch.ops.aten.detach_.default
    if operator._schema.is_mutable or result.ndim != fake.ndim or not operator._can_decompose():
        return False
    with fake.fake_mode:
        return operator(*_fakes(args), **_fakes(kwargs)) is fake


def _unavailable(*args: Any) -> None:
    raise AssertionError("a step with a problem is never run")


class Translator:
    """Gathers steps. Operands are Traced tensors, and PyTorch's numbers, types and so on."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.context: dict[str, Any] = {}  # fields for the steps to come
        self.aliases = Aliases(self.emit)
        self.numbers: dict[Any, Slot] = {}  # those that come from a tensor's values, by their expressions
        self._decomposing: list[Any] = []

    def emit(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any], results: Any) -> Step:
        self.steps.append(Step(function, args, kwargs, results, **self.context))
        return self.steps[-1]

    def constant(self, tensor: Any, fake: Any) -> Traced:
        if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
            return self.refuse(MISSING, f"a constant of {tensor.dtype} and {tensor.layout}", [], fake)
        return Traced(fake, self.emit(asarray, [as_array(tensor), DTYPES[tensor.dtype]], {}, Slot()).results)

    def operand(self, item: Any) -> Any:
        """As a step's argument."""
        if isinstance(item, Traced):
            return self.aliases.read(item)
        if isinstance(item, list | tuple):
            return [self.operand(each) for each in item]
        if isinstance(item, _SYMBOLIC) and free_unbacked_symbols(item):
            known = self.numbers.get(item.node.expr)
            return known or self.refuse(VALUE_DEPENDENT, "", [], torch.empty(())).slot
        return DTYPES.get(item, item) if isinstance(item, torch.dtype) else size_of(item)

    def refuse(self, kind: str, what: str, operands: Any, result: Any) -> Any:
        results = tree_map(lambda x: Traced(x, Slot()) if isinstance(x, torch.Tensor) else x, result)
        slots = [item.slot for item in tree_leaves(results) if isinstance(item, Traced)]
        if isinstance(result, _SYMBOLIC):
            slots.append(self.numbers.setdefault(result.node.expr, Slot()))
        tensors = [item for item in tree_leaves(operands) if isinstance(item, Traced)]
        step = self.emit(_unavailable, self.operand(tensors), {}, slots)
        step.problems.append((kind, (what or step.name) + step.line))
        return results

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
        """Gives the traced result, with a Traced for each tensor."""
        targets = written_arguments(operator, args, kwargs)
        functional = functional_form(operator)
        given = {name: item for name, item in kwargs.items() if name != "out" or functional is operator}
        values = self._values(operator, functional, args, given, result, bool(targets))
        if values is None:
            news, values = self.refuse(MISSING, "", [args, kwargs], [_fakes(targets), result])
        else:
            # A decomposition of the writing operator itself has made its writes already.
            news = [new for new in tree_leaves(values) if functional is not operator or new not in targets]
            news = news if isinstance(result, torch.Tensor) else []
        for target, new in zip(targets, news, strict=False):
            self.aliases.write(target, self._cast(new, target.fake.dtype), self.context["has_gradient"])
        return targets[0] if len(targets) == 1 and isinstance(result, torch.Tensor) else values

    def _rule(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Rule, Any, Any] | None:
        positional, keywords = arguments_of(operator, args, kwargs)
        found = find_rule(operator, len(positional), tuple(keywords))
        return found and (found, positional, keywords)

    def _values(
        self, operator: Any, functional: Any, args: Any, kwargs: Any, result: Any, writes: bool
    ) -> Any:
        """The results without their writes, or None if weft lacks the operator."""
        if _has_unknown_shape(result):
            is_cause = not _has_unknown_shape(_fakes([args, kwargs]))
            return self.refuse(VALUE_DEPENDENT if is_cause else "", "", [args, kwargs], result)
        for x in tree_leaves(result):
            if isinstance(x, torch.Tensor) and (x.dtype not in DTYPES or x.layout != torch.strided):
                what = x.dtype if x.dtype not in DTYPES else x.layout
                return self.refuse(MISSING, f"{self.context['name']} for {what}", [args, kwargs], result)
        if found := self._rule(operator, args, kwargs) or self._rule(functional, args, kwargs):
            return self._apply(operator, *found, result, may_be_view=not writes)
        return self._decomposed(
            functional, args, kwargs, result, may_be_view=not writes or functional is operator
        )

    def _cast(self, tensor: Traced, dtype: Any) -> Slot:
        slot = self.aliases.read(tensor)
        if tensor.fake.dtype == dtype or dtype not in DTYPES:
            return slot
        return self.emit(ops.astype, [slot, DTYPES[dtype]], {}, Slot()).results

    def _converted(self, rule: Rule, args: list[Any], result: Any) -> list[Any]:
        """PyTorch's promotion differs from weft's, for example between a scalar tensor and a larger one."""
        if rule.operands is None:
            return args
        dtype = torch.result_type(*_fakes(args[:2])) if rule.operands == "common" else result.dtype

        def converted(item: Any) -> Any:
            if isinstance(item, list):
                return [converted(each) for each in item]
            if isinstance(item, bool) and rule.operands == "common" and dtype != torch.bool:
                return int(item)
            is_converted = isinstance(item, Traced) and (
                rule.operands != "floats" or item.fake.is_floating_point()
            )
            return self._cast(item, dtype) if is_converted else item

        return converted(args)

    def _apply(
        self, operator: Any, rule: Rule, args: Any, kwargs: Any, result: Any, may_be_view: bool
    ) -> Any:
        if rule is RULES["as_strided"]:
            args = self._in_memory_order(*args)
            if args is None:
                return None
        kwargs = kwargs | (rule.facts(result, *_fakes(args)) if rule.facts else {})
        many = isinstance(result, list | tuple)
        slots = [slot_for(each) for each in (result if many else [result])]
        operands = self.operand(self._converted(rule, args, result))
        keywords = {name: self.operand(item) for name, item in kwargs.items()}
        step = self.emit(rule.function, operands, keywords, list(slots) if many else slots[0])
        step.is_random = draws(operator, args)
        if rule.statistics:
            self._update_statistics(rule.statistics, step, *args)
        if isinstance(result, _SYMBOLIC):
            self.numbers[result.node.expr] = slots[0]
            return result
        base = args[0] if args and isinstance(args[0], Traced) and may_be_view else None

        def traced(fake: Any, slot: Slot) -> Any:
            if base is None or not shares_memory(fake, base.fake):
                return Traced(fake, slot) if isinstance(fake, torch.Tensor) else fake
            step.name = str(operator)
            return Traced(fake, slot, base, step, base.root.writes)

        return list(map(traced, result, slots)) if many else traced(result, slots[0])

    def _update_statistics(self, updated: Any, step: Step, x: Traced, *args: Any) -> None:
        """A norm of weft's updates Variables by itself. Other tensors are written here."""
        mean, variance, is_training, momentum = args[2:6]
        if not is_training or mean is None or variance is None:
            return
        if mean.variable and variance.variable:
            step.variables = (3, 4)
            for at, tensor in zip(step.variables, (mean, variance), strict=True):
                step.args[at] = tensor.slot = tensor.variable
                tensor.writes += 1
            return
        step.args = [*step.args[:3], None, None, *step.args[5:]]
        news = self.emit(updated, self.operand([x, mean, variance, momentum]), {}, [Slot(), Slot()]).results
        for target, new in zip((mean, variance), news, strict=True):
            self.aliases.write(target, new, False)

    def _in_memory_order(self, x: Traced, size: Any, stride: Any, offset: Any) -> list[Any] | None:
        root = x.root
        order = list(root.fake.dim_order())
        with root.fake.fake_mode:
            memory = root.fake.permute(order)
            if not memory.is_contiguous():
                return None
        base = self.call(torch.ops.aten.permute.default, [root, order], {}, memory)
        start = x.fake.storage_offset() if offset is None else offset
        return [base, size, stride, start - root.fake.storage_offset()]

    def _decomposed(self, operator: Any, args: Any, kwargs: Any, result: Any, may_be_view: bool) -> Any:
        is_composite = operator._can_decompose()
        decompose = operator.decompose if is_composite else decomposition_table.get(operator)
        if decompose is None or self._decomposing.count(operator) > 2:
            return None
        given = [item for item in tree_leaves([args, kwargs]) if isinstance(item, Traced)]
        mode = next(
            (x.fake_mode for x in tree_leaves([_fakes(given), result]) if hasattr(x, "fake_mode")), None
        )
        if mode is None:
            return None
        recorder = _Recorder(self, given)
        self._decomposing.append(operator)
        try:
            with (
                mode,
                torch._dispatch.python.enable_python_dispatcher(),
                torch._C._AutoDispatchBelowAutograd(),
                recorder,
            ):
                parts = decompose(*_fakes(list(args)), **_fakes(dict(kwargs)))
        except VALUE_ERRORS:
            return self.refuse(VALUE_DEPENDENT, "", given, result)
        except (NotImplementedError, RuntimeError, AssertionError):
            return None
        finally:
            self._decomposing.pop()
        if parts is NotImplemented:
            return None

        def traced(part: Any, fake: Any) -> Any:
            if not isinstance(fake, torch.Tensor) or part is None:
                return part
            found = recorder.traced(part)
            if part.ndim != fake.ndim:  # some decompositions neglect the results that only a gradient reads
                return self.refuse(MISSING, "", given, fake)
            if may_be_view and any(shares_memory(fake, x.fake) for x in given):
                return found
            return Traced(fake, self._cast(found, fake.dtype))

        return list(map(traced, parts, result)) if isinstance(result, list | tuple) else traced(parts, result)


class _Recorder(TorchDispatchMode):
    """Translates the operators that a decomposition calls."""

    def __init__(self, translator: Translator, given: list[Traced]) -> None:
        super().__init__()
        self._translator = translator
        self._known = {id(tensor.fake): (tensor.fake, tensor) for tensor in given}

    def traced(self, item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            return item
        if id(item) in self._known:
            return self._known[id(item)][1]
        return self._translator.constant(getattr(item, "constant", item), item)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        is_value = isinstance(result, _SYMBOLIC) and free_unbacked_symbols(result)
        if is_value or any(isinstance(item, torch.Tensor) for item in tree_leaves(result)):
            args, kwargs = tree_map(self.traced, (args, kwargs or {}))
            values = self._translator.call(operator, args, kwargs, result)
            for fake, value in zip(tree_leaves(result), tree_leaves(values), strict=True):
                if isinstance(value, Traced):
                    self._known[id(fake)] = fake, value
        return result
