"""The process in which one contender trains one model. It is timed when the runner gives it the device."""

from __future__ import annotations

import gc
import sys
import traceback
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch

from bench.contenders.torch_cases import VERSION, capture
from bench.results import Figures
from bench.timing import back_to_back, time_steps
from bench.worker import emit
from bench.zoo.model import Scale
from bench.zoo.models import MODELS
from bench.zoo.networks import LocalAttention

CHECKED_STEPS = 10
PROFILED_STEPS = 3
ROUNDS = 2
RATE = 1e-4
SHORTER = 16


class TorchCompile:
    """The loss is compiled, and the backward pass and fused AdamW join it in one CUDA graph."""

    def __init__(self, precision: str, module: Any, batch: tuple[Any, ...], device: str) -> None:
        self._is_gpu = device == "cuda"
        if self._is_gpu:  # the default stream cannot join a capture
            torch.cuda.set_stream(torch.cuda.Stream())
        torch.autograd.set_multithreading_enabled(False)
        module.to(device)
        batch = tuple(x.to(device) for x in batch)
        if self._is_gpu:
            for part in module.modules():
                if isinstance(part, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
                    part.to(memory_format=torch.channels_last)
                if isinstance(part, LocalAttention):
                    part.use_flex_attention(batch[0].shape[1], device)
            batch = tuple(x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in batch)
        optimiser = torch.optim.AdamW(module.parameters(), RATE, fused=True, capturable=self._is_gpu)
        loss = torch.compile(module, dynamic=False)
        autocast = torch.autocast(device, torch.bfloat16, precision == "bfloat16", cache_enabled=False)

        def step() -> Any:
            optimiser.zero_grad()
            with autocast:
                value = loss(*batch)
            value.backward()
            optimiser.step()
            return value.detach()

        self.step: Callable[[], Any] = step
        self.facts: Figures = {"version": VERSION}

    def wait(self, _: object = None) -> None:
        if self._is_gpu:
            torch.cuda.synchronize()

    def settle(self) -> None:
        self.facts["graph_breaks"] = sum(torch._dynamo.utils.counters["graph_break"].values())
        if not self._is_gpu:
            return
        # A step that waits for the device cannot be captured, and trying would spoil the stream.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            self.step()
            torch.cuda.set_sync_debug_mode("default")
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        self.facts["captured"] = not any("called a synchronizing" in str(each.message) for each in caught)
        if self.facts["captured"]:
            try:
                self.step = capture(self.step)
            except RuntimeError:
                traceback.print_exc()
                self.facts["captured"] = False
        self.wait(self.step())
        self.facts["peak_mib"] = round(torch.cuda.max_memory_allocated() / 2**20, 1)

    def kernels(self) -> list[Figures]:
        return []


class Weft:
    """`from_torch`, and one `Trainer.step` a batch."""

    def __init__(self, precision: str, module: Any, batch: tuple[Any, ...], device: str) -> None:
        import weft as wf

        self._wf, self._device, start = wf, device, perf_counter()
        imported = wf.from_torch(module, *batch)
        self.facts: Figures = {
            "version": f"weft {wf.__version__}",
            "import_s": round(perf_counter() - start, 2),
        }
        optimiser = wf.optim.AdamW(imported.parameters(), RATE)
        trainer = wf.Trainer(imported, imported, optimiser, device, precision)
        tensors = [wf.asarray(x.numpy(), device=device) for x in batch]
        self.step: Callable[[], Any] = lambda: trainer.step(*tensors)

    def wait(self, _: object = None) -> None:
        self._wf.synchronize()

    def settle(self) -> None:
        self._wf.memory.reset_peak(self._device)  # forgets the scratch memory of choosing kernels
        self.wait(self.step())
        self.facts["peak_mib"] = round(self._wf.memory.stats(self._device)["peak"] / 2**20, 1)

    def kernels(self) -> list[Figures]:
        """The totals of one step."""
        for steps in (1, PROFILED_STEPS):
            with self._wf.profile() as profile:
                back_to_back(self.step, self.wait)(steps)
        return [
            {
                "name": kernel.name,
                "calls": kernel.calls // steps,
                "us": round(1e6 * kernel.seconds / steps, 2),
            }
            | {"bytes": kernel.bytes // steps, "operations": kernel.operations // steps}
            for kernel in profile.kernels()
        ]


def serve(contender: str, name: str, device: str, size: str) -> None:
    model, scale = MODELS[name], Scale(size == "tiny")
    module, batch = model.make(scale), model.data(scale)
    if size == "short" and len({len(x) for x in batch}) == 1:  # a graph stays whole
        batch = tuple(x[: max(2, len(x) // SHORTER)].clone() for x in batch)
    emit(stage="built")
    runner = (Weft if contender == "weft" else TorchCompile)(model.precision_at(size), module, batch, device)
    losses = [runner.step().item()]
    emit(stage="started")
    losses += [runner.step().item() for _ in range(CHECKED_STEPS - 1)]
    runner.settle()
    gc.collect()
    emit(stage="ready", losses=[float(f"{loss:.6g}") for loss in losses], **runner.facts)
    sys.stdin.readline()
    # A process that is ending can still hold the card for a moment.
    rounds = [time_steps(back_to_back(runner.step, runner.wait)) for _ in range(ROUNDS)]
    emit(stage="timed", **min(rounds, key=lambda figures: figures["median_us"]))
    emit(stage="done", kernels=runner.kernels())


if __name__ == "__main__":
    try:
        serve(*sys.argv[1:])
    except Exception as error:
        traceback.print_exc()
        emit(lost=f"{type(error).__name__}: {error}"[:1500], traceback=traceback.format_exc()[-4000:])
