#include "ir/analysis.hpp"

#include <algorithm>
#include <numeric>

#include "core/check.hpp"
#include "ir/merge_rule.hpp"

namespace weft::ir {
namespace {

double work(const Nest& nest) {
  const std::vector<LoopSet> free = free_loops(nest);
  auto total = static_cast<double>(element_count(nest.domain()));
  for (size_t id = 0; id < nest.code.size(); ++id) {
    const Op op = nest.code[id].op;
    const LoopSet loops = free[id] | (op == Op::reduce ? loops_of(nest.reduction_at(id)) : 0);
    double count = 1;
    for (size_t loop = 0; loop < nest.extents.size(); ++loop) {
      if ((loops & only_loop(loop)) != 0) count *= static_cast<double>(nest.extents[loop]);
    }
    total += cost(nest, static_cast<ExprId>(id)) * count;
  }
  return total;
}

double work(const Graph& graph) {
  double total = 0;
  for (const Node& node : graph.nodes) total += work(*node.operation);
  return total;
}

template <class Bit>
std::vector<LoopSet> free_bits(const Nest& nest, Bit bit_of) {
  std::vector<LoopSet> free(nest.code.size());
  for (size_t id = 0; id < free.size(); ++id) {
    const Instruction& instruction = nest.code[id];
    if (instruction.op == Op::index) free[id] = bit_of(instruction.payload);
    for_each_argument(nest, id, [&](ExprId argument) { free[id] |= free[argument]; });
    if (instruction.op != Op::reduce) continue;
    for (const int loop : nest.reduction_at(id).loops) free[id] &= ~bit_of(loop);
  }
  return free;
}

}  // namespace

std::vector<LoopSet> free_among(const Nest& nest, const std::vector<int>& loops) {
  expect(loops.size() <= 64, "a nest has at most 64 loops");
  std::vector<LoopSet> bits(nest.extents.size());
  for (size_t i = 0; i < loops.size(); ++i) bits[loops[i]] = only_loop(i);
  return free_bits(nest, [&](int64_t loop) { return bits[loop]; });
}

std::vector<LoopSet> free_loops(const Nest& nest) {
  expect(nest.extents.size() <= 64, "a nest has at most 64 loops");
  return free_bits(nest, [](int64_t loop) { return only_loop(loop); });
}

LoopSet domain_loops(const Nest& nest) { return nest.rank == 64 ? ~LoopSet{0} : only_loop(nest.rank) - 1; }

LoopSet loops_of(const Reduction& reduction) {
  LoopSet loops = 0;
  for (const int loop : reduction.loops) loops |= only_loop(loop);
  return loops;
}

int64_t points(const Nest& nest, LoopSet loops) {
  int64_t count = 1;
  for (; loops != 0; loops &= loops - 1) {
    if (__builtin_mul_overflow(count, nest.extents[std::countr_zero(loops)], &count)) return INT64_MAX;
  }
  return count;
}

std::vector<bool> used_by(const Nest& nest, const std::vector<ExprId>& roots) {
  std::vector<bool> used(nest.code.size());
  for (const ExprId root : roots) used[root] = true;
  for (size_t id = used.size(); id-- > 0;) {
    if (used[id]) for_each_argument(nest, id, [&](ExprId argument) { used[argument] = true; });
  }
  return used;
}

std::vector<bool> outside_reductions(const Nest& nest) {
  std::vector<bool> outside(nest.code.size());
  for (const ExprId result : nest.results) outside[result] = true;
  for (size_t id = outside.size(); id-- > 0;) {
    if (!outside[id] || nest.code[id].op == Op::reduce) continue;
    for_each_argument(nest, id, [&](ExprId argument) { outside[argument] = true; });
  }
  return outside;
}

std::vector<ExprId> outer_reductions(const Nest& nest) {
  if (nest.reductions.empty()) return {};
  const std::vector<bool> outside = outside_reductions(nest);
  std::vector<ExprId> found;
  for (size_t id = 0; id < outside.size(); ++id) {
    if (outside[id] && nest.code[id].op == Op::reduce) found.push_back(id);
  }
  return found;
}

bool is_reshape(const Operation& operation) {
  const Nest* nest = operation.nest();
  return nest != nullptr && nest->results.size() == 1 && nest->code[nest->results[0]].op == Op::read &&
         operation.inputs.size() == 1 &&
         operation.inputs[0].dtype == stored_type(operation.outputs[0].dtype) &&
         operation.inputs[0].bytes() == operation.outputs[0].bytes() &&
         is_aligned(*nest, nest->read_at(nest->results[0]));
}

bool has_checks(const Operation& operation) {
  if (const Nest* nest = operation.nest()) {
    return std::ranges::any_of(nest->code, [](const Instruction& step) { return is_check(step.op); });
  }
  if (operation.scatter() != nullptr) return false;
  if (operation.loop() != nullptr && operation.loop()->is_long_and_dynamic()) return true;
  const Graph& inner = operation.loop() != nullptr ? *operation.loop()->body : *operation.call()->definition;
  return std::ranges::any_of(inner.nodes, [](const Node& node) { return has_checks(*node.operation); });
}

double cost(Op op) {
  if (op == Op::constant || op == Op::index || op == Op::total) return 0;
  if (op == Op::random || op == Op::pow) return 30;
  if (op == Op::relu || op < Op::sqrt) return 1;
  return op < Op::add || op == Op::div || op == Op::floor_div || op == Op::mod ? 10 : 1;
}

double cost(const Nest& nest, ExprId id) {
  const Op op = nest.code[id].op;
  if (op != Op::reduce || !nest.reduction_at(id).rule) return cost(op);
  double total = 0;
  for (const Instruction& step : nest.reduction_at(id).rule->nest().code)
    total += step.op == Op::read ? 0 : cost(step.op);
  return total;
}

double work(const Operation& operation) {
  if (const Nest* nest = operation.nest()) return work(*nest);
  if (const Loop* loop = operation.loop()) {
    constexpr int64_t guessed_steps = 16;
    return static_cast<double>(loop->is_dynamic ? std::min(loop->length, guessed_steps) : loop->length) *
           work(*loop->body);
  }
  if (const Call* call = operation.call()) return work(*call->definition);
  return static_cast<double>(2 * operation.inputs[1].size() + operation.outputs[0].size());
}

}  // namespace weft::ir
