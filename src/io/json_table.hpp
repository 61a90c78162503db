// Tables in JSON: an object on each line, or one list of objects.
#pragma once

#include "io/table.hpp"

namespace weft::io {

inline constexpr size_t max_json_cells = size_t{1} << 28;

/// By the name's extension, or by how the text begins.
bool is_json_table(std::string_view path, std::string_view text);

/// Fills a table that has only its path. Each key is a column, and what is nested is named "key.inner" or
/// "key.0". A row's number is its line, or its place in the list.
void read_json_table(std::string text, Table& table);

}  // namespace weft::io
