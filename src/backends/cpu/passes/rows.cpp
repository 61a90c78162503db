#include "backends/cpu/passes/rows.hpp"

#include <algorithm>

#include "ir/analysis.hpp"
#include "ir/builder.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

// With fewer rows than this, threads would go idle, which matters if the rows are long.
constexpr int64_t many_rows = 32;

bool is_index_of(const Nest& nest, const Affine::Term& term, int loop) {
  return nest.code[term.expr].op == Op::index && nest.code[term.expr].payload == loop;
}

bool has_row_subscript(const Nest& nest, const Read& read, int loop, int64_t run) {
  const Shape strides = row_major_strides(read.view);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const auto& [constant, terms] = read.subscripts[axis];
    if (strides[axis] == run && read.view[axis] == nest.extents[loop] && constant == 0 && terms.size() == 1 &&
        terms[0].coefficient == 1 && is_index_of(nest, terms[0], loop)) {
      return true;
    }
  }
  return false;
}

}  // namespace

Node stand_in(const Node& call, CallRows division) {
  const int64_t rows = division.count;
  const Type& output = call.operation->outputs[0];
  Builder builder;
  const Exprs domain = builder.loops(Shape{rows, output.size() / rows});
  Expr touched;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Type& type = call.operation->inputs[i];
    const int64_t own = i + division.shared_inputs < call.inputs.size() ? rows : 1;
    const Expr element = builder.read(call.inputs[i], {type.dtype, {own, type.size() / own}},
                                      {own > 1 ? domain[0] : builder.integer(0), builder.integer(0)});
    touched = i == 0 ? element : touched + element;
  }
  Node node = builder.finish(domain, {touched}, {output});
  node.outputs = call.outputs;
  return node;
}

int likely_row_loop(const Nest& nest) {
  const Shape& extents = nest.extents;
  return nest.rank == 2 && extents[0] < many_rows && extents[1] >= 2 * extents[0] ? 1 : 0;
}

int64_t run_length(const Nest& nest, int loop) { return element_count(nest.domain().subspan(loop + 1)); }

bool reads_own_row(const Nest& nest, const Read& read, int loop, int64_t run) {
  if (has_row_subscript(nest, read, loop, run)) return true;
  if (read.padded) return false;
  const int64_t period = nest.extents[loop] * run;
  Affine rest = flat_address(read);
  const auto is_row = [&](const Affine::Term& term) {
    return is_index_of(nest, term, loop) && term.coefficient == run;
  };
  if (std::erase_if(rest.terms, is_row) == 0) return false;
  std::erase_if(rest.terms, [&](const Affine::Term& term) { return term.coefficient % period == 0; });
  rest.constant %= period;
  return stays_within(nest, rest, run);
}

int64_t least_rows(const Operation& operation, int loop, const Target& target) {
  // Every block fetches and packs what all rows share, such as a layer's weights.
  const int64_t most_shared_bytes = target.cache(0.25);
  constexpr double work_for_each_shared = 192;
  constexpr int64_t elements_in_block = 64;  // of vectors
  constexpr int64_t elements_in_run = 1024;
  constexpr double long_row_work = 100'000;

  const Nest& nest = *operation.nest();
  const int64_t rows = nest.extents[loop];
  const double row_work = work(operation) / static_cast<double>(rows);
  const std::vector<LoopSet> free = free_loops(nest);
  int64_t shared = 0, shared_bytes = 0;
  int64_t most_points = element_count(nest.domain());
  int64_t stride = run_length(nest, loop);  // in the largest array
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    if (nest.code[id].op != Op::read) continue;
    const Read& read = nest.read_at(id);
    const Type& input = operation.inputs[read.input];
    const int64_t count = std::min(points(nest, free[id]), input.size());
    if ((free[id] & only_loop(loop)) == 0) {
      shared += count;
      shared_bytes += count * itemsize(input.dtype);
    } else if (const int64_t own = std::abs(strided_address(nest, read).strides[loop]);
               own > 0 && count > most_points) {
      most_points = count;
      stride = own;
    }
  }
  if (shared_bytes > most_shared_bytes || (rows < many_rows && row_work > long_row_work)) return 0;
  const int64_t for_shared =
      nest.reductions.empty()
          ? 1
          : static_cast<int64_t>(work_for_each_shared * static_cast<double>(shared) / row_work);
  // Blocks of later loops are strips of an array, whose short runs the processor would not fetch ahead.
  const bool is_strip = most_points > 2 * rows * stride && most_points * 4 > target.cache(1);
  const int64_t run = is_strip ? elements_in_run : elements_in_block;
  return std::min(rows, std::max(for_shared, ceil_div(run, stride)));
}

}  // namespace weft::cpu
