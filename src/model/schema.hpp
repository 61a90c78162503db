// Everything but the weights that is needed to run a trained model.
#pragma once

#include "io/safetensors.hpp"
#include "model/columns.hpp"

namespace weft::model {

struct Schema {
  std::string layers;

  std::vector<Column> columns;             // for a table
  std::string encoding;                    // of the training table; empty for Unicode
  std::optional<io::Numbering> numbering;  // if it had no names

  Shape row_shape;  // for arrays
  std::vector<Scale> row_scales;
  bool takes_images = false;  // in files, which are resized to `row_shape`

  std::vector<std::string> classes;  // for classification
  std::vector<Scale> target_scales;  // for regression: one an output, all with the same deviation

  bool takes_table() const { return !columns.empty(); }
  bool classifies() const { return !classes.empty(); }
  bool looks_up() const { return std::ranges::any_of(columns, &Column::is_looked_up); }
  int64_t inputs() const;
  int64_t outputs() const { return std::ssize(classes) + std::ssize(target_scales); }

  /// For another table like the one that it was trained on.
  io::TableOptions table_options() const;
};

/// The metadata of a model file.
io::Metadata to_metadata(const Schema& schema);
/// Reads every earlier version too. A ValueError if the file is no model, is of a later version, or
/// contradicts itself.
Schema read_schema(const std::string& path, const io::Metadata& metadata);

}  // namespace weft::model
