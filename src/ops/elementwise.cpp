#include "ops/elementwise.hpp"

#include <algorithm>
#include <array>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/memo.hpp"
#include "tensor/narrowing.hpp"

namespace weft::detail {
namespace {

using Operands = std::span<const Operand* const>;

constexpr size_t most_operands = 6;

DType own_type(const Operand& operand) {
  return operand.is_scalar() ? operand.scalar().dtype() : operand.tensor().dtype();
}

DType comparison_type(Operands operands, DType common) {
  if (is_floating(common)) return common;
  DType dtype = common == bool_ ? uint8 : common;
  for (const Operand* operand : operands) {
    if (operand->is_scalar() && !holds(dtype, operand->scalar()))
      dtype = promote(dtype, operand->scalar().dtype());
  }
  return dtype;
}

DType choice_type(std::string_view function, Operands operands) {
  const Operand& condition = *operands[0];
  if (own_type(condition) != bool_) {
    fail<TypeError>("{}: the condition must be bool, but it is {}. Compare it with 0.", function,
                    to_string(own_type(condition)));
  }
  // A condition that is an array ends weakness, and with it the float64 that stood for a literal.
  return common_type(operands);
}

DType operand_type(std::string_view function, Takes takes, Operands operands) {
  const DType common = common_type(operands);
  const auto require = [&](bool accepted, std::string_view wanted) {
    if (accepted) return common;
    fail<TypeError>("{}: takes {}, but was given {}. {}.", function, wanted, to_string(common),
                    is_complex(common) ? "Take abs(), real() or imag() first" : "Convert with astype");
  };
  switch (takes) {
    case Takes::numbers: return require(common != bool_, "numbers");
    case Takes::integers: return require(is_integer(common), "integers");
    case Takes::bits: return require(!is_floating(common), "integers or bool");
    case Takes::reals: return floating_type(require(!is_complex(common), "real numbers"));
    case Takes::floating: return floating_type(common);
    case Takes::truths: return bool_;
    case Takes::comparands: return comparison_type(operands, common);
    case Takes::choices: return choice_type(function, operands);
    default: return common;
  }
}

ir::Node build_nest(InputNest& nest, std::string_view function, Takes takes, ElementFormula formula,
                    Operands operands) {
  const DType dtype = operand_type(function, takes, operands);
  Shape shape;
  for (const Operand* operand : operands) {
    if (!operand->is_scalar()) shape = broadcast_shapes(function, shape, operand->tensor().shape());
  }
  const ir::Exprs indices = nest.loops(shape);
  ir::Exprs values;
  int input = 0;
  for (const Operand* operand : operands) {
    const DType seen = takes == Takes::choices && values.empty() ? bool_ : dtype;
    const ir::Expr value = operand->is_scalar() ? scalar_constant(nest, function, operand->scalar(), seen)
                                                : nest.broadcast_at(input++, indices);
    const bool rounded = takes == Takes::comparands && own_type(*operand) != seen;
    values.push_back(nest.cast(value, rounded ? seen : compute_type(seen)));
  }
  try {
    const ir::Expr result = formula(values.data());
    return nest.store(indices, result,
                      {result.dtype() == bool_ ? bool_ : of_kind(result.dtype(), dtype), shape});
  } catch (const TypeError& error) {
    fail<TypeError>("{}: {}", function, error.what());
  }
}

}  // namespace

Tensor apply_elementwise(std::string_view function, Takes takes, ElementFormula formula,
                         std::initializer_list<const Operand*> operands) {
  expect(operands.size() <= most_operands, "an elementwise function has at most six operands");
  MemoKey key{reinterpret_cast<intptr_t>(formula), static_cast<int64_t>(takes)};
  std::array<Tensor, most_operands> tensors;
  size_t count = 0;
  for (const Operand* operand : operands) {
    if (operand->is_scalar()) {
      key.add_scalar(operand->scalar());
    } else {
      key.add(-1);
      tensors[count++] = operand->tensor();
    }
  }
  narrow_batch({tensors.data(), count});
  return memoised(function, {tensors.data(), count}, key, [&](InputNest& nest) {
    std::vector<Operand> narrowed;
    narrowed.reserve(operands.size());
    std::vector<const Operand*> addresses;
    const Tensor* next = tensors.data();
    for (const Operand* operand : operands)
      addresses.push_back(&narrowed.emplace_back(operand->is_scalar() ? *operand : Operand(*next++)));
    return build_nest(nest, function, takes, formula, addresses);
  });
}

}  // namespace weft::detail
