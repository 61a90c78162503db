"""Times one draw: in weft, against the hardware's bound, and in the peers if it is far from that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from bench.cliffs import draws
from bench.cliffs.draws import Draw, Input
from bench.cliffs.libraries import Jax, Library, Run, Weft
from bench.models import Array

#: An operation passes at this share of its bound's speed, or else at this share of the fastest peer's.
OF_BOUND, OF_PEER = 0.6, 0.8


@dataclass(frozen=True)
class Bounds:
    bytes_per_s: float
    multiplications_per_s: float


@cache
def _noise(size: int) -> Array:
    return np.random.default_rng(0).standard_normal(size, dtype=np.float32)


def _values(spec: Input, seed: int) -> Array:
    rng, size = np.random.default_rng(seed), math.prod(spec.shape)
    if spec.limit == 0:
        start = int(rng.integers(4096))
        x = _noise(1 << (size + 4096).bit_length())[start : start + size].reshape(spec.shape)
        return (
            np.abs(x) + 0.5
            if spec.values == "positive"
            else np.sin(x) * 0.9
            if spec.values == "bounded"
            else x.copy()
        )
    if spec.values == "distinct":
        return rng.permutation(spec.limit)[:size]
    if spec.values == "zipf":
        ranks = (spec.limit ** rng.random(size)).astype(np.int64) - 1
        return rng.permutation(spec.limit)[ranks]
    rows = rng.integers(1 if spec.values == "constant" else spec.limit, size=size)
    return np.sort(rows) if spec.values == "sorted" else rows


def prepare(draw: Draw, library: Library) -> Run:
    """The call gives the result, and with a gradient also those of the floating inputs."""
    arrays = [
        library.array(_values(spec, i), "int64" if spec.limit else draw.dtype)
        for i, spec in enumerate(draw.inputs)
    ]
    if not draw.gradient:
        return library.runner(lambda *given: (draw.function(library, *given),), arrays)
    varied = [i for i, spec in enumerate(draw.inputs) if not spec.limit]

    def both(cotangent: Any, *given: Any) -> Any:
        def forward(*floating: Any) -> Any:
            changed = dict(zip(varied, floating, strict=True))
            return draw.function(library, *(changed.get(i, x) for i, x in enumerate(given)))

        result, pull_back = library.vjp(forward, *(given[i] for i in varied))
        return result, *pull_back(cotangent)

    shape = tuple(draw.function(library, *arrays).shape)
    return library.runner(
        both, [library.array(_values(Input(shape), 99).reshape(shape), draw.dtype), *arrays]
    )


def warm_up(seed: int, device: str, dtype: str | None) -> None:
    """Fills the disk cache. A convolution times its candidates, which it must do alone."""
    if (found := draws.draw(seed, device, dtype)).kind != "convolution":
        prepare(found, Weft(device))(1)


def seconds(run: Run) -> float:
    """Of one call, in the fastest of five samples that each last 3 ms or more."""

    def sample(calls: int) -> float:
        start = perf_counter()
        run(calls)
        return (perf_counter() - start) / calls

    run(1)
    calls = math.ceil(0.003 / (first := sample(2)))
    return first if first > 0.05 else min(sample(calls) for _ in range(5))


def measure_bounds(weft: Weft) -> Bounds:
    size, side = (1 << 24, 768) if weft.device == "cpu" else (1 << 26, 4096)
    copy = Draw("", lambda _, x: x + 1, [Input((size,))])
    product = Draw("", lambda _, x: x @ x, [Input((side, side))])
    return Bounds(8 * size / seconds(prepare(copy, weft)), side**3 / seconds(prepare(product, weft)))


def _least_seconds(draw: Draw, results: Sequence[Any], bounds: Bounds) -> float:
    item = {"bfloat16": 2, "float32": 4, "float64": 8}[draw.dtype]
    moved = sum(math.prod(spec.shape) * spec.touched * (8 if spec.limit else item) for spec in draw.inputs)
    moved += item * sum(math.prod(x.shape) for x in (*results, *results[: draw.gradient]))
    multiplications = draw.multiplications * (3 if draw.gradient else 1) * max(1, item // 4)
    return max(moved / bounds.bytes_per_s, multiplications / bounds.multiplications_per_s)


def race(draw: Draw, weft: Weft, peers: dict[str, Library], bounds: Bounds) -> dict[str, Any]:
    """`score` is under 1 where the draw misses both its bound and its peers."""
    run = prepare(draw, weft)
    own = seconds(run)
    found: dict[str, Any] = {"us": 1e6 * own, "of_bound": _least_seconds(draw, run(1), bounds) / own}
    if found["of_bound"] >= OF_BOUND:
        return found | {"score": found["of_bound"] / OF_BOUND}
    runs = {
        name: prepare(draw, peer)
        for name, peer in peers.items()
        if not (draw.has_layers and isinstance(peer, Jax))
    }
    fastest, peer = min((seconds(other), name) for name, other in runs.items())
    ours, theirs = weft.to_host(run(1)[-1]), peers[peer].to_host(runs[peer](1)[-1])
    return found | {
        "peer": peer,
        "of_peer": fastest / own,
        "difference": float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) + 1e-30)),
        "score": max(found["of_bound"] / OF_BOUND, fastest / own / OF_PEER),
    }
