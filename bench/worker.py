"""The process in which one contender runs. It prints a JSON event for each thing it measures."""

from __future__ import annotations

import ctypes
import importlib
import json
import sys
import traceback
from collections.abc import Callable
from typing import Any

from bench.cases import CASES
from bench.timing import Bench, measure
from bench.workloads import Launch, Timed

EVENT = "event: "
READY = "ready"
BARE_CONTEXT = "bare-context"


def emit(**event: object) -> None:
    print(EVENT + json.dumps(event), flush=True)


def open_bare_context() -> None:
    """Takes the GPU memory that any CUDA program must."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if status := driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        raise RuntimeError(f"CUDA's driver gave error {status}")
    emit()


def run_variant(case: Timed, build: Callable[[], Bench], mode: str) -> dict[str, Any]:
    """The mode "start" only makes the first call, which fills the compilers' caches."""
    try:
        return {"start_s": build().start_s} if mode == "start" else measure(case, build, mode == "quick")
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"[:200]}


def serve(contender: str, device: str, mode: str, names: list[str]) -> None:
    framework = importlib.import_module(f"bench.contenders.{contender.split('-')[0]}_cases")
    print(READY, flush=True)
    sys.stdin.readline()  # waits for its turn
    for name in names:
        case = CASES[name]
        if isinstance(case, Launch):
            emit(**framework.launch(case, contender, device), version=framework.VERSION)
            return
        assert isinstance(case, Timed)
        variants = list(framework.variants(case, contender, device).items())
        for variant, build in variants[:1] if mode == "quick" else variants:
            emit(variant=variant, **run_variant(case, build, mode), version=framework.VERSION)
        emit(done=name)


def main(contender: str, device: str, mode: str, *names: str) -> None:
    if contender == BARE_CONTEXT:
        open_bare_context()
    else:
        serve(contender, device, mode, list(names))
    sys.stdin.read()  # stays alive while the runner reads the memory in use


if __name__ == "__main__":
    main(*sys.argv[1:])
