#include "onnx/format/tensors.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "io/file.hpp"
#include "io/text.hpp"
#include "onnx/format/fields.hpp"
#include "tensor/state.hpp"

namespace weft::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are copied as the file has them");

std::span<std::byte> memory_of(const Tensor& tensor) {
  return {tensor.state().buffer->data(), static_cast<size_t>(detail::type_of(tensor).bytes())};
}

/// Kernels take a bool to be 0 or 1.
Tensor with_plain_truths(Tensor tensor) {
  if (tensor.dtype() != bool_) return tensor;
  for (std::byte& truth : memory_of(tensor)) truth = std::min(truth, std::byte{1});
  return tensor;
}

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// Integers and the bits of half types come as 64 bits each.
std::string narrowed(const Ints& words, int64_t bytes) {
  std::string elements;
  for (const int64_t& word : words) elements.append(reinterpret_cast<const char*>(&word), bytes);
  return elements;
}

bool lies_in(const std::filesystem::path& folder, const std::filesystem::path& file) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

std::pair<std::string, std::string> read_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    if (message.tag() == field::entry::key) entry.first = message.text();
    if (message.tag() == field::entry::value) entry.second = message.text();
  }
  return entry;
}

Initializer TensorReader::read(Message message) {
  Initializer found;
  Ints shape, words;
  std::vector<float> floats;
  Reals doubles;
  std::string_view elements;
  Entries entries;
  int64_t code = 0, is_external = 0;
  while (message.next()) {
    switch (message.tag()) {
      case field::tensor::size: message.append(shape); break;
      case field::tensor::type: code = message.integer(); break;
      case field::tensor::floats: message.append(floats); break;
      case field::tensor::int32s:
      case field::tensor::int64s:
      case field::tensor::uint64s: message.append(words); break;
      case field::tensor::doubles: message.append(doubles); break;
      case field::tensor::raw: elements = message.bytes(); break;
      case field::tensor::name: found.name = message.text(); break;
      case field::tensor::note: found.note = message.text(); break;
      case field::tensor::external: entries.insert(read_entry(message.message())); break;
      case field::tensor::location: is_external = message.integer(); break;
      default: break;
    }
  }
  const std::optional<DType> dtype = dtype_of(code);
  if (!dtype) {
    lacking_.insert("the type " + type_name(code));
    return found;
  }
  const std::string name = io::quote(found.name);
  if (std::ssize(shape) > most_axes)
    io::damaged(path_, fmt::format("the tensor {} has over {} axes, which is the limit.", name, most_axes));
  const Type type{*dtype, shape};
  int64_t bytes = 0;
  try {
    bytes = type.bytes();
  } catch (const Error&) {
    io::damaged(path_, fmt::format("the tensor {} has the impossible shape {}.", name, shape_text(shape)));
  }
  if (is_external != 0) {
    found.value = with_plain_truths(read_external(name, *dtype, shape, std::move(entries)));
    return found;
  }
  std::string converted;
  if (elements.empty()) {
    elements = *dtype == float32   ? bytes_of(floats)
               : *dtype == float64 ? bytes_of(doubles)
                                   : std::string_view(converted = narrowed(words, itemsize(*dtype)));
  }
  if (std::ssize(elements) != bytes) {
    io::damaged(path_, fmt::format("the tensor {} is {}, which takes {} bytes, but the file has {} for it.",
                                   name, weft::to_string(type), bytes, elements.size()));
  }
  found.value = with_plain_truths(detail::from_host(elements.data(), type, {}));
  return found;
}

/// A download cache makes the model and its data links into one other folder, so that one counts too.
std::string TensorReader::locate(const std::string& name, const std::string& location) const {
  namespace fs = std::filesystem;
  const auto refuse = [&](std::string_view cause) {
    io::damaged(path_, fmt::format("the tensor {} is kept in {}, {}", name, io::quote(location), cause));
  };
  const std::string_view outside = "which is outside the model's folder. weft reads nothing from there.";
  const fs::path relative(location), folder = fs::absolute(path_).parent_path();
  if (location.find('\0') != std::string::npos || relative.is_absolute() ||
      std::count(relative.begin(), relative.end(), "..") > 0) {
    refuse(outside);
  }
  std::error_code error;
  const fs::path file = fs::canonical(folder / relative, error);
  if (error || !fs::is_regular_file(file, error)) refuse("which is missing. Put that file beside the model.");
  const bool is_beside_target =
      fs::is_symlink(path_, error) && file.parent_path() == fs::canonical(path_, error).parent_path();
  if (!lies_in(fs::canonical(folder), file) && !is_beside_target) refuse(outside);
  return file;
}

Tensor TensorReader::read_external(const std::string& name, DType dtype, const Shape& shape,
                                   Entries entries) {
  const Type type{dtype, shape};
  const auto number = [&](const std::string& key, int64_t value) {
    const std::string& text = entries[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (!text.empty() && (error != std::errc() || end != text.data() + text.size() || value < 0))
      io::damaged(path_, fmt::format("the tensor {} has the {} {}.", name, key, io::quote(text)));
    return value;
  };
  const io::InputFile file(locate(name, entries["location"]));
  const int64_t offset = number("offset", 0), length = number("length", type.bytes());
  if (length != type.bytes() || offset > file.size() || length > file.size() - offset) {
    io::damaged(path_,
                fmt::format("the tensor {} is {}, which takes {} bytes, but it is given {} from byte {} of "
                            "{}, which has {}. That file is cut short, or belongs to another model.",
                            name, weft::to_string(type), type.bytes(), length, offset,
                            io::quote(entries["location"]), file.size()));
  }
  io::check_fits_memory(path_, external_bytes_ += length, "the weights");
  Tensor tensor = detail::allocate_tensor(type, {});
  file.read_into(offset, memory_of(tensor));
  return tensor;
}

}  // namespace weft::onnx
