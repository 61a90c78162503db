#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/cuda/driver/context.hpp"
#include "backends/cuda/driver/nvrtc.hpp"
#include "backends/gpu/source.hpp"

namespace weft::cuda {

/// A generated kernel, ready to launch.
struct LoadedKernel {
  cu::Kernel handle = nullptr;
  std::shared_ptr<const std::string> text;  // the kernel stays loaded while anyone holds this
  unsigned blocks = 1, threads = 1, shared_bytes = 0;
  std::vector<uint64_t> scalars;
  std::vector<gpu::TensorMap> maps;
  bool reversible = false;
};

/// The kernels that are loaded on a card, by their text. Those that no program uses stay until there are
/// many.
class KernelTable {
 public:
  KernelTable(const Context& context, SourceCompiler& compiler, size_t most_unused = 128)
      : context_(context), compiler_(compiler), most_unused_(most_unused) {}

  std::vector<LoadedKernel> load(std::span<const gpu::Source> sources);
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::shared_ptr<const std::string> text;
    cu::Module module = nullptr;
    cu::Kernel handle = nullptr;
    int allowed_shared_bytes = cu::default_shared_bytes;
  };

  void add_missing(std::span<const gpu::Source> sources);
  void drop_unused();

  const Context& context_;
  SourceCompiler& compiler_;
  size_t most_unused_;
  std::mutex mutex_;
  std::map<std::string_view, Entry> entries_;
};

}  // namespace weft::cuda
