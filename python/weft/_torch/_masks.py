"""Finds the attention masks that follow from the sizes alone, and hide nothing or only the future.

Under `torch.export`, libraries build a causal mask where they would otherwise pass `is_causal`. With the
flag, a kernel skips half of the scores and reads no mask.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from .._core import DType, Tensor, ops
from ._operators import RULES
from ._program import Derived, Run, Sizes, Slot, Step, pruned, slots_in


def _pattern(mask: Tensor) -> str:
    if ops.all(mask):
        return "full"
    is_causal = mask.ndim > 1 and min(mask.shape[-2:]) > 1 and ops.all(mask == ops.tril(ops.ones_like(mask)))
    return "causal" if is_causal else "other"


@dataclass(eq=False)
class _Pattern(Derived):
    steps: list[Step]
    mask: Slot

    def evaluate(self, sizes: Sizes) -> str:
        steps, mask = self.steps, self.mask
        with ThreadPoolExecutor(1) as elsewhere:  # this thread may be tracing, and would get no values
            return elsewhere.submit(
                lambda: _pattern(Run({}, sizes, {}).through(steps).value_of(mask))
            ).result()


def note_patterns(steps: list[Step]) -> None:
    fixed: set[Slot] = set()
    makers: list[Step] = []
    patterns: dict[Slot, _Pattern] = {}
    for step in steps:
        if step.function is RULES["scaled_dot_product_attention"].function:
            mask = step.args[3]
            if mask in fixed and mask.dtype == DType.bool:
                if mask not in patterns:
                    patterns[mask] = _Pattern(pruned([replace(each) for each in makers], mask)[0], mask)
                step.kwargs["pattern"] = patterns[mask]
        elif not step.is_random and fixed.issuperset(slots_in((step.args, step.kwargs))):
            fixed.update(slots_in(step.results))
            makers.append(step)
