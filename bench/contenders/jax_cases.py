"""The cases in JAX: one jitted call a step, and an epoch in one lax.scan."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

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

VERSION = f"jax {jax.__version__}"
jax.config.update("jax_default_matmul_precision", "highest")

Model: TypeAlias = Callable[[Array], Array]
Loss: TypeAlias = Callable[..., Any]  # of the model and a batch
State: TypeAlias = tuple[list[Array], Any]  # the parameters and the optimiser's state
Step: TypeAlias = Callable[[State, Any], tuple[State, Array]]

# Lets XLA record whole loops in its CUDA graphs, however short they are.
ALL_IN_GRAPH = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
}
ACTIVATIONS: dict[str, Model] = {
    "ReLU": jax.nn.relu,
    "GELU": partial(jax.nn.gelu, approximate=False),
    "Tanh": jnp.tanh,
    "Sigmoid": jax.nn.sigmoid,
}
OPTIMISERS = {
    "Adam": optax.adam,
    "AdamW": partial(optax.adamw, weight_decay=1e-2),
    "SGD": partial(optax.sgd, momentum=0.9),
}


def _mixture(mix: Callable[[Array, Array], Array], v: Array, w: Array, r: Array) -> Array:
    for _ in range(MIXTURE_STEPS):
        r = (mix(v, w) * r).sum(1)
    return jnp.square(r).mean()


FORMS: dict[str, dict[str, Callable[..., Array]]] = {
    "dense": {"linear": lambda x, w, b: x @ w.T + b},
    "matmul": {"matmul": jnp.matmul},
    "bmm": {"matmul": jnp.matmul},
    "mixture": {
        "matmul": partial(_mixture, lambda v, w: v @ w.T),
        "broadcast": partial(_mixture, lambda v, w: (v[:, :, None] * w).sum(-1)),
    },
    "l1": {"broadcast": lambda a, b: jnp.abs(a[:, None] - b).sum(-1)},
    "maxplus": {"broadcast": lambda a, b: (a[:, :, None] + b).max(1)},
    "logsumexp": {"broadcast": lambda a, b: jax.nn.logsumexp(a[:, :, None] + b, 1)},
}


def _last_hidden(x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Array:
    def cell(state: tuple[Array, Array], projected: Array) -> tuple[tuple[Array, Array], None]:
        h, c = state
        i, f, g, o = jnp.split(projected + h @ w_hh, 4, axis=-1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    zeros = jnp.zeros((len(x), len(w_hh)))
    return lax.scan(cell, (zeros, zeros), x.swapaxes(0, 1) @ w_ih + (b_ih + b_hh), unroll=16)[0][0]


def _forward(layers: tuple[Layer, ...], params: Iterator[Array], x: Array) -> Array:
    for layer in layers:
        match layer:
            case Linear():
                x = x @ next(params) + next(params)
            case Conv():
                axes = ("NHWC", "WHIO", "NHWC")
                x = lax.conv_general_dilated(x, next(params), (1, 1), "VALID", dimension_numbers=axes)
                x = x + next(params)
            case MaxPool(size):
                rows, height, width, channels = x.shape
                x = x.reshape(rows, height // size, size, width // size, size, channels).max((2, 4))
            case "Flatten":
                x = jnp.moveaxis(x, -1, 1).reshape(len(x), -1)
            case LSTM():
                x = _last_hidden(x, *(next(params) for _ in range(4)))
            case LayerNorm():
                x = jax.nn.standardize(x, epsilon=1e-5) * next(params) + next(params)
            case Residual(body):
                x = x + _forward(body, params, x)
            case _:
                x = ACTIVATIONS[str(layer)](x)
    return x


def _mse(model: Model, x: Array, y: Array) -> Array:
    return jnp.square(model(x) - y).mean()


def _cross_entropy(model: Model, x: Array, y: Array) -> Any:
    logits = model(x)
    return optax.softmax_cross_entropy(logits, jax.nn.one_hot(y, logits.shape[-1])).mean()


def _burgers(model: Model, inside: Array, edge: Array, known: Array) -> Array:
    slopes = jax.grad(lambda points: model(points).sum())
    u_t, u_x = slopes(inside).T
    u_xx = jax.grad(lambda points: slopes(points)[:, 1].sum())(inside)[:, 1]
    residual = u_t + model(inside)[:, 0] * u_x - VISCOSITY * u_xx
    return jnp.square(residual).mean() + _mse(model, edge, known)


def _burgers_forward_mode(model: Model, inside: Array, edge: Array, known: Array) -> Array:
    along_t, along_x = (jnp.broadcast_to(row, inside.shape) for row in jnp.eye(2))
    u_t = jax.jvp(model, (inside,), (along_t,))[1]
    (u, u_x), (_, u_xx) = jax.jvp(lambda p: jax.jvp(model, (p,), (along_x,)), (inside,), (along_x,))
    return jnp.square(u_t + u * u_x - VISCOSITY * u_xx).mean() + _mse(model, edge, known)


LOSSES: dict[str, Loss] = {"mse_loss": _mse, "cross_entropy": _cross_entropy, "burgers": _burgers}


def _set_up(case: Training, flat: bool = False, loss: Loss | None = None) -> tuple[State, Step]:
    params = [jax.device_put(np.ascontiguousarray(weight.T)) for weight in case.weights()]
    optimiser = OPTIMISERS[case.optimiser](case.rate)
    if flat:
        optimiser = optax.flatten(optimiser)

    def objective(params: list[Array], batch: Any) -> Any:
        def model(x: Array) -> Array:
            channels_last = jnp.moveaxis(x, 1, -1) if convolves(case.layers) else x
            return _forward(case.layers, iter(params), channels_last)

        return (loss or LOSSES[case.loss])(model, *batch)

    def step(state: State, batch: Any) -> tuple[State, Array]:
        params, moments = state
        value, grads = jax.value_and_grad(objective)(params, batch)
        updates, moments = optimiser.update(grads, moments, params)
        return (optax.apply_updates(params, updates), moments), value

    return (params, jax.jit(optimiser.init)(params)), step


def _bench(call: Callable[[], Any], check: Callable[[Any], float]) -> Bench:
    def wait(result: Any) -> None:
        (result[-1] if isinstance(result, list | tuple) else result).block_until_ready()

    wait(call())
    return Bench(back_to_back(call, wait), check)


def _mean(losses: Any) -> float:
    return float(np.mean(jax.device_get(losses)))


def _stepwise(case: Training, flat: bool = False) -> Bench:
    state, step = _set_up(case, flat)
    batches = jax.device_put(list(zip(*case.stacked_data(), strict=True)))
    jitted = jax.jit(step, donate_argnums=0)

    def epoch() -> list[Array]:
        nonlocal state
        losses = []
        for batch in batches:
            state, loss = jitted(state, batch)
            losses.append(loss)
        return losses

    return _bench(epoch, _mean)


def _scanned(
    case: Training,
    unroll: int = 1,
    options: dict[str, Any] | None = None,
    flat: bool = False,
    loss: Loss | None = None,
) -> Bench:
    state, step = _set_up(case, flat, loss)
    batches = jax.device_put(case.stacked_data())
    scan = jax.jit(partial(lax.scan, step, unroll=unroll), donate_argnums=0)
    executable = scan.lower(state, batches).compile(options)

    def epoch() -> Any:
        nonlocal state
        state, losses = executable(state, batches)
        return losses

    return _bench(epoch, _mean)


def _with_gradients(form: Callable[..., Array], a: Array, b: Array, *rest: Array) -> Any:
    result, pull_back = jax.vjp(lambda a, b: form(a, b, *rest[:-1]), a, b)
    return result, *pull_back(rest[-1])


def _expression(op: Op, form: Callable[..., Any]) -> Bench:
    return _bench(partial(jax.jit(form), *jax.device_put(op.inputs())), magnitude)


def _repeated(op: Op, form: Callable[..., Any], unroll: int) -> Bench:
    scan = jax.jit(
        lambda inputs: lax.scan(lambda _, each: (None, form(*each)), None, inputs, unroll=unroll)[1]
    )
    return replace(_bench(partial(scan, jax.device_put(op.stacked_inputs())), magnitude), repeats=op.repeats)


def _op_variants(op: Op, contender: str) -> Variants:
    found: Variants = {}
    for name, forward in FORMS[op.kind].items():
        form = partial(_with_gradients, forward) if op.gradient else forward
        if contender == "jax-jit":
            found[name] = partial(_expression, op, form)
        else:
            found |= {f"{name}, unroll {n}": partial(_repeated, op, form, n) for n in (10, 1)}
    return found


def _softmax(case: Softmax, repeats: int) -> Bench:
    """A chain in which each call takes the last one's result, and none can be fused with another."""
    *outputs, x = jax.device_put(case.inputs())
    outputs = [jax.jit(jax.nn.softmax, static_argnums=1)(logits, case.axis) for logits in outputs]

    def link(x: Array, *y: Array) -> Any:
        if case.backward:
            return y[0] * (x - (x * y[0]).sum(case.axis, keepdims=True))
        return jax.nn.softmax(x, case.axis)

    def chain(x: Array, *y: Array) -> Any:
        x = first = link(x, *y)
        for _ in range(repeats - 1):
            x = link(lax.optimization_barrier(x), *y)
        return (first, x) if repeats > 1 else (first,)

    call = partial(jax.jit(chain), x, *outputs)
    return replace(_bench(call, lambda results: case.checksum(np.asarray(results[0]))), repeats=repeats)


