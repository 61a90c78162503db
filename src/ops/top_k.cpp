// The k greatest elements lie in the k chunks with the greatest maxima, so only those chunks are sorted.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/standard.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "weft/creation.hpp"
#include "weft/indexing.hpp"
#include "weft/manipulation.hpp"
#include "weft/reduction.hpp"
#include "weft/sorting.hpp"

namespace weft {
namespace {

using detail::TensorNest;
using ir::Expr;
using ir::Op;

Tensor first_in_order(const Tensor& rows, int64_t k) {
  return detail::narrow(argsort(rows, {.descending = true}), 1, 0, k);
}

/// The chosen chunks of each row and then its incomplete one, side by side.
class Candidates {
 public:
  Candidates(const Tensor& rows, int64_t k, int64_t chunk)
      : rows_(rows), k_(k), chunk_(chunk), whole_(rows.shape()[1] / chunk) {
    const Tensor chunks = reshape(detail::narrow(rows, 1, 0, whole_ * chunk), {-1, whole_, chunk});
    // In their own order, so that ties still go to the lower position.
    chosen_ = sort(first_in_order(max(chunks, {.axis = 2}), k));
  }

  Tensor values() const {
    const int64_t count = rows_.shape()[0], n = rows_.shape()[1], slots = k_ + (n % chunk_ == 0 ? 0 : 1);
    TensorNest nest("top_k");
    const Expr row = nest.loop(count), slot = nest.loop(slots), i = nest.loop(chunk_);
    const Expr place = start(nest, row, slot) + i;
    Expr value = nest.at(rows_, {row, place}, {.padded = slots > k_});
    if (slots > k_)
      value = select(place < n, value, nest.constant(ir::identity(Op::max, value.dtype()), value.dtype()));
    return nest.run({row, slot, i}, value, {rows_.dtype(), {count, slots * chunk_}});
  }

  /// From positions among the values to positions in the rows.
  Tensor sources(const Tensor& positions) const {
    TensorNest nest("top_k");
    const ir::Exprs i = nest.loops(positions.shape());
    const Expr place = nest.at(positions, i), size = nest.integer(chunk_);
    return nest.run(i, start(nest, i[0], apply(Op::floor_div, place, size)) + apply(Op::mod, place, size),
                    detail::type_of(positions));
  }

 private:
  Expr start(TensorNest& nest, Expr row, Expr slot) const {
    const Expr chosen = nest.at(chosen_, {row, apply(Op::min, slot, nest.integer(k_ - 1))});
    return select(slot < k_, chosen, nest.integer(whole_)) * chunk_;
  }

  Tensor rows_, chosen_;
  int64_t k_, chunk_, whole_;
};

Tensor leading_positions(const Tensor& rows, int64_t k) {
  constexpr int64_t least_chunk = 8;
  if (k == 1) return argmax(rows, {.axis = 1, .keepdims = true});
  // The two sorts are then about equally long.
  const int64_t for_each = rows.shape()[1] / k;
  const auto chunk = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(for_each))));
  if (chunk < least_chunk) return first_in_order(rows, k);
  const Candidates candidates(rows, k, chunk);
  return candidates.sources(first_in_order(candidates.values(), k));
}

}  // namespace

TopK top_k(const Tensor& x, int64_t k, const LastAxisOptions& options) {
  const int64_t axis = detail::normalize_axis("top_k", options.axis, x.shape());
  const int64_t n = x.shape()[axis];
  if (k < 0 || k > n) {
    fail<ValueError>("top_k: k must be from 0 to {}, the size of axis {} of the shape {}, but it is {}.", n,
                     axis, shape_text(x.shape()), k);
  }
  if (k == 0 || x.size() == 0) {
    const Tensor values = detail::narrow(x, axis, 0, k);
    return {values, zeros_like(values, {.dtype = int64})};
  }
  const auto define = [=](const Tensors& inputs) {
    const Tensor lines = moveaxis(inputs[0], axis, -1);
    Shape shape = lines.shape();
    shape.back() = k;
    return Tensors{moveaxis(reshape(leading_positions(reshape(lines, {-1, n}), k), shape), -1, axis)};
  };
  const auto find = [&](const Tensors& inputs) {
    return detail::call({"top_k", {k, axis}, define}, inputs)[0];
  };
  const Tensor positions =
      detail::StandardFunctions::are_marked()
          ? detail::StandardFunctions::mark({detail::StandardFunction::Kind::top_k, {axis}}, {x}, find)
          : find({x});
  return {take_along_axis(x, positions, {axis}), positions};
}

}  // namespace weft
