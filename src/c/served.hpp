// An open model, with a frozen call for each set of input shapes that it has met.
#pragma once

#include <array>
#include <atomic>
#include <list>
#include <mutex>

#include "weft/frozen.hpp"
#include "weft/onnx.hpp"
#include "weft/weft.h"

namespace weft::c {

struct Prepared {
  Frozen call;
  std::vector<weft_array> inputs, outputs;  // without data
};

class Served {
 public:
  Served(const std::string& path, Device device);

  /// Calls `use` with the call for these shapes, which it compiles if they are new.
  template <class Use>
  void with_call(const weft_array* given, const Use& use) {
    for (size_t i = 0, count = kept_count_.load(std::memory_order_acquire); i < count; ++i) {
      if (serves(*kept_[i], given)) return use(*kept_[i]);
    }
    use(*find_or_compile(given));
  }

  std::vector<OnnxPort> inputs, outputs;
  std::map<std::string, std::string> metadata;

 private:
  using Pointer = std::shared_ptr<const Prepared>;

  static bool serves(const Prepared& prepared, const weft_array* given);
  Pointer find_or_compile(const weft_array* given);
  Pointer compile(const weft_array* given) const;

  Device device_;
  detail::FlatFunction function_;

  // The first few are kept for good, and found without a lock. Of the others, the last used are kept.
  std::array<Pointer, 8> kept_;
  std::atomic<size_t> kept_count_ = 0;
  std::list<Pointer> recent_;
  std::mutex mutex_, compiling_;
};

inline bool same_form(const weft_array& a, const weft_array& b) {
  if (a.type != b.type || a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
  }
  return true;
}

inline bool Served::serves(const Prepared& prepared, const weft_array* given) {
  for (const weft_array& own : prepared.inputs) {
    if (!same_form(own, *given++)) return false;
  }
  return true;
}

/// Without data.
weft_array describe(const OnnxPort& port);
std::string to_string(const weft_array& array);

}  // namespace weft::c
