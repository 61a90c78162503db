// GPUs as plain data, for which programs can be planned and written on any machine.
#pragma once

#include <string>

#include "backends/gpu/source.hpp"
#include "compiler/pipeline.hpp"

namespace weft::gpu {

class FixedTarget {
 public:
  /// "hopper", "ampere" or "apple". On the first, a stand-in for the libraries bids for large products and
  /// convolutions.
  explicit FixedTarget(std::string_view name);

  const Target& target() const { return target_; }
  compiler::Pipeline pipeline(const compiler::Numerics& numerics = {}) const;
  /// Of each fusion that no library takes.
  std::string source(const compiler::Program& program) const;

 private:
  Target target_;
  bool has_libraries_ = false, is_cuda_ = true;
};

}  // namespace weft::gpu
