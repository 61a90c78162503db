"""A contender's process, seen from outside."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bench.cases import CASES
from bench.results import Figures
from bench.worker import EVENT, READY
from bench.workloads import Launch

ROOT = Path(__file__).resolve().parents[1]
P = TypeVar("P", bound="Process")

# By default glibc unmaps every large block it frees, and page faults then dominate large cases.
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Settings:
    device: str
    threads: int
    quick: bool
    timeout: float  # seconds for one contender on one case
    end: float  # of the whole run, on the monotonic clock
    tune_cudnn: bool = True
    caches: str | None = None  # a folder that keeps the compilers' output; otherwise each process has its own

    def limit(self) -> float:
        """When a case that starts now must be over."""
        return min(time.monotonic() + self.timeout, self.end)

    def time_is_up(self) -> bool:
        return time.monotonic() >= self.end


def environment(settings: Settings, caches: str, jax_cache: bool) -> dict[str, str]:
    on_cpu = settings.device == "cpu"
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])),
        "OMP_NUM_THREADS": str(settings.threads if on_cpu else 1),
        "JAX_PLATFORMS": settings.device,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TORCHINDUCTOR_CACHE_DIR": f"{caches}/inductor",
        "TRITON_CACHE_DIR": f"{caches}/triton",
        "CUDA_CACHE_PATH": f"{caches}/cuda",
        "WEFT_CACHE_DIR": f"{caches}/weft",
        "WEFT_DEVICE": "cpu",
        "BENCH_TUNE_CUDNN": str(int(settings.tune_cudnn)),
    }
    # An installed package has its bytecode, and one in a build folder must be able to keep it too.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    if on_cpu:
        env["CUDA_VISIBLE_DEVICES"] = ""
        env["WEFT_NUM_THREADS"] = str(settings.threads)
        env["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = str(settings.threads > 1)
        env |= KEEP_FREED_MEMORY
    if jax_cache:
        env["JAX_COMPILATION_CACHE_DIR"] = f"{caches}/jax"
        env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    return env


class Process:
    """A module that prints events. It has a group of its own, so that its compilers stop with it."""

    def __init__(
        self, module: str, arguments: list[str], env: dict[str, str], core: int | None = None
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        if core is not None:
            os.sched_setaffinity(self._process.pid, [core])
        self._events: queue.Queue[Figures] = queue.Queue()
        self.ready = threading.Event()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            if line.startswith(EVENT):
                self._events.put(json.loads(line.removeprefix(EVENT)))
            elif line.strip() == READY:
                self.ready.set()
        self._events.put({"lost": "the process ended"})
        self.ready.set()

    def go_on(self) -> None:
        """Answers a process that waits for its turn."""
        if self._process.stdin:
            with contextlib.suppress(BrokenPipeError):
                os.write(self._process.stdin.fileno(), b"\n")

    def receive(self, until: float) -> Figures:
        try:
            return self._events.get(timeout=min(threading.TIMEOUT_MAX, max(0, until - time.monotonic())))
        except queue.Empty:
            return {"lost": "timed out"}

    def signal(self, number: int) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def __enter__(self: P) -> P:
        return self

    def __exit__(self, *exception: object) -> None:
        self.signal(signal.SIGKILL)
        self._process.wait()


class Worker(Process):
    """It imports its framework at once, and starts on its cases when it is first asked for an event."""

    def __init__(
        self, contender: str, names: list[str], caches: str, settings: Settings, only_start: bool = False
    ) -> None:
        mode = "start" if only_start else "quick" if settings.quick else "full"
        launch = any(isinstance(CASES[name], Launch) for name in names)
        env = environment(settings, caches, launch or caches == settings.caches)
        super().__init__("bench.worker", [contender, settings.device, mode, *names], env)
        self._has_begun = False

    def next_event(self, until: float) -> Figures:
        if not self._has_begun:
            self._has_begun = True
            self.go_on()
        return self.receive(until)

    def next_case(self, until: float) -> list[Figures]:
        """An event for each variant, and then one that has "lost" if the process did not finish them."""
        events = []
        while "done" not in (event := self.next_event(until)):
            events.append(event)
            if "lost" in event:
                break
        return events


def empty_caches() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
