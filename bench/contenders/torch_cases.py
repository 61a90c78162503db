"""The cases in PyTorch: eager, captured in a CUDA graph, and compiled."""

from __future__ import annotations

import operator
import os
import timeit
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bench import networks
from bench.contenders import cudnn, torch_networks
from bench.models import (
    LSTM,
    MIXTURE_STEPS,
    VISCOSITY,
    Conv,
    Layer,
    LayerNorm,
    Linear,
    MaxPool,
    Residual,
    convolves,
)
from bench.timing import Bench, Variants, back_to_back, magnitude
from bench.workloads import Launch, Op, Softmax, Timed, Training

VERSION = f"torch {torch.__version__}"
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = os.environ.get("BENCH_TUNE_CUDNN") != "0"

LONGEST_GRAPH_S = 0.005

Step: TypeAlias = Callable[..., Tensor]  # from a batch to its loss


def _mixture(mix: Callable[[Tensor, Tensor], Tensor], v: Tensor, w: Tensor, r: Tensor) -> Tensor:
    for _ in range(MIXTURE_STEPS):
        r = (mix(v, w) * r).sum(1)
    return r.square().mean()


FORMS: dict[str, dict[str, Callable[..., Tensor]]] = {
    "dense": {"linear": F.linear},
    "add": {"operator": operator.add},
    "matmul": {"matmul": operator.matmul},
    "bmm": {"matmul": operator.matmul},
    "mixture": {"matmul": partial(_mixture, lambda v, w: v @ w.T)},
    "l1": {"broadcast": lambda a, b: (a[:, None] - b).abs().sum(-1)},
    "maxplus": {"broadcast": lambda a, b: (a[:, :, None] + b).amax(1)},
    "logsumexp": {"broadcast": lambda a, b: (a[:, :, None] + b).logsumexp(1)},
}
# Further forms that pay only with the compiler, or only without it.
COMPILED_FORMS: dict[str, dict[str, Callable[..., Tensor]]] = {
    "mixture": {"broadcast": partial(_mixture, lambda v, w: (v[:, :, None] * w).sum(-1))},
}
UNCOMPILED_FORMS: dict[str, dict[str, Callable[..., Tensor]]] = {
    "l1": {"cdist": partial(torch.cdist, p=1)},
    "maxplus": {"max with indices": lambda a, b: (a[:, :, None] + b).max(1).values},
}


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Any:
        return x + super().forward(x)


class _LastHidden(nn.LSTM):
    @torch.compiler.disable  # torch-compile cannot trace an LSTM, and compiles what is around it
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
            return _LastHidden(inputs, hidden, batch_first=True)
        case LayerNorm(features):
            return nn.LayerNorm(features)
        case Residual(body):
            return _Residual(*map(_module, body))
    activation: nn.Module = getattr(nn, str(layer))()
    return activation


def make_model(case: Training, device: str) -> nn.Module:
    with torch.device(device):
        match case.network:
            case networks.ResNet(depth):
                model = torch_networks.resnet(depth)
            case networks.GPT():
                model = torch_networks.GPT(*astuple(case.network))
            case _:
                model = nn.Sequential(*map(_module, case.layers))
    for name, weight in case.weights_for(model).items():
        model.get_parameter(name).detach().copy_(torch.from_numpy(weight))
    return model


def _burgers(model: Step, inside: Tensor, edge: Tensor, known: Tensor) -> Tensor:
    points = inside.detach().requires_grad_()
    u = model(points)[:, 0]
    u_t, u_x = torch.autograd.grad(u.sum(), points, create_graph=True)[0].unbind(1)
    u_xx = torch.autograd.grad(u_x.sum(), points, create_graph=True)[0][:, 1]
    return (u_t + u * u_x - VISCOSITY * u_xx).square().mean() + F.mse_loss(model(edge), known)


def _loss(case: Training, model: Step) -> Step:
    if case.loss == "burgers":
        return partial(_burgers, model)
    if case.loss == "next_token":
        return lambda x, y: F.cross_entropy(model(x).flatten(0, 1), y.flatten())
    criterion = getattr(F, case.loss)
    return lambda x, y: criterion(model(x), y)


def _compile(f: Callable[..., Any], tune: bool, **options: bool) -> Callable[..., Any]:
    """With `tune`, this is max-autotune without its own graphs: the caller captures one."""
    torch.compiler.reset()
    tuned = {"max_autotune": True, "coordinate_descent_tuning": True} if tune else {}
    return torch.compile(f, dynamic=False, options={**tuned, **options})


