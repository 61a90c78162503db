// Recognises what a file is, so that an error can name the format and the way forward.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::io {

/// Enough of a file's start to recognise it.
inline constexpr int64_t signature_bytes = 512;

struct Format {
  std::string_view name;  // with its article
  std::string_view advice;
  bool is_image = false;
};

/// The format that a file's first bytes announce. Null for text, for safetensors and for what is unknown.
const Format* recognise(std::string_view start);

/// A ValueError if the format is recognised. It says that the file is not the `wanted` thing.
void refuse_recognised(const std::string& path, std::string_view start, std::string_view wanted);

/// The first `signature_bytes` of a regular file, and nothing for any other.
std::string file_start(const std::string& path);

/// Whether the bytes begin as a safetensors file does.
bool starts_safetensors(std::string_view start);

/// A ValueError if the path's extension promises another format, unless safetensors are there already.
void check_safetensors_name(const std::string& path);

}  // namespace weft::io
