// NumPy's indexing: x(i, slice(a, b), all, newaxis, ellipsis, positions, mask).
#pragma once

#include <optional>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "weft/axes.hpp"
#include "weft/reduction.hpp"
#include "weft/tensor.hpp"

namespace weft {

struct Slice {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
};

/// Python's start:stop:step. `{}` leaves an end open: `slice(1, {})`, `slice({}, {}, -1)`.
constexpr Slice slice(std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step = 1) {
  return {start, stop, step};
}

/// Adds an axis of size 1.
struct NewAxis {};
inline constexpr NewAxis newaxis{};

/// As many whole axes as the other indices leave.
struct Ellipsis {};
inline constexpr Ellipsis ellipsis{};

/// One entry of a subscript. A tensor holds integer positions, or is a bool mask (eager only).
class Index {
 public:
  using Value = std::variant<int64_t, Slice, NewAxis, Ellipsis, Tensor>;

  template <class T>
    requires(std::is_integral_v<T> && !std::is_same_v<T, bool>)
  Index(T position) : value_(static_cast<int64_t>(position)) {}
  Index(Slice range) : value_(range) {}
  Index(All /*marker*/) : value_(Slice{}) {}
  Index(NewAxis marker) : value_(marker) {}
  Index(Ellipsis marker) : value_(marker) {}
  Index(Tensor tensor) : value_(std::move(tensor)) {}
  Index(const Variable& variable) : value_(variable.value()) {}

  const Value& value() const { return value_; }

 private:
  Value value_;
};

/// `x(indices...)`, for a list that is built at run time.
Tensor subscript(const Tensor& x, const std::vector<Index>& indices);

/// What `x.at(indices...)` gives. Values broadcast to the shape of `x(indices...)`, and `x` keeps its type.
class IndexedUpdate {
 public:
  IndexedUpdate(Tensor x, std::vector<Index> indices) : x_(std::move(x)), indices_(std::move(indices)) {}

  /// A copy with those elements replaced. Of repeated positions, the last wins.
  [[nodiscard]] Tensor set(const Operand& values) const;
  /// A copy with `values` added to those elements. Repeated positions add up.
  [[nodiscard]] Tensor add(const Operand& values) const;
  /// A copy in which each of those elements is the largest of itself and its values. NaN wins, and of equal
  /// values the first takes the gradient.
  [[nodiscard]] Tensor max(const Operand& values) const;
  /// The same for the smallest.
  [[nodiscard]] Tensor min(const Operand& values) const;

 private:
  Tensor x_;
  std::vector<Index> indices_;
};

template <class... Indices>
Tensor Tensor::operator()(const Indices&... indices) const {
  return subscript(*this, {Index(indices)...});
}

template <class... Indices>
IndexedUpdate Tensor::at(const Indices&... indices) const {
  return IndexedUpdate(*this, {Index(indices)...});
}

/// Replaces an axis by those of `indices`. The axis is needed beyond one dimension.
Tensor take(const Tensor& x, const Tensor& indices, const OptionalAxisOptions& options = {});
/// Picks along an axis, with indices of the same rank, such as `argsort` gives. Other axes broadcast.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, const LastAxisOptions& options = {});

/// For each axis, the positions of the elements that are not zero. Eager only.
Tensors nonzero(const Tensor& x);

}  // namespace weft
