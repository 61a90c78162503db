"""python -m bench.cliffs --device cuda --seeds 0 300"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from bench.cliffs.draws import KINDS, Draw, draw
from bench.cliffs.libraries import Jax, Library, Torch, Weft
from bench.cliffs.race import measure_bounds, race, warm_up

PEERS: dict[str, Callable[[str], Library]] = {
    "torch": Torch,
    "jax": Jax,
    "torch-compile": lambda device: Torch(device, compiles=True),
}


def _describe(found: Draw) -> str:
    inputs = ", ".join(
        "x".join(map(str, spec.shape)) + f" {spec.values}" * bool(spec.limit) for spec in found.inputs
    )
    return f"{found.about}{' with gradient' * found.gradient}: {found.dtype} {inputs}"


def _line(result: dict[str, Any]) -> str:
    if "error" in result:
        return f"{result['seed']:6} failed: {result['about']}: {result['error']}"
    peer = (
        f"{result['of_peer']:5.2f} of {result['peer']:5} (±{result['difference']:.0e})"
        if "peer" in result
        else ""
    )
    own = f"{result['us']:9.1f} µs {result['of_bound']:5.2f} of bound"
    return f"{result['seed']:6} {own} {peer:24} {result['about']}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 300), metavar=("FIRST", "END"))
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--dtype", help="in place of the drawn one")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["torch", "jax"])
    parser.add_argument("--warm-up", type=int, default=0, metavar="N", help="first compile in N processes")
    parser.add_argument("--deadline", type=float, default=float("inf"), metavar="SECONDS")
    parser.add_argument("--out", type=Path, default=Path("build/cliffs.jsonl"))
    options = parser.parse_args()
    end = perf_counter() + options.deadline
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    seeds = [seed for seed in range(*options.seeds) if draw(seed, options.device).kind in options.kind]
    if options.warm_up:
        with multiprocessing.get_context("spawn").Pool(options.warm_up) as pool:
            tasks = [(draw_seed, options.device, options.dtype) for draw_seed in seeds]
            pool.starmap_async(warm_up, tasks, chunksize=1).wait(min(options.deadline / 2, 600))

    weft = Weft(options.device)
    peers: dict[str, Library] = {name: PEERS[name](options.device) for name in options.peers}
    bounds = measure_bounds(weft)
    print(
        f"{bounds.bytes_per_s / 1e9:.0f} GB/s, {bounds.multiplications_per_s / 1e9:.0f} G multiplications/s"
    )
    results = []
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with options.out.open("w") as out:
        for seed in seeds:
            if perf_counter() > end:
                break
            found = draw(seed, options.device, options.dtype)
            result: dict[str, Any] = {"seed": seed, "kind": found.kind, "about": _describe(found)}
            try:
                result |= race(found, weft, peers, bounds)
            except Exception as error:  # one failure must not lose the other draws
                result |= {"error": f"{type(error).__name__}: {error}"[:200], "score": 0}
            results.append(result)
            print(json.dumps(result), file=out, flush=True)

    cliffs = sorted((result for result in results if result["score"] < 1), key=lambda result: result["score"])
    print(*map(_line, cliffs), sep="\n")
    kinds = ", ".join(
        f"{count} {kind}" for kind, count in Counter(each["kind"] for each in cliffs).most_common()
    )
    print(f"{len(cliffs)} of {len(results)} draws are under the target. {kinds}")
    return int(bool(cliffs))


if __name__ == "__main__":
    raise SystemExit(main())
