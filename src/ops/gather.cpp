#include "ops/gather.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ops/memo.hpp"
#include "tensor/apply.hpp"
#include "tensor/naming.hpp"

namespace weft::detail {

Tensor gather_rows(const Tensor& x, const Tensor& rows) {
  const std::array inputs{x, rows};
  MemoKey key{};
  return memoised("gather_rows", inputs, key, [&](InputNest& nest) {
    Shape shape = rows.shape();
    shape.insert(shape.end(), x.shape().begin() + 1, x.shape().end());
    const ir::Exprs indices = nest.loops(shape);
    const auto within_row = indices.begin() + rows.ndim();
    ir::Exprs subscripts{cast(nest.at(1, {indices.begin(), within_row}), int64)};
    subscripts.insert(subscripts.end(), within_row, indices.end());
    return nest.store(indices, nest.at(0, subscripts), {x.dtype(), shape});
  });
}

Tensor scatter_rows(std::string_view function, const Tensor& rows, const Tensor& updates, int64_t height) {
  if (const DType dtype = updates.dtype(); is_composite(dtype)) {
    if (!is_complex(dtype))
      return converted(scatter_rows(function, rows, converted(updates, int64), height), dtype);
    const int64_t width = updates.shape()[1];
    const Tensor parts = reinterpreted(updates, {real_type(dtype), {rows.size(), 2 * width}});
    return reinterpreted(scatter_rows(function, rows, parts, height), {dtype, {height, width}});
  }
  const FunctionName name(function);
  const std::array inputs{rows, updates};
  const ir::OperationPtr operation = ir::make_operation(ir::ScatterAdd{}, {type_of(rows), type_of(updates)},
                                                        {{updates.dtype(), {height, updates.shape()[1]}}});
  return detail::apply(operation, inputs, common_placement(function, inputs))[0];
}

namespace {

void check_concrete(std::string_view function, const Tensor& x) {
  if (!is_traced(x)) return;
  fail<ValueError>(
      "{}: the result's shape depends on the values, which are unknown while a function is traced. "
      "Call it outside compile, or keep the shape fixed with where.",
      function);
}

}  // namespace

std::vector<int64_t> values_for_shape(std::string_view function, const Tensor& x) {
  check_concrete(function, x);
  return x.to_vector<int64_t>();
}

Tensors nonzero_positions(std::string_view function, const Tensor& mask) {
  check_concrete(function, mask);
  const std::vector<std::byte> holds = to_host(mask).bytes;
  const int64_t count = std::ssize(holds) - std::ranges::count(holds, std::byte{0});
  // Every position is written, and only those that hold are kept, so no branch depends on the mask.
  const Tensor found = allocate_tensor({int64, {count}}, {Device()});
  auto* flat = reinterpret_cast<int64_t*>(found.state().buffer->data());
  for (int64_t i = 0, kept = 0; kept < count; kept += holds[i++] != std::byte{0} ? 1 : 0) flat[kept] = i;
  if (mask.ndim() == 1)
    return {wrap_buffer(buffer_on(found, mask.device()), type_of(found), placement_of(mask))};
  const Shape strides = row_major_strides(mask.shape());
  Tensors results;
  std::vector<int64_t> positions(count);
  for (int64_t axis = 0; axis < mask.ndim(); ++axis) {
    for (int64_t i = 0; i < count; ++i) positions[i] = flat[i] / strides[axis] % mask.shape()[axis];
    results.push_back(positions_like(mask, positions, {count}));
  }
  return results;
}

Tensor positions_like(const Tensor& like, const std::vector<int64_t>& positions, const Shape& shape) {
  return from_host(positions.data(), {int64, shape}, placement_of(like));
}

}  // namespace weft::detail
