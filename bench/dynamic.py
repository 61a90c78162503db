"""Times changing sizes and loops that depend on data: python -m bench.dynamic --device cuda"""

from __future__ import annotations

import argparse
import copy
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from time import perf_counter
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import weft as wf
from bench.timing import back_to_back, time_steps
from examples import gpt, neural_ode
from weft import optim


def report(name: str, own_us: float, peer: str, peer_us: float) -> None:
    print(f"{name:42} {own_us:12.1f} µs, {peer} {peer_us:12.1f} µs: {peer_us / own_us:6.2f}", flush=True)


def steady(call: Callable[[], Any], wait: Callable[[Any], object]) -> float:
    """Microseconds a call."""
    wait(call())
    return float(time_steps(back_to_back(call, wait))["median_us"])


def each_once(step: Callable[..., Any], batches: Sequence[Iterable[Any]]) -> float:
    """Microseconds a step. A step gives its loss."""
    start = perf_counter()
    [step(*batch) for batch in batches][-1].item()
    return 1e6 * (perf_counter() - start) / len(batches)


def training(module: Any, loss: Callable[..., Any], batches: list[Any], device: str) -> tuple[Any, Any]:
    """A Trainer for the imported `loss(module, *batch)`, and PyTorch's step for the same."""
    import torch

    whole = torch.nn.Module()
    whole.inner, whole.forward = module, lambda *batch: loss(module, *batch)
    model = wf.from_torch(whole, *batches[0])
    trainer = wf.Trainer(model, model, optim.AdamW(model.parameters(), lr=1e-5), device)
    own = copy.deepcopy(module).to(device)
    adamw = torch.optim.AdamW(own.parameters(), lr=1e-5, fused=True)

    def step(*batch: Any) -> Any:
        adamw.zero_grad()
        value = loss(own, *(torch.as_tensor(x, device=device) for x in batch))
        value.backward()
        adamw.step()
        return value.detach()

    step(*batches[0]).item()
    return trainer, step


