#include "io/image.hpp"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/formats.hpp"
#include "io/orientation.hpp"

namespace weft::io {
namespace {

constexpr std::string_view png_start = "\x89PNG", jpeg_start = "\xff\xd8\xff";

struct Picture {
  ImageShape shape;  // when it is upright
  Orientation orientation;
  std::vector<uint8_t> pixels;  // as they are stored; empty if only the header was read

  const uint8_t* at(int64_t y, int64_t x) const {
    if (orientation.mirrors_y) y = shape.height - 1 - y;
    if (orientation.mirrors_x) x = shape.width - 1 - x;
    return &pixels[(orientation.swaps ? x * shape.height + y : y * shape.width + x) * shape.channels];
  }
};

[[noreturn]] void broken_image(const std::string& path, std::string_view cause) {
  damaged(path, fmt::format("the image is truncated or damaged ({}). Replace or remove it.", cause));
}

void check_pixels(const std::string& path, const ImageShape& shape) {
  if (shape.height < 1 || shape.width < 1) broken_image(path, "it has no pixels");
  if (shape.height * shape.width > max_image_pixels) {
    damaged(path, fmt::format("the image has {} by {} pixels, and the limit is {}. Scale it down.",
                              shape.width, shape.height, max_image_pixels));
  }
}

Picture decode_png(const std::string& path, std::string_view bytes, bool with_pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_imagep)> owner(&image, png_image_free);
  if (png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) == 0)
    broken_image(path, image.message);
  const bool coloured = (image.format & PNG_FORMAT_FLAG_COLOR) != 0;
  Picture picture{{image.height, image.width, coloured ? 3 : 1}};
  check_pixels(path, picture.shape);
  if (!with_pixels) return picture;
  image.format = coloured ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // 16 bits are scaled to 8, not taken for linear light
  picture.pixels.resize(picture.shape.height * picture.shape.width * picture.shape.channels);
  const png_color white{255, 255, 255};
  if (png_image_finish_read(&image, &white, picture.pixels.data(), 0, nullptr) == 0)
    broken_image(path, image.message);
  return picture;
}

// Adobe's programs, which write these files, store each ink inverted.
void inks_to_colours(Picture& picture) {
  std::vector<uint8_t>& pixels = picture.pixels;
  for (size_t pixel = 0; pixel < pixels.size() / 4; ++pixel) {
    const int black = pixels[4 * pixel + 3];
    for (size_t ink = 0; ink < 3; ++ink)
      pixels[3 * pixel + ink] = (pixels[4 * pixel + ink] * black + 127) / 255;
  }
  pixels.resize(pixels.size() / 4 * 3);
}

Picture decode_jpeg(const std::string& path, std::string_view bytes, bool with_pixels) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) fail<MemoryError>("{}: there is no memory left to decode it.", path);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Cameras leave harmless flaws, which are warnings. So is a missing end, which would come out grey.
    const std::string_view cause = tjGetErrorStr2(decoder.get());
    if (tjGetErrorCode(decoder.get()) != TJERR_WARNING ||
        cause.find("remature end") != std::string_view::npos)
      broken_image(path, cause);
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  int width = 0, height = 0, sampling = 0, colours = 0;
  check(tjDecompressHeader3(decoder.get(), data, bytes.size(), &width, &height, &sampling, &colours));
  Picture picture{{height, width, colours == TJCS_GRAY ? 1 : 3}, jpeg_orientation(bytes)};
  if (picture.orientation.swaps) std::swap(picture.shape.height, picture.shape.width);
  check_pixels(path, picture.shape);
  if (!with_pixels) return picture;
  const bool inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const int format = inks ? TJPF_CMYK : colours == TJCS_GRAY ? TJPF_GRAY : TJPF_RGB;
  picture.pixels.resize(int64_t{height} * width * tjPixelSize[format]);
  check(tjDecompress2(decoder.get(), data, bytes.size(), picture.pixels.data(), width, 0, height, format,
                      TJFLAG_LIMITSCANS));
  if (inks) inks_to_colours(picture);
  return picture;
}

Picture decode_image(const std::string& path, bool with_pixels) {
  const std::string bytes = InputFile(path).read_all(max_image_bytes);
  if (bytes.starts_with(png_start)) return decode_png(path, bytes, with_pixels);
  if (bytes.starts_with(jpeg_start)) return decode_jpeg(path, bytes, with_pixels);
  refuse_recognised(path, bytes, "a PNG or JPEG image");
  broken_image(path, "it is neither a PNG nor a JPEG");
}

// Calls `visit(source, share)` for the source pixels that pixel `at` of `count` covers. The shares add up
// to 1.
template <class Visit>
void for_each_covered(int64_t at, int64_t count, int64_t sources, const Visit& visit) {
  const int64_t start = at * sources, end = start + sources;  // in units of 1 / count
  for (int64_t source = start / count; source * count < end; ++source) {
    const int64_t overlap = std::min(end, (source + 1) * count) - std::max(start, source * count);
    visit(source, static_cast<double>(overlap) / static_cast<double>(sources));
  }
}

// The mean colour of the area that one pixel of `shape` covers.
std::array<double, 3> area_colour(const Picture& picture, const ImageShape& shape, int64_t y, int64_t x) {
  const ImageShape& source = picture.shape;
  std::array<double, 3> colour{};
  for_each_covered(y, shape.height, source.height, [&](int64_t row, double tall) {
    for_each_covered(x, shape.width, source.width, [&](int64_t column, double wide) {
      const uint8_t* pixel = picture.at(row, column);
      for (size_t i = 0; i < colour.size(); ++i)
        colour[i] += tall * wide * pixel[source.channels == 1 ? 0 : i];
    });
  });
  return colour;
}

}  // namespace

ImageShape read_image_shape(const std::string& path) { return decode_image(path, false).shape; }

void read_image(const std::string& path, const ImageShape& shape, std::span<std::byte> pixels) {
  const Picture picture = decode_image(path, true);
  auto next = pixels.begin();
  for (int64_t y = 0; y < shape.height; ++y) {
    for (int64_t x = 0; x < shape.width; ++x) {
      std::array<double, 3> colour = area_colour(picture, shape, y, x);
      if (shape.channels == 1) colour[0] = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2];
      for (int64_t i = 0; i < shape.channels; ++i) *next++ = static_cast<std::byte>(std::lround(colour[i]));
    }
  }
}

}  // namespace weft::io
