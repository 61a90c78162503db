#include "backends/cuda/cudnn/recurrent_layer.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "backends/cuda/cudnn/engines.hpp"

namespace weft::cuda::dnn {
namespace {

using OwnedDescriptor = std::shared_ptr<void>;

OwnedDescriptor make_owned(const Function<RawDescriptor*>& create, const Function<RawDescriptor>& destroy) {
  RawDescriptor raw = nullptr;
  create(&raw);
  return {raw, [destroy](RawDescriptor made) { destroy.status(made); }};
}

MathType math_type(DType dtype, bool tf32) {
  if (is_half(dtype)) return tensor_op_math;
  return dtype == float32 && !tf32 ? fma_math : default_math;
}

struct GateCopy {
  cu::Address to, from;
  size_t bytes;
};

void add_copy(std::vector<GateCopy>& copies, const GateCopy& next) {
  const auto before = std::ranges::find_if(copies, [&](const GateCopy& copy) {
    return copy.to + copy.bytes == next.to && copy.from + copy.bytes == next.from;
  });
  if (before == copies.end()) return copies.push_back(next);
  before->bytes += next.bytes;
}

// The workspace holds the weights in cuDNN's arrangement, and then its scratch memory.
class RecurrentKernel final : public LibraryKernel {
 public:
  RecurrentKernel(const Session& session, const RecurrentLayer& layer, RnnAlgorithm algorithm, bool tf32,
                  std::string description)
      : session_(session), api_(session.path), layer_(layer), description_(std::move(description)) {
    const DataType type = data_type(layer.dtype);
    api_.set_layer(rnn_.get(), algorithm, layer.cell, layer.has_biases ? rnn_double_bias : rnn_no_bias,
                   unidirectional, linear_input, type, is_half(layer.dtype) ? data_float : type,
                   math_type(layer.dtype, tf32), layer.features, layer.units, layer.units, 1, nullptr, 0);
    const std::vector<int> lengths(layer.batch, layer.steps);
    for (const auto& [sequence, width] :
         {std::pair(x_.get(), layer.features), std::pair(y_.get(), layer.units)}) {
      api_.set_sequence(sequence, type, rnn_data_layout_seq_major_packed, layer.steps, layer.batch, width,
                        lengths.data(), nullptr);
    }
    const std::array shape{1, layer.batch, layer.units}, strides{layer.batch * layer.units, layer.units, 1};
    api_.set_tensor(state_.get(), type, 3, shape.data(), strides.data());
    size_t reserve_bytes = 0;
    api_.weight_bytes(session.planning, rnn_.get(), &weight_bytes_);
    api_.scratch_bytes(session.planning, rnn_.get(), fwd_mode_inference, x_.get(), &scratch_bytes_,
                       &reserve_bytes);
  }

  int64_t workspace_bytes() const { return scratch_start() + static_cast<int64_t>(scratch_bytes_); }

  void launch(cu::Stream stream, std::span<std::byte* const> addresses) const override {
    const auto first = addresses.subspan(3, layer_.states());
    const auto results = addresses.last(layer_.states() + 2);
    std::byte* const workspace = addresses.back();
    for (const GateCopy& copy : weight_copies(addresses))
      driver().copy(copy.to, copy.from, copy.bytes, stream);
    const bool has_memory = layer_.cell == lstm;
    session_.set_stream(session_.launching, stream);
    api_.forward(session_.launching, rnn_.get(), fwd_mode_inference, nullptr, x_.get(), addresses[0],
                 y_.get(), results[0], state_.get(), first[0], results[1], state_.get(),
                 has_memory ? first[1] : nullptr, has_memory ? results[2] : nullptr, weight_bytes_, workspace,
                 scratch_bytes_, workspace + scratch_start(), 0, nullptr);
  }

  std::string description() const override { return description_; }

 private:
  int64_t scratch_start() const { return round_up(static_cast<int64_t>(weight_bytes_), 256); }

