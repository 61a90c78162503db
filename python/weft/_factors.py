"""The functions of `linalg` that give named tuples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from ._core import Tensor, linalg as _linalg

if TYPE_CHECKING:
    from ._types import TensorLike


class Eigh(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class Slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def eigh(x: TensorLike) -> Eigh:
    """The ascending eigenvalues of a symmetric or Hermitian matrix, and its eigenvectors in columns."""
    return Eigh(*_linalg.eigh(x))


def qr(x: TensorLike, *, mode: Literal["reduced", "complete"] = "reduced") -> QR:
    """Orthonormal columns Q and an upper triangular R, with x = Q @ R. A complete Q is square."""
    return QR(*_linalg.qr(x, mode))


def slogdet(x: TensorLike) -> Slogdet:
    """The determinant's sign, and the logarithm of its magnitude."""
    return Slogdet(*_linalg.slogdet(x))


def svd(x: TensorLike, *, full_matrices: bool = True) -> SVD:
    """U, the descending singular values, and Vh. With full_matrices, U and Vh are square."""
    return SVD(*_linalg.svd(x, full_matrices))
