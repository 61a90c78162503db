// What differs between the languages in which kernels are printed: CUDA's C++ and GLSL.
//
// The rest of the text keeps to what the two have in common:
//
// - The types are bool, Byte, int, uint, Index, Natural, Long, ULong, float and double.
// - A cast is written `Long(x)`. Nothing narrows by itself, and a bool is no number.
// - `thread`, `block_number`, `repeats` and `fault_raised()` are the builtins, and a0, a1 and so on the
// scalars.
// - `least` and `both` are as in Arithmetic, and `as_float` and `as_double` read bits.
// - GLSL reserves some plain words, such as input, output, sample, filter, half, shared and active.
#pragma once

#include <array>
#include <span>
#include <string>

#include "backends/gpu/kernel/kernel.hpp"

namespace weft::gpu {

std::string_view type_name(Scalar type);
/// Of the type in which values are computed.
inline std::string_view value_type(DType dtype) { return type_name(scalar_of(dtype)); }

/// Each method gives the text of the expression or the statement of that name. Values that it gets need no
/// parentheses.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual std::string primitive(ir::Op op, DType from, DType to,
                                const std::array<std::string, 3>& arguments) const = 0;
  virtual std::string in_form(Expression::Form form, const std::string& x) const = 0;
  virtual std::string shuffle(DType dtype, const std::string& value, int distance) const = 0;
  /// What may initialise a variable of that type, given a value of any.
  virtual std::string converted(std::string_view type, const std::string& value) const = 0;
  /// A normal number, or zero.
  virtual std::string double_literal(double value) const = 0;
  /// What comes before the type of a variable that is Define::exact.
  virtual std::string_view exact() const = 0;

  virtual std::string pack_type(DType dtype, int width) const = 0;
  /// Initialises a pack of any type with zeros.
  virtual std::string empty_pack() const = 0;
  virtual std::string load(const Pointer& from, const std::string& address, int width) const = 0;
  virtual std::string store(const Pointer& to, const std::string& address, int width,
                            const std::string& pack) const = 0;
  virtual std::string atomic_add(const Pointer& to, const std::string& address,
                                 const std::string& pack) const = 0;
  virtual std::string unpack(DType dtype, int width, const std::string& pack, int element) const = 0;
  virtual std::string pack(DType dtype, std::span<const std::string> values) const = 0;
  virtual std::string allocate(const Pointer& pointer, const std::string& offset) const = 0;

  /// The head of a For.
  virtual std::string loop(std::string_view type, const std::string& name, const std::string& count,
                           int unroll) const = 0;
  /// The functions that are called. A barrier that the language has no use for has no name.
  virtual std::string_view barrier(Barrier scope) const = 0;
  virtual std::string_view message(Message::Kind kind) const = 0;
  /// `values` are its results and then its operands. Only a dialect for tensor cores has any.
  virtual std::string intrinsic(const Intrinsic& intrinsic, std::span<const std::string> values) const;

  /// The whole text of a kernel, with the definitions that `body` uses.
  virtual std::string kernel(const Kernel& kernel, const std::string& body) const = 0;
};

/// A definition that a kernel gets only if it mentions the name.
struct Helper {
  std::string_view name, definition;
};

/// The definitions that `body` needs. A helper must come after those that it uses.
std::string helpers_for(std::span<const Helper> helpers, const std::string& body);

}  // namespace weft::gpu
