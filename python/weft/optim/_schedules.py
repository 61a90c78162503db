"""Learning-rate schedules: functions from the number of updates so far to a rate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import Tensor

if TYPE_CHECKING:
    from .._types import TensorLike


class Schedule:
    """The library's schedule of one kind, in a form that can be printed and pickled."""

    def __init__(self, kind: str, required: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._recipe = (kind, required, options)
        self._handle: _core.Schedule = getattr(_core.Schedule, kind)(*required, *options.values())

    def __call__(self, updates: TensorLike) -> Tensor:
        return self._handle(updates)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schedule, self._recipe

    def __repr__(self) -> str:
        kind, required, options = self._recipe
        arguments = [*map(repr, required), *(f"{name}={value!r}" for name, value in options.items())]
        return f"{kind}({', '.join(arguments)})"


def cosine(peak: float, steps: int, warmup: int = 0, end: float = 0) -> Schedule:
    """A schedule that rises in a line to `peak` over the warm-up, then falls along a cosine to `end`."""
    return Schedule("cosine", (peak, steps), {"warmup": warmup, "end": end})


def step(lr: float, step_size: int, gamma: float = 0.1) -> Schedule:
    """A schedule that starts at `lr`, and is multiplied by `gamma` after every `step_size` updates."""
    return Schedule("step", (lr, step_size), {"gamma": gamma})


def exponential(lr: float, gamma: float) -> Schedule:
    """A schedule that starts at `lr`, and is multiplied by `gamma` after every update."""
    return Schedule("exponential", (lr, gamma), {})


def linear(lr: float, start_factor: float = 1 / 3, end_factor: float = 1, total_iters: int = 5) -> Schedule:
    """A schedule of `lr` times a factor that moves in a line over `total_iters` updates, and then stays."""
    options = {"start_factor": start_factor, "end_factor": end_factor, "total_iters": total_iters}
    return Schedule("linear", (lr,), options)


def one_cycle(
    max_lr: float,
    total_steps: int,
    *,
    pct_start: float = 0.3,
    anneal_strategy: str = "cos",
    div_factor: float = 25,
    final_div_factor: float = 1e4,
) -> Schedule:
    """A schedule that rises from max_lr / div_factor to `max_lr`, then falls to start / final_div_factor."""
    options = {
        "pct_start": pct_start,
        "anneal_strategy": anneal_strategy,
        "div_factor": div_factor,
        "final_div_factor": final_div_factor,
    }
    return Schedule("one_cycle", (max_lr, total_steps), options)
