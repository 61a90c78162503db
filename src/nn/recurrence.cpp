// Only what depends on the previous step is inside the loop:
//
//   before:  drive = input @ W_ih.T + biases, for all steps
//   a step:  gates = h @ W_hh.T + drive[t];  state = activate(gates, state)
//
// The gradient is stated by hand. The derived one would repeat the product in each backward step, and add to
// the weights' gradient there. This one keeps the gates, and finds that gradient by one product at the end.
#include "nn/recurrence.hpp"

#include <algorithm>

#include "ops/closure.hpp"
#include "ops/elementwise.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "tensor/context.hpp"
#include "weft/derivatives.hpp"
#include "weft/loops.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

namespace F = nn::functional;
using ir::Expr;
using ir::Op;

Expr sigmoid_of(Expr x) { return ir::apply(Op::sigmoid, x); }
Expr tanh_of(Expr x) { return ir::apply(Op::tanh, x); }
Tensor plus(const Tensor& a, const Tensor& b) { return b.defined() ? a + b : a; }

/// What does not depend on the state. A GRU's reset gate scales the state's product with its bias, so that
/// cell takes its drive after the product, and the bias apart. The others have both biases in the drive.
struct Drive {
  Tensor values, hidden_bias;
};

Drive drive_of(Cell cell, const CellWeights& weights, const Tensor& input) {
  const Tensor& first = weights.input_bias;
  const Tensor& second = weights.hidden_bias;
  if (cell == Cell::gru) return {F::linear(input, weights.input, first), second};
  return {F::linear(input, weights.input, first.defined() ? plus(first, second) : second), {}};
}

/// row @ weight.T + offset, or without the transposition. The offset may be undefined.
Tensor product_plus(const Tensor& rows, const Tensor& weight, bool transposed, const Tensor& offset) {
  const Shape shape{rows.shape()[0], weight.shape()[transposed ? 0 : 1]};
  TensorNest nest("recurrence");
  const Expr n = nest.loop(shape[0]), j = nest.loop(shape[1]), k = nest.loop(rows.shape()[1]);
  const Expr factor = transposed ? nest.at(weight, {j, k}) : nest.at(weight, {k, j});
  const Expr total = nest.reduce(Op::add, {k}, nest.at(rows, {n, k}) * factor);
  return nest.run({n, j}, offset.defined() ? total + nest.at(offset, {n, j}) : total, {rows.dtype(), shape});
}

Tensor gates_of(Cell cell, const Tensor& h, const Tensor& weight, const Drive& drive) {
  if (cell != Cell::gru) return product_plus(h, weight, true, drive.values);
  return plus(product_plus(h, weight, true, {}), drive.hidden_bias);
}

/// The state, each gate's columns, and for a GRU the same of the drive.
Tensors cell_operands(Cell cell, Tensors state, const Tensor& gates, const Tensor& drive) {
  const int64_t hidden = state[0].shape()[1];
  for (const Tensor& whole : cell == Cell::gru ? Tensors{gates, drive} : Tensors{gates}) {
    for (int64_t i = 0; i < gate_count(cell); ++i)
      state.push_back(whole(all, slice(i * hidden, (i + 1) * hidden)));
  }
  return state;
}

Tensors activate(Cell cell, const Tensors& v) {
  if (cell == Cell::tanh) return {tanh(v[1])};
  if (cell == Cell::relu) return {F::relu(v[1])};
  if (cell == Cell::gru) {
    const auto next = [](Expr h, Expr reset, Expr update, Expr fresh, Expr late) {
      const Expr candidate = tanh_of(late + sigmoid_of(reset) * fresh);
      return candidate + sigmoid_of(update) * (h - candidate);
    };
    return {elementwise("GRU", Takes::reals, next, v[0], v[1] + v[4], v[2] + v[5], v[3], v[6])};
  }
  const auto memory = [](Expr c, Expr in, Expr forget, Expr fresh) {
    return sigmoid_of(forget) * c + sigmoid_of(in) * tanh_of(fresh);
  };
  const Tensor c = elementwise("LSTM", Takes::reals, memory, v[1], v[2], v[3], v[4]);
  const auto shown = [](Expr kept, Expr out) { return sigmoid_of(out) * tanh_of(kept); };
  return {elementwise("LSTM", Takes::reals, shown, c, v[5]), c};
}

