#include "io/idx.hpp"

#include <algorithm>
#include <set>

#include "core/check.hpp"
#include "io/elements.hpp"

namespace weft::io {
namespace {

std::optional<Encoding> encoding_for(int code) {
  switch (code) {
    case 0x08: return Encoding{'u', 1, true};
    case 0x09: return Encoding{'i', 1, true};
    case 0x0b: return Encoding{'i', 2, true};
    case 0x0c: return Encoding{'i', 4, true};
    case 0x0d: return Encoding{'f', 4, true};
    case 0x0e: return Encoding{'f', 8, true};
    default: return std::nullopt;
  }
}

std::string_view without_gz(std::string_view path) {
  return has_extension(path, ".gz") ? path.substr(0, path.size() - 3) : path;
}

}  // namespace

HostArray read_idx(const std::string& path) {
  const InputFile file(path);
  const bool gzipped = as_text(file.read(0, 2, "the header")) == "\x1f\x8b";
  Stream stream(file, {.size = file.size(), .coding = gzipped ? Coding::gzip : Coding::stored});
  const Bytes start = stream.read(4, "the header");
  const std::optional<Encoding> encoding = encoding_for(std::to_integer<int>(start[2]));
  if (start[0] != std::byte{0} || start[1] != std::byte{0} || !encoding) {
    damaged(path, "it is not an IDX file.");
  }
  Shape shape(std::to_integer<size_t>(start[3]));
  for (int64_t& size : shape) {
    Bytes field = stream.read(4, "the header");
    std::ranges::reverse(field);
    size = static_cast<int64_t>(little_endian(field));
  }
  HostArray array;
  read_elements(stream, {*encoding, shape}, "the array", into(array));
  stream.finish("the array");
  return array;
}

bool is_idx_name(const std::string& path) {
  return has_extension(without_gz(path), "-ubyte") || has_extension(without_gz(path), ".idx");
}

std::optional<std::string> find_idx(const std::string& folder, std::string_view part) {
  std::set<std::string> names;
  for (const std::string& name : list_folder(folder)) {
    if (name.find(part) != std::string::npos && is_idx_name(name) && !is_folder(join_path(folder, name)))
      names.insert(name);
  }
  if (names.empty()) return std::nullopt;
  // A file beside its own gzipped copy is one file.
  if (without_gz(*names.begin()) != without_gz(*names.rbegin())) {
    fail<ValueError>("{}: both \"{}\" and \"{}\" could be the {}. Keep one data set in a folder.", folder,
                     *names.begin(), *names.rbegin(), part);
  }
  return join_path(folder, *names.begin());
}

}  // namespace weft::io
