// An ONNX graph for one set of sizes, as it is being built.
//
// Every number that can follow a size is in a Constant node, whose attribute "numbers" has the bits of its
// elements. The drafts for several sizes then differ only there; see sizes.hpp.
#pragma once

#include <functional>
#include <unordered_map>

#include "core/number.hpp"
#include "core/type.hpp"
#include "onnx/format/model.hpp"

namespace weft::onnx {

/// A value of the graph. Its shape is the one that it has there, so a reshape waits until it is needed.
struct Array {
  std::string name;  // empty if it is left out
  DType dtype = float32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
};
using Arrays = std::vector<Array>;

/// Notes on a Constant.
inline constexpr std::string_view shape_role = "shape", divisor_role = "divisor";

class Draft {
 public:
  Array add(std::string op, const Arrays& inputs, const Type& result, Attributes attributes = {});
  Arrays add_several(std::string op, const Arrays& inputs, const std::vector<Type>& results,
                     Attributes attributes = {});
  /// With broadcasting. By default the result has the last operand's type.
  Array apply(std::string op, const Arrays& operands, std::optional<DType> dtype = {},
              Attributes attributes = {});
  /// A value that no node makes.
  Array declare(const Type& type, std::string name = "");
  /// Builds a graph within this one. `build` gives its outputs.
  GraphPtr nested(const Arrays& inputs, const std::function<Arrays()>& build);

  Array constant(const std::vector<Number>& numbers, const Type& type);
  Array integers(const Ints& values);
  Array integer(int64_t value, DType dtype = int64);
  Array real(double value, DType dtype);
  Array full(double value, const Type& type);
  Array range(int64_t count);

  /// These add nothing where nothing changes.
  Array reshape(const Array& x, const Shape& shape);
  Array transpose(const Array& x, const Ints& order);
  Array cast(const Array& x, DType dtype);
  Array expand(const Array& x, const Shape& shape);
  Array slice(const Array& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
  Array gather(const Array& x, int64_t axis, const Array& positions);
  Array concat(const Arrays& parts, int64_t axis);
  Array reduce(std::string op, const Array& x, const Ints& axes, bool keepdims);
  Array select(const Array& condition, const Array& a, const Array& b);

  /// The node that was added last.
  Node& last() { return graph.nodes.back(); }
  void need_opset(int64_t version) { opset = std::max(opset, version); }

  Graph graph;
  std::unordered_map<std::string, Type> types;
  int64_t opset = 18;

 private:
  std::unordered_map<std::string, Array> unshaped_;  // what each Reshape was given
};

/// Joins a product with its bias and the poolings of several axes, and drops what no output needs.
void tidy(Draft& draft);

}  // namespace weft::onnx
