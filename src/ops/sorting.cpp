#include "weft/sorting.hpp"

#include <bit>

#include "core/check.hpp"
#include "ir/sort.hpp"
#include "ops/arguments.hpp"
#include "ops/gather.hpp"
#include "ops/sort_rows.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "tensor/context.hpp"
#include "weft/complex.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/indexing.hpp"
#include "weft/manipulation.hpp"
#include "weft/reduction.hpp"

namespace weft {
namespace {

using detail::TensorNest;
using ir::Expr;
using ir::Exprs;
using ir::Op;

Tensor sort_along(const Tensor& x, int64_t axis, ir::calls::Sort sort) {
  if (is_complex(x.dtype())) detail::check_floating("sort", "x", x);
  if (is_composite(x.dtype())) {
    // The kernels take a signed type with the same order.
    const auto flipped = [&](const Tensor& keys) { return x.dtype() == uint64 ? keys ^ INT64_MIN : keys; };
    const Tensor sorted = sort_along(flipped(astype(x, itemsize(x.dtype()) < 4 ? int32 : int64)), axis, sort);
    return sort.gives_values ? astype(flipped(sorted), x.dtype()) : sorted;
  }
  if (x.size() == 0 || x.shape()[axis] == 1) return sort.gives_values ? x : zeros_like(x, {.dtype = int64});
  const Tensor lines = moveaxis(x, axis, -1);
  return moveaxis(reshape(detail::sort_rows(reshape(lines, {-1, x.shape()[axis]}), sort), lines.shape()), -1,
                  axis);
}

Tensor in_order(const Tensor& x, int64_t axis, bool descending) {
  const Tensor order = sort_along(x, axis, {descending});
  TensorNest nest("sort");
  const Exprs indices = nest.loops(x.shape());
  Exprs subscripts = indices;
  subscripts[axis] = nest.at(order, indices);
  return nest.run(indices, nest.at(x, subscripts), detail::type_of(x));
}

/// A binary search with its steps written out: each one decides a bit of the answer.
Tensor count_preceding(const Tensor& sorted, const Tensor& values, bool right) {
  const int64_t n = sorted.size();
  TensorNest nest("searchsorted");
  const Exprs indices = nest.loops(values.shape());
  const Expr value = nest.at(values, indices);
  Expr count = nest.integer(0);
  for (auto step = std::bit_floor<uint64_t>(n); step > 0; step /= 2) {
    const Expr more = apply(Op::min, count + step, nest.integer(n));
    const Expr last = nest.at(sorted, {more - 1});
    count = select(right ? !ir::sorts_before(value, last) : ir::sorts_before(last, value), more, count);
  }
  return nest.run(indices, count, {int64, values.shape()});
}

/// These bring equal elements together. Complex ones go by their real parts, and then by the imaginary.
Tensor grouping_order(const Tensor& flat) {
  if (!is_complex(flat.dtype())) return argsort(flat);
  const Tensor order = argsort(imag(flat));
  return detail::gather_rows(order, argsort(detail::gather_rows(real(flat), order)));
}
Tensor grouped(const Tensor& x) {
  const Tensor flat = reshape(x, {x.size()});
  return is_complex(x.dtype()) ? detail::gather_rows(flat, grouping_order(flat)) : sort(flat);
}

/// The runs of equal elements in a sorted vector.
struct EqualRuns {
  EqualRuns(std::string_view function, const Tensor& sorted) : size(sorted.size()) {
    TensorNest nest(function);
    const Expr i = nest.loop(size);
    const Expr differs = nest.at(sorted, {i}) != nest.at(sorted, {i - 1}, {.padded = true});
    is_start = nest.run({i}, select(i == 0, nest.integer(1, bool_), differs), {bool_, {size}},
                        detail::placement_of(sorted));
    starts = detail::nonzero_positions(function, is_start)[0];
    values = starts.size() == size ? sorted : detail::gather_rows(sorted, starts);
  }

