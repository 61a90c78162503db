// PNG and JPEG files.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace weft::io {

inline constexpr int64_t max_image_bytes = int64_t{256} << 20;
inline constexpr int64_t max_image_pixels = 64'000'000;

struct ImageShape {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;  // grey, or 3 for red, green and blue
};

/// Decodes only the header.
ImageShape read_image_shape(const std::string& path);

/// Fills `pixels` with bytes (height, width, channels), stretching the image to that shape. What is
/// transparent is white.
void read_image(const std::string& path, const ImageShape& shape, std::span<std::byte> pixels);

}  // namespace weft::io
