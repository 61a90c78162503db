#pragma once

#include <string_view>

namespace weft::gpu {

/// The functions behind a cluster's barriers and messages. CUDA has clusters from Hopper on.
extern const std::string_view cuda_cluster_functions;

}  // namespace weft::gpu
