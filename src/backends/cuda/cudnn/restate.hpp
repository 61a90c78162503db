// Other ways to state a convolution whose channels are last, which are often faster.
#pragma once

#include "backends/cuda/cudnn/convolution.hpp"

namespace weft::cuda::dnn {

/// One tap and one group, skipping nothing, make a matrix product.
std::optional<Job> as_product(const Convolution& convolution, Job job);

/// Tensor cores want 32 channels or more, and an image has three. So the rows within one stride, and all the
/// columns under some neighbouring windows, become the channels of another convolution, whose taps only go
/// down the image. Those windows' results become its output channels, which leaves them where they belong.
std::optional<ir::Graph> with_taps_as_channels(const Convolution& convolution,
                                               const ir::Operation& operation);

}  // namespace weft::cuda::dnn
