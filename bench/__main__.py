"""Times weft beside PyTorch and JAX, and keeps the performance page up to date."""

from __future__ import annotations

import argparse
import fnmatch
import itertools
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from bench import machine, report, results, verdicts
from bench.cases import CASES, SWEEP, applies
from bench.chart import chart, training_groups
from bench.process import ROOT, Settings, empty_caches
from bench.runner import run_contenders, warm_up
from bench.workloads import CONTENDERS
from bench.zoo import report as zoo_report

PAGE = ROOT / "docs" / "performance.md"
TABLES = ROOT / "bench" / "results.md"


def listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys("sweep" if name in SWEEP else name for name in names))


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    commands = parser.add_subparsers(required=True)

    run = commands.add_parser("run", help="measure, and print the ratios")
    run.set_defaults(command=run_command)
    run.add_argument("--device", choices=("cuda", "cpu"), required=True)
    run.add_argument("--threads", type=int, default=1, help="cores for --device cpu")
    patterns = "names or shell-style patterns: "
    run.add_argument("--case", nargs="+", default=["*"], help=patterns + listed(CASES))
    run.add_argument("--contender", nargs="+", default=["*"], help=patterns + ", ".join(CONTENDERS))
    run.add_argument("--skip", nargs="+", default=[], help="cases or contenders to leave out")
    run.add_argument("--quick", action="store_true", help="one variant, three samples, and no torch-compile")
    run.add_argument("--untuned", action="store_true", help="no cudnn.benchmark, as with --quick")
    run.add_argument("--rounds", type=int, default=1, help="repeat the run, and keep each contender's best")
    run.add_argument("--timeout", type=float, default=300, help="seconds a case and contender")
    run.add_argument("--deadline", type=float, default=math.inf, help="seconds in all")
    run.add_argument("--cache", type=Path, help="a folder that keeps the compilers' output between runs")
    run.add_argument(
        "--warm-up", type=int, default=0, metavar="N", help="first compile in N processes at once"
    )
    run.add_argument(
        "--out",
        type=Path,
        default=ROOT / "build" / "bench.json",
        help="the JSON file to update, with its chart beside it (default: build/bench.json)",
    )

    zoo = commands.add_parser("zoo", help="race PyTorch's models, imported, against torch.compile")
    zoo.set_defaults(command=zoo_command)
    zoo.add_argument("--device", choices=("cuda", "cpu"), required=True)
    zoo.add_argument("--model", nargs="+", default=["*"], help=patterns + "ref is the reference workloads")
    zoo.add_argument("--skip", nargs="+", default=[], help="models to leave out")
    zoo.add_argument(
        "--size",
        choices=("real", "short", "tiny"),
        default="real",
        help="short is a sixteenth of the batch, in float32",
    )
    zoo.add_argument(
        "--check", action="store_true", help="no race: compare training with PyTorch's, at tiny sizes"
    )
    zoo.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)), help="processes at once")
    zoo.add_argument("--gib", type=int, default=74, help="the device's memory that they may take together")
    zoo.add_argument("--timeout", type=float, default=600, help="seconds a model and contender")
    zoo.add_argument("--deadline", type=float, default=math.inf, help="seconds in all")
    zoo.add_argument("--kernels", type=int, default=1, help="how many of each model's to list")
    zoo.add_argument(
        "--out",
        type=Path,
        default=ROOT / "build" / "zoo.jsonl",
        help="the file to append to (default: build/zoo.jsonl)",
    )

    record = commands.add_parser("record", help="update the current figures and their pages")
    record.set_defaults(command=record_command)
    record.add_argument("files", nargs="*", type=Path, help="files that `run` or `zoo` wrote")
    return parser


def matching(patterns: list[str], known: Iterable[str]) -> list[str]:
    names, found = list(known), set()
    for pattern in patterns:
        if not (matches := fnmatch.filter(names, pattern) or fnmatch.filter(names, f"{pattern}-*")):
            raise ValueError(f"nothing matches {pattern!r}; choose from {listed(names)}")
        found.update(matches)
    return [name for name in names if name in found]


def plan(args: argparse.Namespace) -> dict[str, list[str]]:
    """The cases of each contender."""
    skipped = matching(args.skip, [*CASES, *CONTENDERS]) + ["torch-compile"] * args.quick
    skipped += ["weft-vulkan"] * (not machine.has_vulkan())
    names = [name for name in matching(args.case, CASES) if name not in skipped]
    chosen = {
        contender: [name for name in names if applies(name, contender, args.device)]
        for contender in matching(args.contender, CONTENDERS)
        if contender not in skipped
    }
    if not any(chosen.values()):
        raise ValueError(f"none of those contenders runs any of those cases on {args.device}")
    return chosen


