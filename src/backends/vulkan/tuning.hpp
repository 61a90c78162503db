// Times a few tilings of a large kernel. The shared model of their costs was fitted to one maker's cards, so
// the candidates are its answers for GPUs that are wider, narrower or poorer in shared memory than this one.
#pragma once

#include "backends/vulkan/queue.hpp"

namespace weft::vulkan {

/// How a kernel's text is made.
struct Recipe {
  gpu::GlslOptions glsl;
  gpu::Target target;

  gpu::Source emit(const compiler::Fusion& kernel, bool eager) const {
    return gpu::emit(*gpu::make_glsl_dialect(glsl), kernel, target, {.sizes_as_arguments = eager});
  }
};

class Tuner {
 public:
  Tuner(Queue& queue, Pool& pool, Pipelines& pipelines) : queue_(queue), pool_(pool), pipelines_(pipelines) {}

  /// `planned` itself, unless the kernel is large and another is faster.
  Recipe best(const compiler::Fusion& kernel, const Recipe& planned, MathMode mode);

 private:
  double seconds(const compiler::Fusion& kernel, const LoadedKernel& loaded);

  Queue& queue_;
  Pool& pool_;
  Pipelines& pipelines_;
};

}  // namespace weft::vulkan
