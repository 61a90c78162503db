// Making tensors, and converting between element types. The default floating type is `default_dtype()`.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "weft/tensor.hpp"

namespace weft {

struct CreationOptions {
  std::optional<DType> dtype;
  /// Without one, the tensor starts on the default device and follows the other operand to its own.
  std::optional<Device> device;
};

namespace detail {

Tensor copy_elements(const void* data, size_t count, DType dtype, const Shape& shape,
                     const CreationOptions& options);

template <class T>
concept Contiguous = requires(const T& values) { std::span(values); };

}  // namespace detail

/// A copy of a span, vector or array, in row-major order. It keeps its element type unless told otherwise.
template <detail::Contiguous Values>
Tensor asarray(const Values& values, const Shape& shape, const CreationOptions& options = {}) {
  const std::span view(values);
  constexpr DType dtype = detail::dtype_of<typename decltype(view)::value_type>();
  return detail::copy_elements(view.data(), view.size(), dtype, shape, options);
}
template <detail::Contiguous Values>
Tensor asarray(const Values& values, const CreationOptions& options = {}) {
  return asarray(values, Shape{static_cast<int64_t>(std::span(values).size())}, options);
}

/// Literals: of the default floating type if any is floating, or else int64 or bool. With a `double` variable
/// or a complex number among them they stay plain numbers, which are held in full and are as wide as the
/// tensor that they meet.
Tensor asarray(Scalar value, const CreationOptions& options = {});
Tensor asarray(std::initializer_list<Scalar> values, const CreationOptions& options = {});
Tensor asarray(std::initializer_list<Scalar> values, const Shape& shape, const CreationOptions& options = {});
Tensor asarray(std::initializer_list<std::initializer_list<Scalar>> rows,
               const CreationOptions& options = {});

/// `x`, converted and moved as the options ask.
Tensor asarray(const Tensor& x, const CreationOptions& options = {});

/// Floating by default. A tensor never changes, so `empty` gives zeros too.
Tensor zeros(const Shape& shape, const CreationOptions& options = {});
Tensor ones(const Shape& shape, const CreationOptions& options = {});
Tensor empty(const Shape& shape, const CreationOptions& options = {});
/// By default of the literal's type.
Tensor full(const Shape& shape, Scalar fill_value, const CreationOptions& options = {});
/// Broadcasts a tensor, such as a loop's index.
Tensor full(const Shape& shape, const Tensor& fill_value, const CreationOptions& options = {});

/// With the shape of `x`, and by default its type and device.
Tensor zeros_like(const Tensor& x, const CreationOptions& options = {});
Tensor ones_like(const Tensor& x, const CreationOptions& options = {});
Tensor empty_like(const Tensor& x, const CreationOptions& options = {});
Tensor full_like(const Tensor& x, Scalar fill_value, const CreationOptions& options = {});
Tensor full_like(const Tensor& x, const Tensor& fill_value, const CreationOptions& options = {});

/// start, start + step, ... up to but without stop. int64 if all are integers, or else floating.
Tensor arange(Scalar stop, const CreationOptions& options = {});
Tensor arange(Scalar start, Scalar stop, const CreationOptions& options = {});
Tensor arange(Scalar start, Scalar stop, Scalar step, const CreationOptions& options = {});

struct LinspaceOptions {
  std::optional<DType> dtype;
  std::optional<Device> device;
  bool endpoint = true;
};
/// `num` evenly spaced values, floating by default.
Tensor linspace(double start, double stop, int64_t num, const LinspaceOptions& options = {});

struct EyeOptions {
  std::optional<int64_t> n_cols;
  int64_t k = 0;  ///< which diagonal; positive is above the main one
  std::optional<DType> dtype;
  std::optional<Device> device;
};
Tensor eye(int64_t n_rows, const EyeOptions& options = {});

struct TriangleOptions {
  int64_t k = 0;  ///< the last diagonal that is kept
};
/// Zeros above, or below, a diagonal of the last two axes.
Tensor tril(const Tensor& x, const TriangleOptions& options = {});
Tensor triu(const Tensor& x, const TriangleOptions& options = {});

struct MeshgridOptions {
  std::string indexing = "xy";  ///< or "ij"
};
/// Each vector, broadcast over the grid that they span.
Tensors meshgrid(const Tensors& arrays, const MeshgridOptions& options = {});

struct OneHotOptions {
  DType dtype = default_dtype();
};
/// Adds a last axis that is 1 at each label. A label outside [0, num_classes) is an error.
Tensor one_hot(const Tensor& labels, int64_t num_classes, const OneHotOptions& options = {});

/// Integers wrap; a float becomes an integer by truncating. A complex number cannot become a real one.
Tensor astype(const Tensor& x, DType dtype);

/// The type of a result that mixes these.
DType result_type(DType a, DType b);
DType result_type(const std::vector<Operand>& operands);
/// Whether `to` is of the same kind (bool, integer, or floating, which includes complex) and holds every
/// value of `from`.
bool can_cast(DType from, DType to);
/// `kind` is "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating"
/// or "numeric".
bool isdtype(DType dtype, std::string_view kind);

struct FloatInfo {
  int bits;
  double eps, max, min, smallest_normal;
  DType dtype;
};
/// For a complex type, that of its parts.
FloatInfo finfo(DType dtype);

struct IntegerInfo {
  int bits;
  int64_t max, min;  ///< for uint64, `max` has the bits of 2^64 - 1
  DType dtype;
};
IntegerInfo iinfo(DType dtype);

}  // namespace weft
