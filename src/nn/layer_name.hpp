// Tells the profiler and detect_nan which layer is running.
#pragma once

#include "weft/nn/module.hpp"

namespace weft::detail {

/// While it lives, operations are named after the module: by its path in the nearest enclosing module that
/// holds it, or else by its class. The root of a model has no name of its own.
class InLayer {
 public:
  explicit InLayer(const nn::Module& module);
  InLayer(const InLayer&) = delete;
  InLayer& operator=(const InLayer&) = delete;
  ~InLayer();

 private:
  std::optional<nn::Module> module_;  // empty if no name is wanted
  const InLayer* outer_ = nullptr;
  std::string path_, outer_name_;
};

}  // namespace weft::detail
