// Questions about element types, and conversion between them.
#include <cmath>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/memo.hpp"
#include "tensor/narrowing.hpp"
#include "weft/creation.hpp"

namespace weft {

Tensor astype(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype && !x.state().weak) return detail::with_chosen_type(x);
  const auto convert_each = [&](detail::InputNest& nest) {
    const ir::Exprs indices = nest.loops(x.shape());
    return nest.store(indices, nest.at(0, indices), {dtype, x.shape()});
  };
  detail::MemoKey key{static_cast<int64_t>(dtype)};
  return detail::with_chosen_type(detail::memoised("astype", {&x, 1}, key, convert_each, {.strong = true}));
}

DType result_type(DType a, DType b) { return promote(a, b); }

DType result_type(const std::vector<Operand>& operands) {
  if (operands.empty()) fail<ValueError>("result_type: give at least one operand.");
  std::vector<const Operand*> addresses;
  addresses.reserve(operands.size());
  for (const Operand& operand : operands) addresses.push_back(&operand);
  return detail::common_type(addresses);
}

bool can_cast(DType from, DType to) {
  return is_floating(from) == is_floating(to) && is_integer(from) == is_integer(to) &&
         promote(from, to) == to;
}

bool isdtype(DType dtype, std::string_view kind) {
  if (kind == "bool") return dtype == bool_;
  if (kind == "signed integer") return kind_of(dtype) == NumberKind::signed_integer;
  if (kind == "unsigned integer") return kind_of(dtype) == NumberKind::unsigned_integer;
  if (kind == "integral") return is_integer(dtype);
  if (kind == "real floating") return kind_of(dtype) == NumberKind::real;
  if (kind == "complex floating") return is_complex(dtype);
  if (kind == "numeric") return dtype != bool_;
  fail<ValueError>(
      "isdtype: \"{}\" is not a kind. Use \"bool\", \"signed integer\", \"unsigned integer\", \"integral\", "
      "\"real floating\", \"complex floating\" or \"numeric\".",
      kind);
}

FloatInfo finfo(DType dtype) {
  if (!is_floating(dtype))
    fail<TypeError>("finfo: {} is not a floating type. For integers, use iinfo.", to_string(dtype));
  dtype = real_type(dtype);
  const detail::DTypeTraits& traits = detail::traits_of(dtype);
  const double eps = std::ldexp(1.0, -traits.fraction_bits);
  const double largest = std::ldexp(2 - eps, traits.largest_exponent);
  return {8 * traits.bytes, eps, largest, -largest, std::ldexp(1.0, 1 - traits.largest_exponent), dtype};
}

IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype))
    fail<TypeError>("iinfo: {} is not an integer type. For floating types, use finfo.", to_string(dtype));
  const int bits = 8 * detail::traits_of(dtype).bytes;
  const bool is_signed = kind_of(dtype) == NumberKind::signed_integer;
  const auto largest = static_cast<int64_t>(~uint64_t{0} >> (64 - bits + (is_signed ? 1 : 0)));
  return {bits, largest, is_signed ? -largest - 1 : 0, dtype};
}

}  // namespace weft
