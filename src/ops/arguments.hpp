// Checks and conversions that array functions share. `function` is the user's call, for messages.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/builder.hpp"
#include "tensor/state.hpp"
#include "weft/axes.hpp"

namespace weft::detail {

/// An axis out of range. In Python it is a ValueError and an IndexError, as NumPy's is.
struct AxisError : ShapeError {
  using ShapeError::ShapeError;
};

/// The axis counted from 0; an error if `shape` has no such axis.
int64_t normalize_axis(std::string_view function, int64_t axis, const Shape& shape);
/// The same for a position in a result that has one more axis.
int64_t normalize_new_axis(std::string_view function, int64_t axis, const Shape& shape);
/// In the order given; an error if one is repeated.
std::vector<int64_t> normalize_axes(std::string_view function, const Axes& axes, const Shape& shape);
/// The axis of a function that lets only vectors leave it out.
int64_t required_axis(std::string_view function, std::optional<int64_t> axis, const Shape& shape);

/// The shape that both broadcast to.
Shape broadcast_shapes(std::string_view function, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// (the elements before `axis`, its size, the elements after it): a view for work along one axis.
Shape around_axis(const Shape& shape, int64_t axis);

void check_shape(std::string_view function, const Shape& shape);
/// It must be real, too.
void check_floating(std::string_view function, std::string_view argument, const Tensor& x);
void check_integer(std::string_view function, std::string_view argument, const Tensor& x);

/// The type that the operands are promoted to. Numbers and weak tensors bring a kind but no width.
DType common_type(std::span<const Operand* const> operands);
DType common_type(const Tensors& tensors);

/// The type that sums and products of this type have by default.
constexpr DType total_type(DType dtype) {
  if (is_floating(dtype)) return dtype;
  return kind_of(dtype) == NumberKind::unsigned_integer && dtype != uint8 ? uint64 : int64;
}
/// The type itself if it is floating, or else the default.
inline DType floating_type(DType dtype) { return is_floating(dtype) ? dtype : default_dtype(); }

/// Whether the number, less any fraction, is within the type's range. Only integer types have one.
bool holds(DType dtype, Scalar scalar);
/// The number as an element of that type, or as its real part; an error if the type cannot hold it.
Number scalar_value(std::string_view function, Scalar scalar, DType dtype);
/// The same as a constant, in the type's compute type. For a half type it is not rounded.
ir::Expr scalar_constant(ir::Builder& builder, std::string_view function, Scalar scalar, DType dtype);

}  // namespace weft::detail
