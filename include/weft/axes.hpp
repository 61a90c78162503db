#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "weft/dtype.hpp"

namespace weft {

/// One axis, a list of them, or by default all. A negative axis counts from the end.
class Axes {
 public:
  Axes() = default;
  Axes(int64_t axis) : list_(std::in_place, 1, axis) {}
  Axes(std::initializer_list<int64_t> axes) : list_(axes) {}
  Axes(std::vector<int64_t> axes) : list_(std::move(axes)) {}

  /// Nothing stands for every axis.
  const std::optional<std::vector<int64_t>>& list() const { return list_; }

 private:
  std::optional<std::vector<int64_t>> list_;
};

/// For functions that work along one axis, by default the first.
struct AxisOptions {
  int64_t axis = 0;
};

/// For functions that work along one axis, by default the last.
struct LastAxisOptions {
  int64_t axis = -1;
};

struct OptionalAxisOptions {
  std::optional<int64_t> axis;
};

struct AxesOptions {
  Axes axis;
};

struct ReduceOptions {
  Axes axis;
  bool keepdims = false;
};

struct SumOptions {
  Axes axis;
  /// By default the input's own if that is floating, or else int64.
  std::optional<DType> dtype;
  bool keepdims = false;
};

struct ArgOptions {
  std::optional<int64_t> axis;  ///< without one, a position among all the elements
  bool keepdims = false;
};

}  // namespace weft
