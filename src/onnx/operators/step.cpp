#include "onnx/operators/step.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/number.hpp"
#include "io/text.hpp"
#include "tensor/context.hpp"

namespace weft::onnx {

bool Value::is_known() const { return !detail::is_traced(tensor) || (recipe && !recipe->uses_arguments); }

Tensor Value::elements() const {
  if (!recipe) return detail::is_traced(tensor) ? Tensor() : tensor;
  if (!recipe->result.defined()) recipe->result = recipe->compute();
  return recipe->result;
}

const Value& Step::value(size_t input) const {
  if (!has(input)) fail<ValueError>("its input {} is missing.", input);
  return inputs_[input];
}

const Tensor& Step::ranked(size_t input, int64_t least, int64_t most) const {
  const Tensor& x = (*this)[input];
  if (x.ndim() >= least && x.ndim() <= most) return x;
  fail<ShapeError>("its input {} has the shape {}, but must have at {} {} axes.", input,
                   shape_text(x.shape()), x.ndim() < least ? "least" : "most",
                   x.ndim() < least ? least : most);
}

Tensors Step::all_inputs() const {
  Tensors tensors{(*this)[0]};
  for (size_t i = 1; i < size(); ++i) tensors.push_back((*this)[i]);
  return tensors;
}

Operand Step::operand(size_t input, size_t beside) const {
  const Tensor& x = (*this)[input];
  if (!is_number(input) || is_number(beside) || x.dtype() != (*this)[beside].dtype()) return x;
  if (is_floating(x.dtype())) return elements(input).item<double>();
  return x.dtype() == int64 || x.dtype() == int32 ? Operand(x.item<int64_t>()) : x;
}

Tensor Step::elements(size_t input) const {
  if (Tensor found = value(input).elements(); found.defined()) return found;
  fail<ValueError>(
      "its input {} decides a shape, but comes from data, which is unknown while a function is traced. Call "
      "the model outside compile, or pass that input as a constant.",
      input);
}

Tensor Step::data_at(size_t input) const {
  if (value(input).is_known()) return elements(input);
  fail<ValueError>(
      "the shape of its result depends on data, which is unknown while a function is traced. Call the model "
      "outside compile.");
}

std::string Step::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  auto text = attribute<std::string>(name, std::string(*choices.begin()));
  if (std::ranges::count(choices, text) > 0) return text;
  fail<ValueError>("{} is {}, but weft knows only {}.", name, io::quote(text),
                   fmt::join(choices.begin(), choices.end(), ", "));
}

int64_t Step::count(std::string_view name, std::optional<int64_t> otherwise) const {
  const int64_t found = integer(name, otherwise);
  if (found < 1 || found > INT32_MAX)
    fail<ValueError>("{} must be positive and below 2^31, not {}.", name, found);
  return found;
}

int64_t Step::axis(int64_t otherwise) const {
  return axis_among(integer("axis", otherwise), (*this)[0].ndim());
}

Ints Step::integers(std::string_view name, size_t input) const {
  return has(input) ? integers_at(input) : integers(name);
}

DType Step::dtype(std::string_view name, DType otherwise) const {
  const int64_t code = integer(name, 0);
  const std::optional<DType> found = dtype_of(code);
  if (!found && code != 0) fail<TypeError>("weft lacks the type {}.", type_name(code));
  return translated(found.value_or(otherwise));
}

void require(bool holds, std::string_view otherwise) {
  if (!holds) fail<ValueError>("{}", otherwise);
}

int64_t axis_among(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail<ShapeError>("there is no axis {} among {}.", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axes_among(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = axis_among(axis, rank);
  require(std::set(axes.begin(), axes.end()).size() == axes.size(), "it names an axis twice.");
  return axes;
}

Ints counting(int64_t from, int64_t to) {
  Ints numbers(std::max<int64_t>(to - from, 0));
  std::iota(numbers.begin(), numbers.end(), from);
  return numbers;
}

Tensor table(const Ints& values, const Shape& shape) {
  return detail::from_host(values.data(), {int64, shape}, {});
}

Tensor table(const Reals& values, const Shape& shape, DType dtype) {
  Tensor result = detail::allocate_tensor({dtype, shape}, {});
  convert_elements(values.data(), float64, result.state().buffer->data(), dtype, result.size());
  return result;
}

Tensor along(const Tensor& vector, int64_t axis, int64_t rank) {
  Shape shape(rank - axis, 1);
  shape.at(0) = vector.size();
  return reshape(vector, shape);
}

Tensor cut(const Tensor& x, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
           int64_t step) {
  std::vector<Index> indices(axis_among(axis, x.ndim()), all);
  indices.emplace_back(slice(start, stop, step));
  return subscript(x, indices);
}

Tensor wide(const Tensor& x) { return astype(x, compute_type(x.dtype())); }

const Operator* find_operator(std::string_view name) {
  static const auto known = [] {
    std::unordered_map<std::string_view, Operator> by_name;
    for (const auto group : {elementwise_operators, shape_operators, indexing_operators, reduction_operators,
                             product_operators, window_operators, normalization_operators,
                             attention_operators, recurrent_operators, resampling_operators}) {
      for (const Operator& each : group()) by_name.emplace(each.name, each);
    }
    return by_name;
  }();
  const auto found = known.find(name);
  return found == known.end() ? nullptr : &found->second;
}

}  // namespace weft::onnx
