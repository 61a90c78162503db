"""Matrix products, convolutions and attention."""

from __future__ import annotations

from typing import Any

from ..._core import DType, Tensor, einsum, ops
from ...nn import functional as F
from ._table import is_floating, rule, rules


@rule("addmm baddbmm addmv", operands="result")
def _add_product(bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == alpha == 1 and b.ndim == 2 and bias.shape == b.shape[1:] and is_floating(a):
        return F.linear(a, b.mT, bias)  # which keeps a half precision's type
    product = a @ b if alpha == 1 else alpha * (a @ b)
    return product if beta == 0 else product + (bias if beta == 1 else beta * bias)


@rule("linear", operands="result")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.ndim == 2 and is_floating(x) and (bias is None or bias.shape == weight.shape[:1]):
        return F.linear(x, weight, bias)
    product = x @ (weight.mT if weight.ndim == 2 else weight)
    return product if bias is None else product + bias


def _one_or_each(sizes: Any) -> Any:
    return sizes[0] if isinstance(sizes, list) and len(sizes) == 1 else sizes


@rule("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding", operands="result")
def _convolve(x: Tensor, weight: Tensor, *rest: Any) -> Any:
    return getattr(F, f"conv{weight.ndim - 2}d")(x, weight, *map(_one_or_each, rest))


@rule("conv_transpose1d conv_transpose2d.input conv_transpose3d.input", operands="result")
def _convolve_transposed(x: Tensor, weight: Tensor, *rest: Any) -> Any:
    return getattr(F, f"conv_transpose{weight.ndim - 2}d")(x, weight, *map(_one_or_each, rest))


@rule("convolution", operands="result")
def _convolution(x: Tensor, weight: Tensor, *rest: Any) -> Any:
    bias, stride, padding, dilation, is_transposed, output_padding, groups = rest
    if is_transposed:
        return _convolve_transposed(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return _convolve(x, weight, bias, stride, padding, dilation, groups)


@rule("scaled_dot_product_attention", operands="floats")
def _attention(
    *args: Any, scale: float | None = None, enable_gqa: bool = False, pattern: str = "other"
) -> Tensor:
    query, key, value, mask, dropout, is_causal = args
    if pattern != "other":
        mask, is_causal = None, is_causal or pattern == "causal"
    return F.scaled_dot_product_attention(query, key, value, mask, dropout, is_causal, scale, enable_gqa)


@rule("_grouped_mm transformers.grouped_mm_fallback", operands="floats")
def _grouped_product(
    x: Tensor, weights: Tensor, ends: Tensor | None, bias: Any = None, _: Any = None
) -> Tensor:
    """Each run of rows, up to its end, times a matrix of its own.

    The runs are padded to whole blocks, which makes this one batched product whose shape is known.
    """
    if ends is None and bias is None:
        return x @ weights
    if ends is None or bias is not None or (x.ndim, weights.ndim) != (2, 3):
        raise NotImplementedError("weft has a grouped product only of rows and a stack of matrices.")
    rows, groups = len(x), len(weights)
    block = max(1, -(-rows // (2 * groups)))
    blocks = rows // block + groups
    ends = ops.astype(ends, DType.int64)
    starts = ops.concat([ops.zeros((1,), dtype=DType.int64), ends[:-1]])
    counts = (ends - starts + block - 1) // block
    block_ends = ops.cumulative_sum(counts)
    shifts = (block_ends - counts) * block - starts  # from a row to its padded place

    def group_of(places: Tensor, ends: Tensor) -> Tensor:
        return ops.minimum(ops.count_nonzero(places[:, None] >= ends, 1), groups - 1)

    owners = group_of(ops.arange(blocks), block_ends)
    sources = ops.reshape(ops.arange(blocks * block), (blocks, block)) - shifts[owners][:, None]
    padded = ops.where((sources < ends[owners][:, None])[..., None], x[ops.clip(sources, 0, rows - 1)], 0)
    products = ops.reshape(padded @ weights[owners], (blocks * block, weights.shape[2]))
    numbers = ops.arange(rows)
    places = ops.minimum(numbers + shifts[group_of(numbers, ends)], blocks * block - 1)
    return ops.where((numbers < ends[-1])[:, None], products[places], 0)


@rule("einsum", operands="result")
def _einsum(equation: str, operands: list[Tensor], *, path: Any = None) -> Tensor:
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    if not arrow or "..." in wanted or "..." not in given:
        return einsum(given + arrow + wanted, *operands)
    kept = einsum(f"{given}->...{wanted}", *operands)  # NumPy's notation does not sum over an ellipsis
    return ops.sum(kept, tuple(range(kept.ndim - len(wanted))))


rules(
    {
        "matmul mm bmm mv dot": ops.matmul,
        "vdot": lambda a, b: ops.conj(a) @ b,
        "addbmm": lambda bias, a, b, beta=1, alpha=1: (
            alpha * einsum("bik,bkj->ij", a, b) + (beta * bias if beta else 0)
        ),
    },
    operands="result",
)
