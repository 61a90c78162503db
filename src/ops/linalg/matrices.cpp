#include "ops/linalg/matrices.hpp"

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "weft/loops.hpp"

namespace weft::detail {
namespace {

Tensor column_major(const Tensor& matrices) {
  const Tensor flipped = matrix_transpose(matrices);
  return reinterpreted(flipped, stored_type(type_of(flipped)));
}

Tensor row_major(const Tensor& stored, bool has_pairs) {
  if (!has_pairs) return matrix_transpose(stored);
  const Shape shape(stored.shape().begin(), stored.shape().end() - 1);
  return matrix_transpose(reinterpreted(stored, {complex_type(stored.dtype()), shape}));
}

Tensors by_steps(const ir::calls::Factorisation& kind, const Tensor& a) {
  using Method = ir::calls::Factorisation::Method;
  switch (kind.method) {
    case Method::cholesky: return cholesky_steps(a);
    case Method::lu: return lu_steps(a);
    case Method::qr: return qr_steps(a);
    case Method::eigh: return eigh_sweeps(a, kind.gives_vectors);
    default: return svd_sweeps(a, kind.gives_vectors);
  }
}

Tensor numbers_beside(const Tensor& matrices, int64_t count) {
  return moved(arange(count, {.device = matrices.device()}), placement_of(matrices));
}

}  // namespace

Shape batch_and(const Tensor& matrices, const Shape& last) {
  Shape shape(matrices.shape().begin(), matrices.shape().end() - 2);
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

void check_matrices(std::string_view function, const Tensor& x) {
  if (x.ndim() < 2)
    fail<ShapeError>("linalg::{}: takes a matrix or a stack of them, but the shape is {}.", function,
                     shape_text(x.shape()));
}

Tensor as_matrices(std::string_view function, const Tensor& x) {
  check_matrices(function, x);
  return converted(x, compute_type(floating_type(x.dtype())));
}

Tensor as_square(std::string_view function, const Tensor& x) {
  Tensor matrices = as_matrices(function, x);
  if (height_of(x) == width_of(x)) return matrices;
  fail<ShapeError>("linalg::{}: the matrices must be square, but the shape is {}.", function,
                   shape_text(x.shape()));
}

Tensor row_numbers(const Tensor& matrices) {
  return as_column(numbers_beside(matrices, height_of(matrices)));
}
Tensor column_numbers(const Tensor& matrices) { return as_row(numbers_beside(matrices, width_of(matrices))); }
Tensor on_diagonal(const Tensor& matrices) { return row_numbers(matrices) == column_numbers(matrices); }

Tensor identities_like(const Tensor& matrices) {
  return broadcast_to(astype(on_diagonal(matrices), matrices.dtype()), matrices.shape());
}

Tensor picked(const Tensor& x, int64_t axis, const Tensor& at) {
  axis += x.ndim();
  Shape shape = x.shape();
  shape[axis] = 1;
  shape = broadcast_shapes("linalg", shape, at.shape());
  TensorNest nest("linalg");
  const ir::Exprs domain = nest.loops(shape);
  ir::Exprs subscripts = broadcast_subscripts(x.shape(), domain);
  subscripts[axis] = nest.broadcast_at(at, domain);
  return nest.run(domain, nest.at(x, subscripts), {x.dtype(), shape});
}

Tensors stepped(int64_t steps, const Tensors& carry,
                const std::function<Tensors(const Tensors&, const Tensor&)>& step, bool reverse) {
  const auto body = [&](const Scanned& given) { return Scanned{step(given.carry, given.slices[0])}; };
  return scan(body, Scanned{carry, {numbers_beside(carry[0], steps)}}, {.reverse = reverse}).carry;
}

Tensors with_gradient(const char* name, std::vector<int64_t> settings, const Tensors& inputs,
                      const NamedFunction::Define& define, MatrixRule rule) {
  const auto vjp = [rule = std::move(rule)](const Tensors& given, const Tensors& outputs,
                                            const Tensors& cotangents, const std::vector<bool>& /*wanted*/) {
    Tensors gradients = rule(given, outputs, cotangents);
    gradients.resize(given.size());
    return gradients;
  };
  return call({name, std::move(settings), define, {.vjp = vjp, .skips_zeros = true, .stands_alone = true}},
              inputs);
}

Tensors factorised(ir::calls::Factorisation::Method method, const Tensor& x, bool gives_vectors) {
  const ir::calls::Factorisation kind{method, is_complex(x.dtype()), gives_vectors};
  const auto define = [&](const Tensors& inputs) {
    Tensors results = by_steps(kind, row_major(inputs[0], kind.is_complex));
    for (Tensor& result : results) result = result.ndim() == x.ndim() ? column_major(result) : result;
    return results;
  };
  Tensors results = call({kind, define}, {column_major(x)});
  for (Tensor& result : results)
    result = result.ndim() >= x.ndim() ? row_major(result, kind.is_complex) : result;
  return results;
}

Tensor substituted(ir::calls::TriangularSolve form, const Tensor& a, const Tensor& b) {
  form.is_complex = is_complex(a.dtype());
  const auto define = [&](const Tensors& inputs) {
    return Tensors{column_major(substitution_steps(form, row_major(inputs[0], form.is_complex),
                                                   row_major(inputs[1], form.is_complex)))};
  };
  return row_major(call({form, define}, {column_major(a), column_major(b)})[0], form.is_complex);
}

}  // namespace weft::detail
