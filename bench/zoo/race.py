"""Runs the zoo's workers side by side. They compile at once, and each is timed with the others stopped."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from bench.process import Process, Settings, empty_caches, environment
from bench.results import Figures
from bench.zoo.model import Model

CONTENDERS = ("torch-compile", "weft")
TURN_S = {"cuda": 20, "cpu": 120}  # the longest that one worker may hold up the others
DRAIN_S = 0.15  # for what the stopped workers have queued on the device
CONTEXT_GIB = 1


class Job(NamedTuple):
    model: str
    contender: str
    gib: int
    facts: Figures


class Race:
    def __init__(self, settings: Settings, size: str, workers: int, gib: int, out: Path) -> None:
        self._settings, self._size, self._out = settings, size, out
        cores = sorted(os.sched_getaffinity(0))
        self._cores = [cores[at % len(cores)] for at in range(workers)]
        self._free_gib = gib
        self._changed = threading.Condition()  # guards the cores, the memory and the file
        self._turn = threading.Lock()  # guards the running workers
        self._running: set[Process] = set()
        self._stopped_s = 0.0
        self._stopped_at: float | None = None
        self._start = time.monotonic()

    def _clock(self) -> float:
        """It stands still while the workers are stopped."""
        return (self._stopped_at or time.monotonic()) - self._stopped_s

    @contextlib.contextmanager
    def _alone(self, worker: Process) -> Iterator[None]:
        with self._turn:
            others = self._running - {worker}
            self._stopped_at = began = time.monotonic()
            try:
                for other in others:
                    other.signal(signal.SIGSTOP)
                time.sleep(DRAIN_S * bool(others))
                yield
            finally:
                self._stopped_s, self._stopped_at = self._stopped_s + time.monotonic() - began, None
                for other in others:
                    other.signal(signal.SIGCONT)

    def _follow(self, worker: Process, figures: Figures) -> None:
        """Each stage adds to the figures, until the last or a loss."""

        def reaches(stage: str, until: float) -> bool:
            figures.update(worker.receive(min(until, self._settings.end)))
            return "lost" not in figures and figures["stage"] == stage

        limit = self._settings.limit()
        if not reaches("built", limit):
            return
        built = self._clock()
        if not reaches("started", limit):
            return
        figures["start_s"] = round(self._clock() - built, 2)
        if reaches("ready", limit):
            with self._alone(worker):
                worker.go_on()
                until = time.monotonic() + TURN_S[self._settings.device]
                if not (reaches("timed", until) and reaches("done", until)):
                    worker.signal(signal.SIGKILL)  # before the next one is timed

    def _work(self, job: Job, core: int) -> None:
        figures: Figures = {"stage": "launched"}
        try:
            with empty_caches() as caches:
                env = environment(self._settings, caches, False) | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
                arguments = [job.contender, job.model, self._settings.device, self._size]
                with self._turn:
                    worker = Process("bench.zoo.worker", arguments, env, core)
                    self._running.add(worker)
                with worker:
                    try:
                        self._follow(worker, figures)
                    finally:
                        with self._turn:
                            self._running.remove(worker)
        except OSError as error:
            figures["lost"] = str(error)
        finally:
            with self._changed:
                self._write(job, figures)
                self._cores.append(core)
                self._free_gib += job.gib
                self._changed.notify()

    def _write(self, job: Job, figures: Figures) -> None:
        stage, lost = figures.pop("stage"), figures.pop("lost", None)
        if lost:
            figures["profile_error" if stage == "timed" else "error"] = f"after it was {stage}: {lost}"
        with self._out.open("a") as file:
            print(
                json.dumps({"model": job.model, "contender": job.contender} | job.facts | figures), file=file
            )
        keys = ("median_us", "peak_mib", "start_s", "error")
        brief = ", ".join(f"{key} {str(figures[key])[:200]}" for key in keys if key in figures)
        print(
            f"{time.monotonic() - self._start:4.0f} s {job.contender} {job.model}: {brief}", file=sys.stderr
        )

    def _next(self, pending: list[Job]) -> Job | None:
        """The first that leaves memory for the other idle cores, or else the first that fits."""
        fitting = [job for job in pending if job.gib <= self._free_gib and self._cores]
        others = min(job.gib for job in pending) * (min(len(self._cores), len(pending)) - 1)
        return min(fitting, key=lambda job: job.gib + others > self._free_gib, default=None)

    def run(self, models: Mapping[str, Model], stamp: Figures) -> None:
        """The models start in this order, as cores and memory allow. Each line of figures gets the stamp."""
        pending = [
            Job(
                name,
                contender,
                min(model.gib + CONTEXT_GIB, self._free_gib) * (self._size == "real"),
                stamp | {"about": model.about, "precision": model.precision_at(self._size)},
            )
            for name, model in models.items()
            for contender in CONTENDERS
        ]
        threads = []
        try:
            with self._changed:
                while pending and not self._settings.time_is_up():
                    job = self._next(pending)
                    if job is None:
                        self._changed.wait(1)
                        continue
                    pending.remove(job)
                    self._free_gib -= job.gib
                    threads.append(
                        threading.Thread(target=self._work, args=(job, self._cores.pop()), daemon=True)
                    )
                    threads[-1].start()
                for job in pending:
                    self._write(job, {"stage": "planned", "lost": "the deadline came"})
            for thread in threads:
                thread.join()
        finally:
            for worker in list(self._running):
                worker.signal(signal.SIGKILL)
