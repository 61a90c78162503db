"""ONNX both ways, against ONNX Runtime.

    python -m bench.onnx zoo [--model NAME...] [--device cuda] [--real]
    python -m bench.onnx encoder

`zoo` exports each model with varying sizes, compares ONNX Runtime's outputs at two sizes, and times a
training step before and after the round trip. `encoder` races a published model on one thread.
"""

from __future__ import annotations

import argparse
import functools
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
import torch

import weft as wf
from bench.zoo.model import Model, Scale, WithLoss
from bench.zoo.models import MODELS


class WithScores(WithLoss):
    """Gives the model's scores too, since a loss would hide a mistake in a few of them."""

    def forward(self, *batch: torch.Tensor) -> Any:
        scores = []

        def model(*args: Any, **kwargs: Any) -> Any:
            result = self.model(*args, **kwargs)
            scores.append(result if torch.is_tensor(result) else [*result.values()][1])
            return result

        return self.loss(model, *batch), scores[0]


def zoo_model(model: Model, scale: Scale) -> tuple[Any, list[tuple[wf.Tensor, ...]], dict[int, list[int]]]:
    """In eval mode, with batches of two sizes and the axes in which those differ."""
    module = WithScores(model.make(scale).model, model.loss).eval()
    first, second = (model.data(Scale(scale.is_tiny, is_second)) for is_second in (False, True))
    varying = {
        i: [axis for axis in range(a.ndim) if a.shape[axis] != b.shape[axis]]
        for i, (a, b) in enumerate(zip(first, second, strict=True))
    }
    batches = [tuple(wf.asarray(x.numpy()) for x in batch) for batch in (first, second)]
    return wf.from_torch(module, *first), batches, varying


def open_session(path: Path | str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)


def least_seconds(
    actions: Sequence[Callable[[], object]], seconds: float, is_gpu: bool = False
) -> list[float]:
    """They take turns, so that both meet the same disturbances. A CPU's time leaves out other processes."""
    clock = perf_counter if is_gpu else process_time
    best, end, rounds = [float("inf")] * len(actions), 0.0, 0
    while rounds < 6 or perf_counter() < end:
        for i, action in enumerate(actions):
            start = clock()
            action()
            wf.synchronize()
            best[i] = min(best[i], clock() - start)
        end, rounds = end or perf_counter() + seconds, rounds + 1
    return best


def training_step(module: Any, batch: tuple[wf.Tensor, ...], device: str) -> Callable[[], object]:
    optimizer = wf.optim.AdamW(module.parameters(), lr=1e-4)
    trainer = wf.Trainer(module, lambda *batch: module(*batch)[0], optimizer, device)
    return functools.partial(trainer.step, *(x.to(device) for x in batch))


def check_model(name: str, path: Path, args: argparse.Namespace) -> bool:
    model, batches, varying = zoo_model(MODELS[name], Scale(not args.real))
    start = perf_counter()
    wf.export(model, path, *batches[0], varying=varying)
    line, gap = f"{name}: exported in {perf_counter() - start:.1f} s", 0.0
    if not args.real:
        session = open_session(path)
        for batch in batches:
            found = session.run(
                None, {port.name: x.numpy() for port, x in zip(session.get_inputs(), batch, strict=True)}
            )
            for theirs, ours in zip(found, model(*batch), strict=True):
                gap = max(gap, float(np.abs(theirs - ours.numpy()).max() / np.abs(theirs).max()))
        line += f", ONNX Runtime differs by {gap:.1e}"
    own, again = least_seconds(
        [training_step(each, batches[0], args.device) for each in (model, wf.from_onnx(path))],
        0.5,
        args.device != "cpu",
    )
    print(
        f"{line}, a step takes {own * 1e3:.2f} ms, and {again / own:.2f} times that after the round trip",
        flush=True,
    )
    return gap < 1e-4


def race_encoder() -> None:
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model, session = wf.compile(wf.from_onnx(path, "cpu").eval()), open_session(path)
    for shape in ((1, 16), (1, 128), (8, 64)):
        ids = np.random.default_rng(0).integers(30000, size=shape)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        gap = np.abs(model(**inputs).numpy() - session.run(None, inputs)[0]).max()
        ours, theirs = least_seconds(
            [functools.partial(model, **inputs), functools.partial(session.run, None, inputs)], 2
        )
        print(
            f"{shape}: weft {ours * 1e3:.2f} ms, ONNX Runtime {theirs * 1e3:.2f} ms, apart by {gap:.1e}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["zoo", "encoder"])
    parser.add_argument("--model", nargs="+", default=list(MODELS), choices=MODELS, metavar="NAME")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--real", action="store_true", help="time the sizes for a GPU, which stay fixed")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["WEFT_NUM_THREADS"] = "1"
    if args.job == "encoder":
        return race_encoder()
    verdicts = []
    for name in args.model:
        with tempfile.TemporaryDirectory() as folder:
            try:
                verdicts.append(check_model(name, Path(folder, "model.onnx"), args))
            except ValueError as error:
                print(f"{name}: {error}", flush=True)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
