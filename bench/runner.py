"""Runs the contenders in turn and gathers their figures."""

from __future__ import annotations

import contextlib
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from bench.cases import CASES, NETWORKS
from bench.machine import query_gpu
from bench.process import Settings, Worker, empty_caches, environment
from bench.results import Figures
from bench.worker import BARE_CONTEXT
from bench.workloads import Import, Launch, Timed

LAUNCHES = 3  # a process is timed this often,
LAUNCH_BUDGET_S = 6  # or until this much time is spent
COMPILING = ("torch-compile", "jax-scan", "jax-jit", "weft")


def fastest(events: list[Figures]) -> Figures:
    """The fastest variant's figures, with every variant's median or error beside them."""
    variants = {
        e.get("variant", "unfinished"): e.get("median_us") or e.get("error") or e["lost"] for e in events
    }
    timed = [event for event in events if "median_us" in event]
    if not timed:
        return {"error": "; ".join(variants.values())}
    return min(timed, key=lambda event: event["median_us"]) | {"variants": variants}


def time_calls(
    contender: str, names: list[str], caches: str, settings: Settings, waiting: Worker | None = None
) -> Iterator[tuple[str, Figures]]:
    """Runs the cases in one process, and starts another after a crash or a timeout."""
    pending = list(names)
    while pending and not settings.time_is_up():
        with waiting or Worker(contender, pending, caches, settings) as worker:
            events: list[Figures] = []
            while pending and not any("lost" in event for event in events):
                events = worker.next_case(settings.limit())
                yield pending.pop(0), fastest(events)
        waiting = None


def time_alone(contender: str, name: str, settings: Settings) -> Figures:
    """With empty caches. A real network is then started again, with what that left in them."""
    with empty_caches() as caches:
        figures = dict(time_calls(contender, [name], caches, settings)).get(name, {"error": "timed out"})
        if name in NETWORKS and "error" not in figures and not settings.quick:
            with Worker(contender, [name], caches, settings, only_start=True) as worker:
                event = worker.next_event(settings.limit())
            if "start_s" in event:
                figures["restart_s"] = round(event["start_s"], 3)
            elif not settings.time_is_up():
                figures["error"] = f"with a filled cache: {event.get('error') or event['lost']}"
    return figures


def cached_kernels(caches: str) -> set[tuple[Path, int]]:
    """weft's. A kernel that is compiled again replaces its file, which changes the inode."""
    return {(path, path.stat().st_ino) for path in Path(caches, "weft").rglob("*")}


def launch_once(contender: str, names: list[str], caches: str, settings: Settings, weigh: bool) -> Figures:
    """A process's first event, the seconds until then and, if asked, its GPU memory."""
    idle_mib = int(query_gpu("memory.used")) if weigh else 0
    kernels = cached_kernels(caches)
    start = time.monotonic()
    with Worker(contender, names, caches, settings) as worker:
        event = worker.next_event(settings.limit())
        event["seconds"] = time.monotonic() - start
        if weigh:
            event["gpu_mib"] = int(query_gpu("memory.used")) - idle_mib
    if cached := cached_kernels(caches):
        event["compiled"] = len(cached - kernels)
    return event


@cache
def bare_context(settings: Settings) -> Figures:
    with empty_caches() as caches:
        return launch_once(BARE_CONTEXT, [], caches, settings, weigh=True)


def time_launch(contender: str, name: str, case: Launch, settings: Settings) -> Figures:
    """With empty compiler caches, and then with what that run left in them."""
    weigh = settings.device == "cuda" and case.epochs is None
    seconds: dict[str, list[float]] = {"empty_cache_s": [], "filled_cache_s": []}
    start = time.monotonic()
    for _ in range(1 if settings.quick else LAUNCHES):
        with empty_caches() as caches:
            for times in seconds.values():
                figures = launch_once(contender, [name], caches, settings, weigh)
                if "lost" in figures:
                    return {"error": figures["lost"]}
                times.append(figures.pop("seconds"))
        if time.monotonic() > start + LAUNCH_BUDGET_S:
            break
    if weigh and "lost" not in bare_context(settings):
        figures["beyond_context_mib"] = figures["gpu_mib"] - bare_context(settings)["gpu_mib"]
    medians = {key: round(statistics.median(times), 3) for key, times in seconds.items()}
    return figures | medians | {"samples": len(times)}


def time_import(package: str, settings: Settings) -> Figures:
    program = (
        "import numpy, time; start = time.perf_counter();"
        f"import {package}; print(time.perf_counter() - start)"
    )
    with empty_caches() as caches:
        env = environment(settings, caches, jax_cache=False)
        command = [sys.executable, "-c", program]
        try:
            seconds = [
                float(subprocess.check_output(command, env=env, timeout=settings.timeout))
                for _ in range(3 if settings.quick else 7)
            ]
        except subprocess.SubprocessError as error:
            return {"error": str(error)}
    return {"import_ms": round(1e3 * statistics.median(seconds), 1), "samples": len(seconds)}


def sharing_a_process(contender: str, names: list[str]) -> list[str]:
    return [
        name
        for name in names
        if isinstance(case := CASES[name], Timed) and not (case.isolated and contender.startswith("weft"))
    ]


def warm_up(chosen: Mapping[str, list[str]], caches: str, settings: Settings, processes: int) -> None:
    """Fills the caches from several processes at once. Whatever fails here shows in the timed pass."""
    work = {c: names for c in COMPILING if (names := sharing_a_process(c, chosen.get(c, [])))}
    each = math.ceil(processes / max(1, len(work)))
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(processes + len(work)))

        def finish(worker: Worker, cases: int) -> None:
            for _ in range(cases):
                if any("lost" in event for event in worker.next_case(settings.limit())):
                    break

        waits = []
        for contender, names in work.items():
            for part in filter(None, (names[i::each] for i in range(each))):
                worker = stack.enter_context(Worker(contender, part, caches, settings, only_start=True))
                waits.append(pool.submit(finish, worker, len(part)))
        for wait in waits:
            wait.result()


def run_contenders(chosen: Mapping[str, list[str]], settings: Settings) -> Iterator[tuple[str, str, Figures]]:
    """Each contender's figures for each case, as they come. All import their frameworks first, at once."""
    with contextlib.ExitStack() as stack:
        shared = {contender: sharing_a_process(contender, names) for contender, names in chosen.items()}
        caches = {contender: settings.caches or stack.enter_context(empty_caches()) for contender in chosen}
        workers = {
            c: stack.enter_context(Worker(c, names, caches[c], settings))
            for c, names in shared.items()
            if names
        }
        until = settings.limit()
        for worker in workers.values():
            worker.ready.wait(max(0, until - time.monotonic()))

        for contender, names in chosen.items():
            waiting = workers.get(contender)
            for name, figures in time_calls(
                contender, shared[contender], caches[contender], settings, waiting
            ):
                yield contender, name, figures
            for name in names:
                case = CASES[name]
                if name in shared[contender] or settings.time_is_up():
                    continue
                if isinstance(case, Launch):
                    yield contender, name, time_launch(contender, name, case, settings)
                elif isinstance(case, Import):
                    yield contender, name, time_import(contender, settings)
                else:
                    yield contender, name, time_alone(contender, name, settings)
