"""Fits cpu::Costs: times a set of nests on one thread, and prints a value for WEFT_COSTS."""

from __future__ import annotations

import argparse
import os
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from time import thread_time
from typing import Any

import weft as wf
from bench.calibrate.fitting import fit, predict
from bench.calibrate.timings import add_file_options, gather
from weft.nn import functional as F

#: The costs of work on one thread, and the values under which the nests are planned.
START = {
    **{"dispatch": 4, "arithmetic": 0.5, "function": 10, "store": 1, "streamed": 0.8},
    **{"near_element": 1, "far_element": 2, "shuffle": 2.5, "lane_fold": 25, "dot_fold": 4},
    **{"block_start": 150, "multiply": 0.5, "copy": 0.25, "transpose": 4},
    **{"softmax": 14, "window": 6, "sort": 100, "running_sum": 3},
}
#: Each is timed with every one of SIZES, for its indices n, i, j and k.
FORMULAS = [
    "y[i,k] := a[i,k] + b[i,k]",
    "y[i,k] := (a[i,k] * b[k] + 1) * (a[i,k] - b[k]) + abs(a[i,k])",
    "y[i,k] := tanh(a[i,k]) * exp(b[k])",
    "y[i,k] := a[k,i] + b[i,k]",
    "y[i] := a[i,k] * b[k]",
    "y[k] := a[i,k] * b[i,k]",
    "y[i] := abs(a[i,k] - b[i,k])",
    "y[i] := max(k: a[i,k] * b[k])",
    "y[i,j] := a[i,k] * b[k,j]",
    "y[i,j] := a[i,k] * b[j,k]",
    "y[n,i,j] := a[n,i,k] * b[n,k,j]",
    "y[i,j] := abs(a[i,k] - b[j,k])",
    "y[i,j] := exp(a[i,k] * b[k,j])",
    "y[i,j] := max(k: abs(a[i,k] * b[k,j] - 1))",
]
SIZES = [(200, 8, 16, 12), (4, 2000, 24, 3), (4, 1000, 10, 20), (2, 100, 100, 100), (2, 30, 64, 700)]
CALLS: dict[str, Callable[[wf.Tensor], Any]] = {
    "softmax": partial(F.softmax, axis=-1),
    "max_pool2d": partial(F.max_pool2d, kernel_size=2),
    "argsort": partial(wf.argsort, axis=-1),
    "cumulative_sum": partial(wf.cumulative_sum, axis=-1),
}
Nest = tuple[str, Callable[..., Any], list[wf.Tensor]]


@dataclass
class Timing:
    nest: str
    counts: dict[str, float]
    microseconds: float


def nests() -> Iterator[Nest]:
    for text in FORMULAS:
        for sizes in SIZES:
            extents = dict(zip("nijk", sizes, strict=True))
            subscripts = dict(re.findall(r"\b([ab])\[(.*?)\]", text))
            shapes = [tuple(extents[index] for index in subscripts[name].split(",")) for name in "ab"]
            inputs = [wf.random.normal(shape) for shape in shapes]
            yield f"{text} on {shapes}", lambda a, b, text=text: wf.formula(text, a=a, b=b), inputs
    for name, call in CALLS.items():
        for shape in [(4, 8, 32, 32), (2, 2, 64, 256)]:
            yield f"{name} of {shape}", call, [wf.random.normal(shape)]


def setting(costs: Mapping[str, float]) -> str:
    return " ".join(f"{name}={cost:.4g}" for name, cost in costs.items())


def planned(nest: Nest, costs: Mapping[str, float]) -> tuple[float, str]:
    """The estimated cycles, and the kernels."""
    os.environ["WEFT_COSTS"] = setting(costs)
    text = wf.compile(nest[1]).explain(*nest[2], stage="source")
    _, cycles, kernels = re.split(r"about (\d+) cycles", text)
    return float(cycles), kernels


def counts_of(nest: Nest) -> dict[str, float]:
    """While the kernels stay the same, the estimate is linear in each cost, and its slope is the count."""
    cycles, kernels = planned(nest, START)
    counts: dict[str, float] = {}
    for name, cost in START.items():
        for change in (0.1 * cost, -0.1 * cost):
            other_cycles, other_kernels = planned(nest, START | {name: cost + change})
            if other_kernels == kernels and other_cycles != cycles:
                counts[name] = round((other_cycles - cycles) / change)
            if other_kernels == kernels:
                break
    return counts


def time_nest(nest: Nest, repeats: int) -> Timing:
    name, function, inputs = nest
    counts = counts_of(nest)
    os.environ["WEFT_COSTS"] = setting(START)
    compiled = wf.compile(function)
    samples = []
    for _ in range(repeats):
        start = thread_time()
        for _ in range(3):
            compiled(*inputs)
        samples.append((thread_time() - start) / 3 * 1e6)
    return Timing(name, counts, round(min(samples), 3))


def report(timings: list[Timing], megahertz: float) -> str:
    counts = [each.counts | {"call": 1} for each in timings]
    cycles = [each.microseconds * megahertz for each in timings]
    costs = fit(counts, cycles)

    def error(own: Mapping[str, float]) -> float:
        ratios = (predict(own, each) / measured for each, measured in zip(counts, cycles, strict=True))
        return statistics.geometric_mean(max(ratio, 1 / ratio) for ratio in ratios)

    # A cost of zero means that the nests could not tell it from the others.
    found = {name: cost for name, cost in costs.items() if name != "call" and cost > 0}
    return (
        f"Over {len(timings)} nests, the starting costs are typically off by a factor of"
        f" {error(START | {'call': costs['call']}):.2f}, and the fitted costs by {error(costs):.2f}."
        f' A call takes {costs["call"]:.0f} cycles.\nWEFT_COSTS="{setting(found)}"'
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calibrate.cpu", description=__doc__)
    parser.add_argument(
        "--repeats", type=int, default=20, help="timings of each nest, of which the least counts"
    )
    parser.add_argument("--megahertz", type=float, default=3000, help="the core's clock")
    add_file_options(parser)
    arguments = parser.parse_args()
    os.environ["WEFT_NUM_THREADS"] = "1"
    timings = gather(arguments, Timing, (time_nest(nest, arguments.repeats) for nest in nests()))
    print(report(timings, arguments.megahertz))


if __name__ == "__main__":
    main()