  Tensor counts() const {
    TensorNest nest("unique_counts");
    const Expr i = nest.loop(starts.size());
    const Expr end =
        select(i < starts.size() - 1, nest.at(starts, {i + 1}, {.padded = true}), nest.integer(size));
    return nest.run({i}, end - nest.at(starts, {i}), detail::type_of(starts));
  }

  /// For each element before the sort, the number of its run.
  Tensor numbers(const Tensor& order, const Shape& shape) const {
    const Tensor sorted = reshape(cumulative_sum(is_start) - 1, {size, 1});
    return reshape(detail::scatter_rows("unique_inverse", order, sorted, size), shape);
  }

  int64_t size;
  Tensor is_start, starts, values;
};

}  // namespace

Tensor detail::sort_rows(const Tensor& keys, ir::calls::Sort sort) {
  const auto define = [sort](const Tensors& inputs) {
    if (sort.gives_values) return Tensors{in_order(inputs[0], 1, sort.descending)};
    return replay(ir::argsort_graph(type_of(inputs[0]), sort.descending), inputs, placement_of(inputs[0]));
  };
  return call({sort, define}, {keys})[0];
}

Tensor argsort(const Tensor& x, const SortOptions& options) {
  return sort_along(x, detail::normalize_axis("argsort", options.axis, x.shape()), {options.descending});
}

Tensor sort(const Tensor& x, const SortOptions& options) {
  const int64_t axis = detail::normalize_axis("sort", options.axis, x.shape());
  // A gradient needs the order anyway.
  if (detail::is_differentiating()) return in_order(x, axis, options.descending);
  return sort_along(x, axis, {.descending = options.descending, .gives_values = true});
}

Tensor searchsorted(const Tensor& sorted, const Operand& values, const SearchOptions& options) {
  if (options.side != "left" && options.side != "right") {
    fail<ValueError>(R"(searchsorted: side must be "left" or "right", but it is "{}".)", options.side);
  }
  if (sorted.ndim() != 1) {
    fail<ShapeError>("searchsorted: searches a vector, but the shape is {}.", shape_text(sorted.shape()));
  }
  if (options.sorter && options.sorter->shape() != sorted.shape()) {
    fail<ShapeError>("searchsorted: sorter must have the vector's shape {}, but it has {}.",
                     shape_text(sorted.shape()), shape_text(options.sorter->shape()));
  }
  const DType dtype = result_type({sorted, values});
  const Tensor keys = astype(options.sorter ? take(sorted, *options.sorter) : sorted, dtype);
  const Tensor sought =
      values.is_scalar() ? full({}, values.scalar(), {.dtype = dtype}) : astype(values.tensor(), dtype);
  const bool right = options.side == "right";
  const auto define = [right](const Tensors& inputs) {
    return Tensors{count_preceding(inputs[0], inputs[1], right)};
  };
  return detail::call({"searchsorted", {right ? 1 : 0}, define}, {keys, sought})[0];
}

UniqueAll unique_all(const Tensor& x) {
  const Tensor flat = reshape(x, {x.size()}), order = grouping_order(flat);
  const EqualRuns runs("unique_all", detail::gather_rows(flat, order));
  return {runs.values, detail::gather_rows(order, runs.starts), runs.numbers(order, x.shape()),
          runs.counts()};
}

UniqueCounts unique_counts(const Tensor& x) {
  const EqualRuns runs("unique_counts", grouped(x));
  return {runs.values, runs.counts()};
}

UniqueInverse unique_inverse(const Tensor& x) {
  const Tensor flat = reshape(x, {x.size()}), order = grouping_order(flat);
  const EqualRuns runs("unique_inverse", detail::gather_rows(flat, order));
  return {runs.values, runs.numbers(order, x.shape())};
}

Tensor unique_values(const Tensor& x) { return EqualRuns("unique_values", grouped(x)).values; }

}  // namespace weft
