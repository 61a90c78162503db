#include "io/numpy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/check.hpp"
#include "io/elements.hpp"
#include "io/zip.hpp"

namespace weft::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr int64_t max_npy_header_bytes = 65'535;

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class Header {
 public:
  Header(const std::string& path, std::string_view text, std::string_view what) : path_(path), what_(what) {
    for (const char letter : text) {
      if (letter != ' ') text_ += letter == '"' ? '\'' : letter;
    }
  }

  Encoding encoding() const {
    std::string_view descr = value_of("descr");
    if (descr.starts_with('[')) refuse("is a record array. Save each field as an array of its own");
    if (!descr.starts_with('\'')) malformed();
    descr = descr.substr(1, descr.find('\'', 1) - 1);
    if (descr.size() < 2 || std::string_view("<>|=").find(descr[0]) == std::string_view::npos) malformed();
    if (descr[1] == 'O') refuse("holds pickled Python objects, which weft never loads. Save it as numbers");
    if (descr[1] == 'U' || descr[1] == 'S') refuse("holds text. Save it as numbers");
    const Encoding encoding{descr[1], descr.size() == 3 ? descr[2] - '0' : 0, descr[0] == '>'};
    if (encoding.kind == 'B' || !dtype_for(encoding)) {
      refuse(fmt::format("has the type {:.20}, which weft does not have. Convert it with astype", descr));
    }
    return encoding;
  }

  bool fortran_order() const {
    const std::string_view flag = value_of("fortran_order");
    if (!flag.starts_with("True") && !flag.starts_with("False")) malformed();
    return flag.starts_with("True");
  }

  Shape shape() const {
    std::string_view rest = value_of("shape");
    if (!rest.starts_with('(')) malformed();
    rest.remove_prefix(1);
    Shape shape;
    while (!rest.starts_with(')')) {
      const auto [stop, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), shape.emplace_back());
      if (error != std::errc()) malformed();
      rest.remove_prefix(stop - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2's long integers
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    return shape;
  }

 private:
  std::string_view value_of(std::string_view key) const {
    const std::string start = fmt::format("'{}':", key);
    const size_t at = text_.find(start);
    if (at == std::string::npos) malformed();
    return std::string_view(text_).substr(at + start.size());
  }
  [[noreturn]] void refuse(std::string_view cause) const {
    damaged(path_, fmt::format("{} {}.", what_, cause));
  }
  [[noreturn]] void malformed() const { refuse("has a damaged header"); }

  const std::string& path_;
  std::string_view what_;
  std::string text_;
};

HostArray from_column_major(const HostArray& source) {
  const Shape& shape = source.type.shape;
  const Shape strides = row_major_strides(shape);
  const int64_t size = itemsize(source.type.dtype);
  HostArray result = HostArray::zeros(source.type);
  Shape index(shape.size());
  int64_t position = 0;
  for (size_t from = 0; from < source.bytes.size(); from += size) {
    std::memcpy(&result.bytes[position * size], &source.bytes[from], size);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      position += strides[axis];
      if (++index[axis] < shape[axis]) break;
      position -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

struct Description {
  Encoding encoding;
  Shape shape;
  bool fortran_order = false;
  int64_t header_bytes = 0;
};

Description read_description(Stream& stream, const std::string& what) {
  const std::string& path = stream.path();
  const Bytes start = stream.read(8, "the header");
  const int version = std::to_integer<int>(start[6]);
  if (!as_text(start).starts_with(magic) || version < 1 || version > 3) {
    damaged(path, fmt::format("{} is not in NumPy's .npy format, version 1 to 3.", what));
  }
  const auto header_bytes =
      static_cast<int64_t>(little_endian(stream.read(version == 1 ? 2 : 4, "the header")));
  if (header_bytes > max_npy_header_bytes) {
    damaged(path, fmt::format("the header of {} is over the limit of {} bytes.", what, max_npy_header_bytes));
  }
  const Header header(path, as_text(stream.read(header_bytes, "the header")), what);
  return {header.encoding(), header.shape(), header.fortran_order(), (version == 1 ? 10 : 12) + header_bytes};
}

HostArray read_array(const InputFile& file, const Extent& extent, const std::string& what) {
  Stream stream(file, extent);
  const Description stored = read_description(stream, what);
  HostArray array = read_elements(stream, stored.encoding, stored.shape, what);
  stream.finish(what);
  if (stored.fortran_order) return from_column_major(array);
  return array;
}

std::string header_for(const std::string& path, const Type& type) {
  if (type.dtype == bfloat16) {
    fail<TypeError>("{}: NumPy's formats have no bfloat16. Convert to float32, or save as safetensors.",
                    path);
  }
  const Encoding encoding = encoding_of(type.dtype);
  std::string text =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': {}, }}",
                  encoding.size == 1 ? '|' : '<', encoding.kind, encoding.size, shape_text(type.shape));
  constexpr int64_t prefix = 10;  // the magic, the version and the length
  text.resize(round_up(prefix + std::ssize(text) + 1, 64) - prefix, ' ');
  text.back() = '\n';
  std::string header(magic);
  append_little_endian(header, 1, 2);
  append_little_endian(header, text.size(), 2);
  return header + text;
}

}  // namespace

HostArray read_npy(const std::string& path) {
  const InputFile file(path);
  return read_array(file, {.size = file.size()}, "the array");
}

std::pair<Type, int64_t> locate_npy(const InputFile& file) {
  Stream stream(file, {.size = file.size()});
  const auto [encoding, shape, fortran_order, offset] = read_description(stream, "the array");
  const int64_t bytes = stored_size(file.path(), encoding, shape);
  if (bytes != file.size() - offset) {
    damaged(
        file.path(),
        fmt::format("the file is truncated or damaged: the array takes {} bytes, but {} follow the header.",
                    bytes, file.size() - offset));
  }
  const DType dtype = dtype_for(encoding).value();
  // Reading is what makes each byte of a bool 0 or 1.
  if (encoding != encoding_of(dtype) || dtype == bool_ || fortran_order || offset % 16 != 0) {
    damaged(file.path(),
            "only a little-endian array in C order, of uint8, int32, int64 or a floating type, can be "
            "mapped. Save "
            "it so with numpy.save, or load it without mmap.");
  }
  return {{dtype, shape}, offset};
}

Arrays read_npz(const std::string& path) {
  const InputFile file(path);
  Arrays arrays;
  const std::vector<ZipMember> members = list_zip(file);
  int64_t total = 0;
  for (const ZipMember& member : members) total += member.extent.unpacked.value_or(0);
  check_fits_memory(path, total, "its content");
  for (const ZipMember& member : members) {
    std::string name = member.name;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    if (arrays.contains(name)) damaged(path, fmt::format("it holds \"{}\" twice.", name));
    arrays[name] = read_array(file, member.extent, '"' + name + '"');
  }
  return arrays;
}

void write_npy(const std::string& path, const HostArray& array) {
  OutputFile file(path);
  file.write(header_for(path, array.type));
  file.write(as_text(array.bytes));
  file.commit();
}

void write_npz(const std::string& path, const Arrays& arrays) {
  check_array_count(path, std::ssize(arrays));
  ZipWriter zip(path);
  for (const auto& [name, array] : arrays) {
    zip.add(name + ".npy", header_for(path, array.type), as_text(array.bytes));
  }
  zip.commit();
}

}  // namespace weft::io
