// Ranges that NVIDIA's profilers show above the kernels.
#pragma once

#include <string>

namespace weft::cuda {

/// Whether a tool that reads the ranges has started this process.
bool is_tool_attached();

/// Does nothing without such a tool, or without the toolkit's NVTX library.
class NvtxRange {
 public:
  explicit NvtxRange(const std::string& name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace weft::cuda
