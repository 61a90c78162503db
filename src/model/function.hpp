// A trained model as one function of plain numbers, for ONNX and for the C interface.
#pragma once

#include "model/model.hpp"
#include "weft/onnx.hpp"

namespace weft::model {

/// It takes unscaled rows, and gives probabilities, or values in the target's units. A row of a table has a
/// number for each column: a category's position or -1 for another, or a date in seconds; NaN if it is
/// missing.
class Function {
 public:
  explicit Function(const Model& model);

  Tensor operator()(const Tensor& rows) const;
  /// The weights have the names that they have in the model's file.
  void export_onnx(const std::string& path) const;

  /// They are float64 where float32 would lose digits that matter, as it would of dates.
  OnnxPort input, output;
  /// As JSON: "columns", with their roles and categories, and "classes".
  std::map<std::string, std::string> metadata;

 private:
  Tensor stored_rows(const Tensor& rows) const;

  Schema schema_;
  nn::Sequential network_;
};

}  // namespace weft::model
