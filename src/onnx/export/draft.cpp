#include "onnx/export/draft.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/check.hpp"
#include "ops/arguments.hpp"

namespace weft::onnx {

Array Draft::declare(const Type& type, std::string name) {
  if (name.empty()) name = fmt::format("/{}", types.size());
  types[name] = type;
  return {std::move(name), type.dtype, type.shape};
}

Arrays Draft::add_several(std::string op, const Arrays& inputs, const std::vector<Type>& results,
                          Attributes attributes) {
  Node node{.op = std::move(op), .attributes = std::move(attributes)};
  for (const Array& input : inputs) node.inputs.push_back(input.name);
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  Arrays outputs;
  for (const Type& type : results) node.outputs.push_back(outputs.emplace_back(declare(type)).name);
  graph.nodes.push_back(std::move(node));
  return outputs;
}

Array Draft::add(std::string op, const Arrays& inputs, const Type& result, Attributes attributes) {
  return add_several(std::move(op), inputs, {result}, std::move(attributes))[0];
}

Array Draft::apply(std::string op, const Arrays& operands, std::optional<DType> dtype,
                   Attributes attributes) {
  Shape shape;
  for (const Array& operand : operands) shape = detail::broadcast_shapes("export", shape, operand.shape);
  return add(std::move(op), operands, {dtype.value_or(operands.back().dtype), shape}, std::move(attributes));
}

GraphPtr Draft::nested(const Arrays& inputs, const std::function<Arrays()>& build) {
  Graph outer = std::exchange(graph, {});
  for (const Array& input : inputs) graph.inputs.push_back({input.name, input.dtype});
  // A body's outputs must be its own values, and all different.
  for (const Array& output : build())
    graph.outputs.push_back({apply("Identity", {output}).name, output.dtype});
  return std::make_shared<Graph>(std::exchange(graph, std::move(outer)));
}

Array Draft::constant(const std::vector<Number>& numbers, const Type& type) {
  Ints bits;
  for (const Number number : numbers) bits.push_back(std::bit_cast<int64_t>(number));
  return add("Constant", {}, type, {{"numbers", bits}});
}

Array Draft::integers(const Ints& values) {
  return add("Constant", {}, {int64, {std::ssize(values)}}, {{"numbers", values}});
}

Array Draft::integer(int64_t value, DType dtype) {
  return constant({convert(integer_number(value), int64, dtype)}, {dtype, {}});
}

Array Draft::real(double value, DType dtype) {
  return constant({convert(real_number(value), float64, dtype)}, {dtype, {}});
}

Array Draft::full(double value, const Type& type) {
  // Runtimes expand few types.
  const DType dtype = compute_type(type.dtype);
  return cast(expand(real(value, dtype), type.shape), type.dtype);
}

Array Draft::range(int64_t count) {
  return add("Range", {integer(0), integer(count), integer(1)}, {int64, {count}});
}

Array Draft::reshape(const Array& x, const Shape& shape) {
  expect(!x.name.empty() && element_count(x.shape) == element_count(shape), "a reshape keeps its elements");
  if (x.shape == shape) return x;
  const auto earlier = unshaped_.find(x.name);
  Array source = earlier == unshaped_.end() ? x : earlier->second;
  if (source.shape == shape) return source;
  const Array sizes = integers(shape);
  last().note = shape_role;
  Array result = add("Reshape", {source, sizes}, {x.dtype, shape});
  if (element_count(shape) == 0) last().attributes["allowzero"] = int64_t{1};
  unshaped_[result.name] = source;
  return result;
}

Array Draft::transpose(const Array& x, const Ints& order) {
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape[axis]);
  return add("Transpose", {x}, {x.dtype, shape}, {{"perm", order}});
}

Array Draft::cast(const Array& x, DType dtype) {
  if (x.dtype == dtype || x.name.empty()) return x;
  const std::optional<int64_t> code = code_of(dtype);
  if (!code) fail<TypeError>("export: ONNX has no operators for the type {}.", weft::to_string(dtype));
  return apply("Cast", {x}, dtype, {{"to", *code}});
}

Array Draft::expand(const Array& x, const Shape& shape) {
  if (x.shape == shape) return x;
  if (element_count(x.shape) == element_count(shape)) return reshape(x, shape);
  // A size that the operand has need not be said, and so need not be worked out.
  Shape growth = shape;
  for (int64_t i = 1; i <= x.rank(); ++i) {
    if (x.shape.end()[-i] != 1) growth.end()[-i] = 1;
  }
  const Array wide = x.dtype == bfloat16 ? cast(x, float32) : x;
  return add("Expand", {wide, integers(growth)}, {wide.dtype, shape});
}

Array Draft::slice(const Array& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  if (start == 0 && step == 1 && count == x.shape[axis]) return x;
  // An open end, and a start at the last element, hold for any size.
  const int64_t size = x.shape[axis], past = start + count * step;
  const int64_t end = past >= size ? INT64_MAX : past < 0 ? INT64_MIN : past;
  Shape shape = x.shape;
  shape[axis] = count;
  Arrays inputs{x, integers({step < 0 && start == size - 1 ? -1 : start}), integers({end}), integers({axis})};
  if (step != 1) inputs.push_back(integers({step}));
  return add("Slice", inputs, {x.dtype, shape});
}

Array Draft::gather(const Array& x, int64_t axis, const Array& positions) {
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), positions.shape.begin(), positions.shape.end());
  return add("Gather", {x, positions}, {x.dtype, shape}, {{"axis", axis}});
}

Array Draft::concat(const Arrays& parts, int64_t axis) {
  Shape shape = parts[0].shape;
  for (size_t i = 1; i < parts.size(); ++i) shape[axis] += parts[i].shape[axis];
  return add("Concat", parts, {parts[0].dtype, shape}, {{"axis", axis}});
}

/// The axes stay an attribute until the graph is finished.
Array Draft::reduce(std::string op, const Array& x, const Ints& axes, bool keepdims) {
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool goes = std::ranges::count(axes, axis) > 0;
    if (!goes || keepdims) shape.push_back(goes ? 1 : x.shape[axis]);
  }
  return add(std::move(op), {x}, {x.dtype, shape}, {{"axes", axes}, {"keepdims", int64_t{keepdims}}});
}

/// Runtimes select among few types.
Array Draft::select(const Array& condition, const Array& a, const Array& b) {
  const DType dtype = is_floating(a.dtype) ? compute_type(a.dtype) : a.dtype == int32 ? int32 : int64;
  const Array chosen = apply("Where", {condition, cast(a, dtype), cast(b, dtype)});
  return is_floating(dtype) ? chosen : cast(chosen, a.dtype);
}

}  // namespace weft::onnx
