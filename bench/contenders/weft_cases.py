"""The cases in weft, through its public interface."""

from __future__ import annotations

import operator
import statistics
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import cache, partial
from time import perf_counter
from typing import Any

import weft as wf
from bench import networks
from bench.models import (
    LSTM,
    MIXTURE_STEPS,
    VISCOSITY,
    Array,
    Conv,
    Layer,
    LayerNorm,
    Linear,
    MaxPool,
    Recurrent,
    Residual,
)
from bench.timing import Bench, Variants, back_to_back, magnitude
from bench.workloads import Launch, Op, Softmax, Timed, Training
from examples import gpt, resnet
from weft import Tensor, nn, optim
from weft.nn import functional as F

VERSION = f"weft {wf.__version__}"


def _formula(text: str) -> dict[str, Callable[..., Tensor]]:
    parsed = wf.Formula(text)
    return {"formula": lambda a, b: parsed(A=a, B=b)}


def _mixture(step: str, v: Tensor, w: Tensor, r: Tensor) -> Tensor:
    for _ in range(MIXTURE_STEPS):
        r = wf.formula(step, V=v, W=w, r=r)
    return wf.formula("loss := mean(a, d: r[a,d]^2)", r=r)


FORMS: dict[str, dict[str, Callable[..., Tensor]]] = {
    "dense": {"linear": F.linear},
    "add": {"operator": operator.add},
    "matmul": _formula("C[i,j] := A[i,k] * B[k,j]"),
    "bmm": _formula("C[b,i,j] := A[b,i,k] * B[b,k,j]"),
    "mixture": {
        "one statement": partial(_mixture, "out[a,d] := V[a,b,c] * W[d,c] * r[b,d]"),
        "two statements": partial(_mixture, "m[a,b,d] := V[a,b,c] * W[d,c]; out[a,d] := m[a,b,d] * r[b,d]"),
    },
    "l1": _formula("C[i,j] := abs(A[i,k] - B[j,k])"),
    "maxplus": _formula("C[i,j] := max(k: A[i,k] + B[k,j])"),
    "logsumexp": _formula("C[i,j] := logsumexp(k: A[i,k] + B[k,j])"),
}


class _Residual(nn.Module):
    def __init__(self, layer: Residual) -> None:
        super().__init__()
        self.body = nn.Sequential(*map(_module, layer.body))

    def forward(self, x: Tensor) -> Any:
        return x + self.body(x)


class _Recurrent(nn.Module):
    def __init__(self, layer: Recurrent) -> None:
        super().__init__()
        self.from_input = nn.Linear(layer.inputs, layer.hidden)
        self.from_state = nn.Linear(layer.hidden, layer.hidden)

    def forward(self, x: Tensor) -> Any:
        def cell(state: Tensor, projected: Tensor) -> tuple[Tensor, tuple[()]]:
            return wf.tanh(projected + self.from_state(state)), ()

        steps = self.from_input(wf.moveaxis(x, 1, 0))
        return wf.scan(cell, wf.zeros_like(steps[0]), steps)[0]


class _LastHidden(nn.LSTM):
    def forward(self, x: Tensor) -> Any:  # type: ignore[override]
        return super().forward(x)[1][0][0]


def _module(layer: Layer) -> nn.Module:
    match layer:
        case Linear(inputs, outputs):
            return nn.Linear(inputs, outputs)
        case Conv(inputs, outputs, kernel):
            return nn.Conv2d(inputs, outputs, kernel)
        case MaxPool(size):
            return nn.MaxPool2d(size)
        case LSTM(inputs, hidden):
            return _LastHidden(inputs, hidden)
        case LayerNorm(features):
            return nn.LayerNorm(features)
        case Residual():
            return _Residual(layer)
        case Recurrent():
            return _Recurrent(layer)
    activation: nn.Module = getattr(nn, layer)()
    return activation


def _burgers(model: nn.Module, inside: Tensor, edge: Tensor, known: Tensor) -> Any:
    slopes = wf.grad(lambda points: wf.sum(model(points)))
    u_t, u_x = wf.unstack(slopes(inside), axis=1)
    u_xx = wf.grad(lambda points: wf.sum(slopes(points)[:, 1]))(inside)[:, 1]
    residual = u_t + model(inside)[:, 0] * u_x - VISCOSITY * u_xx
    return wf.mean(wf.square(residual)) + F.mse_loss(model(edge), known)


def _loss(case: Training, model: nn.Module) -> Callable[..., Any]:
    if case.loss == "burgers":
        return partial(_burgers, model)
    if case.loss == "next_token":
        return partial(gpt.next_token_loss, model)
    criterion = getattr(F, case.loss)
    return lambda x, y: criterion(model(x), y)


def _model(case: Training) -> nn.Module:
    match case.network:
        case networks.ResNet(depth):
            return resnet.ResNet(depth)
        case networks.GPT():
            return gpt.GPT(*astuple(case.network))
    return nn.Sequential(*map(_module, case.layers))


