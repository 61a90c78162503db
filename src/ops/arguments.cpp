#include "ops/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.hpp"
#include "ir/composite.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

/// Gathers the types of operands: tensors decide the width, and numbers can only raise the kind.
class Promotion {
 public:
  void add(Scalar scalar) { literal_ = promote(literal_, scalar.dtype()); }
  void add(const Tensor& tensor) {
    if (tensor.state().weak) {
      literal_ = promote(literal_, tensor.dtype());
      has_weak_ = true;
    } else {
      strong_ = promote(strong_.value_or(bool_), tensor.dtype());
      has_array_ |= tensor.ndim() > 0;
    }
  }
  DType result() const {
    if (!strong_) return literal_;
    // A single integer or truth leaves a weak number what it is.
    if (has_weak_ && !has_array_ && !is_floating(*strong_)) return literal_;
    if (is_complex(literal_)) return complex_type(floating_type(*strong_));
    if (is_floating(literal_)) return floating_type(*strong_);
    return *strong_ == bool_ ? literal_ : *strong_;
  }

 private:
  std::optional<DType> strong_;
  DType literal_ = bool_;
  bool has_weak_ = false;
  bool has_array_ = false;
};

}  // namespace

int64_t normalize_axis(std::string_view function, int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) {
    fail<AxisError>("{}: axis {} is out of range for the shape {}.", function, axis, shape_text(shape));
  }
  return axis < 0 ? axis + rank : axis;
}

int64_t normalize_new_axis(std::string_view function, int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape) + 1;
  if (axis < -rank || axis >= rank) {
    fail<IndexError>("{}: a new axis of the shape {} must be from {} to {}, but it is {}.", function,
                     shape_text(shape), -rank, rank - 1, axis);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<int64_t> normalize_axes(std::string_view function, const Axes& axes, const Shape& shape) {
  std::vector<int64_t> result;
  if (!axes.list()) {
    result.resize(shape.size());
    std::iota(result.begin(), result.end(), 0);
    return result;
  }
  for (const int64_t given : *axes.list()) {
    const int64_t axis = normalize_axis(function, given, shape);
    if (std::ranges::count(result, axis) > 0) {
      fail<ShapeError>("{}: axis {} is repeated in {}.", function, axis, shape_text(*axes.list()));
    }
    result.push_back(axis);
  }
  return result;
}

int64_t required_axis(std::string_view function, std::optional<int64_t> axis, const Shape& shape) {
  if (!axis && shape.size() != 1) {
    fail<ShapeError>("{}: give an axis, since the shape {} is not a vector's.", function, shape_text(shape));
  }
  return normalize_axis(function, axis.value_or(0), shape);
}

Shape broadcast_shapes(std::string_view function, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  auto size = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*size != other && *size != 1 && other != 1) {
      fail<ShapeError>("{}: the shapes {} and {} do not broadcast: sizes {} and {} meet on one axis.",
                       function, shape_text(a), shape_text(b), *size, other);
    }
    if (*size == 1) *size = other;
    ++size;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(),
                                                [](int64_t a, int64_t b) { return a == b || a == 1; });
}

Shape around_axis(const Shape& shape, int64_t axis) {
  const std::span<const int64_t> sizes(shape);
  return {element_count(sizes.first(axis)), shape[axis], element_count(sizes.subspan(axis + 1))};
}

void check_shape(std::string_view function, const Shape& shape) {
  try {
    element_count(shape);
  } catch (const ShapeError& error) {
    fail<ShapeError>("{}: {}", function, error.what());
  }
}

void check_floating(std::string_view function, std::string_view argument, const Tensor& x) {
  if (is_complex(x.dtype()))
    fail<TypeError>("{}: {} must be real, but it is {}. Take abs(), real() or imag() first.", function,
                    argument, to_string(x.dtype()));
  if (is_floating(x.dtype())) return;
  fail<TypeError>("{}: {} must have a floating type, but it is {}. Convert it with astype.", function,
                  argument, to_string(x.dtype()));
}

void check_integer(std::string_view function, std::string_view argument, const Tensor& x) {
  if (is_integer(x.dtype())) return;
  fail<TypeError>("{}: {} must have an integer type, but it is {}. Convert it with astype.", function,
                  argument, to_string(x.dtype()));
}

DType common_type(std::span<const Operand* const> operands) {
  Promotion promotion;
  for (const Operand* operand : operands) {
    if (operand->is_scalar()) {
      promotion.add(operand->scalar());
    } else {
      promotion.add(operand->tensor());
    }
  }
  return promotion.result();
}

DType common_type(const Tensors& tensors) {
  Promotion promotion;
  for (const Tensor& tensor : tensors) promotion.add(tensor);
  return promotion.result();
}

bool holds(DType dtype, Scalar scalar) {
  if (!is_integer(dtype)) return true;
  const IntegerInfo info = iinfo(dtype);
  if (scalar.dtype() == uint64) return dtype == uint64;
  if (dtype == uint64) return scalar.real() > -1 && scalar.real() < 0x1p64;
  if (!is_floating(scalar.dtype())) return scalar.integer() >= info.min && scalar.integer() <= info.max;
  const double whole = std::trunc(scalar.real());
  return whole >= static_cast<double>(info.min) && whole < static_cast<double>(info.max) + 1;
}

Number scalar_value(std::string_view function, Scalar scalar, DType dtype) {
  const bool real = is_floating(scalar.dtype());
  if (is_complex(scalar.dtype()) && dtype == bool_)
    return integer_number(scalar.real() != 0 || scalar.imag() != 0 ? 1 : 0);
  if (is_complex(scalar.dtype()) && !is_complex(dtype)) refuse_real_type(scalar.dtype(), dtype);
  if (!holds(dtype, scalar)) {
    fail<ValueError>("{}: {} does not fit in {}. Use a wider type.", function,
                     real || scalar.dtype() == uint64 ? fmt::format("{}", scalar.real())
                                                      : std::to_string(scalar.integer()),
                     to_string(dtype));
  }
  return real ? convert(real_number(scalar.real()), float64, real_type(dtype))
              : convert(integer_number(scalar.integer()), scalar.dtype(), real_type(dtype));
}

ir::Expr scalar_constant(ir::Builder& builder, std::string_view function, Scalar scalar, DType dtype) {
  const ir::Expr value =
      builder.constant(scalar_value(function, scalar, compute_type(dtype)), compute_type(dtype));
  return is_complex(dtype) ? complex_of(real_part(value), builder.real(scalar.imag(), real_type(dtype)))
                           : value;
}

}  // namespace weft::detail
