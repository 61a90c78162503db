#include "ir/transpose.hpp"

#include <algorithm>
#include <numeric>

namespace weft::ir {
namespace {

// Copies from the flow's builder with substitutes for its loops, some of which may be out of range.
class Rebuilder {
 public:
  Rebuilder(const Flow& flow, const Nest& draft)
      : flow_(flow), draft_(draft), indices_(draft.extents.size()) {}

  Builder& builder() { return builder_; }
  Expr& index(int64_t loop) { return indices_[loop]; }

  /// New loops for those of `loops` that have no substitute yet.
  Exprs open(LoopSet loops) {
    Exprs opened;
    for (; loops != 0; loops &= loops - 1) {
      const int loop = std::countr_zero(loops);
      if (indices_[loop].empty()) opened.push_back(indices_[loop] = builder_.loop(draft_.extents[loop]));
    }
    return opened;
  }

  Expr copy(ExprId id, bool guarded) {
    const auto rule = [&](const Read& read, const Exprs& subscripts) {
      const Builder::Source& source = flow_.read.builder->sources()[read.input];
      return builder_.read(source.value, source.type, subscripts, {read.view, read.padded || guarded});
    };
    return Copier(builder_, draft_, indices_, rule)(id);
  }

  Expr copy(const Affine& affine, bool guarded) {
    Expr total = builder_.integer(affine.constant);
    for (const auto& [expr, coefficient] : affine.terms) total = total + copy(expr, guarded) * coefficient;
    return total;
  }

