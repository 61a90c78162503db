#include "backends/vulkan/metal.hpp"

#include <fmt/format.h>

#include <cctype>
#include <cstdlib>

namespace weft::vulkan {
namespace {

constexpr int metal_buffers = 31;

int64_t largest_after(const std::string& text, std::string_view mark) {
  int64_t largest = 0;
  for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at + 1))
    largest = std::max<int64_t>(largest, std::strtoll(&text[at + mark.size()], nullptr, 10));
  return largest;
}

bool has_word(const std::string& text, std::string_view word) {
  const auto is_in_name = [&](size_t at) {
    return at < text.size() && (std::isalpha(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (!is_in_name(at - 1) && !is_in_name(at + word.size())) return true;
  }
  return false;
}

}  // namespace

std::string broken_metal_limit(const std::string& msl) {
  if (!has_word(msl, "kernel")) return "it is no kernel";
  if (has_word(msl, "double")) return "it uses float64";
  for (const std::string_view type : {"atomic_ulong", "atomic_long", "atomic_float"}) {
    if (has_word(msl, type)) return fmt::format("it uses {}", type);
  }
  if (largest_after(msl, "[[buffer(") >= metal_buffers)
    return fmt::format("it binds more than {} buffers", metal_buffers);
  // SPIRV-Cross declares the one array in either way, depending on its version, and also passes it to
  // functions.
  const int64_t words = std::max(largest_after(msl, "threadgroup uint weft_shared["),
                                 largest_after(msl, "threadgroup spvUnsafeArray<uint, "));
  if (words == 0 && has_word(msl, "weft_shared")) return "its threadgroup memory has no known size";
  if (4 * words > metal_shared_bytes)
    return fmt::format("it takes {} bytes of threadgroup memory, of {}", 4 * words, metal_shared_bytes);
  return "";
}

}  // namespace weft::vulkan
