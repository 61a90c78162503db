#include "ir/steepness.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/merge_rule.hpp"
#include "ir/reach.hpp"

namespace weft::ir {
namespace {

constexpr double no_bound = Known().least;
/// The reciprocal of its square still fits in float32.
constexpr double least_divisor = 1e-18;

class NestBounds {
 public:
  NestBounds(const Nest& nest, std::span<const Known> inputs) : nest_(nest) {
    for (ExprId id = 0; id < std::ssize(nest.code); ++id) known_.push_back(find(id, inputs));
  }

  /// Of a result that is stored in that type, where a tiny bound may round to zero.
  Known stored(ExprId id, DType dtype) const {
    Known known = known_[id];
    known.identity = new_identity();
    if (is_half(dtype)) {
      known.is_constant =
          known.is_constant && known.least == std::round(known.least) && std::abs(known.least) <= 256;
      if (!known.is_constant) known.least = rounded_down(known.least);
    }
    return known;
  }

  bool is_steep(ExprId id) const {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    const auto [a, b, c] = args;
    if (!known_[id].takes_gradient) return false;
    if (op == Op::div) return known_[b].takes_gradient && may_vanish(b);
    if (!may_be_steep(nest_, op, 0, b) || !known_[a].takes_gradient) return false;
    switch (op) {
      case Op::sqrt:  // finite at the least positive number
        return known_[a].least < (dtype == float64 ? std::numeric_limits<double>::denorm_min()
                                                   : std::numeric_limits<float>::denorm_min());
      case Op::log: return may_vanish(a);
      case Op::log1p: return known_[a].least < -0.99;
      case Op::pow: return may_vanish(a) && known_[b].least < 1;
      case Op::chain: return may_be_infinite(b);
      default: return true;
    }
  }

 private:
  static double rounded_down(double least) { return least < 0 ? no_bound : least < 1e-7 ? 0 : least / 2; }
  bool may_vanish(ExprId id) const { return known_[id].least < least_divisor; }

  bool are_equal(ExprId a, ExprId b) const {
    if (a == b) return true;
    if (nest_.code[a].op != Op::read || nest_.code[b].op != Op::read) return false;
    Read first = nest_.read_at(a);
    first.input = nest_.read_at(b).input;
    return known_[a].identity != 0 && known_[a].identity == known_[b].identity && first == nest_.read_at(b);
  }

  // Of a slope that an earlier derivative built.
  bool may_be_infinite(ExprId id) const {
    const auto [a, b, c] = nest_.code[id].args;
    switch (nest_.code[id].op) {
      case Op::neg: return may_be_infinite(a);
      case Op::mul: return may_be_infinite(a) || may_be_infinite(b);
      case Op::select: return may_be_infinite(b) || may_be_infinite(c);
      case Op::div: return may_vanish(b);
      case Op::pow: return may_vanish(a) && known_[b].least < 0;
      default: return false;
    }
  }

  Known find(ExprId id, std::span<const Known> inputs) const {
    const Instruction& step = nest_.code[id];
    if (step.op == Op::constant) {
      const Number number = step.number();
      const double value = is_floating(step.dtype) ? number.real : static_cast<double>(number.integer);
      return std::isfinite(value) ? Known{value, true} : Known();
    }
    if (step.op == Op::read) {
      const Known& input = inputs[nest_.read_at(id).input];
      return nest_.read_at(id).padded ? Known{std::min(input.least, 0.0), false, input.takes_gradient}
                                      : input;
    }
    Known known;
    if (!is_floating(step.dtype)) return step.dtype == bool_ ? Known{0} : known;
    for_each_argument(nest_, id,
                      [&](ExprId argument) { known.takes_gradient |= known_[argument].takes_gradient; });
    if (step.op == Op::stop_gradient) known.takes_gradient = false;
    known.least = least_of(id);
    known.is_constant = step.op == Op::cast && known_[step.args[0]].is_constant;
    return known;
  }

