// x.at(indices).set(values), and add, max and min.
#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/gather.hpp"
#include "ops/selection.hpp"
#include "ops/standard.hpp"
#include "ops/winners.hpp"
#include "tensor/call.hpp"
#include "tensor/narrowing.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"
#include "weft/sorting.hpp"

namespace weft {
namespace {

using detail::Selection;
using detail::TensorNest;
using detail::type_of;
using ir::Expr;
using ir::Exprs;
using ir::Op;

enum class Update : uint8_t { set, add, max, min };

Expr combined(Update update, Expr old, Expr value) {
  if (update == Update::set) return value;
  if (update == Update::add) return old + value;
  return select(detail::beats(update == Update::max, value, old), value, old);
}

/// Sums are made in the type that `x` is computed in, and rounded once.
Tensor as_values(std::string_view function, Update update, const Tensor& x, const Operand& values) {
  const DType given = values.is_scalar() ? values.scalar().dtype() : values.tensor().dtype();
  if (is_floating(given) && !is_floating(x.dtype())) {
    fail<TypeError>(
        "{}: floating values would lose their fractions in a tensor of {}. Convert one with astype.",
        function, to_string(x.dtype()));
  }
  if (update != Update::set && x.dtype() == bool_) {
    fail<TypeError>("{}: takes numbers, but the tensor is bool. Use set, or convert it with astype.",
                    function);
  }
  const DType dtype = update == Update::add ? compute_type(x.dtype()) : x.dtype();
  if (!values.is_scalar()) return detail::converted(values.tensor(), dtype);
  detail::scalar_value(function, values.scalar(), dtype);
  return full({}, values.scalar(), {.dtype = dtype});
}

/// Each element of `x` works out whether the slices reach it, and from where.
Tensor update_slices(std::string_view function, Update update, const Tensor& x, const Selection& selection,
                     const Tensor& values) {
  TensorNest nest(function);
  const Exprs domain = nest.loops(x.shape());
  Expr inside = nest.integer(1, bool_);
  Exprs origin(selection.shape.size(), nest.integer(0));
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    const auto [target, start, step] = selection.axes[axis];
    const Expr distance = step > 0 ? domain[axis] - start : start - domain[axis];
    if (target == detail::ViewAxis::fixed) {
      inside = inside & (distance == 0);
      continue;
    }
    const Expr stride = nest.integer(std::abs(step));
    origin[target] = std::abs(step) == 1 ? distance : apply(Op::floor_div, distance, stride);
    if (selection.shape[target] == x.shape()[axis]) continue;
    inside = inside & (distance >= 0) & (origin[target] < selection.shape[target]);
    if (std::abs(step) > 1) inside = inside & (apply(Op::mod, distance, stride) == 0);
  }
  const Expr value = nest.at(values, detail::broadcast_subscripts(values.shape(), origin), {.padded = true});
  const Expr old = nest.at(x, domain);
  return nest.run(domain, select(inside, combined(update, old, value), old), detail::type_of(x));
}

/// The selection as whole rows of `x`, seen as a matrix whose rows span the last axes that are taken whole.
struct Rows {
  Tensor numbers;
  int64_t height = 0;
  int64_t width = 1;
};

Rows selected_rows(std::string_view function, Selection selection) {
  Rows rows;
  while (std::ssize(selection.shape) > selection.positions_end &&
         selection.shape.back() == selection.source.back() &&
         selection.axes.back() == detail::ViewAxis{std::ssize(selection.shape) - 1}) {
    rows.width *= selection.shape.back();
    selection.shape.pop_back();
    selection.source.pop_back();
    selection.axes.pop_back();
  }
  rows.height = element_count(selection.source);
  TensorNest nest(function);
  const Exprs domain = nest.loops(selection.shape);
  const Expr number = detail::flat_position(nest, selection.subscripts(nest, domain), selection.source);
  rows.numbers = nest.run(domain, number, {int64, {element_count(selection.shape)}});
  return rows;
}

/// For each of some rows, the last update that names it, or -1.
Tensor last_updates(const Tensor& numbers, const Tensor& wanted) {
  const Tensor order = argsort(numbers);
  const Tensor sorted = detail::gather_rows(numbers, order);
  const Tensor ends = searchsorted(sorted, wanted, {.side = "right"});
  TensorNest nest("at.set");
  const Expr i = nest.loop(wanted.size());
  const Expr last = apply(Op::max, nest.at(ends, {i}) - 1, nest.integer(0));
  return nest.run({i}, select(nest.at(sorted, {last}) == nest.at(wanted, {i}), nest.at(order, {last}), -1),
                  type_of(ends));
}

Tensor set_rows(const Tensor& matrix, const Tensor& numbers, const Tensor& updates) {
  if (detail::StandardFunctions::are_marked()) {
    return detail::StandardFunctions::mark(
        {detail::StandardFunction::Kind::set_rows}, {matrix, numbers, updates},
        [](const Tensors& all) { return set_rows(all[0], all[1], all[2]); });
  }
  const auto define = [](const Tensors& inputs) {
    const Tensor last = last_updates(inputs[1], arange(inputs[0].shape()[0]));
    TensorNest nest("at.set");
    const Exprs i = nest.loops(inputs[0].shape());
    const Expr update = nest.at(last, {i[0]});
    const Expr value = nest.at(inputs[2], {apply(Op::max, update, nest.integer(0)), i[1]});
    return Tensors{nest.run(i, select(update >= 0, value, nest.at(inputs[0], i)), type_of(inputs[0]))};
  };
  // The derived gradient would go through the whole matrix.
  const auto vjp = [](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents,
                      const std::vector<bool>& /*wanted*/) {
    const Tensor &rows = inputs[1], &flow = cotangents[0];
    const Tensor places = reshape(arange(rows.size()), {-1, 1});
    // Where the rows are many, setting their numbers in a column takes less than a sort and a search.
    const int64_t height = flow.shape()[0];
    const bool is_dense = height >= ir::calls::UpdateRows::least_elements && height <= 16 * rows.size();
    const Tensor counts =
        places ==
        (is_dense ? detail::gather_rows(set_rows(zeros({height, 1}, {.dtype = int64}), rows, places), rows)
                  : reshape(last_updates(rows, rows), {-1, 1}));
    const Tensor of_updates = where(counts, detail::gather_rows(flow, rows), 0);
    return Tensors{set_rows(flow, rows, zeros_like(of_updates)), {}, of_updates};
  };
  if (matrix.size() < ir::calls::UpdateRows::least_elements) return define({matrix, numbers, updates})[0];
  return detail::call({ir::calls::UpdateRows{}, define, {vjp}}, {matrix, numbers, updates})[0];
}

/// Each element reads the update that won it, so the gradient is that of a gather.
Tensor keep_extremes(std::string_view function, Update update, const Tensor& x, const Rows& rows,
                     const Tensor& updates) {
  if (detail::StandardFunctions::are_marked() && is_floating(x.dtype())) {
    using Kind = detail::StandardFunction::Kind;
    const auto define = [&](const Tensors& all) {
      return keep_extremes(function, update, all[0], {all[1], rows.height, rows.width}, all[2]);
    };
    return reshape(detail::StandardFunctions::mark(
                       {update == Update::max ? Kind::max_rows : Kind::min_rows},
                       {reshape(x, {rows.height, rows.width}), rows.numbers, updates}, define),
                   x.shape());
  }
  const Tensor winners = detail::row_winners(update == Update::max, rows.numbers,
                                             astype(updates, compute_type(x.dtype())), rows.height);
  TensorNest nest(function);
  const Expr row = nest.loop(rows.height);
  const Expr column = nest.loop(rows.width);
  const Expr winner = nest.at(winners, {row, column});
  const Expr value = nest.at(updates, {apply(Op::max, winner, nest.integer(0)), column});
  const Expr old = nest.at(x, {row, column}, {.view = Shape{rows.height, rows.width}});
  return nest.run({row, column}, select(winner >= 0, combined(update, old, value), old), detail::type_of(x));
}

/// The mask, if it is the only index and so can be used as it is, also while tracing.
const Tensor* lone_mask(const Tensor& x, const std::vector<Index>& indices) {
  const Tensor* mask = indices.size() == 1 ? std::get_if<Tensor>(&indices[0].value()) : nullptr;
  return mask != nullptr && mask->dtype() == bool_ && mask->shape() == x.shape() ? mask : nullptr;
}

Tensor updated(std::string_view function, Update update, const Tensor& original,
               const std::vector<Index>& indices, const Operand& given) {
  Tensor x = detail::narrowed_beside(original, given.tensor());
  const Tensor values = as_values(function, update, x, given);
  if (const Tensor* mask = lone_mask(x, indices); mask != nullptr && values.ndim() == 0) {
    if (update == Update::set) return where(*mask, values, x);
    if (update == Update::add) return detail::converted(where(*mask, x + values, x), x.dtype());
    const Selection everything = detail::resolve_indices(function, x.shape(), {});
    return where(*mask, update_slices(function, update, x, everything, values), x);
  }
  const Selection selection = detail::resolve_indices(function, x.shape(), indices);
  if (!detail::broadcasts_to(values.shape(), selection.shape)) {
    fail<ShapeError>("{}: values of the shape {} do not broadcast to the selected shape {}.", function,
                     shape_text(values.shape()), shape_text(selection.shape));
  }
  if (element_count(selection.shape) == 0) return x;
  // A small part of a large tensor is worth updating in place.
  const bool is_sparse = !detail::StandardFunctions::are_marked() &&
                         x.size() >= ir::calls::UpdateRows::least_elements &&
                         element_count(selection.shape) <= x.size() / 256;
  if (!selection.has_positions() && !(is_sparse && detail::is_tracing() && update <= Update::add))
    return update_slices(function, update, x, selection, values);

  const Rows rows = selected_rows(function, selection);
  const Tensor updates = reshape(broadcast_to(values, selection.shape), {rows.numbers.size(), rows.width});
  if (update == Update::set)
    return reshape(set_rows(reshape(x, {rows.height, rows.width}), rows.numbers, updates), x.shape());
  if (update != Update::add) return keep_extremes(function, update, x, rows, updates);
  return detail::converted(
      x + reshape(detail::scatter_rows(function, rows.numbers, updates, rows.height), x.shape()), x.dtype());
}

}  // namespace

Tensor IndexedUpdate::set(const Operand& values) const {
  return updated("at.set", Update::set, x_, indices_, values);
}
Tensor IndexedUpdate::add(const Operand& values) const {
  return updated("at.add", Update::add, x_, indices_, values);
}
Tensor IndexedUpdate::max(const Operand& values) const {
  return updated("at.max", Update::max, x_, indices_, values);
}
Tensor IndexedUpdate::min(const Operand& values) const {
  return updated("at.min", Update::min, x_, indices_, values);
}

}  // namespace weft
