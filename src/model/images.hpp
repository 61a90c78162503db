// Folders of images, with a folder for each class.
#pragma once

#include "model/arrays.hpp"

namespace weft::model {

/// The subfolder "train", or one such as "test" or "val", if it has folders of classes itself.
std::optional<std::string> image_part(const std::string& folder, Part part);

/// Whether its content or its name says that the file is an image, in whatever format.
bool is_image_file(const std::string& path);

/// Every file in a folder and those below it, relative to it and sorted.
std::vector<std::string> files_below(const std::string& folder);

/// From a folder or one file, as bytes (rows, height, width), with a last axis of 3 for colours. A label is
/// the name of the first folder on an image's path. Without a `row_shape`, one is chosen that suits the
/// images.
ArrayData read_images(const std::string& path, bool with_labels, const Shape& row_shape, io::Notes& notes);

}  // namespace weft::model