def bert(options: argparse.Namespace) -> None:
    from transformers import BertConfig, BertForSequenceClassification

    rng, rows = np.random.default_rng(0), options.batch_size

    def batch(length: int) -> tuple[Any, ...]:
        mask = np.arange(length) < rng.integers(length // 2, length + 1, (rows, 1))
        return rng.integers(0, 30_000, (rows, length)), mask.astype(np.int64), rng.integers(0, 2, rows)

    batches = [batch(length) for length in rng.integers(24, 128, options.steps)]
    module = BertForSequenceClassification(BertConfig(num_hidden_layers=options.layers)).train()
    trainer, peer = training(module, lambda m, x, mask, y: m(x, mask, labels=y).loss, batches, options.device)
    theirs = each_once(peer, batches)
    report("bert, from an empty cache", each_once(trainer.step, batches), "torch-eager", theirs)
    report("bert, warm", each_once(trainer.step, batches), "torch-eager", theirs)
    many = wf.memory.stats(options.device)["reserved"]
    largest = max(batches, key=lambda each: each[0].size)
    shared = each_once(trainer.step, [largest] * options.repeats)
    trainer.release()
    wf.memory.trim(options.device)
    each_once(trainer.step, [largest] * 2)
    report(
        "bert, its largest shape among many",
        shared,
        "alone",
        each_once(trainer.step, [largest] * options.repeats),
    )
    alone = wf.memory.stats(options.device)["reserved"]
    print(f"bert holds {many / 2**20:.0f} MiB, and {alone / 2**20:.0f} MiB for its largest shape alone")


def graphs(options: argparse.Namespace) -> None:
    import torch

    rng, width = np.random.default_rng(0), 128

    def batch(nodes: int) -> tuple[Any, ...]:
        edges = rng.integers(0, nodes, (2, rng.integers(3 * nodes, 5 * nodes)))
        return rng.normal(size=(nodes, width)).astype(np.float32), edges[0], edges[1]

    def loss(layers: Any, x: Any, sources: Any, targets: Any) -> Any:
        for layer in layers:
            x = torch.relu(layer(x.index_add(0, targets, x[sources]) / 4))
        return x.square().mean()

    batches = [batch(nodes) for nodes in rng.integers(2000, 4000, options.steps)]
    layers = torch.nn.ModuleList(torch.nn.Linear(width, width) for _ in range(4))
    trainer, peer = training(layers, loss, batches, options.device)
    report(
        "graphs, each of a new size",
        each_once(trainer.step, batches),
        "torch-eager",
        each_once(peer, batches),
    )


def token(options: argparse.Namespace) -> None:
    import torch
    from torch.nn import functional as F

    from bench.contenders.torch_cases import capture

    model = gpt.GPT(options.layers, 768, 12, 4096, 16_384).to(options.device)
    caches, first = model.make_caches(), wf.asarray(1, device=options.device)
    decode = wf.compile(lambda position: model.decode(first, position, caches))
    w = {
        name: torch.as_tensor(x.numpy().copy(), device=options.device)
        for name, x in model.state_dict().items()
    }
    kept = [torch.zeros(2, 1, 12, 4096, 64, device=options.device) for _ in range(options.layers)]

    def dense(x: Any, name: str) -> Any:
        return torch.addmm(w[f"{name}.bias"], x, w[f"{name}.weight"])

    def norm(x: Any, name: str) -> Any:
        return F.layer_norm(x, (768,), w[f"{name}.weight"], w[f"{name}.bias"])

    def attend(cache: Any, packed: Any, at: Any) -> Any:
        if isinstance(at, int):
            cache[..., at : at + 1, :] = packed[1:]
            return F.scaled_dot_product_attention(packed[0], *cache[..., : at + 1, :])
        # A graph has fixed shapes, and so a mask. Under one, the library's attention takes 0.5 ms a layer.
        cache.index_copy_(3, at, packed[1:])
        scores = (packed[0] * cache[0]).sum(-1, keepdim=True) / 8
        is_filled = torch.arange(4096, device=at.device)[:, None] <= at
        return (torch.where(is_filled, scores, -torch.inf).softmax(-2) * cache[1]).sum(-2)

    def peer(at: Any) -> Any:
        x = (w["wte.weight"][1] + w["wpe.weight"][at]).view(1, 768)
        for i, cache in enumerate(kept):
            packed = dense(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").view(3, 1, 12, 1, 64)
            attended = attend(cache, packed, at)
            x = x + dense(attended.reshape(1, 768), f"h.{i}.attn.c_proj")
            hidden = F.gelu(dense(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc"), approximate="tanh")
            x = x + dense(hidden, f"h.{i}.mlp.c_proj")
        return norm(x, "ln_f") @ w["wte.weight"].T

    compiled = torch.compile(peer)
    for filled in (300, 3000):
        own = steady(partial(decode, wf.asarray(filled, device=options.device)), wait_for_weft)
        peers: dict[str, Callable[[], Any]] = {"torch-eager": partial(peer, filled)}
        if options.device == "cuda":
            step = partial(compiled, torch.tensor([filled], device="cuda"))
            step()
            peers["torch-compile"] = capture(step)
        for name, call in peers.items():
            report(f"token, with {filled} filled", own, name, steady(call, lambda y: y.cpu()))


def wait_for_weft(_: object) -> None:
    wf.synchronize()


def rows(options: argparse.Namespace) -> None:
    import jax

    def writes(scan: Any, x: Any, at: Any) -> Any:
        return scan(lambda x, i: (x.at[i].set(x[i - 1] * 0.5 + 1), None), x, at)[0]

    def reads(scan: Any, x: Any, at: Any) -> Any:
        return scan(lambda total, i: (total * 0.5 + x[i] ** 2, None), x[0], at)[0].sum()

    rng = np.random.default_rng(0)
    for steps in (1000, 10_000):
        arrays = rng.normal(size=(200_000, 16)).astype(np.float32), rng.integers(1, 200_000, steps)
        ours, theirs = [wf.asarray(x, device=options.device) for x in arrays], jax.device_put(arrays)
        ways: list[tuple[str, Any, Any]] = [
            ("written", partial(writes, wf.scan), partial(writes, jax.lax.scan)),
            ("read, the gradient", wf.grad(partial(reads, wf.scan)), jax.grad(partial(reads, jax.lax.scan))),
        ]
        for name, own, peer in ways:
            own_us = steady(partial(wf.compile(own), *ours), wait_for_weft)
            report(
                f"{steps} rows {name}",
                own_us,
                "jax",
                steady(partial(jax.jit(peer), *theirs), jax.block_until_ready),
            )


def ode(options: argparse.Namespace) -> None:
    import jax

    rng = np.random.default_rng(0)
    arrays = [(rng.normal(size=shape) / 4).astype(np.float32) for shape in ((64, 16), (16, 64), (64, 16))]
    ours, theirs = [wf.asarray(x, device=options.device) for x in arrays], jax.device_put(arrays)
    own = wf.compile(lambda y, a, b: neural_ode.solve(lambda y: wf.tanh(y @ a) @ b, y, 2.0))
    # The same solver, with JAX's functions in place of weft's.
    names = {name: getattr(jax.numpy, name) for name in ("minimum", "abs", "max", "where", "clip")}
    as_weft = SimpleNamespace(
        **names,
        stop_gradient=jax.lax.stop_gradient,
        while_loop=lambda *args, max_steps: jax.lax.while_loop(*args),
    )
    peer = jax.jit(lambda y, a, b: neural_ode.solve(lambda y: jax.numpy.tanh(y @ a) @ b, y, 2.0))
    with mock.patch.object(neural_ode, "wf", as_weft):
        peer_steps = peer(*theirs)[1]
    name = f"ode, of {own(*ours)[1].item()} steps and JAX's {peer_steps}"
    report(
        name,
        steady(partial(own, *ours), wait_for_weft),
        "jax",
        steady(partial(peer, *theirs), jax.block_until_ready),
    )


CASES = {case.__name__: case for case in (bert, graphs, token, rows, ode)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.dynamic", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), required=True)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    for name, default in {"layers": 12, "steps": 150, "batch-size": 32, "repeats": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = options.device
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # TF32's noise would double the solver's steps
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WEFT_CACHE_DIR"] = folder
        for name in options.case:
            CASES[name](options)


if __name__ == "__main__":
    main()
