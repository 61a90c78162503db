// The recurrent modules: their weights, their checks, and the stacking of layers and directions.
#include <cmath>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "nn/recurrence.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "weft/ops.hpp"

namespace weft {
namespace detail {
namespace {

Cell with_nonlinearity(const char* kind, Cell cell, const std::string& nonlinearity) {
  if (nonlinearity == "tanh") return cell;
  if (nonlinearity == "relu" && cell == Cell::tanh) return Cell::relu;
  fail<ValueError>(R"({}: nonlinearity must be "tanh"{}, but it is "{}".)", kind,
                   cell == Cell::tanh ? R"( or "relu")" : "", nonlinearity);
}

std::string suffix_of(int64_t layer, int64_t direction) {
  return fmt::format("_l{}{}", layer, direction == 1 ? "_reverse" : "");
}

CellWeights weights_for(const nn::Module& module, const std::string& suffix, const Tensor& input,
                        const Tensor& state) {
  const CellWeights weights{
      required_parameter(module, "weight_ih" + suffix), required_parameter(module, "weight_hh" + suffix),
      optional_parameter(module, "bias_ih" + suffix), optional_parameter(module, "bias_hh" + suffix)};
  check_linear(module.state().kind, input, weights.input, weights.input_bias);
  check_linear(module.state().kind, state, weights.hidden, weights.hidden_bias);
  return weights;
}

/// Whether each step of each sequence counts, with the shape (time, batch, 1).
Tensor counted_steps(const char* kind, const Tensor& lengths, const Shape& input) {
  check_integer(kind, "lengths", lengths);
  const Shape expected(input.begin(), input.end() - 2);
  if (lengths.shape() != expected) {
    fail<ShapeError>("{}: for an input of shape {}, lengths must have shape {}, but it has {}.", kind,
                     shape_text(input), shape_text(expected), shape_text(lengths.shape()));
  }
  const int64_t steps = input[input.size() - 2], batch = lengths.size();
  TensorNest nest(kind);
  const ir::Expr t = nest.loop(steps), n = nest.loop(batch);
  const ir::Expr length = cast(nest.at(lengths, {n}, {.view = Shape{batch}}), int64);
  return nest.run({t, n}, t < ir::apply(ir::Op::check_label, length, nest.integer(steps + 1)),
                  {bool_, {steps, batch, 1}});
}

/// A state that was rounded to a half type at every step would lose what changes slowly.
template <class Function>
Tensors in_float32(const Tensor& input, Tensors state, const Function& function) {
  const Tensor wide = widened(input);
  for (Tensor& part : state) part = widened(part);
  const Autocast as_written(std::nullopt);
  return function(wide, state);
}

}  // namespace

Recurrent::Recurrent(const char* kind, Cell cell, int64_t input_size, int64_t hidden_size,
                     const nn::CellOptions& options)
    : Module(kind, fmt::format("{}, {}", input_size, hidden_size)),
      kind_(kind),
      cell_(with_nonlinearity(kind, cell, options.nonlinearity)),
      hidden_size_(hidden_size),
      options_{.bias = options.bias, .device = options.device, .dtype = options.dtype} {
  add_weights("", input_size);
}

Recurrent::Recurrent(const char* kind, Cell cell, int64_t input_size, int64_t hidden_size,
                     const nn::RecurrentOptions& options)
    : Module(kind, fmt::format("{}, {}, num_layers={}, bidirectional={}", input_size, hidden_size,
                               options.num_layers, options.bidirectional)),
      kind_(kind),
      cell_(with_nonlinearity(kind, cell, options.nonlinearity)),
      hidden_size_(hidden_size),
      options_(options) {
  check_positive(kind, "num_layers", static_cast<double>(options.num_layers));
  check_probability(kind, "dropout", options.dropout);
  const int64_t directions = options.bidirectional ? 2 : 1;
  for (int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int64_t direction = 0; direction < directions; ++direction) {
      add_weights(suffix_of(layer, direction), layer == 0 ? input_size : directions * hidden_size);
    }
  }
}

void Recurrent::add_weights(const std::string& suffix, int64_t inputs) const {
  check_positive(kind_, "input_size", static_cast<double>(inputs));
  check_positive(kind_, "hidden_size", static_cast<double>(hidden_size_));
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size_));
  const auto draw = [&](const char* name, const Shape& shape) {
    add(name + suffix,
        nn::Parameter(random::uniform(shape, {-bound, bound, options_.dtype, options_.device})));
  };
  const int64_t gates = gate_count(cell_) * hidden_size_;
  draw("weight_ih", {gates, inputs});
  draw("weight_hh", {gates, hidden_size_});
  if (!options_.bias) return;
  draw("bias_ih", {gates});
  draw("bias_hh", {gates});
}

