#include "backends/cuda/cudnn/graph.hpp"

#include <fmt/ranges.h>

#include <numeric>

namespace weft::cuda::dnn {

DataType data_type(DType dtype) {
  switch (dtype) {
    case float16: return data_half;
    case bfloat16: return data_bfloat16;
    case float64: return data_double;
    default: return data_float;
  }
}

ir::Layout row_major(const Shape& shape) { return {shape, row_major_strides(shape)}; }

ir::Layout transposed(ir::Layout layout) {
  for (Shape* sizes : {&layout.shape, &layout.strides}) std::swap(sizes->back(), (*sizes)[sizes->size() - 2]);
  return layout;
}

Array Graph::make(const ir::Layout& layout, DataType type, Storage storage, int64_t alignment) {
  Descriptor tensor(session_, backend_tensor_descriptor);
  tensor.set(attr_tensor_data_type, type)
      .set(attr_tensor_dimensions, layout.shape)
      .set(attr_tensor_strides, layout.strides)
      .set(attr_tensor_unique_id, ++last_id_)
      .set(attr_tensor_byte_alignment, alignment)
      .set(attr_tensor_is_virtual, storage == Storage::none)
      .set(attr_tensor_is_by_value, storage == Storage::host);
  signature_ += fmt::format("{} {} {} {} {}\n", layout.shape, layout.strides, static_cast<int>(type),
                            static_cast<int>(storage), alignment);
  return {tensor.finalized(), layout};
}

Array Graph::operand(int slot, const ir::Layout& layout) {
  const DType dtype = job_.type_at(slot).dtype;
  const int64_t offset = layout.offset * itemsize(dtype);
  Array array = make(layout, data_type(dtype), Storage::device, std::gcd(offset, job_.alignments[slot]));
  bindings_.push_back({last_id_, {slot, offset}});
  return array;
}

Array Graph::scratch(const Shape& shape) {
  Array array = make(row_major(shape), data_float, Storage::device);
  bindings_.push_back({last_id_, {workspace_slot, scratch_bytes_}});
  scratch_bytes_ += round_up(Type{float32, shape}.bytes(), 256);
  return array;
}

Array Graph::intermediate(const ir::Layout& layout, DataType type) {
  return make(layout, type, Storage::none);
}

Array Graph::number(float value) {
  Array array = make(row_major({1, 1, 1, 1}), data_float, Storage::host);
  bindings_.push_back({.id = last_id_, .number = value});
  return array;
}

Array Graph::apply(Descriptor function, Pointwise mode, const std::vector<Array>& inputs, const Array& out,
                   std::optional<Factors> factors) {
  constexpr std::array ports{attr_operation_pointwise_xdesc, attr_operation_pointwise_bdesc,
                             attr_operation_pointwise_tdesc};
  function.set(attr_pointwise_mode, mode)
      .set(attr_pointwise_math_prec, mode == pointwise_cmp_ge ? data_boolean : data_float);
  if (mode == pointwise_relu_fwd) function.set(attr_pointwise_nan_propagation, propagate_nan);
  Descriptor operation(session_, backend_operation_pointwise_descriptor);
  operation.set(attr_operation_pointwise_pw_descriptor, function.finalized());
  for (size_t i = 0; i < inputs.size(); ++i) operation.set(ports.at(i), inputs[i].descriptor);
  if (factors)
    operation.set(attr_operation_pointwise_alpha1, (*factors)[0])
        .set(attr_operation_pointwise_alpha2, (*factors)[1]);
  add(operation.set(attr_operation_pointwise_ydesc, out.descriptor));
  return out;
}

Array Graph::pointwise(Pointwise mode, const std::vector<Array>& inputs, const std::optional<Array>& out) {
  return apply(Descriptor(session_, backend_pointwise_descriptor), mode, inputs,
               out ? *out : intermediate(row_major(inputs[0].layout.shape)));
}

Array Graph::add_scaled(const std::vector<Array>& terms, Factors factors, const Array& out) {
  return apply(Descriptor(session_, backend_pointwise_descriptor), pointwise_add, terms, out, factors);
}

Array Graph::lower_triangle(const Array& like) {
  std::vector<Array> indices;
  const auto rank = std::ssize(like.layout.shape);
  for (const int64_t axis : {rank - 2, rank - 1}) {
    Descriptor function(session_, backend_pointwise_descriptor);
    function.set(attr_pointwise_axis, axis);
    indices.push_back(apply(function, pointwise_gen_index, {like}, intermediate(like.layout, data_int32)));
  }
  return pointwise(pointwise_cmp_ge, indices, intermediate(like.layout, data_boolean));
}

Array Graph::matmul(const Array& left, const Array& right, const std::optional<Array>& out) {
  Shape shape = left.layout.shape;
  shape.back() = right.layout.shape.back();
  Array result = out ? *out : intermediate(row_major(shape));
  Descriptor product(session_, backend_matmul_descriptor);
  add(Descriptor(session_, backend_operation_matmul_descriptor)
          .set(attr_operation_matmul_adesc, left.descriptor)
          .set(attr_operation_matmul_bdesc, right.descriptor)
          .set(attr_operation_matmul_cdesc, result.descriptor)
          .set(attr_operation_matmul_desc, product.set(attr_matmul_comp_type, data_float).finalized()));
  return result;
}

Array Graph::reduce(Reduction mode, const Array& input) {
  Shape shape = input.layout.shape;
  shape.back() = 1;
  Array result = intermediate(row_major(shape));
  Descriptor reduction(session_, backend_reduction_descriptor);
  reduction.set(attr_reduction_comp_type, data_float).set(attr_reduction_operator, mode);
  add(Descriptor(session_, backend_operation_reduction_descriptor)
          .set(attr_operation_reduction_desc, reduction.finalized())
          .set(attr_operation_reduction_xdesc, input.descriptor)
          .set(attr_operation_reduction_ydesc, result.descriptor));
  return result;
}

Array Graph::transpose(const Array& input, DataType type) {
  Array result = intermediate(transposed(input.layout), type);
  add(Descriptor(session_, backend_operation_reshape_descriptor)
          .set(attr_operation_reshape_xdesc, input.descriptor)
          .set(attr_operation_reshape_ydesc, result.descriptor));
  return result;
}

Descriptor Graph::finalized() const {
  return Descriptor(session_, backend_operationgraph_descriptor)
      .set(attr_operationgraph_ops, operations_)
      .set(attr_operationgraph_handle, session_.planning)
      .finalized();
}

}  // namespace weft::cuda::dnn
