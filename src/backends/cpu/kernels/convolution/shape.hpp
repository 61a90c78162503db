// A convolution or one of its gradients, and what runs one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace weft::cpu {

struct ConvolutionShape : ir::calls::Convolution {
  using Axis = ir::calls::Window;

  DType dtype;

  /// The product over the axes.
  int64_t all(int64_t Axis::* extent) const;
  int64_t weights() const { return groups * outputs * inputs * all(&Axis::taps); }
  double multiplications() const {
    return static_cast<double>(weights()) * static_cast<double>(batch * all(&Axis::count));
  }
};

/// Nothing for another operation.
std::optional<ConvolutionShape> shape_convolution(const ir::Operation& operation);

class Convolver {
 public:
  virtual ~Convolver() = default;
  /// On row-major arrays. The results do not depend on the number of threads.
  virtual void run(const std::byte* first, const std::byte* second, std::byte* result) const = 0;
  virtual std::string describe() const = 0;
};
using ConvolverPtr = std::unique_ptr<Convolver>;

/// Our own kernels: for the output or the input's gradient, and for the weight's gradient.
ConvolverPtr slide_weights(const ConvolutionShape& shape, int threads);
ConvolverPtr correlate(const ConvolutionShape& shape, int threads);

/// Adds `count` arrays in the type that sums are made in, and rounds the total to `dtype`.
void add_up(const std::byte* parts, int64_t count, int64_t length, DType dtype, std::byte* total,
            int threads);

}  // namespace weft::cpu