  double least_of(ExprId id) const {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    const auto least = [&](ExprId argument) {
      return argument == no_expr ? no_bound : known_[argument].least;
    };
    const double a = least(args[0]), b = least(args[1]);
    switch (op) {
      case Op::cast:
      case Op::after:
      case Op::stop_gradient: return a;
      case Op::round_float16:
      case Op::round_bfloat16: return rounded_down(a);
      case Op::abs:
      case Op::relu: return std::max(a, 0.0);
      case Op::sqrt: return std::sqrt(std::max(a, 0.0));
      case Op::exp: return std::exp(std::min(a, 0.0));
      case Op::sigmoid: return 0;
      case Op::log1p: return a >= 0 ? 0 : no_bound;
      case Op::cosh: return 1;
      case Op::add: return a + b;
      case Op::sub: return known_[args[1]].is_constant ? a - b : no_bound;
      case Op::mul: return a >= 0 && b >= 0 ? a * b : are_equal(args[0], args[1]) ? 0 : no_bound;
      case Op::div: return a < 0 || b < 0 ? no_bound : known_[args[1]].is_constant && b > 0 ? a / b : 0;
      case Op::pow: {
        const bool is_known = known_[args[1]].is_constant;
        if (a >= 0) return is_known && b > 0 ? std::pow(std::min(a, 1.0), b) : 0;
        return is_known && std::fmod(b, 2) == 0 ? 0 : no_bound;
      }
      case Op::max: return std::max(a, b);
      case Op::min: return std::min(a, b);
      case Op::select: {
        // As in `clip`: what is not less than a bound is at least that.
        const Instruction& test = nest_.code[args[0]];
        const double bound = test.op == Op::lt && test.args[0] == args[2] ? least(test.args[1]) : no_bound;
        return std::min(b, std::max(least(args[2]), bound));
      }
      case Op::reduce: {
        const Op combine = nest_.reduction_at(id).combine;
        if (combine == Op::max || combine == Op::min) return a;
        return a < 0 ? no_bound : combine == Op::add ? a : 0;
      }
      default: return no_bound;
    }
  }

  const Nest& nest_;
  std::vector<Known> known_;
};

Steepness steepness_of_graph(const Graph& graph, std::span<const Known> inputs, CountStated stated) {
  Steepness found;
  found.outputs =
      interpret(graph, inputs, [&](const OperationPtr& operation, const std::vector<Known>& arguments) {
        Steepness own = steepness_of(operation, arguments, stated);
        found.is_steep |= own.is_steep;
        return std::move(own.outputs);
      });
  return found;
}

}  // namespace

uint64_t new_identity() {
  thread_local uint64_t last = 0;
  return ++last;
}

bool looks_steep(const Operation& operation, CountStated stated) {
  const auto has_steep_node = [&](const Graph& graph) {
    return std::ranges::any_of(graph.nodes,
                               [&](const Node& node) { return looks_steep(*node.operation, stated); });
  };
  if (const Call* call = operation.call())
    return stated(*call) < operation.inputs.size() && has_steep_node(*call->definition);
  if (const Loop* loop = operation.loop()) return has_steep_node(*loop->body);
  const Nest* nest = operation.nest();
  return nest != nullptr && std::ranges::any_of(nest->code, [&](const Instruction& each) {
           return is_floating(each.dtype) && (may_be_steep(*nest, each.op, 0, each.args[1]) ||
                                              may_be_steep(*nest, each.op, 1, each.args[1]));
         });
}

Steepness steepness_of(const OperationPtr& operation, std::span<const Known> inputs, CountStated stated) {
  if (has_rule(*operation)) return steepness_of_graph(with_plain_reductions(operation), inputs, stated);
  if (const Nest* nest = operation->nest()) {
    const NestBounds bounds(*nest, inputs);
    Steepness found;
    for (ExprId id = 0; id < std::ssize(nest->code); ++id) found.is_steep |= bounds.is_steep(id);
    for (size_t i = 0; i < nest->results.size(); ++i)
      found.outputs.push_back(bounds.stored(nest->results[i], operation->outputs[i].dtype));
    return found;
  }
  std::vector<Known> given(inputs.begin(), inputs.end());
  const Known unknown{.takes_gradient = std::ranges::any_of(given, &Known::takes_gradient)};
  Steepness found{.outputs = std::vector<Known>(operation->outputs.size(), unknown)};
  if (const Loop* loop = operation->loop()) {
    std::fill_n(given.begin(), loop->carries, unknown);
    found.is_steep = steepness_of_graph(*loop->body, given, stated).is_steep;
  } else if (const Call* call = operation->call()) {
    for (size_t i = 0; i < stated(*call); ++i) given[i].takes_gradient = false;
    found = steepness_of_graph(*call->definition, given, stated);
  } else if (operation->scatter() != nullptr && inputs.back().least >= 0) {
    found.outputs[0].least = 0;
  }
  for (Known& output : found.outputs)
    output = {output.least, output.is_constant, unknown.takes_gradient, new_identity()};
  return found;
}

}  // namespace weft::ir
