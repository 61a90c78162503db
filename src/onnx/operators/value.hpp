// A value of a running model. ONNX passes shapes and axes as tensors, so some must be known while tracing.
#pragma once

#include <functional>
#include <memory>

#include "weft/tensor.hpp"

namespace weft::onnx {

/// How to compute a traced value now, should its elements be asked for.
struct Recipe {
  std::function<Tensor()> compute;
  int depth = 0;
  /// It starts from an argument of a compiled function, which is then traced again for other values.
  bool uses_arguments = false;
  Tensor result;
};

struct Value {
  Tensor tensor;  // undefined for an input that is left out
  std::shared_ptr<Recipe> recipe;
  /// A constant of the file. A scalar one is used as a plain number, which the compiler can fold.
  bool is_literal = false;
  /// What Expand made it from. Positions that repeat along a row can then name the whole row.
  Tensor unexpanded;

  /// Whether the elements follow without the arguments of a compiled function.
  bool is_known() const;
  /// The tensor with its elements, or an undefined one if they are not known yet.
  Tensor elements() const;
};
using Values = std::vector<Value>;

}  // namespace weft::onnx
