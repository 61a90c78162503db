#include "backends/gpu/strategies/row_code.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "backends/gpu/schedule/row_builder.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

std::set<int> inputs_of_extremes(const compiler::Task& task) {
  std::set<int> found;
  for (const compiler::Stage& stage : task.stages) {
    for (const Reduction& reduction : stage.operation->nest()->reductions) {
      if (reduction.combine == Op::max || reduction.combine == Op::min)
        found.insert(stage.inputs.begin(), stage.inputs.end());
    }
  }
  return found;
}

int widest_item(const Kernel& kernel, const compiler::Task& task) {
  int64_t bytes = 2;
  for (const compiler::Stage& stage : task.stages) {
    for (const auto* operands : {&stage.inputs, &stage.outputs}) {
      for (const int index : *operands) {
        const compiler::Operand& operand = kernel.operands[index];
        if (!operand.local && operand.size >= task.as<compiler::Task::RowReduction>()->shape.elements())
          bytes = std::max(bytes, itemsize(operand.dtype));
      }
    }
  }
  return static_cast<int>(bytes);
}

}  // namespace

RowCode::RowCode(const KernelBuilder& b, const compiler::Task& task)
    : item_bytes(widest_item(b.kernel(), task)) {
  const Kernel& kernel = b.kernel();
  const compiler::RowShape& shape = task.as<compiler::Task::RowReduction>()->shape;
  RowBuilder builder(
      shape, static_cast<int>(std::gcd(16 / item_bytes, shape.inner == 1 ? shape.width : shape.inner)));
  const std::set<int> compared = inputs_of_extremes(task);
  std::map<int, Expr> values;
  std::vector<Result> results;
  for (const compiler::Stage& stage : task.stages) {
    const Exprs found = builder.add({stage.operation, stage.inputs}, [&](const Read& read, const Affine&) {
      const auto own = values.find(stage.inputs[read.input]);
      return own == values.end() ? Expr{} : own->second;
    });
    for (size_t i = 0; i < found.size(); ++i) {
      const int output = stage.outputs[i];
      const compiler::Operand& operand = kernel.operands[output];
      Expr value = builder.cast(found[i], operand.dtype);
      // A product that is fused into `t - max(t)` is not rounded, and the difference could be far above zero.
      const Op op = builder.draft().code[value.id].op;
      if (compared.contains(output) && is_floating(operand.dtype) &&
          (op == Op::mul || op == Op::scale || op == Op::chain))
        value = value + 0.0;
      values[output] = value;
      const int64_t rows = gpu::summed_rows(*stage.operation->nest(), shape);
      summed_rows = std::max(summed_rows, rows);
      const auto kind =
          rows > 0 ? Result::column_sum : (operand.size == shape.rows() ? Result::row : Result::element);
      if (!operand.local) results.push_back({{found[i].id, b.operand(output)}, kind});
    }
  }
  nest = builder.draft();
  for (const Builder::Source& source : builder.sources()) inputs.push_back(b.operand(source.value));
  const auto loop_of = [&](Expr index) {
    return nest.code[index.id].op == Op::index ? static_cast<int>(nest.code[index.id].payload) : -1;
  };
  row = loop_of(builder.row), column = loop_of(builder.column), lane = loop_of(builder.lane);
  study(results);
}

std::vector<ExprId> RowCode::reductions() const {
  std::vector<ExprId> found;
  for (const Pass& pass : passes) found.insert(found.end(), pass.reductions.begin(), pass.reductions.end());
  return found;
}

std::vector<ExprId> RowCode::roots(const Pass& pass) const {
  std::vector<ExprId> found;
  for (const ExprId reduction : pass.reductions) found.push_back(nest.code[reduction].args[0]);
  for (const Result& result : pass.results) {
    if (result.kind != Result::row) found.push_back(result.value);
  }
  return found;
}

void RowCode::study(const std::vector<Result>& results) {
  std::vector<ExprId> stored;
  for (const Result& result : results) stored.push_back(result.value);
  const std::vector<bool> used = used_by(nest, stored);
  const auto count = static_cast<ExprId>(used.size());
  std::vector<int> ready(count);  // in which pass
  for (ExprId id = 0; id < count; ++id) {
    for_each_argument(nest, id, [&](ExprId argument) { ready[id] = std::max(ready[id], ready[argument]); });
    if (!used[id]) continue;
    if (nest.code[id].op == Op::reduce) ++ready[id];
    passes.resize(std::max<size_t>(passes.size(), ready[id] + 1));
    if (nest.code[id].op == Op::reduce) passes[ready[id] - 1].reductions.push_back(id);
  }
  // A result that overwrites an input waits for the last pass that reads it.
  const auto pass_of = [&](const Result& result) {
    const bool overwrites = std::ranges::any_of(
        inputs, [&](const Buffer& input) { return input.pointer.name == result.buffer.pointer.name; });
    return overwrites ? static_cast<int>(passes.size()) - 1 : ready[result.value];
  };
  for (const Result& result : results) passes[pass_of(result)].results.push_back(result);

  // The passes in which each value is first and last needed.
  std::vector<int> first(count, static_cast<int>(passes.size())), last(count);
  const auto need = [&](ExprId id, int pass) {
    first[id] = std::min(first[id], pass);
    last[id] = std::max(last[id], pass);
  };
  for (const Result& result : results) need(result.value, pass_of(result));
  const std::vector<LoopSet> free = free_loops(nest);
  const auto uses = [&](ExprId id, int loop) { return loop < 0 || (free[id] & only_loop(loop)) != 0; };
  std::vector<int> held(passes.size());
  int streamed_words = 0;
  for (ExprId id = count; id-- > 0;) {
    if (!used[id]) continue;
    const Instruction& instruction = nest.code[id];
    if (instruction.op == Op::reduce) first[id] = ready[id] - 1;
    for_each_argument(nest, id, [&](ExprId argument) { need(argument, first[id]); });
    const bool is_element = uses(id, row) && uses(id, column) && uses(id, lane) && instruction.dtype != int64;
    const int words = !is_element ? 0 : (instruction.dtype == float64 ? 2 : 1);
    if (instruction.op == Op::read && ready[id] == 0) {
      (is_element ? streams : other_reads).insert((is_element ? streams : other_reads).begin(), id);
      streamed_bytes += is_element ? static_cast<int>(itemsize(inputs[nest.read_at(id).input].dtype())) : 0;
      streamed_words += words;
      first[id] = 0;
    }
    for (int pass = first[id]; pass < last[id]; ++pass) held[pass] += words;
    if (uses(id, column)) instructions += cost(instruction.op);
  }
  held_words = std::max({1, streamed_words, std::ranges::max(held)}) +
               static_cast<int>(std::ranges::count(results, Result::column_sum, &Result::kind));
}

}  // namespace weft::gpu
