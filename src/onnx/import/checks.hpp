// What must hold of a model before it may run.
#pragma once

#include "onnx/format/model.hpp"

namespace weft::onnx {

/// A ValueError that lists all that weft lacks, or that names a value which is used before it is made.
void check_model(const Model& model, const std::string& source);

}  // namespace weft::onnx
