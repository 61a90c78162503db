// The entry point for libFuzzer. WEFT_FUZZ_READER names the reader, and scripts/fuzz.sh builds and runs it.
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "core/environment.hpp"
#include "io/idx.hpp"
#include "io/numpy.hpp"
#include "io/table.hpp"
#include "model/network.hpp"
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

void read_columns(std::string_view bytes) {
  io::Notes notes;
  const io::Table table = io::read_table(file_with(bytes), notes);
  for (size_t column = 0; column < table.names.size(); ++column) {
    for (const model::Role role : {model::Role::number, model::Role::category, model::Role::date}) {
      may_refuse([&] { model::fit_column(table, column, role, model::all_rows(table.size()), notes); });
    }
  }
}

void read_layers(std::string_view text) {
  const std::string spelled = model::layers_text(model::parse_layers(text));
  if (model::layers_text(model::parse_layers(spelled)) != spelled) std::abort();
  model::count_parameters({.layers = spelled, .row_shape = {3, 28, 28}, .classes = {"a", "b"}});
}

void read_description(std::string_view text) {
  model::count_parameters(model::read_schema(
      "model", {{"format", "weft-model"}, {"version", "1"}, {"schema", std::string(text)}}));
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const char* data,
                                      size_t size) {  // NOLINT(readability-identifier-naming)
  using namespace weft;
  static const auto reader = std::map<std::string, void (*)(std::string_view)>{
      {"safetensors", [](std::string_view bytes) { io::read_safetensors(file_with(bytes)); }},
      {"npy", read_npy_both_ways},
      {"npz", [](std::string_view bytes) { io::read_npz(file_with(bytes)); }},
      {"idx", [](std::string_view bytes) { io::read_idx(file_with(bytes)); }},
      {"table", read_columns},
      {"layers", read_layers},
      {"schema",
       read_description}}.at(environment("WEFT_FUZZ_READER"));
  may_refuse([&] { reader({data, size}); });
  return 0;
}
