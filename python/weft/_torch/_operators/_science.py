"""Complex numbers, Fourier transforms, linear algebra and special functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ... import fft, linalg
from ..._core import DType, Tensor, ops
from ._table import INVERSE_VIEWS, result_shape, rule, rules


def _as_real(z: Tensor) -> Tensor:
    return ops.stack([ops.real(z), ops.imag(z)], axis=-1)


def _as_complex(pairs: Tensor) -> Tensor:
    return ops.complex(pairs[..., 0], pairs[..., 1])


INVERSE_VIEWS.update(
    {ops.conj: ops.conj, ops.negative: ops.negative, _as_real: _as_complex, _as_complex: _as_real}
)
rules(
    {
        "abs": ops.abs,
        "angle": ops.angle,
        "complex": ops.complex,
        "polar": lambda size, angle: ops.complex(size * ops.cos(angle), size * ops.sin(angle)),
        "_conj conj_physical _conj_physical": ops.conj,
        "_neg_view": ops.negative,
        "resolve_conj resolve_neg": lambda x: x,
        "view_as_real": _as_real,
        "view_as_complex": _as_complex,
    }
)
rules({name: getattr(ops, name) for name in "lgamma digamma erfc erfinv".split()}, operands="result")


def _transform(
    function: Callable[..., Tensor], x: Tensor, n: int | None, dim: int, norm: str | None
) -> Tensor:
    return function(x, n=n, axis=dim, norm=norm or "backward")


def _transforms(
    function: Callable[..., Tensor], x: Tensor, sizes: Any, dims: Any, norm: str | None
) -> Tensor:
    return function(x, s=sizes, axes=dims, norm=norm or "backward")


for _name in "fft ifft rfft irfft hfft ihfft".split():
    rule(f"fft_{_name}")(partial(_transform, getattr(fft, _name)))
for _name in "fft ifft rfft irfft".split():
    rule(f"fft_{_name}n fft_{_name}2")(partial(_transforms, getattr(fft, _name + "n")))

# The kernels' own operators say by what they divide: nothing, the root of the size, or the size.
_FORWARD, _BACKWARD = ("backward", "ortho", "forward"), ("forward", "ortho", "backward")
rules(
    {
        "_fft_c2c": lambda x, dims, by, is_forward: (
            fft.fftn(x, axes=dims, norm=_FORWARD[by])
            if is_forward
            else fft.ifftn(x, axes=dims, norm=_BACKWARD[by])
        ),
        "_fft_r2c": lambda x, dims, by, is_half: (fft.rfftn if is_half else fft.fftn)(
            x, axes=dims, norm=_FORWARD[by]
        ),
        "_fft_c2r": lambda x, dims, by, length: fft.irfftn(
            x, s=[*[-1] * (len(dims) - 1), length], axes=dims, norm=_BACKWARD[by]
        ),
    }
)


def _adjoint(x: Tensor) -> Tensor:
    return ops.conj(x.mT)


def _with_status(result: Tensor) -> tuple[Tensor, Tensor]:
    """The status of a matrix is 1 where PyTorch's is the row at which it failed."""
    return result, ops.astype(~ops.all(ops.isfinite(result), (-2, -1)), DType.int32)


@rule("linalg_solve", facts=result_shape)
def _solve(a: Tensor, b: Tensor, *, left: bool = True, shape: list[int]) -> Tensor:
    if b.ndim == a.ndim - 1 and b.shape == a.shape[:-1]:
        return ops.reshape(linalg.solve(a, b[..., None]), shape)
    return linalg.solve(a, b) if left else linalg.solve(a.mT, b.mT).mT


@rule("linalg_solve_triangular")
def _substitute(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if left:
        return linalg.solve_triangular(a, b, upper=upper, unitriangular=unitriangular)
    return linalg.solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT


@rule("cholesky_solve")
def _solve_with_factor(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = _adjoint(factor) if upper else factor
    return linalg.solve_triangular(_adjoint(lower), linalg.solve_triangular(lower, b), upper=True)


def _lower(x: Tensor, triangle: str) -> Tensor:
    return x if triangle.upper() == "L" else _adjoint(x)


@rule("linalg_qr")
def _qr(x: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    q, r = linalg.qr(x, mode="complete" if mode == "complete" else "reduced")
    return ops.zeros((0,), dtype=x.dtype) if mode == "r" else q, r


rules(
    {
        "linalg_cholesky cholesky": lambda x, upper=False: linalg.cholesky(x, upper=upper),
        "linalg_cholesky_ex": lambda x, upper=False, check_errors=False: _with_status(
            linalg.cholesky(x, upper=upper)
        ),
        "cholesky_inverse": lambda factor, upper: _solve_with_factor(
            ops.eye(factor.shape[-1], dtype=factor.dtype), factor, upper
        ),
        "linalg_inv": linalg.inv,
        "linalg_inv_ex": lambda x, check_errors=False: _with_status(linalg.inv(x)),
        "linalg_det": linalg.det,
        "linalg_slogdet": linalg.slogdet,
        "linalg_eigh": lambda x, triangle: linalg.eigh(_lower(x, triangle)),
        "linalg_eigvalsh": lambda x, triangle: linalg.eigvalsh(_lower(x, triangle)),
        "linalg_svd": lambda x, full: linalg.svd(x, full_matrices=full),
        "linalg_svdvals": lambda x: linalg.svdvals(x),
        "linalg_matrix_power": linalg.matrix_power,
        "linalg_pinv.atol_rtol_float linalg_pinv.atol_rtol_tensor": lambda x, rtol=None: linalg.pinv(
            x, rtol=rtol
        ),
        "linalg_matrix_rank.atol_rtol_float linalg_matrix_rank.atol_rtol_tensor": lambda x, rtol=None: (
            linalg.matrix_rank(x, rtol=rtol)
        ),
    }
)
