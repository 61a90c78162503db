"""Times the single operations that have targets of their own: python -m bench.operations --device cuda"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import weft as wf
from bench.dynamic import report, steady, wait_for_weft
from weft.nn import functional as F

# A name, weft's function, the peer's name and function, and their arguments.
Case = tuple[str, Callable[..., Any], str, Callable[..., Any], tuple[Any, ...]]
RNG = np.random.default_rng(0)


def noise(*shape: int) -> Any:
    return RNG.standard_normal(shape, np.float32)


def top() -> Case:
    return (
        "top 50 of 16 × 150,000",
        lambda x: wf.top_k(x, 50),
        "torch",
        lambda x: x.topk(50),
        (noise(16, 150_000),),
    )


def on_a_gpu() -> Iterator[Case]:
    yield top()
    yield "sort of 2^24", wf.sort, "torch", torch.sort, (noise(2**24),)
    yield "running sum of 2^24", wf.cumulative_sum, "torch", lambda x: x.cumsum(0), (noise(2**24),)
    yield (
        "histogram of 2^22 into 256",
        lambda at, x: wf.zeros((256,)).at[at].add(x),
        "torch",
        lambda at, x: x.new_zeros(256).index_add_(0, at, x),
        (RNG.integers(0, 256, 2**22), noise(2**22)),
    )


def stored(x: Any, at: Any, values: Any) -> Any:
    changed = x.copy()
    changed[at] = values
    return changed


def by_expert(x: Any, w: Any, chosen: Any) -> Any:
    y = x.new_empty(len(x), w.shape[2])
    for expert, matrix in enumerate(w):
        rows = (chosen == expert).nonzero()[:, 0]
        y[rows] = x[rows] @ matrix
    return y


def on_a_cpu() -> Iterator[Case]:
    yield top()
    x, wide, count = noise(2**20), abs(noise(2**20)).astype(np.float64), 10**7
    yield "x**6", lambda x: x**6, "torch", lambda x: x**6, (x,)
    yield "x**-3", lambda x: x**-3, "torch", lambda x: x**-3, (x,)
    yield "sinh", wf.sinh, "torch", torch.sinh, (x,)
    yield "float64 gelu", F.gelu, "torch", torch.nn.functional.gelu, (wide,)
    yield "float64 log1p", wf.log1p, "torch", torch.log1p, (wide,)
    x, at = noise(count), RNG.integers(0, count, count)
    yield "sort of 10^7", wf.sort, "numpy", np.sort, (x,)
    yield "unique of 10^7", wf.unique_values, "numpy", np.unique, (x,)
    yield (
        "at[].set of 10^7",
        lambda x, at, values: x.at[at].set(values),
        "numpy",
        stored,
        (x, at, noise(count)),
    )
    arrays = noise(2048, 256), noise(8, 256, 256), RNG.integers(0, 8, 2048)
    yield "x @ w[chosen]", lambda x, w, chosen: x[:, None] @ w[chosen], "torch", by_expert, arrays


def race(case: Case, device: str) -> None:
    name, own, peer, theirs, arrays = case
    if own is not wf.unique_values:  # its size depends on the data
        own = wf.compile(own)
    own_us = steady(partial(own, *(wf.asarray(x, device=device) for x in arrays)), wait_for_weft)
    given = arrays if peer == "numpy" else [torch.as_tensor(x, device=device) for x in arrays]
    report(
        name,
        own_us,
        peer,
        steady(partial(theirs, *given), lambda _: torch.get_device_module(device).synchronize()),
    )


def time_gradient(name: str, text: str, arrays: tuple[Any, ...], device: str) -> None:
    def formula(a: Any, b: Any) -> Any:
        return wf.formula(text, a=a, b=b)

    def both(a: Any, b: Any, cotangent: Any) -> Any:
        y, pull_back = wf.vjp(formula, a, b)
        return y, pull_back(cotangent)

    given = [wf.asarray(x, device=device) for x in arrays]
    forward_us = steady(partial(wf.compile(formula), *given), wait_for_weft)
    both_us = steady(partial(wf.compile(both), *given, formula(*given)), wait_for_weft)
    report(f"{name}, forward", forward_us, "with both gradients", both_us)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.operations", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), required=True)
    device = parser.parse_args().device
    for case in on_a_gpu() if device == "cuda" else on_a_cpu():
        race(case, device)
    points = 16_384 if device == "cuda" else 2048
    gaussians = "y[i] := sum(j: exp(-sum(k: (a[i,k] - b[j,k])^2)))"
    time_gradient("Gaussian kernel sum", gaussians, (noise(points, 3), noise(points, 3)), device)
    dilated = "y[n,o,t] := a[n,c,t+4*k] * b[o,c,k]"
    time_gradient("dilated convolution", dilated, (noise(16, 64, points // 2), noise(64, 64, 3)), device)


if __name__ == "__main__":
    main()
