"""ONNX both ways, against ONNX Runtime.

    python -m bench.onnx zoo [--model NAME...] [--device cuda] [--real]
    python -m bench.onnx examples [--device cuda]
    python -m bench.onnx encoder

`zoo` exports each model with varying sizes, compares ONNX Runtime's outputs at two sizes, and times a
training step before and after the round trip, as `examples` does for the examples' networks. `encoder`
races a published model on one thread.
"""

from __future__ import annotations

import argparse
import functools
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

import weft as wf
from bench.timing import least_seconds
from bench.zoo.model import Model, Scale, WithLoss
from bench.zoo.models import MODELS
from examples import burgers, ensemble, gpt, graph, ppo, resnet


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


def training_step(module: Any, batch: tuple[wf.Tensor, ...], device: str) -> Callable[[], object]:
    def loss(*batch: wf.Tensor) -> Any:
        result = module(*batch)
        return result[0] if isinstance(result, tuple) else wf.mean(result**2)

    trainer = wf.Trainer(module, loss, wf.optim.AdamW(module.parameters(), lr=1e-4), device)
    on_device = [x.to(device) for x in batch]

    def step() -> None:
        trainer.step(*on_device)
        wf.synchronize()

    return step


def round_trip(model: Any, path: Path, batch: tuple[wf.Tensor, ...], device: str) -> str:
    steps = [training_step(each, batch, device) for each in (model, wf.from_onnx(path))]
    own, again = least_seconds(steps, 0.5, device != "cpu")
    return f"a step takes {own * 1e3:.2f} ms, and {again / own:.2f} times that after the round trip"


def time_examples(path: Path, device: str) -> None:
    normal, integers = wf.random.normal, wf.random.integers
    edges = (integers((5000,), 0, graph.NODES) for _ in range(2))
    networks = {
        "burgers": (burgers.Solution(), (normal((burgers.POINTS,)), normal((burgers.POINTS,)))),
        "ensemble": (ensemble.make_network(), (normal((256, 1)),)),
        "gpt": (gpt.GPT(2, 128, 4, 64), (integers((8, 64), 0, 256),)),
        "graph": (graph.Network(), (normal((graph.NODES, graph.FEATURES)), *edges)),
        "ppo": (ppo.Agent().actor, (normal((256, 4)),)),
        "resnet": (resnet.ResNet(18, 10), (normal((4, 3, 64, 64)),)),
    }
    for name, (model, batch) in networks.items():
        wf.export(model.eval(), path, *batch)
        print(f"{name}: {round_trip(model, path, batch, device)}", flush=True)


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
    print(f"{line}, {round_trip(model, path, batches[0], args.device)}", flush=True)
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
    parser.add_argument("job", choices=["zoo", "examples", "encoder"])
    parser.add_argument("--model", nargs="+", default=list(MODELS), choices=MODELS, metavar="NAME")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--real", action="store_true", help="time the sizes for a GPU, which stay fixed")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["WEFT_NUM_THREADS"] = "1"
    if args.job == "encoder":
        return race_encoder()
    if args.job == "examples":
        with tempfile.TemporaryDirectory() as folder:
            return time_examples(Path(folder, "model.onnx"), args.device)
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
