// Turns a kernel's text into SPIR-V, and that into Metal's language.
#pragma once

#include <string>

namespace weft::vulkan {

/// Why GLSL cannot be compiled, with the remedy; empty if it can. Loads nothing.
std::string compiler_problem();
/// Changes whenever the SPIR-V of a text may.
std::string compiler_identity();

std::string spirv_of(const std::string& glsl);
std::string msl_of(const std::string& spirv);

}  // namespace weft::vulkan
