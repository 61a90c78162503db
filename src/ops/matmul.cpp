#include "weft/matmul.hpp"

#include <algorithm>
#include <array>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/memo.hpp"
#include "tensor/autocast.hpp"
#include "tensor/narrowing.hpp"
#include "weft/complex.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"

namespace weft {
namespace {

using detail::InputNest;
using ir::Expr;
using ir::Exprs;

/// The subscripts of both operands, and the loops that they use.
struct Product {
  Shape shape;
  Exprs domain;
  Exprs summed;
  std::array<Exprs, 2> subscripts;

  /// Adds axes that both operands have, as far as broadcasting needs.
  void add_batches(InputNest& nest, std::string_view function, const std::array<Shape, 2>& batches) {
    shape = detail::broadcast_shapes(function, batches[0], batches[1]);
    domain = nest.loops(shape);
    for (const int side : {0, 1})
      subscripts[side].assign(domain.end() - std::ssize(batches[side]), domain.end());
  }
  /// Adds an axis of the result.
  Expr add_axis(InputNest& nest, int64_t size) {
    shape.push_back(size);
    return domain.emplace_back(nest.loop(size));
  }
};

/// `arrange` lays out the Product, which sums `terms` terms; `key` holds whatever it uses besides the shapes.
template <class Arrange>
Tensor sum_of_products(std::string_view function, const Tensor& a, const Tensor& b, int64_t terms,
                       detail::MemoKey& key, const Arrange& arrange) {
  // Real products are what the kernels are for.
  if (is_complex(a.dtype()) || is_complex(b.dtype())) {
    const detail::Autocast as_written(std::nullopt);
    const auto of = [&](const Tensor& left, const Tensor& right) {
      detail::MemoKey own = key;
      return sum_of_products(function, left, right, terms, own, arrange);
    };
    if (!is_complex(a.dtype())) return complex(of(a, real(b)), of(a, imag(b)));
    const Tensor x = real(a), y = imag(a), u = real(b);
    if (!is_complex(b.dtype())) return complex(of(x, u), of(y, u));
    const Tensor v = imag(b);
    return complex(of(x, u) - of(y, v), of(x, v) + of(y, u));
  }
  std::array operands{a, b};
  detail::narrow_batch(operands);
  for (Tensor& operand : operands) operand = detail::lowered(operand, terms);
  const bool is_twice = &a.state() == &b.state();
  return detail::memoised(function, operands, key.add(is_twice ? 1 : 0), [&](InputNest& nest) {
    const DType dtype = detail::common_type({operands[0], operands[1]});
    if (dtype == bool_)
      fail<TypeError>("{}: takes numbers, but was given bool. Convert with astype.", function);
    const Product product = arrange(nest);
    const Expr left = cast(nest.broadcast_at(0, product.subscripts[0]), compute_type(dtype));
    // As a square, v @ v keeps a norm's gradient at 0.
    const bool is_square = is_twice && std::ranges::equal(product.subscripts[0], product.subscripts[1], {},
                                                          &Expr::id, &Expr::id);
    const Expr right = cast(nest.broadcast_at(is_square ? 0 : 1, product.subscripts[1]), compute_type(dtype));
    return nest.store(product.domain, nest.reduce(ir::Op::add, product.summed, left * right),
                      {dtype, product.shape});
  });
}

void check_summed(std::string_view function, const Tensor& a, int64_t a_axis, const Tensor& b,
                  int64_t b_axis) {
  if (a.shape()[a_axis] == b.shape()[b_axis]) return;
  fail<ShapeError>(
      "{}: axis {} of the shape {} and axis {} of the shape {} are summed together, but have sizes {} and "
      "{}.",
      function, a_axis, shape_text(a.shape()), b_axis, shape_text(b.shape()), a.shape()[a_axis],
      b.shape()[b_axis]);
}

Shape batch_axes(const Tensor& x) {
  return {x.shape().begin(), x.shape().end() - std::min<int64_t>(x.ndim(), 2)};
}

std::array<std::vector<int64_t>, 2> contracted_axes(const Tensor& a, const Tensor& b,
                                                    const ContractedAxes& axes) {
  if (axes.count < 0 || axes.count > std::min(a.ndim(), b.ndim()) || axes.a.size() != axes.b.size()) {
    fail<ShapeError>("tensordot: the axes must name equally many of the shapes {} and {}.",
                     shape_text(a.shape()), shape_text(b.shape()));
  }
  std::array lists{detail::normalize_axes("tensordot", axes.a, a.shape()),
                   detail::normalize_axes("tensordot", axes.b, b.shape())};
  for (int64_t i = 0; i < axes.count; ++i) {
    lists[0].push_back(a.ndim() - axes.count + i);
    lists[1].push_back(i);
  }
  return lists;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  detail::MemoKey key{};
  return sum_of_products("matmul", a, b, a.ndim() > 0 ? a.shape().back() : 1, key, [&](InputNest& nest) {
    if (a.ndim() == 0 || b.ndim() == 0) {
      fail<ShapeError>("matmul: both sides need an axis, but the shapes are {} and {}. To scale, use *.",
                       shape_text(a.shape()), shape_text(b.shape()));
    }
    check_summed("matmul", a, a.ndim() - 1, b, std::max<int64_t>(b.ndim() - 2, 0));
    Product product;
    product.add_batches(nest, "matmul (batch axes)", {batch_axes(a), batch_axes(b)});
    if (a.ndim() > 1) product.subscripts[0].push_back(product.add_axis(nest, a.shape()[a.ndim() - 2]));
    product.summed = {nest.loop(a.shape().back())};
    for (Exprs& subscripts : product.subscripts) subscripts.push_back(product.summed[0]);
    if (b.ndim() > 1) product.subscripts[1].push_back(product.add_axis(nest, b.shape().back()));
    return product;
  });
}

Tensor matrix_transpose(const Tensor& x) {
  if (x.ndim() < 2) {
    fail<ShapeError>("matrix_transpose: x needs at least two axes, but its shape is {}.",
                     shape_text(x.shape()));
  }
  return moveaxis(x, -1, -2);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const TensordotOptions& options) {
  detail::MemoKey key{options.axes.count};
  const auto summed = contracted_axes(a, b, options.axes);
  int64_t terms = 1;
  for (const int64_t axis : summed[0]) terms *= a.shape()[axis];
  return sum_of_products(
      "tensordot", a, b, terms, key.add(options.axes.a).add(options.axes.b), [&](InputNest& nest) {
        const auto& [of_a, of_b] = summed;
        Product product{.subscripts = {Exprs(a.ndim()), Exprs(b.ndim())}};
        for (size_t i = 0; i < of_a.size(); ++i) {
          check_summed("tensordot", a, of_a[i], b, of_b[i]);
          product.summed.push_back(nest.loop(a.shape()[of_a[i]]));
          product.subscripts[0][of_a[i]] = product.subscripts[1][of_b[i]] = product.summed.back();
        }
        for (const int side : {0, 1}) {
          const Shape& shape = (side == 0 ? a : b).shape();
          for (size_t axis = 0; axis < shape.size(); ++axis) {
            if (product.subscripts[side][axis].empty())
              product.subscripts[side][axis] = product.add_axis(nest, shape[axis]);
          }
        }
        return product;
      });
}

Tensor vecdot(const Tensor& a, const Tensor& b, const LastAxisOptions& options) {
  detail::MemoKey key{options.axis};
  const int64_t terms = a.shape()[detail::normalize_axis("vecdot", options.axis, a.shape())];
  return sum_of_products("vecdot", conj(a), b, terms, key, [&](InputNest& nest) {
    std::array batches{a.shape(), b.shape()};
    std::array<int64_t, 2> axes{};
    for (const int side : {0, 1}) {
      axes[side] = detail::normalize_axis("vecdot", options.axis, batches[side]);
      batches[side].erase(batches[side].begin() + axes[side]);
    }
    check_summed("vecdot", a, axes[0], b, axes[1]);
    Product product;
    product.add_batches(nest, "vecdot (other axes)", batches);
    product.summed = {nest.loop(a.shape()[axes[0]])};
    for (const int side : {0, 1}) {
      product.subscripts[side].insert(product.subscripts[side].begin() + axes[side], product.summed[0]);
    }
    return product;
  });
}

}  // namespace weft