Tensors Recurrent::checked_state(const Tensor& input, Tensors state, const Shape& shape) const {
  for (Tensor& part : state) {
    if (!part.defined()) part = filled({input.dtype(), shape}, 0, placement_of(input));
    part = layer_input(part, input);
    if (part.shape() != shape) {
      fail<ShapeError>("{}: for an input of shape {}, the state must have shape {}, but it has {}.", kind_,
                       shape_text(input.shape()), shape_text(shape), shape_text(part.shape()));
    }
    if (part.dtype() != input.dtype()) {
      fail<TypeError>("{}: the input is {}, but the state is {}. Convert it with astype().", kind_,
                      to_string(input.dtype()), to_string(part.dtype()));
    }
  }
  return state;
}

Tensors Recurrent::step(const Tensor& given, const Tensors& state) const {
  const Tensor input = layer_input(given, required_parameter(*this, "weight_ih"));
  if (Autocast::half()) return in_float32(input, state, [this](auto&... wide) { return step(wide...); });
  if (input.ndim() != 1 && input.ndim() != 2) {
    fail<ShapeError>("{}: the input must have shape (batch, features) or (features,), but it has {}.", kind_,
                     shape_text(input.shape()));
  }
  Shape shape = input.shape();
  shape.back() = hidden_size_;
  const int64_t batch = input.ndim() == 2 ? shape[0] : 1;
  Tensors rows = checked_state(input, state, shape);
  const CellWeights weights = weights_for(*this, "", input, rows[0]);
  for (Tensor& part : rows) part = reshape(part, {batch, hidden_size_});
  Tensors next = advance(cell_, weights, reshape(input, {batch, input.shape().back()}), rows);
  for (Tensor& part : next) part = reshape(part, shape);
  return next;
}

Tensors Recurrent::run(const Tensor& given, const Tensors& state, const Tensor& lengths) const {
  const Tensor input = layer_input(given, required_parameter(*this, "weight_ih_l0"));
  if (Autocast::half()) return in_float32(input, state, [&](auto&... wide) { return run(wide..., lengths); });
  const bool is_batched = input.ndim() == 3;
  if ((!is_batched && input.ndim() != 2) || input.shape()[input.ndim() - 2] == 0) {
    fail<ShapeError>(
        "{}: the input must have shape (batch, time, features) or (time, features) with time > 0, but it has "
        "{}.",
        kind_, shape_text(input.shape()));
  }
  const int64_t directions = options_.bidirectional ? 2 : 1, batch = is_batched ? input.shape()[0] : 1;
  Shape shape{options_.num_layers * directions, hidden_size_};
  if (is_batched) shape.insert(shape.begin() + 1, batch);
  const Tensors first = checked_state(input, state, shape);
  const Tensor counts = lengths.defined() ? counted_steps(kind_, lengths, input.shape()) : Tensor();

  Tensor sequence = is_batched ? permute_dims(input, {1, 0, 2}) : input(all, newaxis);
  // Padding may hold NaN, which would reach the weights' gradient.
  if (counts.defined()) sequence = where(counts, sequence, 0);
  std::vector<Tensors> last(first.size());
  for (int64_t layer = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0) sequence = nn::functional::dropout(sequence, {options_.dropout, training()});
    Tensors outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      Tensors start;
      for (const Tensor& part : first)
        start.push_back(reshape(part(layer * directions + direction), {batch, hidden_size_}));
      const CellWeights weights =
          weights_for(*this, suffix_of(layer, direction), layer == 0 ? input : sequence, start[0]);
      const Recurrence result = recur(cell_, weights, sequence, start, counts, direction == 1);
      outputs.push_back(result.output);
      for (size_t i = 0; i < last.size(); ++i) last[i].push_back(result.state[i]);
    }
    sequence = directions == 1 ? outputs[0] : concat(outputs, {-1});
  }
  Tensors results{is_batched ? permute_dims(sequence, {1, 0, 2}) : sequence(all, 0)};
  for (const Tensors& parts : last) results.push_back(reshape(stack(parts), shape));
  return results;
}

}  // namespace detail

namespace nn {

LSTMState LSTMCell::operator()(const Tensor& input, const LSTMState& hx) const {
  const detail::InLayer layer_name(*this);
  const Tensors next = step(input, {std::get<0>(hx), std::get<1>(hx)});
  return {next[0], next[1]};
}

std::tuple<Tensor, Tensor> RNN::operator()(const Tensor& input,
                                           const SequenceOptions<Tensor>& options) const {
  const detail::InLayer layer_name(*this);
  const Tensors results = run(input, {options.hx}, options.lengths);
  return {results[0], results[1]};
}

std::tuple<Tensor, Tensor> GRU::operator()(const Tensor& input,
                                           const SequenceOptions<Tensor>& options) const {
  const detail::InLayer layer_name(*this);
  const Tensors results = run(input, {options.hx}, options.lengths);
  return {results[0], results[1]};
}

std::tuple<Tensor, LSTMState> LSTM::operator()(const Tensor& input,
                                               const SequenceOptions<LSTMState>& options) const {
  const detail::InLayer layer_name(*this);
  const Tensors results = run(input, {std::get<0>(options.hx), std::get<1>(options.hx)}, options.lengths);
  return {results[0], {results[1], results[2]}};
}

}  // namespace nn
}  // namespace weft
