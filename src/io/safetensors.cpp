#include "io/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/check.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"
#include "io/json.hpp"

namespace weft::io {
namespace {

using nlohmann::json;

constexpr uint64_t max_header_bytes = 100'000'000;  // the format's own limit
constexpr const char* metadata_key = "__metadata__";
constexpr const char* checksum_key = "weft.checksum";
constexpr JsonLimits header_limits{.depth = 3, .keys = max_arrays, .values = 20 * max_arrays};

constexpr std::array<std::pair<std::string_view, Encoding>, 15> encodings{{
    {"BOOL", {'b', 1}},
    {"U8", {'u', 1}},
    {"U16", {'u', 2}},
    {"U32", {'u', 4}},
    {"U64", {'u', 8}},
    {"I8", {'i', 1}},
    {"I16", {'i', 2}},
    {"I32", {'i', 4}},
    {"I64", {'i', 8}},
    {"F16", {'f', 2}},
    {"BF16", {'B', 2}},
    {"F32", {'f', 4}},
    {"F64", {'f', 8}},
    {"C64", {'c', 8}},
    {"C128", {'c', 16}},  // not in the format's own list
}};

struct Entry {
  std::string name;
  Encoding encoding;
  Shape shape;
  std::pair<int64_t, int64_t> range;
};

std::string_view name_of(DType dtype) {
  const Encoding encoding = encoding_of(dtype);
  return std::ranges::find_if(encodings, [&](const auto& pair) { return pair.second == encoding; })->first;
}

// It covers the content and not the layout, so another program may write the same content again.
std::string checksum_of(const ArrayViews& arrays, const Metadata& metadata) {
  uint32_t checksum = 0;
  const auto add = [&](std::string_view field) {
    std::string length;
    append_little_endian(length, field.size(), 8);
    checksum = update_checksum(update_checksum(checksum, length), field);
  };
  for (const auto& [key, value] : metadata) {
    if (key == checksum_key) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, array] : arrays) {
    add(name);
    add(name_of(array.type.dtype));
    add(as_text(std::as_bytes(std::span(array.type.shape))));
    add(as_text(array.bytes));
  }
  return fmt::format("crc32:{:08x}", checksum);
}

Shape read_sizes(const std::string& path, const std::string& name, const json& list) {
  const auto is_size = [](const json& item) { return item.is_number_unsigned() && item.get<int64_t>() >= 0; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size)) {
    damaged(path, fmt::format("the shape or the offsets of \"{}\" are not a list of sizes.", name));
  }
  return list.get<Shape>();
}

Entry read_entry(const std::string& path, const std::string& name, const json& fields) {
  const auto dtype = fields.at("dtype").get<std::string>();
  const auto known = std::ranges::find_if(encodings, [&](const auto& pair) { return pair.first == dtype; });
  if (known == encodings.end()) {
    damaged(path, fmt::format("\"{}\" has the type {}, which weft does not have.", name, dtype));
  }
  const Shape shape = read_sizes(path, name, fields.at("shape"));
  const Shape offsets = read_sizes(path, name, fields.at("data_offsets"));
  const int64_t size = stored_size(path, known->second, shape);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != size) {
    damaged(path, fmt::format("\"{}\" has the shape {} and needs {} bytes, which its offsets do not give it.",
                              name, shape_text(shape), size));
  }
  return {name, known->second, shape, {offsets[0], offsets[1]}};
}

// Tensors must tile the data exactly, so together they can never need more bytes than the file has.
void sort_and_check(const std::string& path, std::vector<Entry>& entries, int64_t data_bytes) {
  std::ranges::sort(entries, {}, &Entry::range);
  int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.range.first != end) {
      damaged(path, fmt::format("\"{}\" overlaps another tensor, or follows a gap.", entry.name));
    }
    end = entry.range.second;
  }
  if (end != data_bytes) {
    damaged(path, fmt::format("the file is {}: its tensors take {} bytes, but {} follow the header.",
                              end > data_bytes ? "truncated" : "damaged", end, data_bytes));
  }
}

}  // namespace

