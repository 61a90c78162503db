// The safetensors format: a length, a JSON header, then every array's bytes.
#pragma once

#include <map>
#include <string>

#include "core/host_array.hpp"

namespace weft::io {

using Arrays = std::map<std::string, HostArray>;
using Metadata = std::map<std::string, std::string>;

struct Archive {
  Arrays arrays;
  Metadata metadata;
};

/// Verifies the checksum, if there is one.
Archive read_safetensors(const std::string& path);

/// Puts a checksum of everything else into the metadata.
void add_checksum(Archive& archive);

/// Whole or not at all, and synced. Names and metadata must be UTF-8.
void write_safetensors(const std::string& path, const Archive& archive);

}  // namespace weft::io
