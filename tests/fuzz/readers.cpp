// The entry point for libFuzzer. WEFT_FUZZ_READER names the reader, and scripts/fuzz.sh builds and runs it.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <map>

#include "core/environment.hpp"
#include "io/idx.hpp"
#include "io/image.hpp"
#include "io/numpy.hpp"
#include "io/shards.hpp"
#include "io/table.hpp"
#include "model/network.hpp"
#include "support/npz.hpp"
#include "weft/error.hpp"

namespace weft {
namespace {

std::string file_with(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return "/proc/self/fd/" + std::to_string(file);
}

/// Refusing is the only way that a reader may fail.
template <class Action>
void may_refuse(const Action& action) {
  try {
    action();
  } catch (const ValueError&) {
    return;
  } catch (const MemoryError&) {
    return;
  }
}

void read_npy_both_ways(std::string_view bytes) {
  const std::string path = file_with(bytes);
  may_refuse([&] { io::locate_npy(io::InputFile(path)); });
  io::read_npy(path);
}

void read_npz_both_ways(std::string_view bytes) {
  const std::string path = file_with(bytes);
  const io::NpzFile file(path);
  for (const auto& member : file.members()) may_refuse([&] { file.read_texts(member.first); });
  testing::read_npz(path);
}

void read_pixels(std::string_view bytes) {
  const std::string path = file_with(bytes);
  // Decoding the largest image that is allowed would only be slow.
  const io::ImageShape shape = io::read_image_shape(path);
  if (shape.height * shape.width > 100'000) return;
  std::array<std::byte, 45> pixels{};
  io::read_image(path, {5, 3, bytes.size() % 2 == 0 ? 1 : 3}, pixels);
}

// The index lies in a folder of its own, with one shard.
void read_index(std::string_view bytes) {
  static const std::string folder = environment("WEFT_FUZZ_FOLDER");
  std::ofstream(folder + "/index.json", std::ios::binary) << bytes;
  io::Arrays arrays;
  try {
    io::load_shards(folder + "/index.json", io::into(arrays));
  } catch (const IoError&) {
    return;  // it names a shard that is not there
  }
}

void read_columns(std::string_view bytes) {
  io::Notes notes;
  // As in training, as in predicting, and as in predicting without names.
  io::TableOptions options{.keeps_empty_rows = bytes.size() % 3 > 0};
  if (bytes.size() % 3 == 2) options.numbering = io::Numbering{3, 1};
  const io::Table table = io::read_table(file_with(bytes), notes, options);
  const std::vector<size_t> rows = model::all_rows(table.size());
  for (size_t column = 0; column < table.names.size(); ++column) {
    for (const model::Role role : {model::Role::number, model::Role::category, model::Role::date}) {
      may_refuse([&] {
        model::encode_table({model::fit_column(table, column, role, rows, notes)}, table, rows, notes);
      });
    }
  }
}

void read_layers(std::string_view text) {
  const std::string spelled = model::layers_text(model::parse_layers(text));
  if (model::layers_text(model::parse_layers(spelled)) != spelled) std::abort();
  model::count_parameters({.layers = spelled, .row_shape = {3, 28, 28}, .classes = {"a", "b"}});
}

void read_description(std::string_view text) {
  model::count_parameters(model::read_schema("model", {{"format", "weft-model"},
                                                       {"version", text.size() % 2 == 0 ? "1" : "2"},
                                                       {"schema", std::string(text)}}));
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const char* data,
                                      size_t size) {  // NOLINT(readability-identifier-naming)
  using namespace weft;
  static const auto reader = std::map<std::string, void (*)(std::string_view)>{
      {"safetensors", [](std::string_view bytes) { io::read_safetensors(file_with(bytes)); }},
      {"npy", read_npy_both_ways},
      {"npz", read_npz_both_ways},
      {"shards", read_index},
      {"image", read_pixels},
      {"idx", [](std::string_view bytes) { io::read_idx(file_with(bytes)); }},
      {"table", read_columns},
      {"json", read_columns},
      {"layers", read_layers},
      {"schema",
       read_description}}.at(environment("WEFT_FUZZ_READER"));
  may_refuse([&] { reader({data, size}); });
  return 0;
}
