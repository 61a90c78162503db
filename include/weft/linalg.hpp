// The array API standard's linear algebra. Matrices lie in the last two axes, and the others broadcast.
//
// Nothing here waits for the device, so a matrix that is singular, or not positive definite where it must be,
// gives NaN or infinities and no error.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "weft/matmul.hpp"

namespace weft::linalg {

using weft::matmul;
using weft::matrix_transpose;
using weft::tensordot;
using weft::vecdot;

struct CholeskyOptions {
  bool upper = false;
};
/// The lower factor L of x = L L^H, or the upper one. It reads that triangle of `x`.
Tensor cholesky(const Tensor& x, const CholeskyOptions& options = {});

/// The solution of a x = b. `b` is one vector, or else matrices.
Tensor solve(const Tensor& a, const Tensor& b);

struct TriangularOptions {
  bool upper = false;
  bool unitriangular = false;  ///< the diagonal counts as ones
};
/// The same for a triangular `a`, whose other triangle is not read.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

Tensor inv(const Tensor& x);
Tensor det(const Tensor& x);

struct Slogdet {
  Tensor sign, logabsdet;
};
Slogdet slogdet(const Tensor& x);

struct QR {
  Tensor Q, R;
};
struct QROptions {
  std::string mode = "reduced";  ///< or "complete", for a square Q
};
QR qr(const Tensor& x, const QROptions& options = {});

struct Eigh {
  Tensor eigenvalues;   ///< ascending
  Tensor eigenvectors;  ///< in columns
};
/// Of a symmetric or Hermitian matrix, whose lower triangle is read.
Eigh eigh(const Tensor& x);
Tensor eigvalsh(const Tensor& x);

struct SVD {
  Tensor U, S, Vh;  ///< `S` descends
};
struct SVDOptions {
  bool full_matrices = true;
};
SVD svd(const Tensor& x, const SVDOptions& options = {});
Tensor svdvals(const Tensor& x);

struct RankOptions {
  /// Singular values up to this share of the largest count as zero. By default, eps times the longer side.
  std::optional<Operand> rtol;
};
Tensor pinv(const Tensor& x, const RankOptions& options = {});
Tensor matrix_rank(const Tensor& x, const RankOptions& options = {});

/// A negative power is one of the inverse.
Tensor matrix_power(const Tensor& x, int64_t n);

struct MatrixNormOptions {
  bool keepdims = false;
  std::variant<std::string, double> ord = "fro";  ///< or "nuc", or 1, 2 or infinity with either sign
};
Tensor matrix_norm(const Tensor& x, const MatrixNormOptions& options = {});

struct VectorNormOptions {
  Axes axis;
  bool keepdims = false;
  double ord = 2;
};
Tensor vector_norm(const Tensor& x, const VectorNormOptions& options = {});

/// Along an axis of size 3.
Tensor cross(const Tensor& a, const Tensor& b, const LastAxisOptions& options = {});
Tensor outer(const Tensor& a, const Tensor& b);

struct DiagonalOptions {
  int64_t offset = 0;  ///< positive is above the main diagonal
};
Tensor diagonal(const Tensor& x, const DiagonalOptions& options = {});

struct TraceOptions {
  int64_t offset = 0;
  std::optional<DType> dtype;  ///< as for `sum`
};
Tensor trace(const Tensor& x, const TraceOptions& options = {});

}  // namespace weft::linalg
