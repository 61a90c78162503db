#include "model/function.hpp"

#include <nlohmann/json.hpp>
#include <numbers>

#include "core/number.hpp"
#include "tensor/state.hpp"
#include "weft/ops.hpp"

namespace weft::model {
namespace {

Tensor table_of(const std::vector<double>& values, DType dtype) {
  const Tensor table = detail::allocate_tensor({dtype, {std::ssize(values)}}, {});
  convert_elements(values.data(), float64, table.state().buffer->data(), dtype, table.size());
  return table;
}

/// With one entry for each scale.
Tensor table_of(const std::vector<Scale>& scales, DType dtype, double (*entry)(const Scale&)) {
  std::vector<double> values;
  for (const Scale& scale : scales) values.push_back(entry(scale));
  return table_of(values, dtype);
}

double mean_in(const Scale& scale) { return scale.mean; }

Tensor scaled(const Tensor& x, const std::vector<Scale>& scales) {
  const auto gain = [](const Scale& scale) { return scale.deviation == 0 ? 0 : 1 / scale.deviation; };
  const Tensor standard = (x - table_of(scales, x.dtype(), mean_in)) * table_of(scales, x.dtype(), gain);
  return astype(where(isnan(standard), 0, standard), float32);
}

/// Whether float32 would miss a ten-thousandth of the spread, or could not hold the values at all.
bool needs_float64(const std::vector<Scale>& scales) {
  return std::ranges::any_of(scales, [](const Scale& scale) {
    return scale.deviation != 0 &&
           (std::abs(scale.mean) > 1e3 * scale.deviation || std::abs(std::log10(scale.deviation)) > 30);
  });
}

/// As `encode_table` stores them, from a column of shape (rows, 1).
Tensor features_of(const Column& column, const Tensor& x) {
  if (column.role == Role::number) return scaled(x, column.scales);
  if (column.role == Role::category) {
    const Tensor is_known = (x >= 0) & (x < column.categories.size()) & (x == floor(x));
    if (column.is_looked_up()) return astype(where(is_known, x, -1), float32);
    return scaled(where(is_known, astype(x == arange(column.categories.size()), float32), NAN),
                  column.scales);
  }
  Tensors parts{x};
  for (const double period : date_periods) {
    const Tensor angle = (x / period - floor(x / period)) * (2 * std::numbers::pi);
    parts.insert(parts.end(), {sin(angle), cos(angle)});
  }
  return scaled(concat(parts, {1}), column.scales);
}

Tensor missing_flag(const Column& column, const Scale& scale, const Tensor& x) {
  const Tensor flag = astype(isnan(x), float32);
  if (column.categories.empty()) return scaled(flag, {scale});
  return scaled(where((x < 0) | (x >= column.categories.size()), NAN, flag), {scale});
}

}  // namespace

Function::Function(const Model& model) : schema_(model.schema()), network_(model.network()) {
  bool is_wide = needs_float64(schema_.row_scales);
  nlohmann::json columns = nlohmann::json::array();
  for (const Column& column : schema_.columns) {
    is_wide |= column.role == Role::date || needs_float64(column.scales);
    columns.push_back({{"name", column.name}, {"role", name_of(column.role)}});
    if (column.role == Role::category) columns.back()["categories"] = column.categories;
  }
  Shape shape = schema_.takes_table() ? Shape{std::ssize(schema_.columns)} : schema_.row_shape;
  shape.insert(shape.begin(), -1);
  input = {"input", is_wide ? float64 : float32, shape};
  output = {schema_.classifies() ? "probabilities" : "values",
            needs_float64(schema_.target_scales) ? float64 : float32, Shape{-1, schema_.outputs()}};
  if (schema_.takes_table()) metadata["columns"] = columns.dump();
  if (schema_.classifies()) metadata["classes"] = nlohmann::json(schema_.classes).dump();
}

Tensor Function::stored_rows(const Tensor& rows) const {
  if (!schema_.takes_table())
    return scaled(reshape(rows, {rows.shape()[0], element_count(schema_.row_shape)}), schema_.row_scales);
  const std::vector<Column>& columns = schema_.columns;
  const auto is_plain = [](const Column& column) { return column.role == Role::number && !column.missing; };
  Tensors parts;
  for (int64_t first = 0, end = 0; first < std::ssize(columns); first = end) {
    // Neighbouring numbers are scaled together.
    std::vector<Scale> scales;
    for (; end < std::ssize(columns) && is_plain(columns[end]); ++end)
      scales.push_back(columns[end].scales.at(0));
    if (end > first) {
      parts.push_back(scaled(rows(all, slice(first, end)), scales));
      continue;
    }
    const Column& column = columns[end++];
    const Tensor x = rows(all, slice(first, end));
    if (!column.scales.empty()) parts.push_back(features_of(column, x));
    if (column.missing) parts.push_back(missing_flag(column, *column.missing, x));
  }
  return concat(parts, {1});
}

Tensor Function::operator()(const Tensor& rows) const {
  const Tensor result = network_(stored_rows(rows));
  if (schema_.classifies()) return nn::functional::softmax(result);
  const DType dtype = output.dtype.value_or(float32);
  return astype(result, dtype) *
             table_of(schema_.target_scales, dtype, [](const Scale& scale) { return scale.deviation; }) +
         table_of(schema_.target_scales, dtype, mean_in);
}

void Function::export_onnx(const std::string& path) const {
  Shape shape = input.shape.value_or(Shape(1));
  shape[0] = 3;
  detail::Exported exported{[this](const Tensors& given) { return Tensors{(*this)(given[0])}; },
                            {zeros(shape, {input.dtype, Device()})},
                            {1}};
  detail::name_weights(network_, exported);
  detail::export_onnx(exported, path,
                      {.varying = {{0, {0}}},
                       .input_names = {input.name},
                       .output_names = {output.name},
                       .metadata = metadata});
}

}  // namespace weft::model
