// RNN, GRU and LSTM. ONNX orders a GRU's gates (update, reset, new), and an LSTM's (input, output, forget,
// cell).
#include "nn/recurrence.hpp"
#include "onnx/operators/step.hpp"
#include "weft/loops.hpp"

namespace weft::onnx {
namespace {

namespace F = nn::functional;
using detail::Cell;
using detail::CellWeights;
using detail::Recurrence;

/// In weft's order.
Tensor reordered(Cell cell, const Tensor& x) {
  if (!x.defined() || detail::gate_count(cell) == 1) return x;
  const Tensors g = split(x, detail::gate_count(cell));
  return cell == Cell::gru ? concat({g[1], g[0], g[2]}) : concat({g[0], g[2], g[3], g[1]});
}

/// A step of the two cells that weft's layers lack: an LSTM with peepholes, and a GRU that resets first.
Tensors unusual_step(const CellWeights& w, const Tensor& peepholes, const Tensor& x, const Tensors& state) {
  const Tensor drive =
      F::linear(x, w.input, w.input_bias.defined() ? w.input_bias + w.hidden_bias : Tensor());
  if (peepholes.defined()) {
    const Tensors g = split(drive + F::linear(state[0], w.hidden), 4, {1}), p = split(peepholes, 3);
    const Tensor c =
        F::sigmoid(g[1] + p[2] * state[1]) * state[1] + F::sigmoid(g[0] + p[0] * state[1]) * tanh(g[2]);
    return {F::sigmoid(g[3] + p[1] * c) * tanh(c), c};
  }
  const Tensors g = split(drive, 3, {1}), hidden = split(w.hidden, 3);
  const Tensor reset = F::sigmoid(g[0] + F::linear(state[0], hidden[0]));
  const Tensor update = F::sigmoid(g[1] + F::linear(state[0], hidden[1]));
  return {(1 - update) * tanh(g[2] + F::linear(reset * state[0], hidden[2])) + update * state[0]};
}

Recurrence unusual_layer(const CellWeights& weights, const Tensor& peepholes, const Tensor& x,
                         const Tensors& state, const Tensor& counts, bool reverse) {
  const auto body = [&](const detail::Scanned& now) -> detail::Scanned {
    Tensors next = unusual_step(weights, peepholes, now.slices[0], now.carry);
    if (!counts.defined()) return {next, {next[0]}};
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(now.slices[1], next[i], now.carry[i]);
    return {next, {where(now.slices[1], next[0], 0)}};
  };
  const detail::Scanned end =
      detail::scan(body, {state, counts.defined() ? Tensors{x, counts} : Tensors{x}}, {{}, reverse});
  return {end.slices[0], end.carry};
}

Cell cell_for(const Step& s, Cell kind, int64_t direction) {
  const Names usual = kind == Cell::lstm  ? Names{"Sigmoid", "Tanh", "Tanh"}
                      : kind == Cell::gru ? Names{"Sigmoid", "Tanh"}
                                          : Names{"Tanh"};
  if (!s.has("activations")) return kind;
  const auto given = s.attribute<Names>("activations");
  Names own;
  for (size_t i = 0; i < usual.size(); ++i) own.push_back(given.at(direction * usual.size() + i));
  require(own == usual || own == Names{"Relu"}, "weft has only the usual activations, and Relu in an RNN.");
  return own == usual ? kind : Cell::relu;
}

template <Cell kind>
Tensors recurred(const Step& s) {
  require(!s.flag("input_forget"), "weft lacks coupled gates.");
  const bool batch_first = s.flag("layout");
  const auto turned = [&](const Tensor& x) { return batch_first ? moveaxis(x, 0, 1) : x; };
  const Tensor x = turned(s.ranked(0, 3, 3));
  const std::string way = s.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1, hidden = s.ranked(2, 3, 3).shape()[2];
  const int64_t rows = detail::gate_count(kind) * hidden;
  const auto checked = [&](size_t input, const Shape& shape) {
    if (s.has(input) && (s[input].shape() != shape || s[input].dtype() != x.dtype()))
      fail<ShapeError>("its input {} must be {}.", input, weft::to_string(Type{x.dtype(), shape}));
    return s.optional(input);
  };
  require(is_floating(x.dtype()) && rows > 0 && x.size() > 0 && s.has(1),
          "it needs floating, non-empty inputs.");
  const Tensor inputs = checked(1, {directions, rows, x.shape()[2]}),
               loops = checked(2, {directions, rows, hidden});
  const Tensor biases = checked(3, {directions, 2 * rows}), peepholes = checked(7, {directions, 3 * hidden});
  const Tensor counts =
      s.has(4) ? along(arange(x.shape()[0]), 0, 3) < reshape(s[4], {x.shape()[1], 1}) : Tensor();
  std::vector<Tensors> results(kind == Cell::lstm ? 3 : 2);
  for (int64_t d = 0; d < directions; ++d) {
    const auto bias = [&](int64_t half) {
      return s.has(3) ? reordered(kind, biases(d, slice(half * rows, (half + 1) * rows))) : Tensor();
    };
    const CellWeights weights{reordered(kind, inputs(d)), reordered(kind, loops(d)), bias(0), bias(1)};
    Tensors state;
    for (size_t input = 5; input < 4 + results.size(); ++input) {
      const Shape shape{x.shape()[1], hidden};
      state.push_back(s.has(input) ? astype(broadcast_to(turned(s.ranked(input, 3, 3))(d), shape), x.dtype())
                                   : zeros(shape, {x.dtype()}));
    }
    const bool reverse = d == 1 || way == "reverse";
    const Cell cell = cell_for(s, kind, d);
    const bool has_peepholes = kind == Cell::lstm && s.has(7);
    const Recurrence found =
        has_peepholes || (kind == Cell::gru && !s.flag("linear_before_reset"))
            ? unusual_layer(weights, has_peepholes ? peepholes(d) : Tensor(), x, state, counts, reverse)
            : detail::recur(cell, weights, x, state, counts, reverse);
    results[0].push_back(found.output);
    for (size_t i = 0; i < state.size(); ++i) results[1 + i].push_back(found.state[i]);
  }
  Tensors joined{batch_first ? moveaxis(stack(results[0], {2}), 0, 1) : stack(results[0], {1})};
  for (size_t i = 1; i < results.size(); ++i) joined.push_back(turned(stack(results[i])));
  return joined;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", "activations direction hidden_size layout linear_before_reset", recurred<Cell::gru>},
      {"LSTM", "activations direction hidden_size input_forget layout", recurred<Cell::lstm>},
      {"RNN", "activations direction hidden_size layout", recurred<Cell::tanh>},
  };
}

}  // namespace weft::onnx