def make_trainer(case: Training, device: str) -> wf.Trainer:
    model = _model(case)
    model.load_state_dict(case.weights_for(model), strict=False)
    options = {"momentum": 0.9} if case.optimiser == "SGD" else {}
    optimiser = getattr(optim, case.optimiser)(model.parameters(), lr=case.rate, **options)
    return wf.Trainer(model, _loss(case, model), optimiser, device, case.precision)


def _bench(run: Callable[[int], Any], check: Callable[[Any], float], device: str) -> Bench:
    start = perf_counter()
    run(1)
    return Bench(run, check, lambda: wf.memory.stats(device)["peak"], start_s=perf_counter() - start)


def _wait(_: object) -> None:
    wf.synchronize()


def _fitted(case: Training, device: str) -> Bench:
    trainer = make_trainer(case, device)
    loader = wf.data.Loader(case.data(), batch_size=case.batch)

    def run(epochs: int) -> wf.History:
        return trainer.fit(loader, epochs=epochs, progress=False)

    bench = _bench(run, lambda history: history.loss[-1], device)
    if case.network:  # forgets the scratch memory of choosing kernels, as PyTorch's figure does
        wf.memory.reset_peak(device)
    return bench


def _stepwise(case: Training, device: str) -> Bench:
    step = make_trainer(case, device).step
    batches = [
        [wf.asarray(array, device=device) for array in batch]
        for batch in zip(*case.stacked_data(), strict=True)
    ]
    run = back_to_back(lambda: [step(*batch) for batch in batches], _wait)
    return _bench(run, lambda losses: statistics.fmean(loss.item() for loss in losses), device)


def with_gradients(form: Callable[..., Tensor], a: Tensor, b: Tensor, *rest: Tensor) -> Any:
    result, pull_back = wf.vjp(lambda a, b: form(a, b, *rest[:-1]), a, b)
    return result, *pull_back(rest[-1])


def _expression(form: Callable[..., Any], inputs: Callable[[], list[Array]], device: str) -> Bench:
    call = partial(form, *(wf.asarray(array, device=device) for array in inputs()))
    return _bench(back_to_back(call, _wait), partial(magnitude, to_host=Tensor.numpy), device)


def _scanned(op: Op, form: Callable[..., Any], device: str) -> Bench:
    scan = wf.compile(lambda *inputs: wf.scan(lambda _, each: ((), form(*each)), (), inputs)[1])
    return replace(_expression(scan, op.stacked_inputs, device), repeats=op.repeats)


def _softmax(case: Softmax, device: str, how: str) -> Bench:
    *logits, x = (wf.asarray(array, device=device) for array in case.inputs())
    form: Callable[[Tensor], Any] = partial(F.softmax, axis=case.axis)
    if case.backward:
        pull_back = wf.vjp(form, *logits)[1]

        def form(cotangent: Tensor) -> Any:
            return pull_back(cotangent)[0]

    def in_a_loop(x: Tensor) -> Any:
        return wf.scan(lambda *_: (form(x), ()), x, length=case.repeats)[0]

    call = form if how == "eager" else wf.compile(in_a_loop if how == "in a loop" else form)
    bench = _bench(back_to_back(partial(call, x), _wait), lambda y: case.checksum(y.numpy()), device)
    return replace(bench, repeats=case.repeats if how == "in a loop" else 1)


@cache
def _start(device: str) -> None:
    """Starts the device and its compiler, so that the first case is not charged for them."""
    wf.compile(wf.sum)(wf.ones((3,), device=device)).item()


def variants(case: Timed, contender: str, device: str) -> Variants:
    device = "vulkan" if contender == "weft-vulkan" else device
    _start(device)
    if isinstance(case, Softmax):
        ways = ["in a loop"] * (device == "cuda") + ["compiled", "eager"] * (not case.brief)
        return {how: partial(_softmax, case, device, how) for how in ways}
    if isinstance(case, Training):
        if contender == "weft-step":
            return {"step": partial(_stepwise, case, device)}
        return {"fit": partial(_fitted, case, device)}
    found: Variants = {}
    for name, forward in FORMS[case.kind].items():
        form = partial(with_gradients, forward) if case.gradient else forward
        if case.repeats > 1 and device == "cuda":
            found[f"{name}, in a scan"] = partial(_scanned, case, form, device)
        if not case.eager:
            found[f"{name}, compiled"] = partial(_expression, wf.compile(form), case.inputs, device)
        found[name] = partial(_expression, form, case.inputs, device)
    return found


def launch(case: Launch, contender: str, device: str) -> dict[str, Any]:
    training = case.training
    trainer = make_trainer(training, contender.partition("-")[2] or device)
    if case.epochs is None:
        loss = trainer.step(*(array[0] for array in training.stacked_data())).item()
    else:
        loader = wf.data.Loader(training.data(), batch_size=training.batch)
        # The first epoch's, since long runs on two devices drift apart.
        loss = trainer.fit(loader, epochs=case.epochs, progress=False).loss[0]
    return {"loss": loss, "device": str(trainer.device)}
