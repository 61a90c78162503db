#include "io/numpy.hpp"

#include <algorithm>
#include <charconv>

#include "core/check.hpp"
#include "io/elements.hpp"
#include "io/encoding.hpp"
#include "io/formats.hpp"
#include "io/zip.hpp"

namespace weft::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr int64_t max_npy_header_bytes = 65'535;
constexpr int64_t max_label_letters = 10'000;

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class Header {
 public:
  Header(const std::string& path, std::string_view text, std::string_view what) : path_(path), what_(what) {
    for (const char letter : text) {
      if (letter != ' ') text_ += letter == '"' ? '\'' : letter;
    }
  }

  // Such as "<f4": the byte order, the kind and the size.
  std::string_view type_text() const {
    std::string_view descr = value_of("descr");
    if (descr.starts_with('[')) refuse("is a record array. Save each field as an array of its own");
    if (!descr.starts_with('\'')) malformed();
    descr = descr.substr(1, descr.find('\'', 1) - 1);
    if (descr.size() < 2 || std::string_view("<>|=").find(descr[0]) == std::string_view::npos) malformed();
    if (descr[1] == 'O') {
      refuse(
          "holds pickled Python objects, which weft never loads. Convert it with astype(float), or labels "
          "with astype(str)");
    }
    return descr;
  }

  bool holds_text() const { return type_text()[1] == 'U' || type_text()[1] == 'S'; }

  Encoding encoding() const {
    const std::string_view descr = type_text();
    if (holds_text()) refuse("holds text. Save it as numbers");
    const int size = descr.size() == 3 ? descr[2] - '0' : (descr.substr(2) == "16" ? 16 : 0);
    const Encoding encoding{descr[1], size, descr[0] == '>'};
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

// The header, and the number of bytes up to its end.
std::pair<Header, int64_t> read_header(Stream& stream, const std::string& what) {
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
  return {Header(path, as_text(stream.read(header_bytes, "the header")), what),
          (version == 1 ? 10 : 12) + header_bytes};
}

void load_array(const InputFile& file, const Extent& extent, const std::string& what,
                const Destination& destination) {
  Stream stream(file, extent);
  const Header header = read_header(stream, what).first;
  read_elements(stream, {header.encoding(), header.shape(), header.fortran_order()}, what, destination);
  stream.finish(what);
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

void load_npy(const std::string& path, const Destination& destination) {
  const InputFile file(path);
  if (const std::string start = file_start(path); !start.starts_with(magic))
    refuse_recognised(path, start, "an .npy file");
  load_array(file, {.size = file.size()}, "the array", destination);
}

HostArray read_npy(const std::string& path) {
  HostArray array;
  load_npy(path, into(array));
  return array;
}

std::pair<Type, int64_t> locate_npy(const InputFile& file) {
  Stream stream(file, {.size = file.size()});
  const std::string what = "the array";
  const auto [header, offset] = read_header(stream, what);
  const auto [encoding, shape, fortran_order] =
      StoredArray{header.encoding(), header.shape(), header.fortran_order()};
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
            "only a little-endian array of numbers in C order can be mapped. Save it so with numpy.save, or "
            "load it without mmap.");
  }
  return {{dtype, shape}, offset};
}

NpzFile::NpzFile(const std::string& path) : file_(path) {
  const std::string start = file_start(path);
  if (!start.starts_with("PK") || start.find(".pkl") != std::string::npos)
    refuse_recognised(path, start, "an .npz file");
  for (auto& [name, extent] : list_zip(file_)) {
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    if (!members_.emplace(name, extent).second) damaged(path, fmt::format("it holds {} twice.", quote(name)));
  }
}

void NpzFile::load(const std::string& name, const Destination& destination) const {
  load_array(file_, members_.at(name), quote(name), destination);
}

std::optional<std::vector<std::string>> NpzFile::read_texts(const std::string& name) const {
  const std::string& path = file_.path();
  const std::string what = quote(name);
  Stream stream(file_, members_.at(name));
  const Header header = read_header(stream, what).first;
  if (!header.holds_text()) return std::nullopt;
  const std::string_view descr = header.type_text();
  const Shape shape = header.shape();
  const int64_t rows = stored_size(path, {'u', 1}, shape);
  int64_t letters = 0;
  std::from_chars(descr.data() + 2, descr.data() + descr.size(), letters);
  if (shape.empty() || rows != shape[0] || letters < 1 || letters > max_label_letters) {
    damaged(
        path,
        fmt::format(
            "{} has the shape {} and the type {:.20}, but labels need one text a row, of 1 to {} letters.",
            what, shape_text(shape), printable(descr), max_label_letters));
  }
  // Each text is padded with zeros: bytes, or else the code points of UTF-32.
  const int size = descr[1] == 'U' ? 4 : 1;
  const Bytes stored = stream.read(stored_size(path, {'u', size}, {rows, letters}), what);
  stream.finish(what);
  check_fits_memory(path, rows * int64_t{sizeof(std::string)}, what);
  const std::string all = size == 1
                              ? std::string(as_text(stored))
                              : to_utf8(path, as_text(stored), descr[0] == '>' ? "UTF-32BE" : "UTF-32LE");
  std::vector<std::string> texts(rows);
  int64_t position = -1;
  for (const char byte : all) {
    if (size == 1 || (byte & 0xc0) != 0x80) ++position;
    if (byte != 0) texts[position / letters] += byte;
  }
  for (std::string& text : texts) {
    if (utf8_prefix(text) < text.size()) text = printable(text);
  }
  return texts;
}

void load_npz(const std::string& path, const Destinations& destinations) {
  const NpzFile file(path);
  int64_t total = 0;
  for (const auto& [name, extent] : file.members()) total += extent.unpacked.value_or(0);
  check_fits_memory(path, total, "its content");
  for (const auto& [name, extent] : file.members()) file.load(name, destinations(name));
}

void write_npy(const std::string& path, const ArrayView& array) {
  OutputFile file(path);
  file.write(header_for(path, array.type));
  file.write(as_text(array.bytes));
  file.commit();
}

void write_npz(const std::string& path, const ArrayViews& arrays) {
  check_array_count(path, std::ssize(arrays));
  ZipWriter zip(path);
  for (const auto& [name, array] : arrays) {
    zip.add(name + ".npy", header_for(path, array.type), as_text(array.bytes));
  }
  zip.commit();
}

}  // namespace weft::io
