#include <algorithm>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/batch.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "tensor/trace.hpp"
#include "weft/loops.hpp"
#include "weft/manipulation.hpp"

namespace weft {

std::vector<MappedAxis> MappedAxes::spread(const char* option, const std::vector<size_t>& counts) const {
  if (list_.size() != 1 && list_.size() != counts.size()) {
    fail<ValueError>("vmap: {} lists {} axes for {} items. Give one axis for all, or one for each.", option,
                     list_.size(), counts.size());
  }
  std::vector<MappedAxis> axes;
  for (size_t i = 0; i < counts.size(); ++i)
    axes.insert(axes.end(), counts[i], list_[list_.size() == 1 ? 0 : i]);
  return axes;
}

namespace detail {
namespace {

Elements leading(const Mapped& inputs) {
  expect(inputs.axes.size() == inputs.tensors.size(), "vmap has an axis for each input");
  Elements elements;
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    const Tensor& tensor = inputs.tensors[i];
    if (inputs.axes[i] && tensor.ndim() == 0) {
      fail<ShapeError>("vmap: input {} is a scalar, so it has no axis to map over. Give it none in in_axes.",
                       i);
    }
    const int64_t axis = inputs.axes[i] ? normalize_axis("vmap", *inputs.axes[i], tensor.shape()) : 0;
    elements.push_back({axis == 0 ? tensor : moveaxis(tensor, axis, 0), inputs.axes[i].has_value()});
  }
  return elements;
}

int64_t common_size(const Elements& elements) {
  const auto first = std::ranges::find_if(elements, &Element::batched);
  if (first == elements.end())
    fail<ValueError>("vmap: there is no tensor to map over. Give one an axis in in_axes.");
  const int64_t size = first->tensor.shape()[0];
  for (size_t i = 0; i < elements.size(); ++i) {
    if (!elements[i].batched || elements[i].tensor.shape()[0] == size) continue;
    fail<ShapeError>("vmap: the mapped axes must have one size, but input {} has {} and input {} has {}.",
                     first - elements.begin(), size, i, elements[i].tensor.shape()[0]);
  }
  return size;
}

// Numbers the elements across this vmap and those around it.
Tensor lanes(int64_t size, Device device) {
  TensorNest nest("vmap");
  const ir::Expr element = nest.loop(size);
  const Tensor* outer = current_lane();
  return nest.run({element}, outer != nullptr ? nest.at(*outer, {}) * size + element : element,
                  {int64, {size}}, Placement{device});
}

bool reads(const ir::Graph& graph, ir::ValueId value) {
  return std::ranges::any_of(
      graph.nodes, [&](const ir::Node& node) { return std::ranges::count(node.inputs, value) > 0; });
}

Tensor arranged(const Element& result, size_t position, MappedAxis axis, int64_t size) {
  if (!axis) {
    if (!result.batched) return result.tensor;
    fail<ValueError>("vmap: result {} differs between the elements, so it needs an axis in out_axes.",
                     position);
  }
  const Tensor stacked = with_batch_axis(result, size);
  const int64_t place = normalize_axis("vmap", *axis, stacked.shape());
  return place == 0 ? stacked : moveaxis(stacked, 0, place);
}

}  // namespace

Tensors vmap(const std::function<Mapped(const Tensors&)>& function, const Mapped& inputs) {
  Elements elements = leading(inputs);
  const int64_t size = common_size(elements);
  const size_t count = elements.size();
  std::vector<TensorState> arguments = stand_ins_for(inputs.tensors);
  for (size_t i = 0; i < count; ++i) {
    const Shape& shape = elements[i].tensor.shape();
    if (elements[i].batched) arguments[i].type.shape.assign(shape.begin() + 1, shape.end());
  }
  arguments.push_back({{int64, {}}});

  std::vector<MappedAxis> out_axes;
  const Traced traced = trace_closure("vmap", arguments, [&](const Tensors& stand_ins) {
    Context::frames().back().trace->set_lane(stand_ins.back());
    Mapped results = function(part(stand_ins, 0, count));
    expect(results.axes.size() == results.tensors.size(), "vmap has an axis for each result");
    out_axes = std::move(results.axes);
    return results.tensors;
  });

  const Placement placement = placement_of(traced);
  const bool draws = reads(traced.graph, traced.graph.inputs[count]);
  elements.push_back({draws ? lanes(size, placement.device) : Tensor(), true});
  const RandomTurn turn = random_turn(traced.writes);
  for (const Tensor& shared : closed_inputs(traced, {})) elements.push_back({shared});
  const Elements results = replay_batched(traced.graph, elements, size, placement);

  Tensors outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    if (i >= out_axes.size() && results[i].batched) {
      fail<ValueError>(
          "vmap: the function assigns a Variable of shape {} a value that differs between the elements. "
          "Return "
          "the values and assign outside vmap, or put a module that keeps running statistics in eval mode.",
          shape_text(traced.writes[i - out_axes.size()].shape()));
    }
    outputs.push_back(i < out_axes.size() ? arranged(results[i], i, out_axes[i], size) : results[i].tensor);
  }
  outputs = deliver(traced, std::move(outputs));
  std::ranges::transform(outputs, outputs.begin(), strengthened);
  return outputs;
}

}  // namespace detail
}  // namespace weft
