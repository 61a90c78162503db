// Functions that read an image at places other than its own pixels: sliding blocks, and grids of points.
#pragma once

#include <string>

#include "weft/nn/spatial.hpp"

namespace weft::nn {
namespace functional {

struct FoldOptions {
  Sizes dilation = 1;
  Sizes padding = 0;
  Sizes stride = 1;
};
/// The blocks of (N, C, H, W) as the columns of (N, C * kernel elements, blocks). N may be left out.
Tensor unfold(const Tensor& input, const Sizes& kernel_size, const FoldOptions& options = {});
/// The way back, in which blocks that overlap add up.
Tensor fold(const Tensor& input, const Sizes& output_size, const Sizes& kernel_size,
            const FoldOptions& options = {});

struct GridSampleOptions {
  std::string mode = "bilinear";       ///< or "nearest", or for images "bicubic"
  std::string padding_mode = "zeros";  ///< or "border" or "reflection"
  bool align_corners = false;          ///< whether -1 and 1 are the outer pixels' centres, not their edges
};
/// Interpolates (N, C, H, W) at the points (x, y) of a grid (N, H', W', 2), or (N, C, D, H, W) at the points
/// (x, y, z) of (N, D', H', W', 3). Each coordinate runs from -1 to 1.
Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});

}  // namespace functional

class Unfold : public detail::Layer<Unfold> {
 public:
  explicit Unfold(const Sizes& kernel_size, const functional::FoldOptions& options = {});
  Tensor operator()(const Tensor& input) const { return functional::unfold(input, kernel_size_, options_); }

 private:
  Sizes kernel_size_;
  functional::FoldOptions options_;
};

class Fold : public detail::Layer<Fold> {
 public:
  Fold(const Sizes& output_size, const Sizes& kernel_size, const functional::FoldOptions& options = {});
  Tensor operator()(const Tensor& input) const {
    return functional::fold(input, output_size_, kernel_size_, options_);
  }

 private:
  Sizes output_size_, kernel_size_;
  functional::FoldOptions options_;
};

}  // namespace weft::nn
