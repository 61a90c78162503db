#include "io/orientation.hpp"

#include <cstdint>

namespace weft::io {
namespace {

// 0 past the end.
size_t exif_field(std::string_view bytes, size_t at, size_t size, bool big_endian) {
  if (at > bytes.size() || size > bytes.size() - at) return 0;
  size_t value = 0;
  for (size_t i = 0; i < size; ++i)
    value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : size - 1 - i)]);
  return value;
}

// Exif is a TIFF file, whose first directory lists entries of 12 bytes.
size_t orientation_code(std::string_view tiff) {
  constexpr size_t orientation_tag = 0x112, entry_bytes = 12;
  const bool big = tiff.starts_with("MM");
  const size_t directory = exif_field(tiff, 4, 4, big), entries = exif_field(tiff, directory, 2, big);
  for (size_t entry = 0; entry < entries; ++entry) {
    const size_t at = directory + 2 + entry * entry_bytes;
    if (exif_field(tiff, at, 2, big) == orientation_tag) return exif_field(tiff, at + 8, 2, big);
  }
  return 0;
}

}  // namespace

Orientation jpeg_orientation(std::string_view file) {
  constexpr size_t application_1 = 0xffe1, first_scan = 0xffda;
  constexpr std::string_view exif_start("Exif\0\0", 6);
  // After the file's mark, each segment has a mark and its length.
  for (size_t at = 2; at + 4 <= file.size(); at += 2 + exif_field(file, at + 2, 2, true)) {
    const size_t mark = exif_field(file, at, 2, true);
    if (mark < 0xff00 || mark == first_scan) break;
    const std::string_view content = file.substr(at + 4, exif_field(file, at + 2, 2, true));
    if (mark != application_1 || !content.starts_with(exif_start)) continue;
    const size_t code = orientation_code(content.substr(exif_start.size()));
    return {code == 2 || code == 3 || code == 6 || code == 7,
            code == 3 || code == 4 || code == 7 || code == 8, code >= 5 && code <= 8};
  }
  return {};
}

}  // namespace weft::io
