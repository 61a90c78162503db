// Reductions. A sum of products is a matrix product, and any other is taken over the table of its terms.
#include <algorithm>

#include "onnx/export/terms.hpp"

namespace weft::onnx {
namespace {

using ExprIds = std::vector<ir::ExprId>;

void add_factors(const ir::Nest& nest, ir::ExprId id, ExprIds& factors) {
  constexpr size_t most_factors = 16;
  if (nest.code[id].op != ir::Op::mul || factors.size() > most_factors) return factors.push_back(id);
  for (const int i : {0, 1}) add_factors(nest, nest.code[id].args[i], factors);
}

Loops loops_in(const Loops& loops, ir::LoopSet set) {
  Loops found;
  std::ranges::copy_if(loops, std::back_inserter(found),
                       [&](int loop) { return (set & ir::only_loop(loop)) != 0; });
  return found;
}

ir::LoopSet set_of(const Loops& loops) {
  ir::LoopSet set = 0;
  for (const int loop : loops) set |= ir::only_loop(loop);
  return set;
}

Loops chained(Loops first, const Loops& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

/// The factors of the two sides of a matrix product, and those that can wait until after it.
std::optional<std::array<ExprIds, 3>> NestLowering::factors_of(ir::ExprId reduction) const {
  const ir::Instruction& sum = nest_.code[reduction];
  const ir::LoopSet summed = ir::loops_of(nest_.reduction_at(reduction));
  if (nest_.reduction_at(reduction).combine != ir::Op::add || itemsize(sum.dtype) < 4) return std::nullopt;
  ExprIds factors;
  add_factors(nest_, sum.args[0], factors);
  std::array<ExprIds, 3> sides;
  std::array<ir::LoopSet, 3> loops{};
  for (const ir::ExprId factor : factors) {
    const ir::LoopSet own = free_[factor];
    const bool is_first = loops[0] == 0 || own == loops[0] || (loops[1] != 0 && (own & ~loops[0]) == 0);
    const int side = (own & summed) == 0 ? 2 : is_first ? 0 : 1;
    sides[side].push_back(factor);
    loops[side] |= own;
  }
  if ((loops[0] & loops[1] & summed) != summed || loops[0] == loops[1]) return std::nullopt;
  return sides;
}

Term NestLowering::product(const Term& a, const Term& b, ir::LoopSet summed) {
  const ir::LoopSet of_a = set_of(a.loops), of_b = set_of(b.loops);
  const Loops m = loops_in(a.loops, ~of_b), n = loops_in(b.loops, ~of_a), k = loops_in(a.loops, summed);
  if (!m.empty() && !n.empty() && std::ranges::min(n) < std::ranges::min(m)) return product(b, a, summed);
  Loops batch = loops_in(a.loops, of_b & ~summed);
  std::ranges::sort(batch);
  const DType dtype = compute_type(a.array.dtype);
  const auto points = [&](const Loops& loops) { return element_count(extents_of(loops)); };
  const auto matrices = [&](const Term& x, const Loops& rows, const Loops& columns) {
    Shape shape = extents_of(batch);
    shape.insert(shape.end(), {points(rows), points(columns)});
    return d_.cast(d_.reshape(in_order(x, chained(chained(batch, rows), columns)).array, shape), dtype);
  };
  const Loops loops = chained(chained(batch, m), n);
  const bool turns_a = a.loops != chained(m, k) && a.loops == chained(k, m);
  const bool turns_b = b.loops == chained(n, k) && (!n.empty() || b.array.shape == Shape{1, points(k)});
  if (batch.empty() && is_floating(dtype) && (turns_a || turns_b || a.array.rank() == 2)) {
    const Arrays sides{turns_a ? matrices(a, k, m) : matrices(a, m, k),
                       turns_b ? matrices(b, n, k) : matrices(b, k, n)};
    return {d_.add("Gemm", sides, {dtype, {points(m), points(n)}},
                   {{"transA", int64_t{turns_a}}, {"transB", int64_t{turns_b}}}),
            loops};
  }
  const bool keeps_rows = batch.empty() && a.loops == chained(m, k) && a.array.shape.back() == points(k);
  const Arrays sides{keeps_rows ? d_.cast(a.array, dtype) : matrices(a, m, k), matrices(b, k, n)};
  Shape shape = sides[0].shape;
  shape.back() = points(n);
  return {d_.add("MatMul", sides, {dtype, shape}), loops};
}

/// A sum that is divided by the number of its terms.
std::optional<Term> NestLowering::mean(ir::ExprId id) {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  if ((op != ir::Op::div && op != ir::Op::mul) || !is_floating(dtype)) return std::nullopt;
  if (nest_.code[args[0]].op != ir::Op::reduce || nest_.code[args[1]].op != ir::Op::constant)
    return std::nullopt;
  const ir::Reduction& sum = nest_.reduction_at(args[0]);
  const auto count = static_cast<double>(ir::points(nest_, ir::loops_of(sum)));
  const double given = nest_.code[args[1]].number().real;
  const bool is_count =
      op == ir::Op::div ? given == convert(real_number(count), float64, dtype).real : given * count == 1;
  if (sum.combine != ir::Op::add || !is_count || factors_of(args[0])) return std::nullopt;
  return reduction(args[0], true);
}

Term NestLowering::reduction(ir::ExprId id, bool is_mean) {
  const ir::Reduction& reduction = nest_.reduction_at(id);
  const DType dtype = nest_.code[id].dtype;
  if (const auto sides = factors_of(id)) {
    const auto multiplied = [&](Term total, std::span<const ir::ExprId> factors) {
      for (const ir::ExprId factor : factors) total = apply(ir::Op::mul, dtype, {total, term(factor)});
      return total;
    };
    const auto side = [&](const ExprIds& factors) {
      return multiplied(term(factors[0]), std::span(factors).subspan(1));
    };
    const Term a = side((*sides)[0]), b = side((*sides)[1]);
    return multiplied(product(a, b, ir::loops_of(reduction)), (*sides)[2]);
  }
  Term table = term(nest_.code[id].args[0]);
  const Loops order = chained(table.loops, loops_in(reduction.loops, ~set_of(table.loops)));
  table = over_all(table, order, extents_of(order));
  const Shape layout =
      projected(reduction.loops, order, table.array.shape) ? table.array.shape : extents_of(order);
  const Shape reduced = projected(reduction.loops, order, layout).value_or(Shape());
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(layout); ++axis) {
    if (reduced[axis] > 1) axes.push_back(axis);
  }
  const ir::Op combine = reduction.combine;
  const char* op = is_mean                  ? "ReduceMean"
                   : combine == ir::Op::add ? "ReduceSum"
                   : combine == ir::Op::mul ? "ReduceProd"
                   : combine == ir::Op::max ? "ReduceMax"
                                            : "ReduceMin";
  const DType wide = is_floating(dtype) || dtype == int32 ? dtype : itemsize(dtype) < 4 ? int32 : int64;
  const bool keepdims = operation_.outputs[0].shape.size() == layout.size();
  const Array result = d_.reduce(op, d_.cast(d_.reshape(table.array, layout), wide), axes, keepdims);
  return {d_.cast(result, dtype), loops_in(order, ~ir::loops_of(reduction))};
}

}  // namespace weft::onnx
