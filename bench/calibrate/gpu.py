"""Fits gpu::TileCosts: times plausible tilings of a set of nests, and prints a value for WEFT_COSTS."""

from __future__ import annotations

import argparse
import os
import random
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import weft as wf
from bench.calibrate.fitting import fit, predict
from bench.calibrate.timings import add_file_options, gather

PRODUCT, GRADIENT = "y[i,j] := a[i,k] * b[j,k]", "y[i,j] := a[k,i] * b[k,j]"
#: Each is too small for a library to bid for, and too large to persist.
NESTS = [
    *(
        (PRODUCT, (m, k), (n, k))
        for m, n, k in [(128, 256, 784), (100, 100, 100), (512, 64, 64), (16, 1000, 512)]
    ),
    *((GRADIENT, (k, m), (k, n)) for m, n, k in [(256, 784, 128), (64, 64, 1000), (10, 128, 2048)]),
    ("y[n,i,j] := a[n,i,k] * b[n,k,j]", (3, 100, 200), (3, 200, 100)),
    ("y[i,j] := abs(a[i,k] - b[j,k])", (300, 32), (200, 32)),
    ("y[j] := a[i,j] * b[i,j]", (2000, 200), (2000, 200)),
    ("y[i] := a[i,k] * b[k]", (1000, 400), (400,)),
]
#: Only a centre for the random costs.
AROUND = {
    **{"memory_latency": 210, "shuffle_latency": 25, "barrier_latency": 30, "block_start": 60, "step": 12},
    **{"guarded_step": 30, "issue": 0.12, "request": 0.75, "fetched_byte": 0.007, "own_instruction": 1.5},
}
LAUNCHES = 50


@dataclass
class Timing:
    nest: str
    tiling: str
    counts: dict[str, float]
    is_chosen: bool  # under the present costs
    microseconds: float


def microseconds(call: Callable[[], Any]) -> float:
    samples = []
    for _ in range(6):
        start = perf_counter()
        for _ in range(10):
            call()
        wf.synchronize()
        samples.append((perf_counter() - start) / 10 / LAUNCHES * 1e6)
    return min(samples)


def time_tilings(formula: str, shapes: list[tuple[int, ...]], device: str, draws: int) -> Iterator[Timing]:
    inputs = [wf.ones((LAUNCHES, *shape), device=device) for shape in shapes]
    draw, seen = random.Random(0), set()

    def each_in_turn(*stacked: wf.Tensor) -> Any:
        return wf.scan(lambda _, ab: ((), wf.formula(formula, a=ab[0], b=ab[1])), (), stacked)[1]

    for number in range(draws):
        scaled = (f"{name}={cost * draw.lognormvariate(0, 1.5):g}" for name, cost in AROUND.items())
        os.environ["WEFT_COSTS"] = " ".join(scaled) if number > 0 else ""
        compiled = wf.compile(each_in_turn)
        found = re.findall(r"// (tiles .*); \d+ cycles from (.*)", compiled.explain(*inputs, stage="kernel"))
        if len(found) != 1 or found[0][0] in seen:
            continue
        tiling, terms = found[0]
        seen.add(tiling)
        counts = {name: float(count) for name, count in (term.split("=") for term in terms.split())}
        time = microseconds(partial(compiled, *inputs))
        yield Timing(f"{formula} on {shapes}", tiling, counts, number == 0, round(time, 3))


def slowdown(timings: list[Timing], rank: Callable[[Timing], float]) -> float:
    """Of each nest's first tiling by `rank` against its fastest, in geometric mean."""
    nests = defaultdict(list)
    for timing in timings:
        nests[timing.nest].append(timing)
    return statistics.geometric_mean(
        min(own, key=rank).microseconds / min(each.microseconds for each in own) for own in nests.values()
    )


def report(timings: list[Timing], megahertz: float) -> str:
    costs = fit(
        [each.counts | {"launch": 1} for each in timings], [each.microseconds * megahertz for each in timings]
    )
    launch = costs.pop("launch")
    present = slowdown(timings, lambda each: not each.is_chosen)
    fitted = slowdown(timings, lambda each: predict(costs, each.counts))
    setting = " ".join(f"{name}={cost:.3g}" for name, cost in costs.items())
    return (
        f"Over {len(timings)} tilings, those chosen by the present costs take {present:.3f} times as long as"
        f" the fastest, and by the fitted costs {fitted:.3f}. A launch takes {launch:.0f} cycles.\n"
        f'WEFT_COSTS="{setting}"'
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calibrate.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--draws", type=int, default=20, help="sets of random costs for each nest")
    parser.add_argument("--megahertz", type=float, default=1980, help="the multiprocessors' clock")
    add_file_options(parser)
    arguments = parser.parse_args()
    runs = (time_tilings(formula, shapes, arguments.device, arguments.draws) for formula, *shapes in NESTS)
    timings = gather(arguments, Timing, (timing for run in runs for timing in run))
    print(report(timings, arguments.megahertz))


if __name__ == "__main__":
    main()
