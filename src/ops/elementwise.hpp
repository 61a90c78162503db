// An elementwise function from a formula on expressions; its gradient is derived.
//
//   Tensor leaky_relu(const Tensor& x, double slope) {
//     return elementwise("leaky_relu", Takes::reals, [](Expr v, Expr s) { return select(v > 0, v, v * s); },
//                        x, slope);
//   }
#pragma once

#include <initializer_list>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ir/builder.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

/// Which operands a function accepts, and the type in which its formula sees them.
enum class Takes : uint8_t {
  anything,    // their common type
  numbers,     // the same, but not bool
  integers,    // only integers
  bits,        // integers and bool
  reals,       // integers and bool take the default floating type
  floating,    // the same, and complex numbers too
  truths,      // everything becomes bool
  comparands,  // numbers are rounded as the tensors' elements are, and need not fit an integer type
  choices,     // a bool condition, then anything
};

using ElementFormula = ir::Expr (*)(const ir::Expr* operands);

Tensor apply_elementwise(std::string_view function, Takes takes, ElementFormula formula,
                         std::initializer_list<const Operand*> operands);

/// Applies `formula` to at most six tensors, Variables or numbers, broadcast and promoted. The result has
/// their common type, unless the formula makes it bool, real or complex.
template <class Formula, class... Operands>
Tensor elementwise(std::string_view function, Takes takes, Formula /*formula*/, const Operands&... operands) {
  static_assert(std::is_empty_v<Formula>, "nests are remembered by formula: pass parameters as operands");
  const ElementFormula unpacked = [](const ir::Expr* values) {
    return [&]<size_t... I>(std::index_sequence<I...> /*positions*/) -> ir::Expr {
      return Formula{}(values[I]...);
    }(std::index_sequence_for<Operands...>{});
  };
  const auto address = [](const Operand& operand) { return &operand; };
  return apply_elementwise(function, takes, unpacked, {address(operands)...});
}

/// The formula that is one primitive.
template <ir::Op op>
inline constexpr auto primitive = [](auto... operands) { return ir::apply(op, operands...); };

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// For a floating expression.
inline ir::Expr is_infinite(ir::Expr x) { return ir::apply(ir::Op::abs, x) == infinity; }
/// For any expression.
inline ir::Expr is_nan(ir::Expr x) { return is_floating(x.dtype()) ? x != x : x.builder->integer(0, bool_); }

}  // namespace weft::detail
