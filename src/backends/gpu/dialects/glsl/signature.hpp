// What surrounds a kernel's statements in GLSL.
#pragma once

#include "backends/gpu/dialects/glsl/dialect.hpp"

namespace weft::gpu {

/// The type of reference through which so many bytes of an operand are loaded or stored.
std::string glsl_reference(const std::string& pointer, int64_t bytes, bool stores);

std::string glsl_kernel(const GlslOptions& options, const Kernel& kernel, const std::string& body);

}  // namespace weft::gpu
