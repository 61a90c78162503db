#include "backends/gpu/tiles/pairs.hpp"

#include <algorithm>

namespace weft::gpu {
namespace {

using namespace ir;

int place_among(std::vector<Factor>& factors, const Factor& factor) {
  const auto place = std::ranges::find(factors, factor) - factors.begin();
  if (place == std::ssize(factors)) factors.push_back(factor);
  return static_cast<int>(place);
}

// For each pair, in instructions.
double pair_instructions(const PairsForm& form) {
  constexpr double moved_pair = 6;  // a fragment suits memory poorly
  double total = 0;
  for (const PairsForm::Step& step : form.steps) {
    total += 1;
    const std::vector<LoopSet> free = free_loops(step.nest());
    const LoopSet both = only_loop(form.row_loop()) | only_loop(form.column_loop());
    for (size_t id = 0; id < free.size() && step.is_table(); ++id) {
      const Op op = step.nest().code[id].op;
      if ((free[id] & both) != both) continue;
      if (op != Op::read) {
        total += op == Op::exp ? 3 : (op == Op::gelu || op == Op::gelu_slope ? 20 : cost(op));
      } else if (const Read& read = step.nest().read_at(id); form.is_input(step.node->inputs[read.input])) {
        total +=
            strided_address(step.nest(), read).strides[form.column_loop()] == 1 ? moved_pair : 3 * moved_pair;
      }
    }
    for (const ValueId value : step.node->outputs)
      total += step.is_table() && form.is_output(value) ? 2 * moved_pair : 0;
  }
  return total;
}

double pair_cycles(const PairsForm& form, const PairsPlan& plan, const Target& target) {
  int64_t depths = 0, bytes = 0;
  for (const PairsForm::Product& product : form.products) depths += round_up(product.of_rows.depth, 16);
  for (const PairsForm::Step& step : form.steps)
    depths += step.factor < 0 ? 0 : round_up(form.streamed[step.factor].depth, 16);
  for (const ValueIds& values : {form.definition.inputs, form.definition.outputs}) {
    for (const ValueId value : values) bytes += form.definition.values[value].bytes();
  }
  const Costs& costs = target.costs;
  // A block waits for its first tile about half as long as it takes over one.
  const int64_t pairs = ceil_div(plan.blocks, target.processors) * group_rows *
                        (round_up(form.columns, plan.columns) + plan.columns / 2);
  return costs.launch_cycles +
         std::max(static_cast<double>(pairs) * (static_cast<double>(depths) / costs.tensor_rate +
                                                pair_instructions(form) / costs.instruction_rate),
                  static_cast<double>(bytes) / costs.bandwidth / target.processors);
}

}  // namespace

PairsForm::PairsForm(const Graph& graph) : definition(graph) {
  const auto domain = graph.nodes[0].operation->nest()->domain();
  batch.assign(domain.begin(), domain.end() - 2);
  rows = domain[row_loop()];
  columns = domain[column_loop()];
  dtype = graph.nodes[0].operation->inputs[0].dtype;
  const Shape strides = row_major_strides(domain);
  ValueIds after_peak;
  for (const Node& node : graph.nodes) {
    const Nest& nest = *node.operation->nest();
    Step step{&node};
    for (int loop = 0; loop <= row_loop(); ++loop) step.loops.push_back(loop);
    if (nest.reductions.empty()) {
      for (Step& earlier : steps) {
        if (earlier.is_table() || std::ranges::count(node.inputs, earlier.node->outputs[0]) == 0) continue;
        earlier.is_peak = true;
        after_peak = node.outputs;
      }
      steps.push_back(step);
      continue;
    }
    step.reduction = outer_reductions(nest)[0];
    const int summed = nest.reductions[0].loops[0];
    const ExprId body = nest.code[step.reduction].args[0];
    std::array factors{body, body};
    if (nest.code[body].op == Op::mul) factors = {nest.code[body].args[0], nest.code[body].args[1]};
    step.term = node.inputs[nest.read_at(factors[0]).input];
    if (is_input(step.term)) {
      products.push_back(
          {node.outputs[0], Factor(node, factors[0], {step.loops.data(), batch.size()}, row_loop(), summed),
           place_among(streamed,
                       Factor(node, factors[1], {step.loops.data(), batch.size()}, column_loop(), summed))});
      continue;
    }
    const Shape own = strided_address(nest, nest.read_at(factors[0])).strides;
    for (int& loop : step.loops) loop = static_cast<int>(std::ranges::find(own, strides[loop]) - own.begin());
    if (factors[0] != factors[1]) {
      step.width_loop = nest.rank - 1;
      step.factor = place_among(
          streamed, Factor(node, factors[1], {step.loops.data(), batch.size()}, summed, step.width_loop));
    }
    step.follows_peak = std::ranges::count(after_peak, step.term) > 0;
    steps.push_back(step);
  }
}

bool PairsForm::is_output(ValueId value) const { return std::ranges::count(definition.outputs, value) > 0; }

std::optional<PairsPlan> plan_pairs(const PairsForm& form, const Target& target) {
  constexpr int64_t registers_in_all = 65536, most_registers = 255, other_registers = 36;
  // Short rows are padded less in narrow tiles.
  const bool pads = 10 * round_up(form.columns, 32) < 9 * round_up(form.columns, 64);
  for (PairsPlan plan : {PairsPlan{pads ? 32 : 64}, PairsPlan{32}}) {
    int64_t bytes = pair_stages * column_value_bytes, registers = other_registers;
    for (const Factor& factor : form.streamed) bytes += pair_stages * factor.tile(plan.columns).bytes();
    for (const PairsForm::Product& product : form.products) {
      bytes += product.of_rows.tile(group_rows).bytes();
      registers += plan.columns / 2;
    }
    for (const PairsForm::Step& step : form.steps)
      registers +=
          step.factor < 0 ? 2 : round_up(form.streamed[step.factor].depth, 16) / 2 + plan.columns / 8;
    if (bytes > target.shared_bytes || registers > most_registers) continue;
    plan.blocks_at_once = static_cast<int>(std::max<int64_t>(
        std::min(registers_in_all / (registers * group_threads), target.shared_bytes / (bytes + 1024)), 1));
    plan.blocks = element_count(form.batch) * ceil_div(form.rows, group_rows);
    plan.instruction_cycles = static_cast<double>(element_count(form.batch) * form.rows * form.columns) *
                              pair_instructions(form) / target.costs.instruction_rate / target.processors;
    plan.cycles = pair_cycles(form, plan, target);
    return plan;
  }
  return std::nullopt;
}

}  // namespace weft::gpu
