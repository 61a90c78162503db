"""The zoo's figures as Markdown."""

from __future__ import annotations

import json
import math
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bench import verdicts
from bench.report import TIMES, join, number, table
from bench.results import Figures

CURRENT = Path(__file__).with_name("results.jsonl")
PEER = "torch-compile"
REFERENCE = "ref-"
# From NVIDIA's data sheets: bytes a second, and operations a second by precision.
PEAKS = {
    "H100": (3.35e12, {"bfloat16": 989e12, "float32": 67e12}),
    "H200": (4.8e12, {"bfloat16": 989e12, "float32": 67e12}),
}
_AMOUNTS = ("calls", "us", "bytes", "operations")
_RECORDED_KERNELS, _REST = 8, "the rest"

Runs = dict[str, dict[str, Figures]]  # by model and contender


def load(path: Path) -> Runs:
    """A later line replaces an earlier one."""
    runs: Runs = defaultdict(dict)
    for figures in map(json.loads, path.read_text().splitlines()):
        runs[figures["model"]][figures["contender"]] = figures
    return dict(sorted(runs.items(), key=lambda item: (not item[0].startswith(REFERENCE), item[0])))


def problem(pair: dict[str, Figures]) -> str:
    """Why there is no ratio, or nothing."""
    for contender in ("weft", PEER):
        if "median_us" not in (figures := pair.get(contender, {})):
            return f"{contender} {figures.get('error', 'did not run').splitlines()[0][:200]}"
    ours, theirs = pair["weft"]["losses"], pair[PEER]["losses"]
    is_reduced = pair["weft"]["precision"] != "float32"
    tolerance = verdicts.REDUCED_PRECISION_TOLERANCE if is_reduced else verdicts.TOLERANCES["loss"]
    # By the first loss, since a model can learn its one batch in these steps.
    if all(abs(a - b) <= tolerance * abs(theirs[0]) for a, b in zip(ours, theirs, strict=True)):
        return ""
    return f"the losses disagree: {ours} for weft, and {theirs}"


def problems(runs: Runs) -> list[str]:
    return [f"`{name}`: {text}" for name, pair in runs.items() if (text := problem(pair))]


def _ratio(pair: dict[str, Figures], key: str) -> float:
    return float(pair[PEER][key] / pair["weft"][key])


def summary(runs: Runs) -> str:
    """A sentence for each family."""
    sentences = []
    for title, is_reference in (("the libraries' models", False), ("the reference workloads", True)):
        family = {name: pair for name, pair in runs.items() if name.startswith(REFERENCE) == is_reference}
        if raced := {name: pair for name, pair in family.items() if not problem(pair)}:
            ratios = {name: _ratio(pair, "median_us") for name, pair in raced.items()}
            low, high = (pick(ratios, key=ratios.__getitem__) for pick in (min, max))
            sooner = statistics.geometric_mean(_ratio(pair, "start_s") for pair in raced.values())
            mean = statistics.geometric_mean(ratios.values())
            sentences.append(
                f"Over {len(raced)} of {title} ({len(family)} in all), the geometric mean is "
                f"{number(mean)}{TIMES}, from {number(ratios[low])}{TIMES} (`{low}`) to "
                f"{number(ratios[high])}{TIMES} (`{high}`). For the time to the first step it is "
                f"{number(sooner)}{TIMES}."
            )
    return "\n".join(sentences)


def _times(runs: Runs) -> str:
    def both(pair: dict[str, Figures], key: str, unit: float = 1) -> str:
        values = (pair.get(contender, {}).get(key) for contender in ("weft", PEER))
        return ", ".join("–" if value is None else f"{value / unit:#.3g}".rstrip(".") for value in values)

    def row(name: str, pair: dict[str, Figures]) -> list[str]:
        mark = "†" * (pair.get(PEER, {}).get("captured") is False)
        ratio = "" if problem(pair) else number(_ratio(pair, "median_us")) + TIMES + mark
        return [
            f"`{name}`",
            both(pair, "median_us", 1e3),
            ratio,
            both(pair, "peak_mib", 1024),
            both(pair, "start_s"),
        ]

    text = table(
        ["Model", "ms: weft, peer", "Ratio", "Peak GiB", "First step, s"], map(row, runs, runs.values())
    )
    return join(text, "† The peer's step could not be captured in a CUDA graph." * ("†" in text))


class Kernel(NamedTuple):
    model: str
    name: str
    calls: int
    us: float
    bound_us: float
    bound: str
    lost: float  # the share of the step that it takes beyond its bound


def _grouped(kernels: list[Figures]) -> list[Figures]:
    """With those of repeated layers added up."""
    groups = defaultdict(list)
    for kernel in kernels:
        groups[re.sub(r"(?<=\.)\d+\b", "N", kernel["name"])].append(kernel)
    return [_total(name, group) for name, group in groups.items()]


def _total(name: str, kernels: list[Figures]) -> Figures:
    return {"name": name} | {key: round(sum(each[key] for each in kernels), 2) for key in _AMOUNTS}


