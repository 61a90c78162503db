// Times a few tilings of a large kernel. The shared model of their costs was fitted to one maker's cards, so
// the candidates are its answers when it aims at fewer blocks, at more, or at none that use shared memory.
#pragma once

#include "backends/vulkan/queue.hpp"

namespace weft::vulkan {

/// How a kernel's text is made.
struct Recipe {
  gpu::GlslOptions glsl;
  gpu::Target target;
  gpu::KernelOptions options;

  gpu::Source generate(const compiler::Fusion& fusion) const {
    gpu::Target own = target;
    own.shuffle_lanes = glsl.shuffle_lanes;
    own.has_float64 = glsl.has_float64;
    return gpu::generate(fusion, own, options, *gpu::make_glsl_dialect(glsl));
  }
};

class Tuner {
 public:
  Tuner(Queue& queue, Pool& pool, Pipelines& pipelines) : queue_(queue), pool_(pool), pipelines_(pipelines) {}

  /// `planned` itself, unless the kernel is large and another is faster.
  Recipe best(const compiler::Fusion& fusion, const Recipe& planned, MathMode mode);

 private:
  double seconds(const compiler::Fusion& fusion, const LoadedKernel& loaded);

  Queue& queue_;
  Pool& pool_;
  Pipelines& pipelines_;
};

}  // namespace weft::vulkan
