// How a camera was held, which it notes in a JPEG instead of turning the pixels.
#pragma once

#include <string_view>

namespace weft::io {

/// From a place in the upright picture to one in the stored: mirror first, then swap.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool swaps = false;
};

/// From the file's Exif segment. Without one that can be read, the picture is upright as it is.
Orientation jpeg_orientation(std::string_view file);

}  // namespace weft::io
