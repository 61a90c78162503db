// The three named calls of src/nn/convolve.hpp.
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "backends/cuda/cudnn/engines.hpp"
#include "backends/cuda/cudnn/suppliers.hpp"
#include "ir/builder.hpp"

namespace weft::cuda::dnn {
namespace {

constexpr size_t most_convolution_engines = 8;

// Each call takes two of the image x, the weight w and the result y, and gives the third.
struct Direction {
  std::string_view call;
  std::array<int, 3> slots;  // of x, w and y
  Kind kind;
  std::array<Attribute, 3> arrays;
  Attribute settings, alpha, beta;
};

constexpr std::array<Direction, 3> directions{{
    {"convolution",
     {0, 1, 2},
     backend_operation_convolution_forward_descriptor,
     {attr_operation_convolution_forward_x, attr_operation_convolution_forward_w,
      attr_operation_convolution_forward_y},
     attr_operation_convolution_forward_conv_desc,
     attr_operation_convolution_forward_alpha,
     attr_operation_convolution_forward_beta},
    {"convolution_input_gradient",
     {2, 1, 0},
     backend_operation_convolution_backward_data_descriptor,
     {attr_operation_convolution_bwd_data_dx, attr_operation_convolution_bwd_data_w,
      attr_operation_convolution_bwd_data_dy},
     attr_operation_convolution_bwd_data_conv_desc,
     attr_operation_convolution_bwd_data_alpha,
     attr_operation_convolution_bwd_data_beta},
    {"convolution_weight_gradient",
     {0, 2, 1},
     backend_operation_convolution_backward_filter_descriptor,
     {attr_operation_convolution_bwd_filter_x, attr_operation_convolution_bwd_filter_dw,
      attr_operation_convolution_bwd_filter_dy},
     attr_operation_convolution_bwd_filter_conv_desc,
     attr_operation_convolution_bwd_filter_alpha,
     attr_operation_convolution_bwd_filter_beta},
}};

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

// The stride of an axis of size 1 says nothing.
bool lie_alike(const ir::Layout& a, const ir::Layout& b) {
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.offset == b.offset;
}

bool has_channels_last(const ir::Layout& layout) {
  return lie_alike(layout, with_channels_last(layout.shape));
}

// In cuDNN's terms, where there are at least two spatial axes.
struct Convolution {
  const Direction* direction = nullptr;
  DType dtype = float32;
  std::array<ir::Layout, 3> layouts;  // of x, w and y
  std::vector<int64_t> strides, dilations, before, after;