def capture(call: Callable[[], Any]) -> Callable[[], Any]:
    """Runs `call` once, records it in a CUDA graph, and returns the replay."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call()
    torch.cuda.reset_peak_memory_stats()  # forgets the workspaces that cuDNN has tried
    with torch.cuda.graph(graph, stream=stream):
        result = call()

    def replay(keep_alive: object = call) -> Any:  # the graph reads tensors that `call` owns
        graph.replay()
        return result

    return replay


def _bench(call: Callable[[], Any], check: Callable[[Any], float], contender: str, device: str) -> Bench:
    if device == "cuda" and contender != "torch-eager":
        call = capture(call)
    else:
        call()
    if device == "cpu":
        return Bench(back_to_back(call, lambda _: None), check)
    stream = torch.cuda.current_stream()
    torch.cuda.synchronize()
    if contender == "torch-eager":
        torch.cuda.reset_peak_memory_stats()
    return Bench(back_to_back(call, lambda _: stream.synchronize()), check, torch.cuda.max_memory_allocated)


def _seconds_of(call: Callable[[], Any]) -> float:
    """On the GPU, from a graph, so that the host's time does not count."""
    run = back_to_back(capture(call), lambda _: torch.cuda.synchronize())
    return min(timeit.repeat(partial(run, 1), number=1, repeat=2))


def _repeated(
    call: Callable[[], Any], most: int, check: Callable[[Any], float], contender: str, device: str
) -> Bench:
    """A CUDA graph holds several calls; fewer if they are so slow that its launch costs nothing."""
    repeats = most if device == "cuda" and contender != "torch-eager" else 1
    if repeats > 1:
        repeats = min(repeats, max(2, int(LONGEST_GRAPH_S / _seconds_of(call))))
        call = partial(back_to_back(call, lambda _: None), repeats)
    return replace(_bench(call, check, contender, device), repeats=repeats)


def _fused_step(case: Training, model: nn.Module, device: str, compiled: bool = False) -> Step:
    """backward() and a fused optimiser, after a forward pass that may be compiled."""
    options = {"momentum": 0.9} if case.optimiser == "SGD" else {"capturable": device == "cuda"}
    make_optimiser = getattr(torch.optim, case.optimiser)
    optimiser = make_optimiser(model.parameters(), case.rate, fused=True, **options)
    forward = _loss(case, model)
    if compiled:
        forward = _compile(forward, device == "cuda" and case.network is None)
    if case.precision == "bfloat16":
        forward = torch.autocast(device, torch.bfloat16, cache_enabled=False)(forward)

    def step(*batch: Tensor) -> Tensor:
        optimiser.zero_grad()
        loss = forward(*batch)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def _whole_step(case: Training, model: nn.Module, device: str, **options: bool) -> Step:
    """Forward, backward and Adam compiled as a single graph."""
    named = {name: p.detach() for name, p in model.named_parameters()}
    params = list(named.values())
    m, v = ([torch.zeros_like(p) for p in params] for _ in range(2))
    t = torch.zeros((), device=device)

    def forward(weights: dict[str, Tensor], *batch: Tensor) -> Tensor:
        return _loss(case, lambda x: torch.func.functional_call(model, weights, (x,)))(*batch)

    def step(*batch: Tensor) -> Any:
        by_name, loss = torch.func.grad_and_value(forward)(named, *batch)
        grads = list(by_name.values())
        t.add_(1)
        torch._foreach_lerp_(m, grads, 0.1)
        torch._foreach_lerp_(v, torch._foreach_mul(grads, grads), 0.001)
        scale = torch._foreach_sqrt(torch._foreach_div(v, 1 - 0.999**t))
        update = torch._foreach_mul(m, case.rate / (1 - 0.9**t))
        torch._foreach_sub_(params, torch._foreach_div(update, torch._foreach_add(scale, 1e-8)))
        return loss

    return _compile(step, device == "cuda", **options)


