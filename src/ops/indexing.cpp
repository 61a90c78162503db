// Reading the elements that indices select.
#include "weft/indexing.hpp"

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/gather.hpp"
#include "ops/gathered.hpp"
#include "ops/selection.hpp"
#include "weft/creation.hpp"

namespace weft {
namespace {

Tensor selected(std::string_view function, const Tensor& x, const std::vector<Index>& indices) {
  const detail::Selection selection = detail::resolve_indices(function, x.shape(), indices);
  if (!selection.has_positions()) return detail::view(x, selection.shape, selection.axes);
  detail::TensorNest nest(function);
  const ir::Exprs domain = nest.loops(selection.shape);
  const ir::Expr element = nest.at(x, selection.subscripts(nest, domain));
  Tensor result = nest.run(domain, element, {x.dtype(), selection.shape});
  if (detail::is_traced(result)) {
    const ir::Node node = nest.finish(domain, {element}, {detail::type_of(result)});
    detail::note_gather(node.operation, nest.inputs_of(node), result);
  }
  return result;
}

}  // namespace

Tensor subscript(const Tensor& x, const std::vector<Index>& indices) { return selected("index", x, indices); }

Tensor take(const Tensor& x, const Tensor& indices, const OptionalAxisOptions& options) {
  detail::check_integer("take", "indices", indices);
  std::vector<Index> list(detail::required_axis("take", options.axis, x.shape()), Index(all));
  list.emplace_back(indices);
  return selected("take", x, list);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, const LastAxisOptions& options) {
  constexpr std::string_view function = "take_along_axis";
  detail::check_integer(function, "indices", indices);
  const int64_t axis = detail::normalize_axis(function, options.axis, x.shape());
  if (indices.ndim() != x.ndim()) {
    fail<ShapeError>("{}: x and indices need equally many axes, but their shapes are {} and {}.", function,
                     shape_text(x.shape()), shape_text(indices.shape()));
  }
  Shape shape = x.shape();
  shape[axis] = indices.shape()[axis];
  shape = detail::broadcast_shapes(function, shape, indices.shape());
  detail::check_can_pick(function, x.shape(), axis, shape);

  detail::TensorNest nest(function);
  const ir::Exprs domain = nest.loops(shape);
  ir::Exprs subscripts = detail::broadcast_subscripts(x.shape(), domain);
  const ir::Expr given = cast(nest.broadcast_at(indices, domain), int64);
  subscripts[axis] = ir::apply(ir::Op::check_index, given, nest.integer(x.shape()[axis]));
  return nest.run(domain, nest.at(x, subscripts), {x.dtype(), shape});
}

Tensors nonzero(const Tensor& x) {
  if (x.ndim() == 0) fail<ShapeError>("nonzero: x needs an axis, but its shape is ().");
  return detail::nonzero_positions("nonzero", astype(x, bool_));
}

}  // namespace weft
