// Finds the rows and the targets in an .npz, an .npy, IDX files or a folder of images.
#pragma once

#include "model/arrays.hpp"

namespace weft::model {

/// Whether the path names arrays or a folder, as opposed to a table.
bool holds_arrays(const std::string& path);

/// Whether the path is a folder without IDX images.
bool is_image_folder(const std::string& path);

/// Whether it has both parts: "train" and "t10k" files, "x_train" and "x_test", or such folders of images.
bool has_both_parts(const std::string& path);

struct ArrayRequest {
  Part preferred = Part::train;  // if it has parts
  bool with_targets = true;
  Shape image_shape;  // what images are resized to; empty to let them decide
};

ArrayData read_arrays(const std::string& path, const ArrayRequest& request, io::Notes& notes);

/// Whether `file` is the data at `path`, or is among what would be read from that folder.
bool is_part_of(const std::string& path, const std::string& file);

}  // namespace weft::model