  // cuDNN numbers the input's gates and then the state's, each in our order.
  std::vector<GateCopy> weight_copies(std::span<std::byte* const> addresses) const {
    std::vector<GateCopy> copies;
    const size_t bias_bytes = layer_.units * itemsize(layer_.dtype);
    for (int side = 0; side < 2; ++side) {
      const size_t matrix_bytes = bias_bytes * (side == 0 ? layer_.features : layer_.units);
      for (int gate = 0; gate < layer_.gates(); ++gate) {
        void *matrix = nullptr, *bias = nullptr;
        api_.locate_gate(session_.launching, rnn_.get(), 0, weight_bytes_, addresses.back(),
                         side * layer_.gates() + gate, matrix_.get(), &matrix, bias_.get(), &bias);
        const auto add = [&](void* to, int slot, size_t bytes) {
          add_copy(copies, {cu::address(static_cast<std::byte*>(to)),
                            cu::address(addresses[slot]) + gate * bytes, bytes});
        };
        add(matrix, 1 + side, matrix_bytes);
        if (layer_.has_biases) add(bias, 3 + layer_.states() + side, bias_bytes);
      }
    }
    return copies;
  }

  const Session& session_;
  RnnFunctions api_;
  RecurrentLayer layer_;
  std::string description_;
  OwnedDescriptor rnn_ = make_owned(api_.create_layer, api_.destroy_layer);
  OwnedDescriptor x_ = make_owned(api_.create_sequence, api_.destroy_sequence);
  OwnedDescriptor y_ = make_owned(api_.create_sequence, api_.destroy_sequence);
  OwnedDescriptor state_ = make_owned(api_.create_tensor, api_.destroy_tensor);
  OwnedDescriptor matrix_ = make_owned(api_.create_tensor, api_.destroy_tensor);
  OwnedDescriptor bias_ = make_owned(api_.create_tensor, api_.destroy_tensor);
  size_t weight_bytes_ = 0, scratch_bytes_ = 0;
};

RnnCell cell_of(ir::calls::Recurrence::Cell cell) {
  using Cell = ir::calls::Recurrence::Cell;
  switch (cell) {
    case Cell::tanh: return rnn_tanh;
    case Cell::relu: return rnn_relu;
    case Cell::gru: return gru;
    case Cell::lstm: break;
  }
  return lstm;
}

}  // namespace

std::optional<RecurrentLayer> as_recurrent_layer(const ir::Operation& operation) {
  const auto* call = operation.call_to<ir::calls::Recurrence>();
  if (call == nullptr) return std::nullopt;
  const Shape &input = operation.inputs[0].shape, &weights = operation.inputs[2].shape;
  const int64_t largest = std::max(input[0] * input[1], weights[0]) * (input[2] + weights[0]);
  if (largest > std::numeric_limits<int>::max()) return std::nullopt;
  return RecurrentLayer{.cell = cell_of(call->cell),
                        .direction = call->direction,
                        .dtype = operation.inputs[0].dtype,
                        .steps = static_cast<int>(input[0]),
                        .batch = static_cast<int>(input[1]),
                        .features = static_cast<int>(input[2]),
                        .units = static_cast<int>(weights[1]),
                        .has_biases = operation.inputs.size() > operation.outputs.size() + 2};
}

std::optional<Routine> prepare_recurrent_layer(const Session& session, const RecurrentLayer& layer,
                                               RnnAlgorithm algorithm, bool tf32,
                                               const std::string& description) {
  return unless_refused<std::optional<Routine>>([&] {
    const auto kernel = std::make_shared<RecurrentKernel>(session, layer, algorithm, tf32, description);
    std::vector<int> slots(4 + 2 * layer.states() + (layer.has_biases ? 2 : 0));
    std::iota(slots.begin(), slots.end(), 0);
    return library_routine(kernel, slots, kernel->workspace_bytes());
  });
}

}  // namespace weft::cuda::dnn