Metadata load_safetensors(const std::string& path, const Destinations& destinations) {
  const InputFile file(path);
  refuse_recognised(path, file_start(path), "a safetensors file");
  Stream stream(file, {.size = file.size()});
  const uint64_t header_bytes = little_endian(stream.read(8, "the header's length"));
  if (header_bytes > max_header_bytes) {
    damaged(path, "it is not a safetensors file, or its header is over the limit of 100 MB.");
  }
  const Bytes text = stream.read(static_cast<int64_t>(header_bytes), "the header");

  Metadata metadata;
  std::vector<Entry> entries;
  try {
    const json header = parse_json(path, "its header", as_text(text), header_limits);
    if (!header.is_object()) damaged(path, "it is not a safetensors file: its header is no JSON object.");
    for (const auto& item : header.items()) {
      if (item.key() != metadata_key) {
        entries.push_back(read_entry(path, item.key(), item.value()));
      } else if (!item.value().is_null()) {
        metadata = item.value().get<Metadata>();
      }
    }
  } catch (const json::exception& error) {
    damaged(path, fmt::format("its safetensors header is damaged: {:.200}.", error.what()));
  }
  sort_and_check(path, entries, file.size() - 8 - std::ssize(text));
  check_fits_memory(path, file.size(), "the file");
  ArrayViews arrays;
  for (const auto& [name, encoding, shape, range] : entries) {
    arrays[name] = read_elements(stream, {encoding, shape}, '"' + name + '"', destinations(name));
  }
  if (const auto found = metadata.find(checksum_key);
      found != metadata.end() && found->second != checksum_of(arrays, metadata)) {
    damaged(path, fmt::format("the file is damaged: it does not match its checksum. If you changed it on "
                              "purpose, remove \"{}\" from its metadata.",
                              checksum_key));
  }
  return metadata;
}

Archive read_safetensors(const std::string& path) {
  Archive archive;
  archive.metadata = load_safetensors(path, into(archive.arrays));
  return archive;
}

void add_checksum(Archive& archive) {
  archive.metadata[checksum_key] = checksum_of(views_of(archive.arrays), archive.metadata);
}

void write_safetensors(const std::string& path, const Archive& archive) {
  write_safetensors(path, views_of(archive.arrays), archive.metadata);
}

void write_safetensors(const std::string& path, const ArrayViews& arrays, const Metadata& metadata) {
  check_safetensors_name(path);
  if (arrays.contains(metadata_key)) {
    fail<ValueError>("{}: safetensors reserves the name \"{}\". Rename that tensor.", path, metadata_key);
  }
  check_array_count(path, std::ssize(arrays) + (metadata.empty() ? 0 : 1));
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::vector<const ArrayViews::value_type*> order;
  for (const auto& item : arrays) order.push_back(&item);
  std::ranges::stable_sort(order, {}, [](const auto* item) { return -itemsize(item->second.type.dtype); });

  json header = json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  size_t offset = 0;
  for (const auto* item : order) {
    const auto& [type, bytes] = item->second;
    header[item->first] = {{"dtype", name_of(type.dtype)},
                           {"shape", type.shape},
                           {"data_offsets", {offset, offset + bytes.size()}}};
    offset += bytes.size();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error&) {
    fail<ValueError>("{}: the names of tensors and the metadata must be UTF-8.", path);
  }
  text.resize(round_up(std::ssize(text), 8), ' ');
  if (text.size() > max_header_bytes) damaged(path, "the header would be over the limit of 100 MB.");

  std::string length;
  append_little_endian(length, text.size(), 8);
  OutputFile file(path);
  file.write(length + text);
  for (const auto* item : order) file.write(as_text(item->second.bytes));
  file.commit();
}

}  // namespace weft::io
