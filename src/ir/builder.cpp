#include "ir/builder.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ir/analysis.hpp"
#include "ir/composite.hpp"

namespace weft::ir {
namespace {

template <class T>
int64_t place_in(std::vector<T>& list, T item) {
  const int64_t place = std::ranges::find(list, item) - list.begin();
  if (place == std::ssize(list)) list.push_back(std::move(item));
  return place;
}

bool is_commutative(Op op) {
  return op == Op::add || op == Op::mul || op == Op::scale || op == Op::eq || op == Op::ne ||
         (op >= Op::bit_and && op <= Op::bit_xor);
}

DType result_type(Op op, Expr a, Expr b, Expr c) {
  if (op == Op::select) {
    expect(a.dtype() == bool_ && b.dtype() == c.dtype(), "select takes a bool and two values of one type");
    return b.dtype();
  }
  expect(b.empty() || op == Op::after || a.dtype() == b.dtype(), "a primitive's arguments have one type");
  return is_comparison(op) ? bool_ : a.dtype();
}

}  // namespace

DType Expr::dtype() const { return builder->draft().code[id].dtype; }
Expr Expr::like(double value) const { return builder->real(value, dtype()); }

Expr Builder::intern(const Instruction& instruction) {
  // An equal instruction comes after its arguments.
  auto& code = nest_.code;
  const auto found =
      std::find(code.begin() + (std::ranges::max(instruction.args) + 1), code.end(), instruction);
  const auto id = static_cast<ExprId>(found - code.begin());
  if (found == code.end()) code.push_back(instruction);
  return {this, id};
}

Expr Builder::loop(int64_t extent) {
  if (extent == 1) return integer(0);
  nest_.extents.push_back(extent);
  return intern({.op = Op::index, .dtype = int64, .payload = std::ssize(nest_.extents) - 1});
}

Exprs Builder::loops(std::span<const int64_t> extents) {
  Exprs indices;
  for (const int64_t extent : extents) indices.push_back(loop(extent));
  return indices;
}

Expr Builder::compose(DType dtype, Expr first, Expr second) {
  return intern({.op = Op::composite, .dtype = dtype, .args = {first.id, second.id, no_expr}});
}

Expr Builder::constant(Number value, DType dtype) {
  if (is_composite(dtype)) return cast(constant(value, part_type(dtype)), dtype);
  dtype = compute_type(dtype);
  return intern(
      {.op = Op::constant, .dtype = dtype, .payload = std::bit_cast<int64_t>(convert(value, dtype, dtype))});
}

Expr Builder::real(double value, DType dtype) {
  return constant(convert(real_number(value), float64, compute_type(real_type(dtype))), dtype);
}

Expr Builder::integer(int64_t value, DType dtype) {
  return constant(convert(integer_number(value), int64, compute_type(real_type(dtype))), dtype);
}

std::optional<Number> Builder::constant_value(Expr value) const {
  if (value.empty() || nest_.code[value.id].op != Op::constant) return std::nullopt;
  return nest_.code[value.id].number();
}

Expr Builder::read(ValueId source, const Type& type, const Exprs& subscripts, const ReadOptions& options) {
  if (is_composite(type.dtype)) return read_composite(*this, source, type, subscripts, options);
  Read read{.view = options.view.value_or(type.shape)};
  expect(read.view.size() == subscripts.size(), "a read has one subscript for each axis");
  expect(element_count(read.view) == type.size(), "a view has its source's number of elements");
  if (type.size() == 0) return integer(0, type.dtype);
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Affine& subscript = read.subscripts.emplace_back(to_affine(subscripts[axis]));
    if (!options.padded) continue;
    const std::optional<Range> range = range_of(nest_, subscript);
    if (range && (range->high < 0 || range->low >= read.view[axis])) return integer(0, type.dtype);
    read.padded |= !range || range->low < 0 || range->high >= read.view[axis];
  }
  read.input = static_cast<int>(std::ranges::find(sources_, source, &Source::value) - sources_.begin());
  if (read.input == std::ssize(sources_)) sources_.push_back({source, type});
  return intern(
      {.op = Op::read, .dtype = compute_type(type.dtype), .payload = place_in(nest_.reads, std::move(read))});
}

