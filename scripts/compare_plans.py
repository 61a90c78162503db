"""Compares the plans and the generated source of two builds. It needs no GPU.

    python scripts/compare_plans.py OLD_BUILD NEW_BUILD [--out FOLDER]

Each build explains the benchmark's cases and seeded random programs, for the CPU and for fixed GPUs.
The texts stay in FOLDER/old and FOLDER/new, for `diff -r`.
"""

import argparse
import filecmp
import fnmatch
import os
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGETS = ("cpu", "hopper", "ampere", "apple")
Explain = Callable[..., str]


def benchmark_programs() -> Iterator[tuple[str, Callable[[], Explain]]]:
    import weft as wf
    from bench.cases import CASES
    from bench.contenders import weft_cases
    from bench.workloads import Op, Softmax, Training
    from weft.nn import functional as F

    def step(case: Training) -> Explain:
        batch = [array[0] for array in case.stacked_data()]
        return partial(weft_cases.make_trainer(case, "cpu").explain, *batch)

    def operation(case: Op) -> Explain:
        form = next(iter(weft_cases.FORMS[case.kind].values()))
        form = partial(weft_cases.with_gradients, form) if case.gradient else form
        return partial(wf.compile(form).explain, *map(wf.asarray, case.inputs()))

    def softmax(case: Softmax) -> Explain:
        forward = partial(F.softmax, axis=case.axis)
        form = (lambda x: wf.vjp(forward, x)[1](x * x)) if case.backward else forward
        return partial(wf.compile(form).explain, wf.zeros(case.shape))

    makers: dict[type, Callable[[Any], Explain]] = {Training: step, Op: operation, Softmax: softmax}
    for name, case in CASES.items():
        if type(case) in makers:
            yield name, partial(makers[type(case)], case)


def random_program(seed: int) -> Explain:
    """The gradient of a few operations on a matrix, at sizes that reach every way to build a kernel."""
    import weft as wf
    from weft.nn import functional as F

    draw = random.Random(seed)
    rows, width = (draw.choice([3, 16, 50, 128, 300, 1024, 5000]) for _ in range(2))
    dtype = draw.choice([wf.float32, wf.float32, wf.bfloat16, wf.float64])
    positions = wf.arange(rows) * 7 % rows
    operations: list[Callable[[Any, Any], Any]] = [
        lambda x, w: wf.tanh(x @ w),
        lambda x, w: F.gelu(x + w[0]),
        lambda x, w: F.softmax(x, axis=-1),
        lambda x, w: F.log_softmax(x, axis=0),
        lambda x, w: F.layer_norm(x, (width,), w[0], w[1]),
        lambda x, w: x - wf.mean(x * x, axis=0),
        lambda x, w: x[positions] * wf.flip(x, axis=1),
        lambda x, w: wf.formula("y[i,j] := abs(x[i,k] - w[j,k])", x=x, w=w),
        lambda x, w: wf.scan(lambda h, row: 2 * (wf.sin(h * w[0] + row),), x[0], x)[1],
    ]
    chosen = draw.choices(operations, k=draw.randint(1, 4))

    def total(x: Any, w: Any) -> Any:
        for operation in chosen:
            x = operation(x, w)
        return wf.sum(x * x)

    x, w = wf.zeros((rows, width), dtype=dtype), wf.zeros((width, width), dtype=dtype)
    return partial(wf.compile(wf.grad(lambda both: total(*both))).explain, (x, w))


def write_texts(folder: Path, patterns: list[str], programs: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    randoms = ((f"random-{seed}", partial(random_program, seed)) for seed in range(programs))
    named: list[tuple[str, Callable[[], Explain]]] = [*benchmark_programs(), *randoms]
    for name, make in named:
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        explain = make()
        for target in TARGETS:
            os.environ["WEFT_EXPLAIN_FOR"] = "" if target == "cpu" else target
            for stage in ("plan",) if target == "cpu" else ("plan", "source"):
                untimed = re.sub(r"[\d.]+ us ", "", explain(stage=stage))
                (folder / f"{name}.{target}.{stage}").write_text(untimed)


def compare(old: Path, new: Path) -> int:
    names = sorted({path.name for folder in (old, new) for path in folder.iterdir()})
    same, changed, missing = filecmp.cmpfiles(old, new, names, shallow=False)
    print(*changed, *missing, sep="\n")
    stages = Counter(name.rpartition(".")[2] for name in changed + missing)
    print(f"{len(same)} texts are the same; {stages['plan']} plans and {stages['source']} sources differ.")
    return int(len(same) < len(names))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "builds", nargs="*", type=Path, help="two build folders, each with the Python package"
    )
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "plans")
    parser.add_argument("--case", nargs="+", default=["*"], help="names or shell-style patterns")
    parser.add_argument("--random", type=int, default=40, help="how many random programs")
    parser.add_argument(
        "--write", action="store_true", help="only write the texts of the weft that it imports"
    )
    arguments = parser.parse_args()
    if arguments.write:
        write_texts(arguments.out, arguments.case, arguments.random)
        return 0
    if len(arguments.builds) != 2:
        parser.error("give two build folders")
    folders = [arguments.out / "old", arguments.out / "new"]
    for build, folder in zip(arguments.builds, folders, strict=True):
        for stale in folder.glob("*.*.*"):
            stale.unlink()
        options = [
            "--write",
            "--out",
            str(folder),
            "--random",
            str(arguments.random),
            "--case",
            *arguments.case,
        ]
        path = os.pathsep.join([str(build.resolve() / "python"), str(ROOT)])
        subprocess.run(
            [sys.executable, __file__, *options], env=os.environ | {"PYTHONPATH": path}, check=True
        )
    return compare(*folders)


if __name__ == "__main__":
    sys.exit(main())