/// Joins the gates' columns. Unlike `concat`, it reads nothing out of range, so a GPU runs it in their
/// kernel.
Tensor side_by_side(const Tensors& gates) {
  const int64_t batch = gates[0].shape()[0], hidden = gates[0].shape()[1], count = std::ssize(gates);
  TensorNest nest("recurrence");
  const Expr n = nest.loop(batch), gate = nest.loop(count), j = nest.loop(hidden);
  Expr value = nest.at(gates[0], {n, j});
  for (int64_t i = 1; i < count; ++i) value = select(gate == i, nest.at(gates[i], {n, j}), value);
  return nest.run({n, gate, j}, value, {gates[0].dtype(), {batch, count * hidden}});
}

Tensors defined_among(Tensors tensors) {
  std::erase_if(tensors, [](const Tensor& tensor) { return !tensor.defined(); });
  return tensors;
}

/// Undoes `defined_among`. `present` is 1 for each that was defined.
Tensors spread(const Tensors& tensors, std::span<const int64_t> present) {
  Tensors all;
  auto next = tensors.begin();
  for (const int64_t is_there : present) all.push_back(is_there != 0 ? *next++ : Tensor());
  return all;
}

std::vector<int64_t> presence(const Tensors& tensors) {
  std::vector<int64_t> present;
  for (const Tensor& tensor : tensors) present.push_back(tensor.defined() ? 1 : 0);
  return present;
}

/// Like `scan`, but a slice may be undefined.
Scanned scan_some(const std::function<Scanned(const Tensors&, const Tensors&)>& body, const Tensors& carry,
                  const Tensors& slices, bool reverse) {
  const std::vector<int64_t> present = presence(slices);
  return scan([&](const Scanned& step) { return body(step.carry, spread(step.slices, present)); },
              {carry, defined_among(slices)}, {.reverse = reverse});
}

/// The loop's inputs are (W_hh, a GRU's b_hh, the drive, counts, state...). Its outputs are (the last
/// state..., the states that the steps started with..., the gates, the layer's output).
struct TimeLoop {
  enum Input : uint8_t { weight, bias, drive, counts, first_state };

  Cell cell;
  bool reverse;

  size_t states() const { return cell == Cell::lstm ? 2 : 1; }

  Tensors next_state(const Tensors& operands, const Tensor& is_counted) const {
    Tensors next = activate(cell, operands);
    for (size_t i = 0; i < next.size() && is_counted.defined(); ++i)
      next[i] = where(is_counted, next[i], operands[i]);
    return next;
  }

  static Tensor counted(const Tensor& x, const Tensor& is_counted) {
    return x.defined() && is_counted.defined() ? where(is_counted, x, 0) : x;
  }

  Tensors forward(const Tensors& inputs) const {
    const auto step = [&](const Tensors& state, const Tensors& now) -> Scanned {
      const Tensor gates = gates_of(cell, state[0], inputs[weight], {now[0], inputs[bias]});
      const Tensors next = next_state(cell_operands(cell, state, gates, now[0]), now[1]);
      return {next, joined(state, {gates, counted(next[0], now[1])})};
    };
    const Scanned end = scan_some(step, part(inputs, first_state, states()), part(inputs, drive, 2), reverse);
    return joined(end.carry, end.slices);
  }

  /// `history` holds the starting states and the gates. Gives the gradients of the inputs that are floating.
  Tensors backward(const Tensors& inputs, const Tensors& history, const Tensors& cotangents) const {
    const size_t n = states(), count = gate_count(cell);
    const auto step = [&](Tensors flows, const Tensors& now) {
      const Tensors given = part(now, n + 3, n + 2);
      const Tensors operands = cell_operands(cell, part(now, 0, n), now[n], now[n + 1]);
      const FlatFunction next = [&](const Tensors& point) { return next_state(point, now[n + 2]); };
      flows[0] = plus(flows[0], counted(given[n + 1], now[n + 2]));
      const Tensors slopes = detail::vjp(next, operands).pull_back(flows);
      const Tensor gates = plus(side_by_side(part(slopes, n, count)), given[n]);
      Scanned result{{}, {gates}};
      for (size_t i = 0; i < n; ++i) result.carry.push_back(plus(slopes[i], given[i]));
      result.carry[0] = product_plus(gates, inputs[weight], false, result.carry[0]);
      if (cell == Cell::gru) result.slices.push_back(side_by_side(part(slopes, n + count, count)));
      return result;
    };
    Tensors last = part(cotangents, 0, n);
    for (size_t i = 0; i < n; ++i) {
      if (!last[i].defined()) last[i] = zeros_for(inputs[first_state + i]);
    }
    const Tensors slices = joined(joined(history, part(inputs, drive, 2)), part(cotangents, n, n + 2));
    const Scanned end = scan_some(step, last, slices, !reverse);
    Tensors gradients{tensordot(end.slices[0], history[0], {.axes = {{0, 1}, {0, 1}}})};
    if (inputs[bias].defined()) gradients.push_back(sum(end.slices[0], {.axis = {0, 1}}));
    gradients.push_back(end.slices.back());
    return joined(gradients, end.carry);
  }

