// What the functions of linalg share.
#pragma once

#include <string_view>

#include "ir/calls.hpp"
#include "tensor/call.hpp"
#include "weft/linalg.hpp"
#include "weft/ops.hpp"

namespace weft::detail {

inline int64_t height_of(const Tensor& matrices) { return matrices.shape()[matrices.ndim() - 2]; }
inline int64_t width_of(const Tensor& matrices) { return matrices.shape().back(); }
/// The axes before the matrices, and then those.
Shape batch_and(const Tensor& matrices, const Shape& last);

void check_matrices(std::string_view function, const Tensor& x);
/// `x` in a type that it can be factorised in: integers take the default one, and half types float32.
Tensor as_matrices(std::string_view function, const Tensor& x);
Tensor as_square(std::string_view function, const Tensor& x);

inline Tensor adjoint(const Tensor& x) { return conj(matrix_transpose(x)); }
inline Tensor as_row(const Tensor& vectors) { return expand_dims(vectors, {-2}); }
inline Tensor as_column(const Tensor& vectors) { return expand_dims(vectors, {-1}); }
/// One number for each matrix, so that it broadcasts with them.
inline Tensor per_matrix(const Tensor& numbers) { return as_column(as_column(numbers)); }
/// The number of each row as a column, and that of each column as a row.
Tensor row_numbers(const Tensor& matrices);
Tensor column_numbers(const Tensor& matrices);
Tensor on_diagonal(const Tensor& matrices);
Tensor identities_like(const Tensor& matrices);

/// x[..., at, :] for the axis -2 and x[..., :, at] for -1, where `at` is in range and broadcasts with the
/// other axes. A scalar leaves that axis with size 1.
Tensor picked(const Tensor& x, int64_t axis, const Tensor& at);

/// The last carry, after a step for each int64 scalar from 0 up to `steps`, or back down.
Tensors stepped(int64_t steps, const Tensors& carry,
                const std::function<Tensors(const Tensors&, const Tensor&)>& step, bool reverse = false);

/// A function with a gradient that is stated by hand. One of several outputs may get no cotangent.
using MatrixRule =
    std::function<Tensors(const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents)>;
Tensors with_gradient(const char* name, std::vector<int64_t> settings, const Tensors& inputs,
                      const NamedFunction::Define& define, MatrixRule rule);

/// The calls that back ends have kernels for, on row-major matrices that are not empty. They have no
/// gradient.
Tensors factorised(ir::calls::Factorisation::Method method, const Tensor& x, bool gives_vectors = true);
Tensor substituted(ir::calls::TriangularSolve form, const Tensor& a, const Tensor& b);

/// Their definitions, which take a step for each column, with all the matrices at once.
Tensors cholesky_steps(const Tensor& a);
Tensors lu_steps(const Tensor& a);
Tensors qr_steps(const Tensor& a);
Tensor substitution_steps(ir::calls::TriangularSolve form, Tensor a, const Tensor& b);
Tensors eigh_sweeps(const Tensor& x, bool gives_vectors);
Tensors svd_sweeps(const Tensor& x, bool gives_vectors);
/// For each matrix, the size of its largest element, or 1 for zeros. Dividing by it keeps squares in range.
Tensor unit_of(const Tensor& matrices);

/// `substituted` with its gradient, for operands of one type whose batch axes are the same.
Tensor solved(ir::calls::TriangularSolve form, const Tensor& a, const Tensor& b);

}  // namespace weft::detail