 private:
  const Flow& flow_;
  const Nest& draft_;
  Builder builder_;
  Exprs indices_;
};

// Solves subscript = position for as many loops as it can. The others are summed over.
class Gather {
 public:
  Gather(const Flow& flow, const Nest& draft, const std::vector<LoopSet>& free)
      : flow_(flow), draft_(draft), free_(free), read_(draft.read_at(flow.read.id)), rebuilt_(flow, draft) {
    Builder& builder = rebuilt_.builder();
    domain_ = builder.loops(read_.view);
    in_range_ = matches_ = builder.integer(1, bool_);
    std::vector<size_t> axes(domain_.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_sort(axes, {}, [&](size_t axis) { return difficulty(read_.subscripts[axis]); });
    for (const size_t axis : axes) solve(read_.subscripts[axis], domain_[axis]);
    sum_over(flow.scope);
  }

  /// Whether it tries many more points than the flow has, as it may for subscripts that come from data.
  bool is_wasteful() {
    // A few rows of a large array can then be added where they belong, as a loop's steps do. One pick from
    // each line stays a comparison, which fuses with its readers.
    constexpr int64_t most_share = 256;
    const int64_t size = element_count(read_.view);
    const auto is_scattered = [&](const Affine::Term& term) {
      return free_[term.expr] == 0 || !summed_.empty();
    };
    if (size >= calls::UpdateRows::least_elements && points(draft_, flow_.scope) <= size / most_share &&
        std::ranges::any_of(strided_address(draft_, read_).indirect, is_scattered))
      return true;
    const Nest& nest = rebuilt_.builder().draft();
    auto tried = static_cast<double>(element_count(read_.view));
    for (const Expr loop : summed_) tried *= static_cast<double>(nest.extents[nest.code[loop.id].payload]);
    const auto needed = static_cast<double>(element_count(read_.view) + points(draft_, flow_.scope));
    return tried > std::max(16 * needed, 65536.0);
  }

  Node finish(const Type& type) {
    Builder& builder = rebuilt_.builder();
    const Instruction& root = draft_.code[flow_.adjoint.id];
    const bool negates_once = root.op == Op::neg && !summed_.empty();
    const Expr adjoint =
        rebuilt_.copy(negates_once ? root.args[0] : flow_.adjoint.id, !builder.constant_value(in_range_));
    const Expr guard = is_zero_out_of_range() ? matches_ : matches_ & in_range_;
    const Expr sum = builder.reduce(Op::add, summed_, select(guard, adjoint, 0.0));
    return builder.finish(domain_, {cast(negates_once ? 0 - sum : sum, type.dtype)}, {type});
  }

 private:
  bool is_index(ExprId id) const { return draft_.code[id].op == Op::index; }
  int64_t loop_of(const Affine::Term& term) const { return draft_.code[term.expr].payload; }
  int64_t extent_of(const Affine::Term& term) const { return draft_.extents[loop_of(term)]; }

  int64_t difficulty(const Affine& subscript) const {
    int64_t total = 0;
    for (const Affine::Term& term : subscript.terms) total += is_index(term.expr) ? 1 : 100;
    return total;
  }

  // Whether the adjoint is a read with an axis for each loop, which its padding then guards.
  bool is_zero_out_of_range() const {
    if (draft_.code[flow_.adjoint.id].op != Op::read || free_[flow_.adjoint.id] != flow_.scope) return false;
    const Read& read = draft_.read_at(flow_.adjoint.id);
    for (size_t axis = 0; axis < read.view.size(); ++axis) {
      const Affine& subscript = read.subscripts[axis];
      if (subscript.constant != 0 || subscript.terms.size() != 1) return false;
      const Affine::Term& term = subscript.terms[0];
      if (!is_index(term.expr) || term.coefficient != 1 || extent_of(term) != read.view[axis]) return false;
    }
    return true;
  }

  void sum_over(LoopSet loops) {
    for (const Expr loop : rebuilt_.open(loops)) summed_.push_back(loop);
  }

  Expr known(const Affine::Term& term) {
    sum_over(free_[term.expr]);
    return rebuilt_.copy(term.expr, !rebuilt_.builder().constant_value(in_range_)) * term.coefficient;
  }

  void solve(const Affine& subscript, Expr position) {
    Expr target = position - subscript.constant;
    for (const Affine::Term& term : subscript.terms) {
      if (!is_index(term.expr)) target = target - known(term);
    }
    Affine unknown;
    for (const Affine::Term& term : subscript.terms) {
      if (!is_index(term.expr)) continue;
      if (rebuilt_.index(loop_of(term))) {
        target = target - known(term);
      } else {
        unknown.terms.push_back(term);
      }
    }
    Builder& builder = rebuilt_.builder();
    const bool is_pick = unknown.terms.empty();
    while (!unknown.terms.empty()) target = eliminate(unknown, target);
    const auto tidied = [&](Expr sum) { return builder.from_affine(builder.to_affine(sum)); };
    matches_ = matches_ & (is_pick ? position == tidied(position - target) : tidied(target) == 0);
  }

  // Takes one term out of unknown = target, and returns the new target.
  Expr eliminate(Affine& unknown, Expr target) {
    auto& terms = unknown.terms;
    const auto size = [](const Affine::Term& term) { return std::abs(term.coefficient); };
    std::ranges::stable_sort(terms, {}, size);
    const Affine::Term pivot = terms.back();
    const Range rest = *range_of(draft_, Affine{.terms = {terms.begin(), terms.end() - 1}});
    if (rest.high - rest.low >= size(pivot)) {
      // The terms overlap, as a convolution's do. Summing over the shortest loop costs least.
      const auto shortest =
          std::ranges::min_element(terms, {}, [&](const auto& term) { return extent_of(term); });
      target = target - known(*shortest);
      terms.erase(shortest);
      return target;
    }
    terms.pop_back();
    const Expr steps = apply(Op::floor_div, target - rest.low, constant_like(target, size(pivot)));
    const Expr value = pivot.coefficient > 0 ? steps : -steps;
    rebuilt_.index(loop_of(pivot)) = value;
    in_range_ = in_range_ & (value >= 0) & (value < extent_of(pivot));
    return target - value * pivot.coefficient;
  }

  const Flow& flow_;
  const Nest& draft_;
  const std::vector<LoopSet>& free_;
  const Read& read_;
  Rebuilder rebuilt_;
  Exprs domain_, summed_;
  Expr in_range_, matches_;
};

// Axes that a loop of their own simply runs along make the width of a row. The others pick the row.
ValueId scatter(Graph& graph, const Flow& flow, const Nest& draft, const std::vector<LoopSet>& free,
                const Type& type) {
  const Read& read = draft.read_at(flow.read.id);
  std::vector<LoopSet> loops(read.view.size());
  for (size_t axis = 0; axis < loops.size(); ++axis) {
    for (const Affine::Term& term : read.subscripts[axis].terms) loops[axis] |= free[term.expr];
  }
  std::vector<size_t> picking;
  std::vector<size_t> plain;
  LoopSet row_loops = 0;
  for (size_t axis = 0; axis < loops.size(); ++axis) {
    const auto& [constant, terms] = read.subscripts[axis];
    const bool is_plain =
        constant == 0 && terms.size() == 1 && terms[0].coefficient == 1 &&
        draft.code[terms[0].expr].op == Op::index && points(draft, loops[axis]) == read.view[axis] &&
        std::ranges::count_if(loops, [&](LoopSet other) { return (other & loops[axis]) != 0; }) == 1;
    (is_plain ? plain : picking).push_back(axis);
    if (!is_plain) row_loops |= loops[axis];
  }

  Rebuilder rebuilt(flow, draft);
  Builder& builder = rebuilt.builder();
  Exprs domain = rebuilt.open(row_loops);
  Expr row = builder.integer(0);
  Expr inside = builder.integer(1, bool_);
  int64_t height = 1;
  for (const size_t axis : picking) {
    const Expr subscript = rebuilt.copy(read.subscripts[axis], false);
    if (read.padded) inside = inside & (subscript >= 0) & (subscript < read.view[axis]);
    row = row * read.view[axis] + subscript;
    height *= read.view[axis];
  }
  const int64_t count = points(draft, row_loops);
  const ValueId rows = graph.add(builder.finish(domain, {select(inside, row, 0.0)}, {{int64, {count}}}))[0];
  for (const size_t axis : plain) domain.push_back(rebuilt.open(loops[axis])[0]);
  const Exprs summed = rebuilt.open(flow.scope);
  const Expr update =
      builder.reduce(Op::add, summed, select(inside, rebuilt.copy(flow.adjoint.id, false), 0.0));
  const Type updates_type{update.dtype(), {count, type.size() / height}};
  const Type sums_type{update.dtype(), {height, type.size() / height}};
  const ValueId updates = graph.add(builder.finish(domain, {update}, {updates_type}))[0];
  const ValueId sums = graph.add(
      {make_operation(ScatterAdd{}, {graph.values[rows], updates_type}, {sums_type}), {rows, updates}})[0];

  const Exprs positions = builder.loops(read.view);
  picking.insert(picking.end(), plain.begin(), plain.end());
  Shape view;
  Exprs subscripts;
  for (const size_t axis : picking) {
    view.push_back(read.view[axis]);
    subscripts.push_back(positions[axis]);
  }
  return graph.add(builder.finish(
      positions, {cast(builder.read(sums, sums_type, subscripts, {view}), type.dtype)}, {type}))[0];
}

}  // namespace

ValueId transpose_read(Graph& graph, const Flow& flow, const Type& type) {
  const Nest& draft = flow.read.builder->draft();
  const std::vector<LoopSet> free = free_loops(draft);
  Gather gather(flow, draft, free);
  return gather.is_wasteful() ? scatter(graph, flow, draft, free, type) : graph.add(gather.finish(type))[0];
}

}  // namespace weft::ir
