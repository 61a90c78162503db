// One run of one node, and the table of operators.
#pragma once

#include <span>

#include "core/check.hpp"
#include "core/type.hpp"
#include "onnx/format/model.hpp"
#include "onnx/operators/value.hpp"
#include "weft/nn.hpp"
#include "weft/ops.hpp"

namespace weft::onnx {

/// What holds for a whole call of a model.
struct Context {
  int64_t opset = newest_opset;
  /// Once the module has been converted, the file's floating type stands for the new one.
  DType stored = float32, current = float32;

  DType translated(DType dtype) const { return dtype == stored ? current : dtype; }
};

/// Everything here comes from a file, so each accessor checks.
class Step {
 public:
  Step(const Node& node, const Values& inputs, const Context& context)
      : node(node), opset(context.opset), inputs_(inputs), context_(context) {}

  size_t size() const { return inputs_.size(); }
  bool has(size_t input) const { return input < size() && inputs_[input].tensor.defined(); }
  bool wants(size_t output) const { return output < node.outputs.size() && !node.outputs[output].empty(); }
  const Tensor& operator[](size_t input) const { return value(input).tensor; }
  /// Undefined if it is left out.
  Tensor optional(size_t input) const { return has(input) ? (*this)[input] : Tensor(); }
  /// With at least `least` axes, and at most `most`.
  const Tensor& ranked(size_t input, int64_t least, int64_t most = most_axes) const;
  Tensors all_inputs() const;
  /// The input as it was before any Expand.
  const Tensor& unexpanded(size_t input) const {
    return value(input).unexpanded.defined() ? value(input).unexpanded : (*this)[input];
  }
  bool is_number(size_t input) const { return value(input).is_literal && (*this)[input].ndim() == 0; }
  /// A plain number if it is a literal scalar, and the input `beside` gives it its type.
  Operand operand(size_t input, size_t beside) const;

  /// The elements of an input that decides a shape.
  Ints integers_at(size_t input) const { return elements(input).to_vector<int64_t>(); }
  Reals reals_at(size_t input) const { return elements(input).to_vector<double>(); }
  int64_t integer_at(size_t input) const { return elements(input).item<int64_t>(); }
  /// For an operator whose shape depends on all of the data.
  Tensor data_at(size_t input) const;

  bool has(std::string_view name) const { return node.attributes.contains(name); }
  template <class T>
  T attribute(std::string_view name, std::optional<T> otherwise = std::nullopt) const {
    const auto found = node.attributes.find(name);
    if (found == node.attributes.end() && otherwise) return *otherwise;
    const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) fail<ValueError>("the attribute {} is missing, or of the wrong kind.", name);
    return *value;
  }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const {
    return attribute(name, otherwise);
  }
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(std::string_view name, double otherwise) const { return attribute<double>(name, otherwise); }
  Ints integers(std::string_view name, Ints otherwise = {}) const { return attribute<Ints>(name, otherwise); }
  /// One of the choices, by default the first.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// From 1 to 2^31.
  int64_t count(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  /// The attribute "axis", counted from 0 among those of the first input.
  int64_t axis(int64_t otherwise) const;
  /// What older versions give as an attribute, and newer ones as an input. Empty with neither.
  Ints integers(std::string_view name, size_t input) const;
  DType dtype(std::string_view name, DType otherwise) const;
  DType translated(DType dtype) const { return context_.translated(dtype); }

  const Node& node;
  int64_t opset;

 private:
  const Value& value(size_t input) const;
  Tensor elements(size_t input) const;

  const Values& inputs_;
  const Context& context_;
};

void require(bool holds, std::string_view otherwise);
/// Counted from 0.
int64_t axis_among(int64_t axis, int64_t rank);
Ints axes_among(Ints axes, int64_t rank);
Ints counting(int64_t from, int64_t to);
/// Concrete even while tracing, and on the CPU.
Tensor table(const Ints& values, const Shape& shape);
Tensor table(const Reals& values, const Shape& shape, DType dtype);
/// A vector, seen along one axis of `rank`.
Tensor along(const Tensor& vector, int64_t axis, int64_t rank);
/// `x[..., start:stop:step]` on that axis.
Tensor cut(const Tensor& x, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
           int64_t step = 1);
/// In float32 if it is of a half type.
Tensor wide(const Tensor& x);

struct Operator {
  template <class Function>
  Operator(std::string_view name, std::string_view attributes, Function function, std::string_view fixed = "")
      : name(name), attributes(attributes), fixed(fixed) {
    if constexpr (std::is_same_v<std::invoke_result_t<Function, const Step&>, Tensor>) {
      single = function;
    } else {
      several = function;
    }
  }
  Tensors operator()(const Step& step) const {
    return single != nullptr ? Tensors{single(step)} : several(step);
  }

  std::string_view name;
  std::string_view attributes;  // all that it heeds, with spaces between. A node with another is refused
  std::string_view fixed;       // a digit for each input that is a setting or a statistic, and is not trained
  Tensor (*single)(const Step&) = nullptr;
  Tensors (*several)(const Step&) = nullptr;
};
using Operators = std::vector<Operator>;

/// Null for one that weft lacks, and for those that hold graphs.
const Operator* find_operator(std::string_view name);

Operators elementwise_operators();
Operators shape_operators();
Operators indexing_operators();
Operators reduction_operators();
Operators product_operators();
Operators window_operators();
Operators normalization_operators();
Operators attention_operators();
Operators recurrent_operators();
Operators resampling_operators();

}  // namespace weft::onnx
