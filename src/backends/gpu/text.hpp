// Pieces of a kernel's text that stages and sweeps both need.
#pragma once

#include <bit>

#include "backends/gpu/writer.hpp"

namespace weft::gpu {

using Texts = std::vector<std::string>;

inline std::string all_of(const Texts& conditions) {
  std::string text;
  for (const std::string& condition : conditions) {
    if (!condition.empty()) text += (text.empty() ? "" : " && ") + condition;
  }
  return text;
}

/// A block of code that may be conditional.
class Guard {
 public:
  Guard(Writer& out, const Texts& conditions) : out_(out), condition_(all_of(conditions)) {
    if (!condition_.empty()) out.open("if ({})", condition_);
  }
  void close() const {
    if (!condition_.empty()) out_.close();
  }

 private:
  Writer& out_;
  std::string condition_;
};

/// The `count` values in the bits of `number` above the first `below`.
inline std::string field(const std::string& number, int below, int count) {
  if (count == 1) return "0";
  return fmt::format("({} >> {} & {})", number, std::countr_zero(static_cast<unsigned>(below)), count - 1);
}

}  // namespace weft::gpu