def variants(case: Timed, contender: str, device: str) -> Variants:
    jax.clear_caches()
    jax.config.update("jax_enable_x64", isinstance(case, Op) and case.dtype == "float64")
    if isinstance(case, Softmax):
        name, repeats = ("unrolled chain", case.repeats) if contender == "jax-scan" else ("softmax", 1)
        return {name: partial(_softmax, case, repeats)}
    if isinstance(case, Op):
        return _op_variants(case, contender)
    if contender == "jax-jit":
        return {
            "flattened optimiser": partial(_stepwise, case, flat=True),
            "plain": partial(_stepwise, case),
        }
    if device == "cpu" and convolves(case.layers):  # XLA's CPU convolutions are slow inside a loop
        return {"fully unrolled": partial(_scanned, case, unroll=case.batches)}
    found: Variants = {
        "unroll 5": partial(_scanned, case, unroll=5),
        "plain": partial(_scanned, case),
        "flattened optimiser": partial(_scanned, case, flat=True),
    }
    if device == "cuda":
        found["loop in a CUDA graph"] = partial(_scanned, case, options=ALL_IN_GRAPH)
    if case.loss == "burgers":
        found["forward mode"] = partial(_scanned, case, unroll=5, loss=_burgers_forward_mode)
        found["forward mode, flattened"] = partial(_scanned, case, flat=True, loss=_burgers_forward_mode)
    return found


def launch(case: Launch, contender: str, device: str) -> dict[str, Any]:
    state, step = _set_up(case.training)
    batch = [array[0] for array in case.training.stacked_data()]
    return {"loss": float(jax.jit(step)(state, batch)[1])}
