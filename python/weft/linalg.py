"""The array API standard's linear algebra. Matrices lie in the last two axes, and the others broadcast."""

from ._core.linalg import (
    cholesky,
    cross,
    det,
    diagonal,
    eigvalsh,
    inv,
    matrix_norm,
    matrix_power,
    matrix_rank,
    outer,
    pinv,
    solve,
    solve_triangular,
    svdvals,
    trace,
    vector_norm,
)
from ._core.ops import matmul, matrix_transpose, tensordot, vecdot
from ._factors import eigh, qr, slogdet, svd

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
