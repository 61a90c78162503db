#include "weft/sorting.hpp"

#include <bit>

#include "core/check.hpp"
#include "ir/sort.hpp"
#include "ops/arguments.hpp"
#include "ops/gather.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/indexing.hpp"
#include "weft/manipulation.hpp"

namespace weft {
namespace {

using detail::TensorNest;
using ir::Expr;
using ir::Exprs;
using ir::Op;

Tensor sorting_order(std::string_view function, const Tensor& x, const SortOptions& options) {
  const int64_t axis = detail::normalize_axis(function, options.axis, x.shape());
  if (x.size() == 0 || x.shape()[axis] == 1) return zeros_like(x, {.dtype = int64});
  const auto define = [descending = options.descending](const Tensors& inputs) {
    const ir::Graph graph = ir::argsort_graph(detail::type_of(inputs[0]), descending);
    return detail::replay(graph, inputs, detail::placement_of(inputs[0]));
  };
  const Tensor lines = moveaxis(x, axis, -1);
  const Tensors order =
      detail::call({ir::calls::Sort{options.descending}, define}, {reshape(lines, {-1, x.shape()[axis]})});
  return moveaxis(reshape(order[0], lines.shape()), -1, axis);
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

UniqueAll distinct(std::string_view function, const Tensor& x) {
  const Tensor flat = reshape(x, {x.size()});
  const Tensor order = argsort(flat);
  const std::vector<int64_t> sources = detail::values_for_shape(function, order);
  const Tensor sorted = detail::gather_rows(flat, order);
  const std::vector<int64_t> differs = detail::values_for_shape(function, sorted != roll(sorted, 1));
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  std::vector<int64_t> inverse(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i == 0 || differs[i] != 0) {
      firsts.push_back(sources[i]);
      counts.push_back(0);
    }
    ++counts.back();
    inverse[sources[i]] = std::ssize(firsts) - 1;
  }
  const Shape shape{std::ssize(firsts)};
  const Tensor indices = detail::positions_like(x, firsts, shape);
  return {detail::gather_rows(flat, indices), indices, detail::positions_like(x, inverse, x.shape()),
          detail::positions_like(x, counts, shape)};
}

}  // namespace

Tensor argsort(const Tensor& x, const SortOptions& options) { return sorting_order("argsort", x, options); }

Tensor sort(const Tensor& x, const SortOptions& options) {
  const Tensor order = sorting_order("sort", x, options);
  TensorNest nest("sort");
  const Exprs indices = nest.loops(x.shape());
  Exprs subscripts = indices;
  subscripts[detail::normalize_axis("sort", options.axis, x.shape())] = nest.at(order, indices);
  return nest.run(indices, nest.at(x, subscripts), detail::type_of(x));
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

UniqueAll unique_all(const Tensor& x) { return distinct("unique_all", x); }

UniqueCounts unique_counts(const Tensor& x) {
  const UniqueAll found = distinct("unique_counts", x);
  return {found.values, found.counts};
}

UniqueInverse unique_inverse(const Tensor& x) {
  const UniqueAll found = distinct("unique_inverse", x);
  return {found.values, found.inverse_indices};
}

Tensor unique_values(const Tensor& x) { return distinct("unique_values", x).values; }

}  // namespace weft
