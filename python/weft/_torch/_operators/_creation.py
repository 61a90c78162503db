"""New tensors, and random ones. None has a device, so each follows the operand that it meets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import random
from ..._core import DType, Tensor, ops
from ._table import result_shape, result_type, rule, rules


def _shape_and_type(result: Any, *_: Any) -> dict[str, Any]:
    return result_shape(result) | result_type(result)


def _full(value: Any, shape: list[int], dtype: DType) -> Tensor:
    if isinstance(value, Tensor):
        return ops.broadcast_to(ops.astype(value, dtype), shape)
    kinds = {"bool": bool, "integral": int, "real floating": float, "complex floating": complex}
    kind = next(kind for name, kind in kinds.items() if ops.isdtype(dtype, name))
    return ops.full(shape, kind(value), dtype=dtype)


def _range(start: Any, step: Any, shape: list[int], dtype: DType) -> Tensor:
    if isinstance(start, int) and isinstance(step, int):
        return ops.arange(start, start + step * shape[0], step, dtype=dtype)
    return ops.linspace(start, start + step * shape[0], shape[0], endpoint=False, dtype=dtype)


def _bernoulli(p: Any, shape: list[int], dtype: DType) -> Tensor:
    return ops.astype(random.uniform(shape) < ops.stop_gradient(p), dtype)


def _normal(mean: Any, std: Any, shape: list[int], dtype: DType) -> Tensor:
    return ops.stop_gradient(mean + std * random.normal(shape, dtype=dtype))


def _integers(low: int, high: int, shape: list[int], dtype: DType) -> Tensor:
    return ops.astype(random.integers(shape, low, high), dtype)


def _window(weights: list[float], length: int, periodic: bool, dtype: DType) -> Tensor:
    """A sum of cosines."""
    if length <= 1:
        return ops.ones((length,), dtype=dtype)
    turns = ops.arange(length, dtype=ops.result_type(dtype, DType.float32)) / (
        length if periodic else length - 1
    )
    return ops.astype(sum(weight * ops.cospi(2 * k * turns) for k, weight in enumerate(weights)), dtype)


_MAKERS: dict[str, Callable[..., Tensor]] = {
    """zeros zeros_like new_zeros zero empty.memory_format empty_like new_empty empty_strided
    new_empty_strided empty_permuted""": lambda *_, **like: _full(0, **like),
    "ones ones_like new_ones": lambda *_, **like: _full(1, **like),
    "scalar_tensor": lambda value, **like: _full(value, **like),
    "full full_like": lambda _, value, **like: _full(value, **like),
    "new_full": lambda _, size, value, **like: _full(value, **like),
    "arange": lambda end, **like: _range(0, 1, **like),
    "arange.start arange.start_step": lambda start, end, step=1, **like: _range(start, step, **like),
    "prims.iota": lambda length, start, step, requires_grad=False, **like: _range(start, step, **like),
    "eye eye.m": lambda *_, shape, dtype: ops.eye(*shape, dtype=dtype),
    "hann_window hann_window.periodic": lambda length, periodic=True, *, shape, dtype: _window(
        [0.5, -0.5], length, periodic, dtype
    ),
    """hamming_window hamming_window.periodic hamming_window.periodic_alpha
    hamming_window.periodic_alpha_beta""": (
        lambda length, periodic=True, alpha=0.54, beta=0.46, *, shape, dtype: _window(
            [alpha, -beta], length, periodic, dtype
        )
    ),
    "blackman_window blackman_window.periodic": lambda length, periodic=True, *, shape, dtype: _window(
        [0.42, -0.5, 0.08], length, periodic, dtype
    ),
    "rand rand_like": lambda _, shape, dtype: random.uniform(shape, dtype=dtype),
    "uniform": lambda _, low, high, *, shape, dtype: random.uniform(shape, low, high, dtype=dtype),
    "randn randn_like": lambda _, shape, dtype: random.normal(shape, dtype=dtype),
    "normal_ normal_functional": lambda _, mean, std, *, shape, dtype: _normal(mean, std, shape, dtype),
    "normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor normal.float_float": (
        lambda mean, std, *_, shape, dtype: _normal(mean, std, shape, dtype)
    ),
    "randint": lambda high, _, shape, dtype: _integers(0, high, shape, dtype),
    "randint.low": lambda low, high, _, shape, dtype: _integers(low, high, shape, dtype),
    "randint_like.default": lambda _, high, shape, dtype: _integers(0, high, shape, dtype),
    "randint_like.low_dtype": lambda _, low, high, shape, dtype: _integers(low, high, shape, dtype),
    "randperm": lambda n, shape, dtype: ops.astype(random.permutation(n), dtype),
    "bernoulli.default": _bernoulli,
    "bernoulli.p bernoulli.Tensor bernoulli_.float": lambda _, p, shape, dtype: _bernoulli(p, shape, dtype),
}
rules(_MAKERS, facts=_shape_and_type)


@rule("multinomial")
def _multinomial(weights: Tensor, count: int, replacement: bool) -> Tensor:
    logits = ops.log(ops.stop_gradient(weights))
    if replacement or count == 1:
        each = ops.broadcast_to(logits[..., None, :], (*logits.shape[:-1], count, logits.shape[-1]))
        return random.categorical(each)
    gumbel = -ops.log(-ops.log1p(-random.uniform(logits.shape)))
    return ops.argsort(logits + gumbel, descending=True)[..., :count]
