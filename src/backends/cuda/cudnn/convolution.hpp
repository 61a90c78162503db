// ir::calls::Convolution, in cuDNN's terms.
#pragma once

#include "backends/cuda/cudnn/graph.hpp"

namespace weft::cuda::dnn {

/// Each call takes two of the image x, the weight w and the result y, and gives the third.
struct Direction {
  ir::calls::Convolution::Result result;
  std::array<int, 3> slots;  // of x, w and y
  Kind kind;
  std::array<Attribute, 3> arrays;
  Attribute settings, alpha, beta;
};

/// It has at least two spatial axes.
struct Convolution {
  const Direction* direction = nullptr;
  DType dtype = float32;
  std::array<ir::Layout, 3> layouts;  // of x, w and y
  std::vector<int64_t> strides, dilations, padding;

  double multiplications() const {
    const Shape& weight = layouts[1].shape;
    const int64_t depth = element_count(weight) / weight[0];
    return static_cast<double>(element_count(layouts[2].shape)) * static_cast<double>(depth);
  }
  bool has_channels_last() const;
  bool uses_tensor_cores(const compiler::Numerics& numerics) const {
    return is_half(dtype) || (dtype == float32 && numerics.tf32);
  }
};

/// Nothing unless the operation is one of the calls, and cuDNN can express it.
std::optional<Convolution> as_convolution(const ir::Operation& operation);

std::string to_string(const Convolution& convolution);

/// On the job's slots, as `direction` has them. With `y`, a forward one gives its sums to that.
void add_convolution(Graph& graph, const Convolution& convolution, const std::optional<Array>& y = {});

/// The order of the axes in memory.
std::vector<int> channels_last(size_t rank);
ir::Layout with_channels_last(const Shape& shape);

}  // namespace weft::cuda::dnn