def _shortened(kernels: list[Figures]) -> list[Figures]:
    ordered = sorted(_grouped(kernels), key=lambda kernel: (kernel["name"] == _REST, -kernel["us"]))
    rest = ordered[_RECORDED_KERNELS:]
    return ordered[:_RECORDED_KERNELS] + [_total(_REST, rest)] * bool(rest)


def _kernels(figures: Figures) -> list[Kernel]:
    """On a device whose peaks are not known, the bound is 0."""
    gpu = figures["machine"].get("gpu", "")
    bandwidth, rates = next((peaks for name, peaks in PEAKS.items() if name in gpu), (math.inf, {}))
    kernels = _grouped(figures.get("kernels", []))
    step_us = sum(kernel["us"] for kernel in kernels)
    found = []
    for kernel in (each for each in kernels if each["name"] != _REST and step_us):
        name, calls, us, size, operations = (kernel[key] for key in ("name", *_AMOUNTS))
        bounds = {
            "bandwidth": size / bandwidth,
            "arithmetic": operations / rates.get(figures["precision"], math.inf),
        }
        bound = max(bounds, key=bounds.__getitem__)
        bound_us = 1e6 * bounds[bound]
        found.append(Kernel(figures["model"], name, calls, us, bound_us, bound, (us - bound_us) / step_us))
    return sorted(found, key=lambda kernel: -kernel.lost)


def _furthest(runs: Runs, each: int) -> str:
    kernels = [kernel for pair in runs.values() if "weft" in pair for kernel in _kernels(pair["weft"])[:each]]
    rows = (
        [
            f"`{kernel.model}`: " + re.sub(r"([|*_<\[`\\])", r"\\\1", " ".join(kernel.name.split())[:80]),
            str(kernel.calls),
            number(kernel.us),
            f"{number(kernel.bound_us)}, {kernel.bound}" if kernel.bound_us else "",
            f"{kernel.lost:.0%}",
        ]
        for kernel in sorted(kernels, key=lambda kernel: -kernel.lost)
    )
    return table(["Kernel", "Calls", "µs", "Bound, µs", "Step lost"], rows)


def set_up(runs: Runs) -> str:
    figures = [each for pair in runs.values() for each in pair.values()]
    machines = {each["machine"].get("gpu") or each["machine"]["cpu"] for each in figures}
    versions = {each["version"] for each in figures if "version" in each}
    return f"On {' and '.join(sorted(machines))}, with {' and '.join(sorted(versions))}."


def section(runs: Runs, kernels: int) -> str:
    failed, furthest = "\n".join(f"- {text}" for text in problems(runs)), _furthest(runs, kernels)
    return join(
        set_up(runs),
        summary(runs),
        _times(runs),
        failed and f"These failed or disagree:\n\n{failed}",
        furthest and f"These kernels of weft's are furthest from their bounds:\n\n{furthest}",
    )


def page(runs: Runs) -> str:
    models = (f"| `{name}` | {next(iter(pair.values()))['about']} |" for name, pair in runs.items())
    return join(
        "# The zoo's figures",
        "<!-- Made by `python -m bench record` from bench/zoo/results.jsonl. -->",
        "A ratio is `torch.compile`'s time over weft's. See [the method](../README.md#the-zoo).",
        section(runs, 2),
        "\n".join(["| Model | Workload, in bfloat16 unless it says otherwise |", "|---|---|", *models, ""]),
    )


def reference_groups() -> list[tuple[str, list[verdicts.Race]]]:
    """For the chart, from the recorded figures."""
    runs = load(CURRENT) if CURRENT.exists() else {}
    races = [
        verdicts.Race(
            name.removeprefix(REFERENCE),
            "",
            "µs",
            pair["weft"]["median_us"],
            PEER,
            pair[PEER]["median_us"],
            None,
            True,
        )
        for name, pair in runs.items()
        if name.startswith(REFERENCE) and not problem(pair)
    ]
    return [("Imported from PyTorch", sorted(races, key=lambda race: race.weft))]


def record(paths: list[Path]) -> str:
    """Takes these files' figures, writes the zoo's page, and gives its section of the performance page."""
    runs: Runs = {}
    for path in [CURRENT] * CURRENT.exists() + paths:
        runs |= load(path)
    if not runs:
        return ""
    lines = []
    for figures in (each for pair in runs.values() for each in pair.values()):
        kept = {key: value for key, value in figures.items() if key != "traceback"}
        lines.append(json.dumps(kept | {"kernels": _shortened(figures.get("kernels", []))}) + "\n")
    CURRENT.write_text("".join(lines))
    runs = load(CURRENT)
    CURRENT.with_suffix(".md").write_text(page(runs))
    return overview(runs)


def overview(runs: Runs) -> str:
    return join(
        "## PyTorch's models",
        f"These are [imported](pytorch.md) and raced against `torch.compile` in a CUDA graph. {set_up(runs)}",
        summary(runs),
        "[The zoo's tables](../bench/zoo/results.md) have each model's time, memory and slowest kernels.",
    )
