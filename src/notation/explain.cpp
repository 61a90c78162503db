#include "notation/explain.hpp"

#include <ranges>

#include "backends/registry.hpp"
#include "compiler/pipeline.hpp"
#include "ir/derivative.hpp"
#include "ir/tabulate.hpp"
#include "notation/spelling.hpp"
#include "ops/backward.hpp"
#include "tensor/apply.hpp"

namespace weft::notation {
namespace {

using namespace ir;

std::string ranges_text(const Resolved& resolved) {
  std::string lines =
      fmt::format("  {} has the shape {}\n", resolved.statement.target.name, shape_text(resolved.shape));
  for (const LoopIndex& index : resolved.indices) {
    lines += fmt::format("    {} in {}:{}, from {}\n", index.name, index.first,
                         index.first + index.count.value_or(0), index.origin);
  }
  return lines;
}

// One statement's gradients as mathematics has them, without the care that kernels take over rounding.
class GradientWriter {
 public:
  GradientWriter(std::string_view text, const Lowered::Step& step, const NamedFunctions& functions)
      : step_(step),
        translation_(text, step.resolved, step.symbols, functions, {}),
        builder_(translation_.builder()),
        speller_(builder_, loop_names(), source_names()) {}

  std::string run() {
    const Expr root = translation_.value().expr;
    if (!is_floating(root.dtype())) return "";
    if (!translation_.is_as_written())
      return fmt::format("  those of {} are only in the plan\n", step_.resolved.statement.target.name);
    const Expr cotangent = translation_.at_target(gradient_of(result));
    if (builder_.constant_value(cotangent)) return "";
    const LoopSet scope = free_loops(builder_.draft())[cotangent.id];
    if (translation_.fills_each_element_once() && builder_.draft().code[root.id].op > Op::read) {
      speller_.abbreviate(root, translation_.at_target(result));
    }
    flows_.resize(root.id + 1);
    flows_[root.id][scope] = cotangent;
    for (ExprId id = root.id; id >= 0; --id) {
      for (const auto& [loops, flow] : flows_[id]) pass_on({&builder_, id}, loops, flow);
    }
    std::string lines;
    for (const std::string& line : std::views::reverse(lines_)) lines += line;
    return lines;
  }

 private:
  // Sources that are no values of the graph.
  static constexpr ValueId result = 1 << 20;
  static ValueId gradient_of(ValueId value) { return -2 - value; }

  std::map<int64_t, Speller::Loop> loop_names() {
    std::map<int64_t, Speller::Loop> names;
    for (size_t i = 0; i < step_.resolved.indices.size(); ++i) {
      const LoopSet loop = loops_of(Exprs{translation_.loops()[i]});
      if (loop != 0)
        names[std::countr_zero(loop)] = {step_.resolved.indices[i].name, step_.resolved.indices[i].first};
    }
    return names;
  }

  std::map<ValueId, std::string> source_names() const {
    std::map<ValueId, std::string> names;
    const auto add = [&](ValueId value, const std::string& name) {
      names[value] = name;
      names[gradient_of(value)] = "d" + name;
    };
    add(result, step_.resolved.statement.target.name);
    for (const auto& [name, symbol] : step_.symbols) {
      if (!symbol.number) add(symbol.value, name);
    }
    return names;
  }

  void add(Expr to, LoopSet scope, Expr flow) {
    if (flow.empty() || !is_floating(to.dtype())) return;
    Expr& total = flows_[to.id][scope];
    total = total ? total + flow : flow;
  }

  void pass_on(Expr value, LoopSet scope, Expr flow) {
    const Instruction instruction = builder_.draft().code[value.id];
    if (instruction.op == Op::read) return write(value, scope, flow);
    std::array<Expr, 3> arguments;
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = {&builder_, instruction.args[i]};
    if (instruction.op == Op::reduce) {
      const Reduction reduction = builder_.draft().reduction_at(value.id);
      return add(arguments[0], scope | loops_of(reduction), through(reduction, arguments[0], value, flow));
    }
    for (int i = 0; i < arity(instruction.op); ++i) {
      if (is_floating(arguments[i].dtype()))
        add(arguments[i], scope, pull_back(instruction.op, i, arguments, value, flow));
    }
  }

  Expr through(const Reduction& reduction, Expr body, Expr value, Expr flow) {
    if (reduction.combine == Op::add) return flow;
    if (reduction.combine == Op::mul) return flow * value / body;
    const Expr wins = body == value;
    const Expr ties =
        builder_.reduce(Op::add, indices_of(builder_, loops_of(reduction)), cast(wins, flow.dtype()));
    return select(wins, flow / ties, 0.0);
  }

  void write(Expr read, LoopSet scope, Expr flow) {
    const LoopSet summed = scope & ~free_loops(builder_.draft())[read.id];
    const Expr total = builder_.reduce(Op::add, indices_of(builder_, summed), flow);
    lines_.push_back(fmt::format("  d{} += {}\n", speller_(read), speller_(total)));
  }

  const Lowered::Step& step_;
  Translation translation_;
  Builder& builder_;
  Speller speller_;
  std::vector<std::map<LoopSet, Expr>> flows_;
  std::vector<std::string> lines_;
};

// From the inputs and the result's cotangent to the result and the floating inputs' gradients.
Graph with_gradients(const Graph& graph) {
  std::vector<detail::TensorState> states;
  for (const ValueId input : graph.inputs) states.push_back({.type = graph.values[input]});
  states.push_back({.type = graph.values[graph.outputs[0]]});
  const auto both_ways = [&](Tensors inputs) {
    const Tensor cotangent = inputs.back();
    inputs.pop_back();
    std::vector<bool> wanted;
    for (const Tensor& input : inputs) wanted.push_back(is_floating(input.dtype()));
    Tensors results = detail::replay(graph, inputs, {});
    for (const auto& gradient :
         detail::through_graph(graph, inputs, {detail::by_its_zeros(cotangent)}, {wanted}, {})) {
      if (gradient.defined()) results.push_back(gradient.value);
    }
    return results;
  };
  const detail::EagerScope apart;
  return detail::trace("explain", states, both_ways).graph;
}

std::string inputs_text(const Symbols& operands) {
  std::map<ValueId, std::string> names;
  for (const auto& [name, symbol] : operands) {
    if (!symbol.number) names[symbol.value] = name;
  }
  std::string words;
  for (const auto& [value, name] : names) words += fmt::format(", in{} is {}", value, name);
  return words;
}

}  // namespace

std::string explain(std::string_view text, const Lowered& lowered, Device device) {
  const Graph& graph = lowered.graph;
  const auto plan = [&](const Graph& planned) {
    return to_string(compiler::compile(planned, backend_for(device).pipeline({})));
  };
  std::string words = "Ranges\n";
  for (const Lowered::Step& step : lowered.steps) words += ranges_text(step.resolved);
  std::string gradients;
  for (const Lowered::Step& step : std::views::reverse(lowered.steps))
    gradients += GradientWriter(text, step, lowered.functions).run();
  const bool has_gradients = !gradients.empty() && is_floating(graph.values[graph.outputs[0]].dtype);
  if (has_gradients) words += "\nGradients, where dx is the gradient of x and starts from zero\n" + gradients;
  words +=
      fmt::format("\nPlan on {}{}\n{}", device.name(), inputs_text(lowered.steps[0].symbols), plan(graph));
  if (!has_gradients) return words;
  return words + fmt::format("\nPlan with the gradients, in{} is d{}\n{}", graph.inputs.size(),
                             lowered.steps.back().resolved.statement.target.name,
                             plan(with_gradients(graph)));
}

}  // namespace weft::notation