Expr Builder::apply(Op op, Expr a, Expr b, Expr c) {
  expect(op > Op::cast && arity(op) == (c ? 3 : (b ? 2 : 1)), "a primitive gets its number of arguments");
  const DType dtype = op == Op::bits ? (a.dtype() == float32 ? int32 : int64) : result_type(op, a, b, c);
  if (is_composite((op == Op::select ? b : a).dtype())) return apply_to_composite(op, a, b, c);
  if (is_commutative(op) && constant_value(a)) std::swap(a, b);
  const bool foldable = op != Op::select && op != Op::after && !is_check(op);
  if (foldable && constant_value(a) && (b.empty() || constant_value(b))) {
    return constant(evaluate(op, a.dtype(), dtype, *constant_value(a), constant_value(b).value_or(Number{})),
                    dtype);
  }
  if (const Expr simpler = simplified(op, a, b, c)) return simpler;
  return intern({.op = op, .dtype = dtype, .args = {a.id, b.id, c.id}});
}

Expr Builder::cast(Expr value, DType dtype) {
  if (is_half(dtype))
    return apply(dtype == float16 ? Op::round_float16 : Op::round_bfloat16, cast(value, float32));
  if (value.dtype() == dtype) return value;
  if (is_composite(dtype) || is_composite(value.dtype())) return cast_composite(value, dtype);
  if (const auto number = constant_value(value))
    return constant(convert(*number, value.dtype(), dtype), dtype);
  return intern({.op = Op::cast, .dtype = dtype, .args = {value.id, no_expr, no_expr}});
}

std::vector<int> Builder::loop_numbers(const Exprs& loops) const {
  std::vector<int> numbers;
  for (const Expr index : loops) {
    if (constant_value(index)) continue;
    expect(nest_.code[index.id].op == Op::index, "a reduction runs over loops");
    numbers.push_back(static_cast<int>(nest_.code[index.id].payload));
  }
  return numbers;
}

Expr Builder::add_reduction(Reduction reduction, Expr first_term) {
  return intern({.op = Op::reduce,
                 .dtype = first_term.dtype(),
                 .args = {first_term.id, no_expr, no_expr},
                 .payload = place_in(nest_.reductions, std::move(reduction))});
}

Exprs Builder::reduce_like(const Reduction& like, const Exprs& loops, const Exprs& terms) {
  return like.rule ? reduce(like.rule, loops, terms) : Exprs{reduce(like.combine, loops, terms[0])};
}

Expr Builder::reduce(Op combine, const Exprs& loops, Expr body) {
  if (is_composite(body.dtype())) return reduce_composite(combine, loops, body);
  const std::vector<int> numbers = loop_numbers(loops);
  if (std::ranges::any_of(numbers, [&](int loop) { return nest_.extents[loop] == 0; }))
    return constant(identity(combine, body.dtype()), body.dtype());
  if (numbers.empty()) return body;

  // A loop that the body ignores only repeats it.
  const LoopSet used = free_among(nest_, numbers)[body.id];
  Reduction reduction{.combine = combine};
  int64_t repeats = 1;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if ((used & only_loop(i)) != 0 || combine == Op::mul) {
      reduction.loops.push_back(numbers[i]);
    } else if (combine == Op::add) {
      repeats *= nest_.extents[numbers[i]];
    }
  }
  if (!reduction.loops.empty()) body = add_reduction(std::move(reduction), body);
  return repeats == 1 ? body : body * repeats;
}

Affine Builder::to_affine(Expr index) {
  index = cast(index, int64);
  const Instruction instruction = nest_.code[index.id];
  const auto argument = [&](int i) { return Expr{this, instruction.args[i]}; };
  Affine affine;
  if (instruction.op == Op::constant) {
    affine.constant = instruction.payload;
  } else if (instruction.op == Op::add || instruction.op == Op::sub) {
    affine = to_affine(argument(0));
    affine.add(to_affine(argument(1)), instruction.op == Op::add ? 1 : -1);
  } else if (instruction.op == Op::neg) {
    affine.add(to_affine(argument(0)), -1);
  } else if (instruction.op == Op::mul && constant_value(argument(1))) {
    affine.add(to_affine(argument(0)), constant_value(argument(1))->integer);
  } else {
    affine.terms.push_back({index.id, 1});
  }
  return affine;
}

Expr Builder::from_affine(const Affine& affine) {
  Expr total = integer(0);
  for (const auto& [expr, coefficient] : affine.terms) total = total + Expr{this, expr} * coefficient;
  return total + affine.constant;
}

Node copy_node(ValueId source, const Type& from, const Shape& to) {
  return reinterpret_node(source, from, {from.dtype, to});
}

Node reinterpret_node(ValueId source, const Type& from, const Type& to) {
  Builder builder;
  const Shape view = stored_type(to).shape;
  const Exprs domain = builder.loops(view);
  return builder.finish(domain, {builder.read(source, stored_type(from), domain, {.view = view})}, {to});
}

}  // namespace weft::ir
