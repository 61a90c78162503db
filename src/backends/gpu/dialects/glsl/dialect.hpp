// Kernels in Vulkan's GLSL. Memory is reached by buffer device addresses, so a kernel binds no buffer.
//
// Its arguments are words of 8 bytes: the operands' addresses, then the scalars. The push constants are a
// PushHeader and then those words, or, if they do not all fit, the address of a table and as many as do.
#pragma once

#include <memory>

#include "backends/gpu/dialects/dialect.hpp"

namespace weft::gpu {

/// What the text has to know about a device.
struct GlslOptions {
  int shuffle_lanes = 1;
  int push_bytes = 128;
  int shared_bytes = 32 << 10;
  /// Otherwise the text also defines the functions that vulkan::with_soft_float64 calls.
  bool has_float64 = false;
  /// For float32 and float64: whether a kernel can ask to keep NaN, infinities and signed zeros, and
  /// denormals.
  std::array<bool, 2> keeps_specials{}, keeps_denormals{};
  bool unrolls = true;
  /// A rasteriser on the CPU. It divides exactly, and abandons long loops.
  bool is_software = false;
};

struct PushHeader {
  uint32_t first_block = 0;  // a large grid takes several dispatches
  uint32_t repeats = 1;
  uint64_t fault = 0;  // the address of an ir::IndexFault
};

/// The value of IndexFault::raised after a driver has abandoned a loop.
inline constexpr int64_t loop_abandoned = 2;

/// How many of a kernel's `words` are push constants. The others are in the table.
int pushed_words(const GlslOptions& options, int words);

std::unique_ptr<Dialect> make_glsl_dialect(const GlslOptions& options);

}  // namespace weft::gpu
