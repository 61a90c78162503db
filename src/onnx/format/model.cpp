#include "onnx/format/model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace weft::onnx {
namespace {

// By their numbers, and spelled as weft's are.
constexpr auto element_names = std::to_array<std::string_view>({"undefined",
                                                                "float32",
                                                                "uint8",
                                                                "int8",
                                                                "uint16",
                                                                "int16",
                                                                "int32",
                                                                "int64",
                                                                "string",
                                                                "bool",
                                                                "float16",
                                                                "float64",
                                                                "uint32",
                                                                "uint64",
                                                                "complex (64 bits)",
                                                                "complex (128 bits)",
                                                                "bfloat16",
                                                                "float8e4m3fn",
                                                                "float8e4m3fnuz",
                                                                "float8e5m2",
                                                                "float8e5m2fnuz",
                                                                "uint4",
                                                                "int4",
                                                                "float4e2m1",
                                                                "float8e8m0",
                                                                "uint2",
                                                                "int2"});

}  // namespace

std::string type_name(int64_t code) {
  return code >= 0 && code < std::ssize(element_names) ? std::string(element_names[code])
                                                       : fmt::format("number {}", code);
}

std::optional<DType> dtype_of(int64_t code) {
  const auto found = std::ranges::find(detail::dtype_table, type_name(code), &detail::DTypeTraits::name);
  return found == detail::dtype_table.end() ? std::nullopt : std::optional(found->dtype);
}

std::optional<int64_t> code_of(DType dtype) {
  const auto found = std::ranges::find(element_names, weft::to_string(dtype));
  return found == element_names.end() ? std::nullopt : std::optional<int64_t>(found - element_names.begin());
}

std::string to_string(const Port& port) {
  const std::string_view type = port.dtype ? weft::to_string(*port.dtype) : "any";
  if (!port.shape) return fmt::format("{}(...)", type);
  Names sizes;
  for (const auto& [size, name] : *port.shape)
    sizes.push_back(size >= 0 ? std::to_string(size) : name.empty() ? "?" : name);
  return fmt::format("{}({}{})", type, fmt::join(sizes, ", "), sizes.size() == 1 ? "," : "");
}

}  // namespace weft::onnx
