"""Forward mode, a Gaussian process and Fourier transforms against JAX, on one thread of the CPU.

python -m bench.science
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import weft as wf
from bench.timing import least_seconds


def likelihood(xp: Any, solve: Callable[..., Any], x: Any) -> Callable[[Any], Any]:
    y, identity = xp.sin(x), xp.eye(len(x))

    def of(p: Any) -> Any:
        kernel = xp.exp(p[0] - xp.exp(p[1]) * (x[:, None] - x) ** 2)
        lower = xp.linalg.cholesky(kernel + xp.exp(p[2]) * identity)
        return xp.sum(solve(lower, y) ** 2) / 2 + xp.sum(xp.log(xp.linalg.diagonal(lower)))

    return of


def diffusion_tangent(xp: Any, scan: Callable[..., Any], jvp: Callable[..., Any], start: Any) -> Any:
    def step(u: Any, _: None) -> tuple[Any, None]:
        return u + 0.01 * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1) + xp.sin(u)), None

    return jvp(lambda u: scan(step, u, None, length=2000)[0], (start,), (start,))[1]


def finished(call: Callable[[], Any]) -> Any:
    return call().block_until_ready()


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ |= {"JAX_PLATFORMS": "cpu", "WEFT_NUM_THREADS": "1"}
    import jax
    import jax.numpy as jnp
    from jax.scipy.linalg import solve_triangular

    normal = np.random.default_rng(0).standard_normal
    signals, points = normal((64, 4096), np.float32), normal(512, np.float32)
    ours = likelihood(wf, wf.linalg.solve_triangular, wf.asarray(points))
    theirs = likelihood(jnp, partial(solve_triangular, lower=True), jnp.asarray(points))
    cases: dict[str, tuple[Any, Any, Any]] = {
        "jvp through 2,000 steps": (
            partial(diffusion_tangent, wf, wf.scan, wf.jvp),
            partial(diffusion_tangent, jnp, jax.lax.scan, jax.jvp),
            signals[0],
        ),
        "a Gaussian process's gradient": (wf.grad(ours), jax.grad(theirs), np.zeros(3, np.float32)),
        "fft": (wf.fft.fft, jnp.fft.fft, signals + 1j * signals[::-1]),
        "rfft": (wf.fft.rfft, jnp.fft.rfft, signals),
        "irfft": (wf.fft.irfft, jnp.fft.irfft, np.fft.rfft(signals).astype(np.complex64)),
    }
    for name, (ours, theirs, x) in cases.items():
        first, second = partial(wf.compile(ours), wf.asarray(x)), partial(jax.jit(theirs), jnp.asarray(x))
        wanted = np.asarray(second())
        np.testing.assert_allclose(first().numpy(), wanted, atol=1e-3 * np.abs(wanted).max())
        own, peer = least_seconds([first, partial(finished, second)], 1)
        print(f"{name}: weft {own * 1e3:.2f} ms, JAX {peer * 1e3:.2f} ms, ratio {peer / own:.2f}", flush=True)


if __name__ == "__main__":
    main()
