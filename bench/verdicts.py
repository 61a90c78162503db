"""From figures to ratios, limits and disagreements."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from bench.cases import CASES, GROWN_FROM, NETWORKS, SOFTMAXES, SWEEP, VARIED, VULKAN_TARGETS
from bench.results import Figures, Results
from bench.workloads import PEERS, STEPWISE_PEERS, Launch, Op, Training

STEP_TARGET = 2.5  # on a GPU, with one call a batch
THREADED_TARGET = 1.2  # for training on several threads
VARIED_TARGET = 2  # on a GPU, over jax-scan, in geometric mean
SOFTMAX_TARGETS = {"cuda": 1.15, "cpu": 1.3}  # in geometric mean
SWEEP_TARGET = 0.91  # at worst: 10% slower
START_LIMITS_S = {"start_s": ("an empty", 20), "restart_s": ("a filled", 3)}
AUTO_LIMIT = 1.2
GROWTH_LIMIT = 12
GRADIENT_LIMIT = 5
FORMULA_MEMORY_LIMIT = 3
GPU_MEMORY_LIMIT_MIB = 16
IMPORT_LIMIT_MS = 50

# Rounding differences grow as training goes on.
TOLERANCES = {"loss": 2e-3, "checksum": 1e-4}
REDUCED_PRECISION_TOLERANCE = 1e-2
CACHES = {"empty_cache_s": "empty cache", "filled_cache_s": "filled cache"}


@dataclass(frozen=True)
class Race:
    """weft against the fastest peer."""

    case: str
    detail: str
    unit: str
    weft: float
    peer: str
    peer_time: float
    target: float | None
    #: Whether the two figures come from one full run.
    side_by_side: bool

    @property
    def ratio(self) -> float:
        return self.peer_time / self.weft

    @property
    def met(self) -> bool:
        return self.target is None or self.ratio >= self.target


@dataclass(frozen=True)
class Limit:
    """A figure of weft's own, and the most that it should be."""

    what: str
    value: float
    limit: float
    unit: str

    @property
    def met(self) -> bool:
        return self.value <= self.limit


def problems(results: Results) -> Iterator[str]:
    """Runs that failed, and results that differ between contenders."""
    for name, contenders in results.cases.items():
        for contender, figures in contenders.items():
            if "error" in figures:
                yield f"{name}, {contender}: {figures['error']}"
        if disagreement := _disagreement(name, contenders):
            yield f"{name}: {disagreement}"


def _disagreement(case: str, contenders: dict[str, Figures]) -> str | None:
    is_reduced = getattr(CASES.get(case), "precision", "float32") != "float32"
    for key, usual in TOLERANCES.items():
        tolerance = REDUCED_PRECISION_TOLERANCE if is_reduced else usual
        values = {name: figures[key] for name, figures in contenders.items() if key in figures}
        numbers = list(values.values())
        if not all(math.isclose(a, b, rel_tol=tolerance) for a in numbers for b in numbers):
            return f"the {key} differs: " + ", ".join(f"{n} {v}" for n, v in values.items())
    return None


def _race(
    results: Results,
    name: str,
    target: float | None,
    *,
    detail: str = "",
    key: str = "median_us",
    contender: str = "weft",
    peers: tuple[str, ...] = PEERS,
) -> Iterator[Race]:
    """Nothing unless both sides have a figure and their results agree."""
    ours = results.get(name, contender)
    timed = {peer: figures for peer in peers if key in (figures := results.get(name, peer))}
    if key not in ours or not timed:
        return
    peer = min(timed, key=lambda peer: timed[peer][key])
    theirs = timed[peer]
    if not _disagreement(name, {contender: ours, peer: theirs}):
        unit = "µs" if key == "median_us" else "s"
        side_by_side = ours["run"] == theirs["run"] and not ours.get("quick")
        yield Race(name, detail, unit, ours[key], peer, theirs[key], target, side_by_side)


def races(results: Results) -> list[Race]:
    found: list[Race] = []
    for name, case in CASES.items():
        if name in SWEEP:
            continue
        target = case.targets.get(results.device)
        if isinstance(case, Launch):
            for key, detail in CACHES.items():
                found += _race(results, name, target, detail=detail, key=key)
            continue
        if target and results.threads > 1 and isinstance(case, Training):
            target = THREADED_TARGET
        found += _race(results, name, target)
    for name in CASES:
        target = STEP_TARGET if results.device == "cuda" else None
        detail, contender = "one call a batch", "weft-step"
        found += _race(results, name, target, detail=detail, contender=contender, peers=STEPWISE_PEERS)
    for name, target in VULKAN_TARGETS.items():
        detail, contender = "through Vulkan", "weft-vulkan"
        found += _race(results, name, target, detail=detail, contender=contender, peers=("torch-graph",))
    return found


