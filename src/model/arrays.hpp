// From arrays to the inputs of a network.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/host_array.hpp"
#include "io/text.hpp"
#include "model/scaling.hpp"
#include "weft/tensor.hpp"

namespace weft::model {

/// `x` has a first axis of rows, and `y` or `labels` has as many if there are targets.
struct ArrayData {
  std::string path;
  HostArray x;
  std::optional<HostArray> y;
  std::vector<std::string> labels;
  std::vector<std::string> files;  // of images

  size_t size() const { return x.type.shape[0]; }
  Shape row_shape() const { return {x.type.shape.begin() + 1, x.type.shape.end()}; }
};

enum class Part : uint8_t { train, test };

/// One scale a feature for rows that are vectors, and a single one for images and bytes.
std::vector<Scale> fit_scales(const ArrayData& data, std::span<const size_t> rows);

/// float32 (rows, features) on the CPU. NaN becomes the training rows' mean.
Tensor encode_arrays(const Shape& row_shape, const std::vector<Scale>& scales, const ArrayData& data,
                     std::span<const size_t> rows);

/// Notes the first feature that is missing in every row, and the first that is far from its training values.
void note_unlike(const std::vector<Scale>& scales, const ArrayData& data, io::Notes& notes);

}  // namespace weft::model
