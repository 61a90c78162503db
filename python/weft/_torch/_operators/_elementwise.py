"""Arithmetic, comparisons, activations and conversions."""

from __future__ import annotations

import math
from typing import Any

from ..._core import DType, Tensor, ops
from ...nn import functional as F
from ._table import is_complex, is_floating, result_type, rule, rules

_SAME_NAMES = """
    acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift
    bitwise_xor ceil copysign cos cosh erf exp expm1 floor hypot log log10 log1p log2 logaddexp
    maximum minimum nextafter reciprocal remainder round sin sinh sqrt square tan tanh trunc
"""
rules({name: getattr(ops, name) for name in _SAME_NAMES.split()}, operands="result")
rules({name: getattr(ops, name) for name in "isfinite isinf isnan signbit".split()})


def _scaled(x: Any, alpha: float) -> Any:
    return x if alpha == 1 else x * alpha


def _fmod(a: Tensor, b: Any) -> Tensor:
    return ops.where(a < 0, -ops.remainder(-a, abs(b)), ops.remainder(a, abs(b)))


@rule("floor_divide", operands="result")
def _floor_divide(a: Tensor, b: Any) -> Tensor:
    whole = ops.floor_divide(a, b)
    # Over an infinity of the other sign, PyTorch gives Python's -1 where the standard has -0.
    return ops.where((whole == 0) & (a * b < 0), -1, whole) if is_floating(whole) else whole


@rule("div div.Tensor_mode div.Scalar_mode true_divide", operands="result")
def _divide(a: Tensor, b: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return ops.divide(a, b)
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    return ops.trunc(a / b) if is_floating(a) else (a - _fmod(a, b)) // b


def _clamp(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    # Where the bounds cross, the upper one wins.
    return ops.clip(ops.clip(x, low, None), None, high)


def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    smooth = F.softplus(x, beta)
    return smooth if threshold >= 20 else ops.where(x * beta > threshold, x, smooth)


def _elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    return _scaled(ops.where(x > 0, x, alpha * ops.expm1(_scaled(x, input_scale))), scale)


rules(
    {
        "add": lambda a, b, alpha=1: ops.add(a, _scaled(b, alpha)),
        "sub": lambda a, b, alpha=1: ops.subtract(a, _scaled(b, alpha)),
        "rsub": lambda a, b, alpha=1: ops.subtract(b, _scaled(a, alpha)),
        "mul": ops.multiply,
        "neg": ops.negative,
        "pow": ops.pow,
        "fmod": _fmod,
        "rsqrt": lambda x: 1 / ops.sqrt(x),
        "exp2": lambda x: ops.exp(x * math.log(2)),
        "sign sgn": lambda x: x if x.dtype == DType.bool else ops.where(ops.isnan(x), 0, ops.sign(x)),
        "round.decimals": lambda x, decimals: ops.round(x * 10.0**decimals) / 10.0**decimals,
        "bitwise_not": ops.bitwise_invert,
        "__and__": ops.bitwise_and,
        "__or__": ops.bitwise_or,
        "__xor__": ops.bitwise_xor,
        "__lshift__": ops.bitwise_left_shift,
        "__rshift__": ops.bitwise_right_shift,
        "fmax": lambda a, b: ops.where((a >= b) | ops.isnan(b), a, b),
        "fmin": lambda a, b: ops.where((a <= b) | ops.isnan(b), a, b),
        "clamp clamp_min": _clamp,
        "clamp_max": lambda x, high: _clamp(x, None, high),
        "relu": lambda x: F.relu(x) if is_floating(x) else ops.maximum(x, 0),
        "relu6": F.relu6,
        "sigmoid": F.sigmoid,
        "silu": F.silu,
        "mish": F.mish,
        "gelu": lambda x, approximate="none": F.gelu(x, approximate),
        "elu": _elu,
        "leaky_relu": F.leaky_relu,
        "hardtanh": lambda x, low, high: (F.hardtanh if is_floating(x) and low <= high else _clamp)(
            x, low, high
        ),
        "hardsigmoid": F.hardsigmoid,
        "hardswish": F.hardswish,
        "log_sigmoid": F.logsigmoid,
        "softplus": _softplus,
    },
    operands="result",
)
rules(
    {
        "eq": ops.equal,
        "ne": ops.not_equal,
        "lt": ops.less,
        "le": ops.less_equal,
        "gt": ops.greater,
        "ge": ops.greater_equal,
    },
    operands="common",
)


def _truth(x: Tensor) -> Tensor:
    return ops.astype(x, DType.bool)


def _fill(value: Any, dtype: DType) -> Any:
    """Under a half precision, float32's lowest number, as in a mask, must not become -inf."""
    if isinstance(value, Tensor):
        return ops.astype(value, dtype)
    if is_complex(dtype):
        return complex(value)
    if not ops.isdtype(dtype, "real floating"):
        return bool(value) if dtype == DType.bool else int(value)
    most = ops.finfo(dtype).max
    return max(-most, min(most, float(value))) if math.isfinite(value) else value


@rule("where.self where.ScalarSelf where.ScalarOther where.Scalar", facts=result_type)
def _where(condition: Tensor, a: Any, b: Any, *, dtype: DType) -> Tensor:
    tensors = [x for x in (a, b) if isinstance(x, Tensor) and is_floating(x)]
    dtype = ops.result_type(*tensors) if tensors and not is_complex(dtype) else dtype
    return ops.where(_truth(condition), _fill(a, dtype), _fill(b, dtype))


rules(
    {
        "logical_not": lambda x: ops.logical_not(_truth(x)),
        "logical_and": lambda a, b: _truth(a) & _truth(b),
        "logical_or": lambda a, b: _truth(a) | _truth(b),
        "logical_xor": lambda a, b: _truth(a) ^ _truth(b),
        "masked_fill": lambda x, mask, value: ops.where(mask, _fill(value, x.dtype), x),
        "fill": lambda x, value: ops.broadcast_to(ops.astype(_fill(value, x.dtype), x.dtype), x.shape),
        "copy": lambda x, source, non_blocking: ops.broadcast_to(
            ops.reshape(ops.astype(source, x.dtype), source.shape[max(0, source.ndim - x.ndim) :]), x.shape
        ),
        "item _local_scalar_dense": ops.stop_gradient,
    }
)


@rule(
    "_to_copy to.dtype to.dtype_layout to.device to.other type_as prims.convert_element_type",
    facts=result_type,
)
def _converted(x: Tensor, *_: Any, dtype: DType, non_blocking: bool = False, copy: bool = False) -> Tensor:
    return ops.astype(
        x if is_complex(dtype) or dtype == DType.bool or not is_complex(x) else ops.real(x), dtype
    )