def varied_mean(results: Results) -> float | None:
    """The geometric mean of the varied models' ratios to jax-scan, if all have one."""
    ratios = [r.ratio for name in VARIED for r in _race(results, name, None, peers=("jax-scan",))]
    return statistics.geometric_mean(ratios) if len(ratios) == len(VARIED) else None


def softmax_mean(results: Results) -> float | None:
    """The geometric mean of the softmax cases' ratios, if all have one."""
    ratios = [race.ratio for name in SOFTMAXES for race in _race(results, name, None)]
    return statistics.geometric_mean(ratios) if len(ratios) == len(SOFTMAXES) else None


def sweep(results: Results) -> dict[str, Race]:
    return {name: race for name in SWEEP for race in _race(results, name, SWEEP_TARGET)}


def _network_limits(results: Results) -> Iterator[Limit]:
    for name in NETWORKS:
        ours = results.get(name, "weft")
        for key, (cache, most) in START_LIMITS_S.items():
            if key in ours:
                yield Limit(f"`{name}`: first epoch, with {cache} cache", ours[key], most, "s")
        for race in _race(results, name, None) if name.startswith("resnet") else ():
            if "peak_mib" in ours and (theirs := results.get(name, race.peer).get("peak_mib")):
                yield Limit(f"`{name}`: peak memory, against {race.peer}'s", ours["peak_mib"], theirs, "MiB")


def _auto_limits(results: Results) -> Iterator[Limit]:
    for name, case in CASES.items():
        auto, gpu, cpu = (results.get(name, c) for c in ("weft-auto", "weft", "weft-cpu"))
        for key, detail in CACHES.items():
            if isinstance(case, Launch) and key in auto and key in gpu and key in cpu:
                what = f"`{name}`, {detail}: time over the better device's (chose {auto['device']})"
                yield Limit(what, auto[key] / min(gpu[key], cpu[key]), AUTO_LIMIT, "x")


def _growth_limits(results: Results) -> Iterator[Limit]:
    def costs(name: str) -> dict[str, float]:
        case, figures = CASES[name], results.get(name, "weft")
        if not isinstance(case, Training) or "median_us" not in figures:
            return {}
        return {
            "time of an epoch": figures["median_us"] * case.batches,
            "peak memory": figures.get("peak_mib", 0),
            "compiling and first epoch": figures["first_call_s"],
        }

    for name, base in GROWN_FROM.items():
        large, small = costs(name), costs(base)
        for what in large:
            if small.get(what):
                ratio = large[what] / small[what]
                yield Limit(f"`{name}` over `{base}`: {what}", ratio, GROWTH_LIMIT, "x")


def _formula_limits(results: Results) -> Iterator[Limit]:
    for name, case in CASES.items():
        if not isinstance(case, Op) or not name.endswith("-grad"):
            continue
        both, forward = (results.get(each, "weft") for each in (name, name.replace("-grad", "-fwd")))
        if "median_us" in both and "median_us" in forward:
            ratio = both["median_us"] / forward["median_us"]
            yield Limit(f"`{name}`: time over the forward pass's", ratio, GRADIENT_LIMIT, "x")
        if "peak_mib" in both:
            # Each input, the cotangent included, has an output of its size.
            needed_mib = 2 * sum(array.nbytes for array in case.inputs()) / 2**20
            what = f"`{name}`: peak memory over its inputs, outputs and gradients"
            yield Limit(what, both["peak_mib"] / needed_mib, FORMULA_MEMORY_LIMIT, "x")


def _thread_limits(results: Results, machines: list[Results]) -> Iterator[Limit]:
    for single in machines:
        if results.threads > 1 and single.machine == results.machine | {"threads": 1}:
            for name, case in CASES.items():
                many, one = (r.get(name, "weft").get("median_us") for r in (results, single))
                if many and one and isinstance(case, Training) and case.targets:
                    yield Limit(f"`{name}`: time over that on one thread", many / one, 1, "x")


def limits(results: Results, machines: list[Results]) -> list[Limit]:
    start_up, imported = results.get("start-up", "weft"), results.get("import", "weft")
    simple = [
        ("`import weft`, after NumPy", imported.get("import_ms"), IMPORT_LIMIT_MS, "ms"),
        ("`start-up`: kernels compiled with a filled cache", start_up.get("compiled"), 0, ""),
        (
            "`start-up`: GPU memory beyond the bare context",
            start_up.get("beyond_context_mib"),
            GPU_MEMORY_LIMIT_MIB,
            "MiB",
        ),
    ]
    return [
        *(Limit(what, value, most, unit) for what, value, most, unit in simple if value is not None),
        *_network_limits(results),
        *_auto_limits(results),
        *_formula_limits(results),
        *_growth_limits(results),
        *_thread_limits(results, machines),
    ]
