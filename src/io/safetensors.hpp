// The safetensors format: a length, a JSON header, then every array's bytes.
#pragma once

#include "io/arrays.hpp"

namespace weft::io {

using Metadata = std::map<std::string, std::string>;

struct Archive {
  Arrays arrays;
  Metadata metadata;
};

/// Both verify the checksum, if there is one.
Metadata load_safetensors(const std::string& path, const Destinations& destinations);
Archive read_safetensors(const std::string& path);

/// Puts a checksum of everything else into the metadata.
void add_checksum(Archive& archive);

/// Whole or not at all, and synced. Names and metadata must be UTF-8, and the path must not
/// promise another format.
void write_safetensors(const std::string& path, const Archive& archive);
void write_safetensors(const std::string& path, const ArrayViews& arrays, const Metadata& metadata);

}  // namespace weft::io