def _training_variants(case: Training, contender: str, device: str) -> Variants:
    def build(make_step: Callable[..., Step], channels_last: bool = False, **options: bool) -> Bench:
        model = make_model(case, device)
        if channels_last:
            model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        step = make_step(case, model, device, **options)
        batches = [
            [torch.tensor(array, device=device) for array in batch]
            for batch in zip(*case.stacked_data(), strict=True)
        ]

        if channels_last:
            batches = [[x.contiguous(memory_format=torch.channels_last), y] for x, y in batches]

        def epoch() -> list[Tensor]:
            return [step(*batch) for batch in batches]

        return _bench(epoch, lambda losses: float(torch.stack(losses).mean()), contender, device)

    if case.network:
        compiled, channels_last = contender == "torch-compile", isinstance(case.network, networks.ResNet)
        name = "compiled loss, " * compiled + "fused optimiser" + ", channels last" * channels_last
        return {name: partial(build, _fused_step, channels_last, compiled=compiled)}
    found: Variants = {}
    if contender != "torch-compile":
        found["fused optimiser"] = partial(build, _fused_step)
        if convolves(case.layers):
            found["fused optimiser, channels last"] = partial(build, _fused_step, channels_last=True)
        return found
    # torch.func cannot differentiate the library's LSTM kernels.
    can_be_whole = case.optimiser == "Adam" and not any(isinstance(layer, LSTM) for layer in case.layers)
    if device == "cuda" or not can_be_whole:
        found["compiled loss, fused optimiser"] = partial(build, _fused_step, compiled=True)
    if can_be_whole:
        found["whole step"] = partial(build, _whole_step)
        if device == "cpu":
            found["whole step, C++ wrapper"] = partial(build, _whole_step, cpp_wrapper=True)
    return found


def _autograd(form: Callable[..., Tensor], *args: Tensor) -> tuple[Tensor, ...]:
    result = form(*args[:-1])
    return result.detach(), *torch.autograd.grad(result, args[:2], args[-1])


def _vjp(form: Callable[..., Tensor], a: Tensor, b: Tensor, *rest: Tensor) -> Any:
    result, pull_back, *_ = torch.func.vjp(lambda a, b: form(a, b, *rest[:-1]), a, b)
    return result, *pull_back(rest[-1])


def _expression(op: Op, form: Callable[..., Any], contender: str, device: str, autograd: bool) -> Bench:
    args = [torch.from_numpy(array).to(device) for array in op.inputs()]
    f = _compile(lambda *a: form(*a), device == "cuda") if contender == "torch-compile" else form
    if autograd:
        f, args[:2] = partial(_autograd, f), [arg.requires_grad_() for arg in args[:2]]
    return _repeated(partial(f, *args), op.repeats, partial(magnitude, to_host=Tensor.cpu), contender, device)


def _softmax(case: Softmax, contender: str, device: str, by_cudnn: bool) -> Bench:
    args = [torch.from_numpy(array).to(device) for array in case.inputs()]
    if case.backward:
        args[0] = args[0].softmax(case.axis)

    def own(x: Tensor, *cotangent: Tensor) -> Any:
        if cotangent:
            return torch.ops.aten._softmax_backward_data(*cotangent, x, case.axis, x.dtype)
        return x.softmax(case.axis)

    f = cudnn.softmax(case.shape, case.axis) if by_cudnn else own
    if contender == "torch-compile":
        f = _compile(f, device == "cuda")
    return _repeated(
        partial(f, *args), case.repeats, lambda y: case.checksum(y.cpu().numpy()), contender, device
    )


def _op_variants(op: Op, contender: str, device: str) -> Variants:
    compiled = contender == "torch-compile"
    forms = (COMPILED_FORMS if compiled else UNCOMPILED_FORMS).get(op.kind, {}) | FORMS[op.kind]
    found: Variants = {}
    for name, form in forms.items():
        found[name] = partial(_expression, op, form, contender, device, op.gradient)
        if compiled and op.gradient:
            found[f"{name}, one graph"] = partial(
                _expression, op, partial(_vjp, form), contender, device, False
            )
    return found


def variants(case: Timed, contender: str, device: str) -> Variants:
    if contender == "torch-eager":  # saves waking the GPU's backward thread at every step
        torch.autograd.set_multithreading_enabled(False)
    reduced = isinstance(case, Training) and case.precision != "float32"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = reduced
    if case.isolated and device == "cuda":  # each earlier stream has left a workspace
        torch._C._cuda_clearCublasWorkspaces()
    if isinstance(case, Softmax):
        kernels = ["PyTorch's kernel", "cuDNN"][: 1 + (contender == "torch-graph")]
        return {name: partial(_softmax, case, contender, device, name == "cuDNN") for name in kernels}
    if isinstance(case, Training):
        return _training_variants(case, contender, device)
    return _op_variants(case, contender, device)


def launch(case: Launch, contender: str, device: str) -> dict[str, Any]:
    model = make_model(case.training, device)
    if contender == "torch-compile":
        model.compile(mode="reduce-overhead" if device == "cuda" else None)
    batch = (torch.from_numpy(array[0]).to(device) for array in case.training.stacked_data())
    return {"loss": float(_fused_step(case.training, model, device)(*batch))}
