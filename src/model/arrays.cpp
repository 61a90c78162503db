#include "model/arrays.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/number.hpp"
#include "io/file.hpp"
#include "model/columns.hpp"

namespace weft::model {
namespace {

// Calls `visit(position, values)` for each of the rows, whose values are finite or NaN.
template <class Visit>
void for_each_row(const ArrayData& data, std::span<const size_t> rows, const Visit& visit) {
  const DType dtype = data.x.type.dtype;
  std::vector<double> values(element_count(data.row_shape()));
  for (size_t position = 0; position < rows.size(); ++position) {
    const std::byte* row = data.x.bytes.data() + rows[position] * values.size() * itemsize(dtype);
    if (dtype == uint8) {  // images, where speed shows
      std::copy_n(reinterpret_cast<const uint8_t*>(row), values.size(), values.begin());
    } else {
      convert_elements(row, dtype, values.data(), float64, std::ssize(values));
      const auto huge =
          std::ranges::find_if(values, [](double value) { return std::abs(value) > max_magnitude; });
      if (huge != values.end()) {
        io::damaged(data.path,
                    fmt::format("x[{}] holds {}, which is over the limit of {}. Correct it, or write "
                                "NaN for a missing value.",
                                rows[position], *huge, max_magnitude));
      }
    }
    visit(position, values);
  }
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::vector<Moments> measure(const ArrayData& data, std::span<const size_t> rows, bool as_whole) {
  std::vector<Moments> moments(as_whole ? 1 : element_count(data.row_shape()));
  for_each_row(data, rows, [&](size_t, const std::vector<double>& values) {
    for (size_t i = 0; i < values.size(); ++i) moments[as_whole ? 0 : i].add(values[i]);
  });
  return moments;
}

}  // namespace

std::vector<Scale> fit_scales(const ArrayData& data, std::span<const size_t> rows) {
  std::vector<Scale> scales;
  for (const Moments& feature :
       measure(data, rows, data.x.type.dtype == uint8 || data.row_shape().size() > 1))
    scales.push_back(feature.scale());
  return scales;
}

void note_unlike(const std::vector<Scale>& scales, const ArrayData& data, io::Notes& notes) {
  if (data.size() == 0) return;
  const std::vector<Moments> given = measure(data, all_rows(data.size()), scales.size() == 1);
  std::vector<size_t> empty, far;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].scale().range && scales[i].deviation != 0) empty.push_back(i);
    if (is_far(scales[i], given[i])) far.push_back(i);
  }
  const auto note = [&](const std::vector<size_t>& features, const std::string& what) {
    const std::string name = scales.size() == 1 ? "x" : fmt::format("column {} of x", features[0]);
    notes.push_back(fmt::format("{}: {} {}", data.path, name, what));
    if (features.size() > 1)
      notes.back() += fmt::format(" So it is with {} of its columns.", features.size());
  };
  if (!empty.empty()) note(empty, "is NaN in every row, so the predictions do without it.");
  if (!far.empty()) note(far, describe_far(scales[far[0]], given[far[0]]));
}

Tensor encode_arrays(const Shape& row_shape, const std::vector<Scale>& scales, const ArrayData& data,
                     std::span<const size_t> rows) {
  const int64_t width = element_count(row_shape);
  const Shape given = without_ones(data.row_shape());
  if (given != without_ones(row_shape) && given != Shape{width}) {
    fail<ShapeError>("{}: each row has the shape {}, but the model takes {}.", data.path,
                     shape_text(data.row_shape()), shape_text(row_shape));
  }
  float* start = nullptr;
  Tensor features = new_features(data.path, std::ssize(rows), width, start);
  for_each_row(data, rows, [&](size_t position, const std::vector<double>& values) {
    const std::span row(start + position * width, width);
    for (int64_t i = 0; i < width; ++i) row[i] = scales[scales.size() == 1 ? 0 : i].apply(values[i]);
    if (std::ranges::any_of(row, [](float value) { return std::isinf(value); })) {
      io::damaged(data.path, fmt::format("x[{}] is too far from the training data.", rows[position]));
    }
  });
  return features;
}

}  // namespace weft::model
