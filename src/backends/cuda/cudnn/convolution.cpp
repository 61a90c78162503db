#include "backends/cuda/cudnn/convolution.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace weft::cuda::dnn {
namespace {

using Result = ir::calls::Convolution::Result;

constexpr std::array<Direction, 3> directions{{
    {Result::output,
     {0, 1, 2},
     backend_operation_convolution_forward_descriptor,
     {attr_operation_convolution_forward_x, attr_operation_convolution_forward_w,
      attr_operation_convolution_forward_y},
     attr_operation_convolution_forward_conv_desc,
     attr_operation_convolution_forward_alpha,
     attr_operation_convolution_forward_beta},
    {Result::input,
     {2, 1, 0},
     backend_operation_convolution_backward_data_descriptor,
     {attr_operation_convolution_bwd_data_dx, attr_operation_convolution_bwd_data_w,
      attr_operation_convolution_bwd_data_dy},
     attr_operation_convolution_bwd_data_conv_desc,
     attr_operation_convolution_bwd_data_alpha,
     attr_operation_convolution_bwd_data_beta},
    {Result::weight,
     {0, 2, 1},
     backend_operation_convolution_backward_filter_descriptor,
     {attr_operation_convolution_bwd_filter_x, attr_operation_convolution_bwd_filter_dw,
      attr_operation_convolution_bwd_filter_dy},
     attr_operation_convolution_bwd_filter_conv_desc,
     attr_operation_convolution_bwd_filter_alpha,
     attr_operation_convolution_bwd_filter_beta},
}};

// The stride of an axis of size 1 says nothing.
bool lie_alike(const ir::Layout& a, const ir::Layout& b) {
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.offset == b.offset;
}

bool is_channels_last(const ir::Layout& layout) {
  return lie_alike(layout, with_channels_last(layout.shape));
}

// False unless the same padding at both ends gives these windows. Some engines accept other padding, and then
// give wrong answers.
bool add_window(Convolution& c, const ir::calls::Window& window) {
  const int64_t least_after =
      (window.count - 1) * window.stride + window.span() - window.size - window.before;
  c.strides.push_back(window.stride);
  c.dilations.push_back(window.dilation);
  c.padding.push_back(window.before);
  return window.before >= 0 && window.before >= least_after && window.before < least_after + window.stride;
}

}  // namespace

std::vector<int> channels_last(size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

ir::Layout with_channels_last(const Shape& shape) {
  ir::Layout layout{shape, Shape(shape.size())};
  const std::vector<int> order = channels_last(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= shape[*axis++])
    layout.strides[*axis] = stride;
  return layout;
}

bool Convolution::has_channels_last() const { return std::ranges::all_of(layouts, is_channels_last); }

std::optional<Convolution> as_convolution(const ir::Operation& operation) {
  const auto* call = operation.call_to<ir::calls::Convolution>();
  if (call == nullptr) return std::nullopt;
  const Direction* direction = std::ranges::find(directions, call->result, &Direction::result);
  Convolution c{.direction = direction, .dtype = operation.outputs[0].dtype};
  const size_t rank = call->windows.size();
  // An axis of one element comes first.
  if (rank == 1) add_window(c, {});
  for (const ir::calls::Window& window : call->windows) {
    if (!add_window(c, window)) return std::nullopt;
  }
  for (size_t i = 0; i < 3; ++i) {
    ir::Layout& layout = c.layouts[i] = ir::layout_of(operation, direction->slots[i]);
    if (layout.shape.size() != rank + 2 || element_count(layout.shape) == 0) return std::nullopt;
    if (rank > 1) continue;
    layout.strides.insert(layout.strides.begin() + 2, layout.shape[2] * layout.strides[2]);
    layout.shape.insert(layout.shape.begin() + 2, 1);
  }
  const auto has_other_type = [&](const Type& type) { return type.dtype != c.dtype; };
  if (rank > 3 || std::ranges::any_of(operation.inputs, has_other_type)) return std::nullopt;

  // cuDNN tells the order of the axes from all their strides.
  const bool all_last = c.has_channels_last();
  for (ir::Layout& layout : c.layouts) {
    if (!all_last && lie_alike(layout, row_major(layout.shape))) {
      layout = row_major(layout.shape);
    } else if (is_channels_last(layout)) {
      layout = with_channels_last(layout.shape);
    }
  }
  return c;
}

std::string to_string(const Convolution& c) {
  return fmt::format("{} {} of {} by {} to {}{}", to_string(c.dtype),
                     ir::name_of(ir::calls::Convolution{.result = c.direction->result}),
                     shape_text(c.layouts[0].shape), shape_text(c.layouts[1].shape),
                     shape_text(c.layouts[2].shape), c.has_channels_last() ? ", channels last" : "");
}

void add_convolution(Graph& graph, const Convolution& c, const std::optional<Array>& y) {
  Descriptor settings(graph.session(), backend_convolution_descriptor);
  settings.set(attr_convolution_comp_type, data_type(compute_type(c.dtype)))
      .set(attr_convolution_conv_mode, cross_correlation)
      .set(attr_convolution_spatial_dims, static_cast<int64_t>(c.strides.size()))
      .set(attr_convolution_pre_paddings, c.padding)
      .set(attr_convolution_post_paddings, c.padding)
      .set(attr_convolution_dilations, c.dilations)
      .set(attr_convolution_filter_strides, c.strides);
  const Direction& direction = *c.direction;
  Descriptor operation(graph.session(), direction.kind);
  operation.set(direction.settings, settings.finalized());
  for (size_t i = 0; i < 3; ++i)
    operation.set(direction.arrays[i],
                  (i == 2 && y ? *y : graph.operand(direction.slots[i], c.layouts[i])).descriptor);
  if (c.dtype == float64) {
    operation.set(direction.alpha, 1.0).set(direction.beta, 0.0);
  } else {
    operation.set(direction.alpha, 1.0F).set(direction.beta, 0.0F);
  }
  graph.add(operation);
}

}  // namespace weft::cuda::dnn
