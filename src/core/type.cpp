#include "core/type.hpp"

#include <atomic>

#include "core/check.hpp"

namespace weft {
namespace {

std::atomic<DType> default_floating_type = float32;

}  // namespace

std::string_view to_string(DType dtype) { return detail::traits_of(dtype).name; }

DType default_dtype() { return default_floating_type.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  if (dtype != float32 && dtype != float64) {
    fail<TypeError>(
        "set_default_dtype: takes float32 or float64, not {}. For a half type, use precision() or convert "
        "the "
        "model with to().",
        to_string(dtype));
  }
  default_floating_type = dtype;
}

int64_t element_count(std::span<const int64_t> shape) {
  // Leaves room to multiply by an element's size.
  constexpr int64_t limit = int64_t{1} << 58;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail<ShapeError>("the shape {} has a negative size.", shape_text(shape));
    empty |= size == 0;
    if (size != 0 && (__builtin_mul_overflow(count, size, &count) || count > limit)) {
      fail<ShapeError>("the shape {} has more elements than can be addressed.", shape_text(shape));
    }
  }
  return empty ? 0 : count;
}

Shape row_major_strides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string text = "(";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += (axis > 0 ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

Type stored_type(Type type) {
  const DType stored = stored_type(type.dtype);
  if (itemsize(stored) < itemsize(type.dtype)) type.shape.push_back(2);
  return {stored, std::move(type.shape)};
}

std::string to_string(const Type& type) {
  return std::string(to_string(type.dtype)) + shape_text(type.shape);
}

}  // namespace weft
