// Metal's limits, which can be checked without a Mac.
#pragma once

#include <string>

#include "backends/gpu/dialects/glsl/dialect.hpp"

namespace weft::vulkan {

inline constexpr int metal_shared_bytes = 32 << 10;

/// An Apple GPU under MoltenVK.
inline constexpr gpu::GlslOptions apple_gpu{.shuffle_lanes = 32,
                                            .push_bytes = 1024,
                                            .shared_bytes = metal_shared_bytes,
                                            .keeps_specials = {true, false}};

/// The first limit that a kernel in Metal's language breaks; empty if there is none.
std::string broken_metal_limit(const std::string& msl);

}  // namespace weft::vulkan
