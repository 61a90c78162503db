#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.hpp"
#include "core/number.hpp"
#include "tensor/context.hpp"
#include "tensor/state.hpp"
#include "weft/data.hpp"

namespace weft::data {
namespace {

using detail::allocate_tensor;
using detail::type_of;

std::byte* bytes_of(const Tensor& on_host) { return on_host.state().buffer->data(); }

void check_rows(std::string_view what, const Tensor& tensor) {
  if (detail::is_traced(tensor)) fail<ValueError>("Ragged: make it outside the compiled function.");
  if (tensor.ndim() == 0) fail<ShapeError>("Ragged: {} is a scalar, so it has no length.", what);
}

Tensor end_to_end(const Tensors& rows) {
  if (rows.empty()) fail<ValueError>("Ragged: there are no rows.");
  Type type = type_of(rows[0]);
  for (size_t i = 0; i < rows.size(); ++i) {
    check_rows("a row", rows[i]);
    Type own = type_of(rows[i]);
    const int64_t length = std::exchange(own.shape[0], type.shape[0]);
    if (own != type) {
      fail<ShapeError>(
          "Ragged: the rows may differ only in their first axis, but row 0 is {} and row {} is {}.",
          to_string(type_of(rows[0])), i, to_string(type_of(rows[i])));
    }
    if (i > 0) type.shape[0] += length;
  }
  const Tensor values = allocate_tensor(type, {});
  std::byte* next = bytes_of(values);
  for (const Tensor& row : rows)
    next = std::copy_n(detail::buffer_on(row, Device())->data(), type_of(row).bytes(), next);
  return values;
}

std::vector<int64_t> lengths_of(const Tensors& rows) {
  std::vector<int64_t> lengths;
  for (const Tensor& row : rows) lengths.push_back(row.ndim() > 0 ? row.shape()[0] : 0);
  return lengths;
}

}  // namespace

Ragged::Ragged(const Tensors& rows, double padding) : Ragged(end_to_end(rows), lengths_of(rows), padding) {}

Ragged::Ragged(const Tensor& values, std::vector<int64_t> lengths, double padding) : padding_(padding) {
  check_rows("the array of values", values);
  const DType dtype = values.dtype();
  if (!is_floating(dtype) &&
      !(std::abs(padding) < 0x1p63 &&
        static_cast<double>(convert(real_number(padding), float64, dtype).integer) == padding))
    fail<ValueError>("Ragged: the rows are {}, which cannot hold the padding {}.", to_string(dtype), padding);
  int64_t total = 0;
  for (int64_t& length : lengths) {
    if (length < 0 || length > values.shape()[0])
      fail<ValueError>("Ragged: a length is {}, but it must be from 0 to the {} values.", length,
                       values.shape()[0]);
    total += std::exchange(length, total);
  }
  if (total != values.shape()[0])
    fail<ShapeError>("Ragged: the lengths add up to {}, but there are {} values.", total, values.shape()[0]);
  lengths.push_back(total);
  starts_ = std::make_shared<const std::vector<int64_t>>(std::move(lengths));
  values_ = detail::make_tensor({type_of(values), {}, false, detail::buffer_on(values, Device())});
}

Ragged Ragged::mask() const {
  Ragged flags = *this;
  flags.values_ = allocate_tensor({bool_, {starts_->back()}}, {});
  std::fill_n(bytes_of(flags.values_), starts_->back(), std::byte{1});
  flags.padding_ = 0;
  return flags;
}

Tensor Ragged::lengths() const {
  std::vector<int64_t> all(starts_->size() - 1);
  for (int64_t row = 0; row < std::ssize(all); ++row) all[row] = length(row);
  return detail::from_host(all.data(), {int64, {std::ssize(all)}}, {});
}

Tensor Ragged::padded(const std::vector<int64_t>& rows, int64_t width) const {
  Type type = type_of(values_);
  type.shape[0] = 1;
  const int64_t step = type.bytes();
  type.shape[0] = width;
  std::vector<std::byte> blank(type.bytes());
  const std::vector<double> padding(type.size(), padding_);
  convert_elements(padding.data(), float64, blank.data(), type.dtype, type.size());
  type.shape.insert(type.shape.begin(), std::ssize(rows));
  const Tensor batch = allocate_tensor(type, {});
  std::byte* next = bytes_of(batch);
  for (const int64_t row : rows) {
    next = std::copy_n(bytes_of(values_) + (*starts_)[row] * step, length(row) * step, next);
    next = std::copy_n(blank.data(), (width - length(row)) * step, next);
  }
  return batch;
}

}  // namespace weft::data
