// A read is a slice along each axis whose subscript runs evenly, and one gather for the other axes.
#include <algorithm>

#include "onnx/export/terms.hpp"

namespace weft::onnx {
namespace {

/// A subscript that takes `count` evenly spaced elements as its loops run in row-major order.
struct EvenRun {
  Loops loops;
  int64_t start = 0, step = 1, count = 1;

  int64_t low() const { return std::min(start, start + (count - 1) * step); }
  int64_t high() const { return std::max(start, start + (count - 1) * step); }
};

std::optional<EvenRun> run_of(const ir::Nest& nest, const ir::Affine& subscript) {
  std::vector<ir::Affine::Term> terms = subscript.terms;
  std::ranges::sort(terms, {}, [](const ir::Affine::Term& term) { return std::abs(term.coefficient); });
  EvenRun run{.start = subscript.constant, .step = terms.empty() ? 1 : terms[0].coefficient};
  for (const auto& [expr, coefficient] : terms) {
    if (nest.code[expr].op != ir::Op::index || coefficient != run.step * run.count) return std::nullopt;
    run.loops.insert(run.loops.begin(), static_cast<int>(nest.code[expr].payload));
    run.count *= nest.extents[run.loops[0]];
  }
  return run;
}

}  // namespace

Term NestLowering::subscript(const ir::Affine& affine) {
  std::optional<Term> total;
  for (const auto& [expr, coefficient] : affine.terms) {
    const Term part =
        coefficient == 1 ? term(expr) : apply(ir::Op::mul, int64, {term(expr), integer(coefficient)});
    total = total ? apply(ir::Op::add, int64, {*total, part}) : part;
  }
  if (!total) return integer(affine.constant);
  return affine.constant == 0 ? *total : apply(ir::Op::add, int64, {*total, integer(affine.constant)});
}

/// `loops` has those of each axis that is not gathered.
Term NestLowering::gathered(const ir::Read& read, Array x, const Ints& axes, std::vector<Loops> loops) {
  using ir::Op;
  std::optional<Term> position, is_inside;
  Shape shape;
  Ints order;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis == axes[0]) order.insert(order.end(), axes.begin(), axes.end());
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
    if (axis == axes[0] || std::ranges::count(axes, axis) == 0)
      shape.push_back(axis == axes[0] ? 1 : x.shape[axis]);
  }
  for (const int64_t axis : axes) {
    const ir::Affine& affine = read.subscripts[axis];
    const int64_t size = read.view[axis];
    const ir::Instruction* lone =
        affine.constant == 0 && affine.terms.size() == 1 && affine.terms[0].coefficient == 1
            ? &nest_.code[affine.terms[0].expr]
            : nullptr;
    // The Gather makes that check itself.
    const bool is_checked = axes.size() == 1 && lone != nullptr && ir::is_check(lone->op) &&
                            nest_.code[lone->args[1]].op == Op::constant &&
                            nest_.code[lone->args[1]].payload == size;
    Term place = is_checked ? term(lone->args[0]) : subscript(affine);
    const std::optional<ir::Range> range = ir::range_of(nest_, affine);
    if (read.padded && (!range || range->low < 0 || range->high >= size)) {
      const Term within =
          apply(Op::bit_and, bool_,
                {apply(Op::le, bool_, {integer(0), place}), apply(Op::lt, bool_, {place, integer(size)})});
      is_inside = is_inside ? apply(Op::bit_and, bool_, {*is_inside, within}) : within;
      place = apply(Op::select, int64, {within, place, integer(0)});
    }
    position =
        position ? apply(Op::add, int64, {apply(Op::mul, int64, {*position, integer(size)}), place}) : place;
    shape[axes[0]] *= size;
  }
  const Term positions = position.value_or(Term());
  loops[axes[0]] = positions.loops;
  Term value{d_.gather(d_.reshape(d_.transpose(x, order), shape), axes[0], positions.array), {}};
  for (const Loops& some : loops) value.loops.insert(value.loops.end(), some.begin(), some.end());
  const DType dtype = compute_type(x.dtype);
  return is_inside ? apply(Op::select, dtype, {*is_inside, value, {d_.real(0, dtype), {}}}) : value;
}

Term NestLowering::read(const ir::Read& read) {
  const int64_t rank = std::ssize(read.view);
  ir::LoopSet seen = 0, shared = 0;
  std::vector<ir::LoopSet> uses(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    for (const ir::Affine::Term& term : read.subscripts[axis].terms) uses[axis] |= free_[term.expr];
    shared |= seen & uses[axis];
    seen |= uses[axis];
  }
  Array x = inputs_[read.input];
  Shape shape = read.view;
  std::vector<std::optional<EvenRun>> runs;
  Ints pads(2 * rank), irregular;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto& run =
        runs.emplace_back((uses[axis] & shared) == 0 ? run_of(nest_, read.subscripts[axis]) : std::nullopt);
    if (!run) {
      irregular.push_back(axis);
      continue;
    }
    pads[axis] = std::max<int64_t>(-run->low(), 0);
    pads[rank + axis] = std::max<int64_t>(run->high() + 1 - shape[axis], 0);
    shape[axis] += pads[axis] + pads[rank + axis];
  }
  if (shape != read.view) {
    const Array whole = d_.cast(d_.reshape(x, read.view), compute_type(x.dtype));
    x = d_.add("Pad", {whole, d_.integers(pads)}, {whole.dtype, shape});
  }
  std::vector<Loops> loops(rank);
  Loops all;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const std::optional<EvenRun>& run = runs[axis];
    if (!run) continue;
    loops[axis] = run->loops;
    all.insert(all.end(), run->loops.begin(), run->loops.end());
    if (run->count == shape[axis] && run->step == 1) continue;
    x = d_.slice(d_.reshape(x, shape), axis, run->start + pads[axis], run->count, run->step);
    shape = x.shape;
  }
  return irregular.empty() ? Term{x, all} : gathered(read, d_.reshape(x, shape), irregular, std::move(loops));
}

}  // namespace weft::onnx