  double multiplications() const {
    const Shape& weight = layouts[1].shape;
    const int64_t depth = element_count(weight) / weight[0];
    return static_cast<double>(element_count(layouts[2].shape)) * static_cast<double>(depth);
  }
  bool uses_tensor_cores(const compiler::Numerics& numerics) const {
    return is_half(dtype) || (dtype == float32 && numerics.tf32);
  }
};

// False unless the same padding at both ends gives these windows. Some engines accept other padding, and then
// give wrong answers.
bool add_window(Convolution& c, std::span<const int64_t> window) {
  const int64_t size = window[0], taps = window[1], stride = window[2], dilation = window[3],
                before = window[4];
  const int64_t least_after = (window[5] - 1) * stride + (taps - 1) * dilation + 1 - size - before;
  const int64_t after = std::clamp(before, least_after, least_after + stride - 1);
  c.strides.push_back(stride);
  c.dilations.push_back(dilation);
  c.before.push_back(before);
  c.after.push_back(after);
  return before >= 0 && after == before;
}

std::optional<Convolution> as_convolution(const ir::Operation& operation) {
  const ir::Call* call = operation.call();
  if (call == nullptr) return std::nullopt;
  const auto* direction = std::ranges::find(directions, call->name, &Direction::call);
  if (direction == directions.end()) return std::nullopt;
  Convolution c{.direction = direction, .dtype = operation.outputs[0].dtype};
  constexpr size_t first_window = 4, window_size = 6;
  const size_t rank = (call->attributes.size() - first_window) / window_size;
  if (rank == 1) add_window(c, std::array<int64_t, window_size>{1, 1, 1, 1, 0, 1});
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!add_window(c, std::span(call->attributes).subspan(first_window + axis * window_size)))
      return std::nullopt;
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
  const bool all_last = std::ranges::all_of(c.layouts, has_channels_last);
  for (ir::Layout& layout : c.layouts) {
    if (!all_last && lie_alike(layout, row_major(layout.shape))) {
      layout = row_major(layout.shape);
    } else if (has_channels_last(layout)) {
      layout = with_channels_last(layout.shape);
    }
  }
  return c;
}

void add_convolution(Graph& graph, const Convolution& c) {
  Descriptor settings(graph.session(), backend_convolution_descriptor);
  settings.set(attr_convolution_comp_type, data_type(compute_type(c.dtype)))
      .set(attr_convolution_conv_mode, cross_correlation)
      .set(attr_convolution_spatial_dims, static_cast<int64_t>(c.strides.size()))
      .set(attr_convolution_pre_paddings, c.before)
      .set(attr_convolution_post_paddings, c.after)
      .set(attr_convolution_dilations, c.dilations)
      .set(attr_convolution_filter_strides, c.strides);
  const Direction& direction = *c.direction;
  Descriptor operation(graph.session(), direction.kind);
  operation.set(direction.settings, settings.finalized());
  for (size_t i = 0; i < 3; ++i)
    operation.set(direction.arrays[i], graph.operand(direction.slots[i], c.layouts[i]).descriptor);
  if (c.dtype == float64) {
    operation.set(direction.alpha, 1.0).set(direction.beta, 0.0);
  } else {
    operation.set(direction.alpha, 1.0F).set(direction.beta, 0.0F);
  }
  graph.add(operation);
}

// With channels last, a convolution of one tap and one group that skips nothing is a matrix product.
std::optional<Job> as_product(const Convolution& c, Job job) {
  const int64_t inputs = c.layouts[0].shape[1], outputs = c.layouts[2].shape[1];
  const auto all_are = [](const std::vector<int64_t>& values, int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  if (element_count(c.layouts[1].shape) != inputs * outputs || c.layouts[1].shape[1] != inputs ||
      !all_are(c.strides, 1) || !all_are(c.before, 0) || !all_are(c.after, 0) ||
      !std::ranges::all_of(c.layouts, has_channels_last)) {
    return std::nullopt;
  }
  const int64_t points = element_count(c.layouts[0].shape) / inputs;
  const std::array<int64_t, 3> extents{points, outputs, inputs};
  // The rows and columns of x, w and y, among those loops.
  constexpr std::array<std::array<int, 2>, 3> loops_of{{{0, 2}, {1, 2}, {0, 1}}};
  std::array<std::array<int, 2>, 3> by_slot{};
  for (size_t i = 0; i < 3; ++i) by_slot[c.direction->slots[i]] = loops_of[i];

  ir::Builder builder;
  const ir::Exprs loops = builder.loops(Shape(extents.begin(), extents.end()));
  const auto type_at = [&](int slot) {
    return Type{c.dtype, {extents[by_slot[slot][0]], extents[by_slot[slot][1]]}};
  };
  const auto loops_at = [&](int slot) { return ir::Exprs{loops[by_slot[slot][0]], loops[by_slot[slot][1]]}; };
  const ir::Expr first = builder.read(0, type_at(0), loops_at(0));
  const ir::Expr term = first * builder.read(1, type_at(1), loops_at(1));
  const ir::Expr sum = builder.reduce(ir::Op::add, {loops[3 - by_slot[2][0] - by_slot[2][1]]}, term);
  const ir::Node node = builder.finish(loops_at(2), {sum}, {type_at(2)});
  if (node.inputs != ir::ValueIds{0, 1}) return std::nullopt;
  job.operation = node.operation;
  return job;
}

class ConvolutionSupplier final : public Supplier {
 public:
  ConvolutionSupplier(std::shared_ptr<LazySession> session, Supplier& products)
      : session_(std::move(session)), products_(products) {}

  // Below this our kernels take some tens of microseconds, fuse with their neighbours and load no library.
  bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) override {
    const std::optional<Convolution> c = as_convolution(operation);
    return c && c->multiplications() >= (c->uses_tensor_cores(numerics) ? 1 << 26 : 1 << 27) &&
           session_->get() != nullptr;
  }

  std::vector<compiler::Demand> demands(const ir::Operation& operation,
                                        const compiler::Numerics& numerics) override {
    if (!convolution_of(operation).uses_tensor_cores(numerics)) return {};
    return {3, {.order = channels_last(ir::layout_of(operation, 0).shape.size())}};
  }

  std::string title(const Job& job) override {
    const Convolution c = convolution_of(*job.operation);
    return fmt::format(
        "{} {} of {} by {} to {}{}, {}", to_string(c.dtype), c.direction->call,
        shape_text(c.layouts[0].shape), shape_text(c.layouts[1].shape), shape_text(c.layouts[2].shape),
        std::ranges::all_of(c.layouts, has_channels_last) ? ", channels last" : "", session_->get()->name);
  }

  std::vector<std::string> candidates(const Job& job) override {
    const Convolution c = convolution_of(*job.operation);
    std::vector<std::string> names = engines_for(
        *session_->get(), job, [&](Graph& graph) { add_convolution(graph, c); }, most_convolution_engines);
    if (const std::optional<Job> product = product_for(c, job)) {
      std::ranges::copy_if(products_.candidates(*product), std::back_inserter(names),
                           [](const std::string& name) { return name != generated_candidate; });
    }
    // Tensor cores are no use to a group of one channel.
    const bool is_fair = !c.uses_tensor_cores(job.numerics) || c.layouts[1].shape[1] == 1;
    if (!job.eager && is_fair && c.multiplications() < 1 << 29) names.emplace_back(generated_candidate);
    return names;
  }

  std::optional<Routine> prepare(const Job& job, const std::string& name) override {
    const Convolution c = convolution_of(*job.operation);
    if (name.starts_with("cudnn"))
      return prepare_engine(
          *session_->get(), job, [&](Graph& graph) { add_convolution(graph, c); }, name, title(job));
    const std::optional<Job> product = product_for(c, job);
    return product ? products_.prepare(*product, name) : std::nullopt;
  }

 private:
  static Convolution convolution_of(const ir::Operation& operation) {
    return as_convolution(operation).value_or(Convolution{});
  }

  std::optional<Job> product_for(const Convolution& c, const Job& job) const {
    const std::optional<Job> product = as_product(c, job);
    return product && products_.bids(*product->operation, job.numerics) ? product : std::nullopt;
  }

  std::shared_ptr<LazySession> session_;
  Supplier& products_;
};

}  // namespace

std::unique_ptr<Supplier> make_convolution_supplier(std::shared_ptr<LazySession> session,
                                                    Supplier& products) {
  return std::make_unique<ConvolutionSupplier>(std::move(session), products);
}

}  // namespace weft::cuda::dnn