  /// A named call on those of `inputs` that are defined.
  Tensors named(const char* name, const Tensors& inputs, const std::function<Tensors(const Tensors&)>& define,
                ir::CallRules rules = {}) const {
    const std::vector<int64_t> present = presence(inputs);
    std::vector<int64_t> attributes{static_cast<int64_t>(cell), reverse ? 1 : 0};
    attributes.insert(attributes.end(), present.begin(), present.end());
    return call({name, attributes, [&](const Tensors& given) { return define(spread(given, present)); },
                 std::move(rules)},
                defined_among(inputs));
  }

  Tensors operator()(const Tensors& inputs) const {
    const auto rule = [loop = *this, present = presence(inputs)](const Tensors& given, const Tensors& outputs,
                                                                 const Tensors& cotangents,
                                                                 const std::vector<bool>& /*wanted*/) {
      const size_t n = loop.states(), count = present.size();
      const auto define = [&](const Tensors& all) {
        return loop.backward(part(all, 0, count), part(all, count, n + 1),
                             part(all, count + n + 1, 2 * n + 2));
      };
      Tensors arguments = joined(joined(spread(given, present), part(outputs, n, n + 1)), cotangents);
      if (loop.cell != Cell::gru) arguments[drive] = {};
      Tensors gradients = loop.named("recurrence_gradient", arguments, define);
      if (present[counts] != 0) gradients.emplace(gradients.end() - static_cast<ptrdiff_t>(n));
      return gradients;
    };
    return named("recurrence", inputs, [this](const Tensors& all) { return forward(all); },
                 {.vjp = rule, .skips_zeros = true});
  }
};

ir::calls::Recurrence whole_layer(Cell cell, bool reverse) {
  using Layer = ir::calls::Recurrence;
  const auto direction = reverse ? Layer::Direction::reverse : Layer::Direction::forward;
  switch (cell) {
    case Cell::tanh: return {Layer::Cell::tanh, direction};
    case Cell::relu: return {Layer::Cell::relu, direction};
    case Cell::gru: return {Layer::Cell::gru, direction};
    case Cell::lstm: break;
  }
  return {Layer::Cell::lstm, direction};
}

}  // namespace

Tensors advance(Cell cell, const CellWeights& weights, const Tensor& input, const Tensors& state) {
  const Drive drive = drive_of(cell, weights, input);
  return activate(cell,
                  cell_operands(cell, state, gates_of(cell, state[0], weights.hidden, drive), drive.values));
}

Recurrence recur(Cell cell, const CellWeights& weights, const Tensor& input, const Tensors& state,
                 const Tensor& counts, bool reverse) {
  // Takes (input, W_ih, W_hh, state..., biases...), and gives (output, state...).
  const auto layer = [&, n = state.size()](Tensors all) {
    all.resize(n + 5);
    const Drive drive = drive_of(cell, {all[1], all[2], all[n + 3], all[n + 4]}, all[0]);
    const Tensors results =
        TimeLoop{cell, reverse}(joined({all[2], drive.hidden_bias, drive.values, counts}, part(all, 3, n)));
    return joined({results.back()}, part(results, 0, n));
  };
  const Tensors all = joined(joined({input, weights.input, weights.hidden}, state),
                             {weights.input_bias, weights.hidden_bias});
  const Tensors given = defined_among(all);
  // A library can run the layer as a whole, but keeps to itself the gates that a gradient needs.
  const bool is_whole = !counts.defined() && weights.input_bias.defined() == weights.hidden_bias.defined() &&
                        std::ranges::none_of(given, is_on_tape);
  const Tensors results = is_whole ? call({whole_layer(cell, reverse), layer}, given) : layer(all);
  return {results[0], part(results, 1, state.size())};
}

}  // namespace weft::detail