def pin_to_cores(threads: int) -> None:
    """The workers inherit the mask, and XLA sizes its pool of threads by it."""
    cores = sorted(os.sched_getaffinity(0))
    if not 1 <= threads <= len(cores):
        raise ValueError(f"--threads must be from 1 to {len(cores)}, but it is {threads}")
    os.sched_setaffinity(0, cores[:threads])


def run_command(args: argparse.Namespace) -> int:
    if args.rounds < 1:
        raise ValueError(f"--rounds must be at least 1, but it is {args.rounds}")
    chosen = plan(args)
    end = time.monotonic() + args.deadline
    with empty_caches() as temporary:
        caches = str(args.cache.resolve()) if args.cache else temporary
        kept = caches if args.cache or args.warm_up > 0 or args.rounds > 1 else None
        tune_cudnn = not (args.quick or args.untuned)
        settings = Settings(args.device, args.threads, args.quick, args.timeout, end, tune_cudnn, kept)
        if args.warm_up > 0:
            warm_up(chosen, caches, settings, args.warm_up)
        if args.device == "cpu":
            pin_to_cores(args.threads)
        return measure_all(args, chosen, settings)


def measure_all(args: argparse.Namespace, chosen: dict[str, list[str]], settings: Settings) -> int:
    start = time.monotonic()
    stamp = {"run": now(), "quick": not settings.tune_cudnn}
    measured = results.Results(machine.describe(args.device, args.threads))
    machines = results.update(args.out, measured)

    rounds = (run_contenders(chosen, settings) for _ in range(args.rounds) if not settings.time_is_up())
    for contender, name, figures in itertools.chain.from_iterable(rounds):
        measured.put_if_faster(name, contender, figures | stamp)
        machines = results.update(args.out, measured)
        keys = ("median_us", "peak_mib", "start_s", "restart_s", *verdicts.CACHES, "import_ms", "error")
        brief = ", ".join(f"{key} {figures[key]}" for key in keys if key in figures)
        print(f"{time.monotonic() - start:4.0f} s {contender} {name}: {brief}", file=sys.stderr)
    if settings.time_is_up():
        print("The deadline ended the run.", file=sys.stderr)

    args.out.with_suffix(".svg").write_text(chart([(each.title, verdicts.races(each)) for each in machines]))
    # Contenders that were left out this time are shown with their earlier figures.
    stored = next(each for each in machines if each.machine == measured.machine)
    shown = {name: stored.cases[name] for name in measured.cases}
    print(report.section(results.Results(measured.machine, shown), machines))
    return int(any(verdicts.problems(measured)))


def zoo_command(args: argparse.Namespace) -> int:
    end = time.monotonic() + args.deadline
    if args.workers < 1:
        raise ValueError(f"--workers must be at least 1, but it is {args.workers}")
    # These import PyTorch, which the other commands leave to their workers.
    from bench.zoo.models import MODELS
    from bench.zoo.race import Race

    skipped = matching(args.skip, MODELS)
    models = {name: MODELS[name] for name in matching(args.model, MODELS) if name not in skipped}
    if not models:
        raise ValueError("every model is left out")
    if args.check:
        from bench.zoo.check import check

        return int(not check(models, args.device))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    race = Race(
        Settings(args.device, 1, False, args.timeout, end), args.size, args.workers, args.gib, args.out
    )
    stamp = {"run": now(), "size": args.size, "machine": machine.describe(args.device, 1)}
    race.run(dict(sorted(models.items(), key=lambda item: -item[1].effort)), stamp)
    runs = {name: pair for name, pair in zoo_report.load(args.out).items() if name in models}
    print(zoo_report.section(runs, args.kernels))
    return int(bool(zoo_report.problems(runs)))


def record_command(args: argparse.Namespace) -> int:
    zoo = zoo_report.record([path for path in args.files if path.suffix == ".jsonl"])
    for new in [each for path in args.files if path.suffix != ".jsonl" for each in results.load(path)]:
        results.update(results.CURRENT, new)
    machines, picture = results.load(results.CURRENT), PAGE.with_suffix(".svg")
    PAGE.write_text(report.page(machines, picture.name, zoo))
    TABLES.write_text(report.tables(machines))
    newest = max((each.release for each in machines), default="")
    on_gpus = training_groups([each for each in machines if (each.device, each.release) == ("cuda", newest)])
    picture.write_text(chart([*on_gpus, *zoo_report.reference_groups()], ", for a training step on a GPU"))
    return 0


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers stop too
    try:
        return int(args.command(args))
    except (ValueError, OSError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"bench: {error}\n")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
