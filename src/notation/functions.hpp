// The elementwise functions of a formula. Each is the array function itself, traced on scalars, so the two
// agree in values, types and gradients.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/builder.hpp"
#include "weft/formula.hpp"
#include "weft/tensor.hpp"

namespace weft::notation {

/// An expression with what promotion needs to know about it.
struct Value {
  ir::Expr expr;
  DType dtype = float32;  // a half type is not rounded before it is stored
  bool weak = false;
  std::optional<Scalar> number;  // if it was made of numbers alone
};

Value number_value(ir::Builder& builder, Scalar number);

/// One of the caller's functions. Raises ValueError unless it is a formula of its arguments alone.
Value apply_own_function(const NamedFunctions::value_type& function, const std::vector<Value>& arguments);

/// Integers that must become floating take the type `real`. Raises TypeError or ValueError.
Value apply_function(std::string_view name, std::vector<Value> arguments, DType real);

}  // namespace weft::notation
