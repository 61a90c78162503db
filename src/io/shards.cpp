#include "io/shards.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "core/check.hpp"
#include "io/json.hpp"
#include "io/safetensors.hpp"
#include "io/stream.hpp"
#include "io/text.hpp"

namespace weft::io {
namespace {

constexpr int64_t max_index_bytes = int64_t{100} << 20;

Metadata read_weight_map(const std::string& path) {
  try {
    const nlohmann::json index =
        parse_json(path, "the index", InputFile(path).read_all(max_index_bytes), {.values = 20 * max_arrays});
    if (!index.contains("weight_map")) {
      damaged(path,
              "it has no \"weight_map\", so it is no index of safetensors files. Give the file whose "
              "name ends in .safetensors or .safetensors.index.json.");
    }
    check_array_count(path, std::ssize(index["weight_map"]));
    return index["weight_map"].get<Metadata>();
  } catch (const nlohmann::json::exception& error) {
    damaged(path, fmt::format("the index is damaged: {:.200}.", printable(error.what())));
  }
}

}  // namespace

void load_shards(const std::string& path, const Destinations& destinations) {
  const Metadata files = read_weight_map(path);
  std::set<std::string> shards;
  for (const auto& [name, file] : files) {
    if (file.empty() || file.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      damaged(path, fmt::format("it puts {} in {}, but a shard must lie beside the index.", quote(name),
                                quote(file)));
    }
    shards.insert(file);
  }
  // A missing shard or a lack of memory shows before gigabytes are read.
  int64_t total = 0;
  for (const std::string& shard : shards) total += InputFile(folder_of(path) + shard).size();
  check_fits_memory(path, total, "its shards' content");

  std::set<std::string> loaded;
  for (const std::string& shard : shards) {
    load_safetensors(folder_of(path) + shard, [&](const std::string& name) {
      if (!loaded.insert(name).second)
        damaged(path, fmt::format("{} is in {} and in another shard.", quote(name), quote(shard)));
      return destinations(name);
    });
  }
  for (const auto& [name, file] : files) {
    if (!loaded.contains(name)) {
      damaged(path, fmt::format("it puts {} in {}, which does not have it. The files may be from different "
                                "versions of the model.",
                                quote(name), quote(file)));
    }
  }
}

}  // namespace weft::io
