// Decides what each column of a table is for.
#pragma once

#include "model/columns.hpp"

namespace weft::cli {

struct Choice {
  model::Role role = model::Role::ignore;
  std::string reason;          // why a column is ignored, or is not what it seems
  bool only_presence = false;  // a category that tells just whether there is a value
};

/// Reads the value of --column, NAME=ROLE.
std::pair<std::string, model::Role> parse_override(const std::string& text);

/// One choice a column; the target's is number or category. `overrides` are the values of --column.
std::vector<Choice> choose_roles(const io::Table& table, size_t target,
                                 const std::vector<std::string>& overrides);

/// Whether a target with this many distinct integers, in this many rows, names classes.
constexpr bool are_few_labels(size_t distinct, size_t rows) { return distinct <= 20 && 2 * distinct <= rows; }

}  // namespace weft::cli
