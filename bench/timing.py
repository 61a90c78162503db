"""How one way of running a case is timed."""

from __future__ import annotations

import gc
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter, process_time
from typing import Any, TypeAlias

import numpy as np

from bench.workloads import Op, Softmax, Timed, Training

SAMPLE_S = 0.02  # a sample holds enough calls to last this long
TOTAL_S = 0.3  # sampling goes on for at least this long
BRIEF_S = 0.002  # both, in a sweep


@dataclass(frozen=True)
class Bench:
    """One way to run a case, whose first call has been made. For training, a call is an epoch."""

    run: Callable[[int], Any]  # makes that many calls, waits, and returns the last one's result
    check: Callable[[Any], float]  # the epoch's mean loss, or the output's mean magnitude
    peak_bytes: Callable[[], int | None] = lambda: None
    repeats: int = 1  # of an expression, in one call
    start_s: float | None = None  # that the first call took


#: The set-ups that a contender tries. A quick run takes the first.
Variants: TypeAlias = dict[str, Callable[[], Bench]]


def back_to_back(call: Callable[[], Any], wait: Callable[[Any], object]) -> Callable[[int], Any]:
    """A `Bench.run` that queues its calls and waits once."""

    def run(calls: int) -> Any:
        for _ in range(calls - 1):
            call()
        result = call()
        wait(result)
        return result

    return run


def magnitude(result: Any, to_host: Callable[[Any], Any] = lambda array: array) -> float:
    """The checksum of an expression: the sum of its outputs' mean magnitudes."""
    outputs = result if isinstance(result, tuple) else (result,)
    return sum(float(np.abs(np.asarray(to_host(output))).mean()) for output in outputs)


def _sample(run: Callable[[int], Any], calls: int) -> float:
    start = perf_counter()
    run(calls)
    return perf_counter() - start


def _calls_in_a_sample(run: Callable[[int], Any], sample_s: float) -> int:
    calls = 1
    # The faster of two, so that a pause does not end the search early.
    while (seconds := min(_sample(run, calls), _sample(run, calls))) < sample_s:
        calls = math.ceil(calls * min(10, 1.2 * sample_s / seconds))
    return calls


def time_steps(
    run: Callable[[int], Any],
    steps: int = 1,
    calls: int | None = None,
    least: int = 7,
    total_s: float = TOTAL_S,
) -> dict[str, Any]:
    """The time of one of a call's `steps`, from at least `least` samples of `calls` calls."""
    calls = calls or _calls_in_a_sample(run, min(SAMPLE_S, total_s))
    times: list[float] = []
    end = perf_counter() + total_s
    while len(times) < least or perf_counter() < end:
        times.append(1e6 * _sample(run, calls) / (calls * steps))
    return {
        "median_us": round(statistics.median(times), 3),
        "min_us": round(min(times), 3),
        "max_us": round(max(times), 3),
        "samples": len(times),
    }


def least_seconds(
    actions: Sequence[Callable[[], object]], seconds: float, is_gpu: bool = False
) -> list[float]:
    """They take turns, so that both meet the same disturbances. A CPU's time leaves out other processes."""
    clock = perf_counter if is_gpu else process_time
    best, end, rounds = [float("inf")] * len(actions), 0.0, 0
    while rounds < 6 or perf_counter() < end:
        for i, action in enumerate(actions):
            start = clock()
            action()
            best[i] = min(best[i], clock() - start)
        end, rounds = end or perf_counter() + seconds, rounds + 1
    return best


def measure(case: Timed, build: Callable[[], Bench], quick: bool) -> dict[str, Any]:
    gc.collect()
    start = perf_counter()
    bench = build()
    first_call_s = perf_counter() - start

    check = bench.check(bench.run(case.epochs - 1 if isinstance(case, Training) else 1))
    peak = bench.peak_bytes() if case.isolated else None
    brief = isinstance(case, Softmax) and case.brief
    times = time_steps(
        bench.run,
        steps=case.batches if isinstance(case, Training) else bench.repeats,
        calls=1 if isinstance(case, Op) and case.latency else None,
        least=3 if quick else 7,
        total_s=BRIEF_S if brief else SAMPLE_S if quick else TOTAL_S,
    )

    costs = {"peak_mib": peak and peak / 2**20, "start_s": bench.start_s if case.isolated else None}
    return (
        times
        | {
            "first_call_s": round(first_call_s, 4),
            "loss" if isinstance(case, Training) else "checksum": float(f"{check:.6g}"),
        }
        | {key: round(cost, 3) for key, cost in costs.items() if cost is not None}
    )
