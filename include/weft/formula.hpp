// Index notation: any operation written as a formula, with its gradient derived.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/tensor.hpp"

namespace weft {

/// Tensors, Variables and numbers, under the names that a formula uses: `{{"A", a}, {"gamma", 0.5}}`.
using NamedOperands = std::vector<std::pair<std::string, Operand>>;

/// Elementwise functions of your own, under the names that a formula uses. Each is traced into the formula,
/// so it may use nothing but its arguments and numbers.
using NamedFunctions = std::vector<std::pair<std::string, std::function<Tensor(const Tensors&)>>>;

/// A parsed formula. Copies share it, and it may be used from many threads at once.
class Formula {
 public:
  /// A mistake in the text is an error with a caret under the place.
  explicit Formula(std::string_view text);

  /// The value of the last statement.
  Tensor operator()(const NamedOperands& operands) const;
  Tensor operator()(const NamedOperands& operands, const NamedFunctions& functions) const;

  /// The inferred ranges, the gradients as formulas, and the plans. Text for reading, free to change.
  std::string explain(const NamedOperands& operands) const;
  std::string explain(const NamedOperands& operands, const NamedFunctions& functions) const;

  const std::string& text() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// `formula("C[i,j] := A[i,k] * B[k,j]", {{"A", a}, {"B", b}})`. An index that is not on the left is summed.
Tensor formula(std::string_view text, const NamedOperands& operands = {});
Tensor formula(std::string_view text, const NamedOperands& operands, const NamedFunctions& functions);

/// NumPy's einsum, with ellipses and repeated indices. Operands are contracted in the cheapest order.
Tensor einsum(std::string_view subscripts, const Tensors& operands);

template <class... More>
Tensor einsum(std::string_view subscripts, const Tensor& first, const More&... more) {
  return einsum(subscripts, Tensors{first, more...});
}

}  // namespace weft
