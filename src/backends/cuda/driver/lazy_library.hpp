#pragma once

#include <memory>
#include <mutex>

#include "backends/cuda/driver/context.hpp"
#include "backends/cuda/driver/search.hpp"
#include "core/log.hpp"

namespace weft::cuda {

/// A toolkit library that is sought and opened when it is first needed, as `Loaded(path)`.
template <class Loaded>
class LazyLibrary {
 public:
  LazyLibrary(const Context& context, ToolkitLibrary library)
      : context_(context), library_(std::move(library)) {}

  /// Null if no copy can be used.
  const Loaded* get() {
    std::call_once(sought_, [&] {
      const Context::Scope scope(context_);
      const Found found = find_library(library_, context_.card(), [&](const std::string& path, int major) {
        loaded_ = std::make_unique<Loaded>(path);
        return std::to_string(major);
      });
      if (!found.problem.empty()) write_log("{}", found.problem);
    });
    return loaded_.get();
  }

 private:
  const Context& context_;
  ToolkitLibrary library_;
  std::once_flag sought_;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace weft::cuda
