#include "backends/gpu/kernel/expressions.hpp"

#include <algorithm>
#include <map>

#include "backends/gpu/kernel/totals.hpp"
#include "ir/merge_rule.hpp"

#include "ir/traffic.hpp"

namespace weft::gpu {

using namespace ir;

namespace {

bool is_wave(const Instruction& instruction) {
  return (instruction.op == Op::sin || instruction.op == Op::cos) && instruction.dtype == float32;
}

}  // namespace

int vector_width(const Nest& nest, const std::vector<LoopSet>& free, const Read& read, const Buffer& buffer,
                 const Tiled& tiled) {
  if (tiled.steps == 1 || !tiled.divides) return 1;
  const Strided address = strided_address(nest, read);
  if (address.strides[tiled.loop] != 1) return 1;
  // Its lowest set bit is the largest power of two that divides every other part of the address.
  int64_t multiples = tiled.steps | tiled.run | address.offset |
                      std::max<int64_t>(buffer.alignment / itemsize(buffer.dtype()), 1);
  for (int loop = 0; loop < std::ssize(address.strides); ++loop)
    multiples |= loop == tiled.loop ? 0 : address.strides[loop];
  for (const auto& [expr, coefficient] : address.indirect)
    multiples |= (free[expr] & only_loop(tiled.loop)) != 0 ? 1 : coefficient;
  // Padding must cover all of a load or none of it.
  for (size_t axis = 0; read.padded && axis < read.view.size(); ++axis) {
    const auto& [constant, terms] = read.subscripts[axis];
    const auto moves = [&](const Affine::Term& term) {
      return (free[term.expr] & only_loop(tiled.loop)) != 0;
    };
    if (std::ranges::none_of(terms, moves)) continue;
    multiples |= constant | read.view[axis];
    for (const Affine::Term& term : terms)
      multiples |= !moves(term) ? term.coefficient : (term.coefficient == 1 ? 0 : 1);
  }
  return static_cast<int>(multiples & -multiples);
}

Values tile_indices(KernelBuilder& b, const Tiled& tiled, const Value& first, const Value& end) {
  Values indices{first};
  for (int step = 1; step < tiled.steps; ++step)
    indices.push_back(tiled.divides ? first + step : b.index(least(first + step, end - 1)));
  return indices;
}

int streamed_loops(const Operation& operation, ExprId read) {
  const Nest& nest = *operation.nest();
  const Shape strides = strided_address(nest, nest.read_at(read)).strides;
  int64_t row = 1;
  for (int loop = nest.rank - 1; loop >= std::max(nest.rank - 2, 0) && strides[loop] == row; --loop) {
    row *= nest.extents[loop];
    if (row * itemsize(operation.inputs[nest.read_at(read).input].dtype) >= least_streamed_row)
      return nest.rank - loop;
  }
  return 0;
}

ExprId bound_of(const Nest& nest) {
  if (nest.reductions.size() != 1) return no_expr;
  const Reduction& sum = nest.reductions[0];
  if (sum.rule || sum.loops.size() != 1) return no_expr;
  const Instruction& body = nest.code[std::ranges::find(nest.code, Op::reduce, &Instruction::op)->args[0]];
  const Instruction nothing{.op = Op::constant,
                            .dtype = body.dtype,
                            .payload = std::bit_cast<int64_t>(identity(sum.combine, body.dtype))};
  if (body.op != Op::select || nest.code[body.args[2]] != nothing) return no_expr;
  const Instruction& test = nest.code[body.args[0]];
  if (test.op != Op::lt || nest.code[test.args[0]].op != Op::index ||
      nest.code[test.args[0]].payload != sum.loops[0])
    return no_expr;
  const std::vector<LoopSet> free = free_loops(nest);
  const bool is_indirect = std::ranges::any_of(nest.reads, [&](const Read& read) {
    return std::ranges::any_of(strided_address(nest, read).indirect, [&](const Affine::Term& term) {
      return (free[term.expr] & loops_of(sum)) != 0;
    });
  });
  return is_indirect && (free[test.args[1]] & loops_of(sum)) == 0 ? test.args[1] : no_expr;
}

int64_t mean_segment(const Nest& nest) {
  const ExprId bound = bound_of(nest);
  if (bound == no_expr) return 1;
  const std::vector<LoopSet> free = free_loops(nest);
  ExprId first = 0;
  while (nest.code[first].op != Op::read || (free[first] & loops_of(nest.reductions[0])) == 0) ++first;
  return ceil_div(nest.read_at(first).view[0], points(nest, free[bound]));
}

Expressions::Expressions(KernelBuilder& b, const Nest& nest, const std::vector<Buffer>& inputs,
                         const TileShape& shape)
    : b_(b),
      nest_(nest),
      inputs_(inputs),
      shape_(shape),
      free_(free_loops(nest)),
      stored_(domain_loops(nest)),
      indices_(nest.extents.size()),
      unclamped_(nest.extents.size()),
      tiles_(nest.code.size()) {}

void Expressions::bind(int loop, Values indices, Values unclamped) {
  bound_ |= only_loop(loop);
  const auto follows_loop = [&](ExprId id) { return (free_[id] & only_loop(loop)) != 0; };
  for (ExprId id = 0; id < std::ssize(free_) && !unclamped.empty(); ++id) {
    if (is_check(nest_.code[id].op) && follows_loop(id)) unclamped.clear();
    if (nest_.code[id].op == Op::read &&
        std::ranges::any_of(strided_address(nest_, nest_.read_at(id)).indirect, follows_loop,
                            &Affine::Term::expr))
      unclamped.clear();
  }
  unclamped_[loop] = std::move(unclamped);
  indices_[loop] = std::move(indices);
}

void Expressions::within(std::span<const int> loops, const KernelBuilder::Body& body, int unroll) {
  if (loops.empty()) return body();
  b_.loop(b_.size(nest_.extents[loops[0]]), unroll, [&](const Value& step) {
    bind(loops[0], {step});
    within(loops.subspan(1), body, unroll);
  });
}

Point Expressions::steps_along(LoopSet loops) const {
  Point steps{1, 1, 1};
  for (int axis = 0; axis < 3; ++axis) {
    if (shape_[axis].steps > 1 && (loops & only_loop(shape_[axis].loop)) != 0)
      steps[axis] = shape_[axis].steps;
  }
  return steps;
}

Tile& Expressions::tile(ExprId id) {
  Tile& found = tiles_[id];
  if (found.values.empty()) {
    found.steps = steps_of(id);
    found.values.resize(size_t{1} * found.steps[0] * found.steps[1] * found.steps[2]);
  }
  return found;
}

const Value& Expressions::index(int loop, const Point& point) const {
  const auto axis = std::ranges::find(shape_, loop, &Tiled::loop) - shape_.begin();
  return indices_[loop][axis < 3 ? point[axis] : 0];
}

void Expressions::write(const std::vector<ExprId>& roots) {
  std::vector<bool> needed(tiles_.size());
  for (const ExprId root : roots) needed[root] = true;
  for (size_t id = needed.size(); id-- > 0;) {
    if (needed[id] && tiles_[id].values.empty())
      for_each_argument(nest_, id, [&](ExprId used) { needed[used] = true; });
  }
  write_neighbours(needed);
  for (ExprId id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id] || !tiles_[id].values.empty() || (free_[id] & ~bound_) != 0) continue;
    if (nest_.code[id].op == Op::read) {
      write_read(id);
    } else if (nest_.code[id].op == Op::reduce) {
      start(id);
      within(nest_.reduction_at(id).loops, [&] { accumulate(id); });
    } else if (is_wave(nest_.code[id]) && points(id).size() >= 4) {
      write_waves(id);
    } else {
      for (const Point& point : points(id)) at(id, point) = compute(id, point);
    }
  }
}

// Reads of fixed places that lie in one pack, as an optimiser's settings do, share a load.
void Expressions::write_neighbours(const std::vector<bool>& needed) {
  std::map<std::pair<int, int64_t>, std::vector<ExprId>> packs;  // by their input and their first element
  const auto width_of = [&](int input) {
    return std::max<int64_t>(inputs_[input].alignment / itemsize(inputs_[input].dtype()), 1);
  };
  for (ExprId id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id] || !tiles_[id].values.empty() || nest_.code[id].op != Op::read || free_[id] != 0)
      continue;
    const Read& read = nest_.read_at(id);
    const Affine address = flat_address(read);
    const int64_t width = width_of(read.input), first = address.constant / width * width;
    if (!read.padded && address.terms.empty() && inputs_[read.input].origin.known() == 0 &&
        first + width <= element_count(read.view))
      packs[{read.input, first}].push_back(id);
  }
  for (const auto& [place, reads] : packs) {
    if (reads.size() == 1) continue;
    const auto [input, first] = place;
    const Values values = b_.load(inputs_[input], b_.size(first), static_cast<int>(width_of(input)));
    for (const ExprId id : reads) at(id, {}) = values[flat_address(nest_.read_at(id)).constant - first];
  }
}

// The whole tile has one branch for huge angles, so that its sines overlap.
void Expressions::write_waves(ExprId id) {
  using Form = Expression::Form;
  const bool is_sine = nest_.code[id].op == Op::sin;
  const Tile& angles = tile(nest_.code[id].args[0]);
  Value largest = literal({}, Scalar::float32);
  for (const Point& point : points(id)) {
    at(id, point) = b_.variable(Scalar::float32,
                                in_form(is_sine ? Form::near_sin : Form::near_cos, angles.at(point)), "wave");
    largest = b_.let(primitive(Op::max, float32, float32,
                               {largest, primitive(Op::abs, float32, float32, {angles.at(point)})}));
  }
  const Value limit = literal(real_number(near_angle), Scalar::float32);
  b_.when(!(largest < limit), [&] {
    for (const Point& point : points(id)) {
      const Value is_near = primitive(Op::abs, float32, float32, {angles.at(point)}) < limit;
      b_.when(!is_near, [&] {
        b_.assign(at(id, point), in_form(is_sine ? Form::far_sin : Form::far_cos, angles.at(point)));
      });
    }
  });
}

// Dividing in 64 bits takes a GPU ten times as long.
bool Expressions::is_narrow_division(ExprId id) const {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  if ((op != Op::floor_div && op != Op::mod) || dtype != int64) return false;
  const std::optional<Range> a = range_of(nest_, args[0]), b = range_of(nest_, args[1]);
  return a && b && a->low >= 0 && b->low >= 1 && std::max(a->high, b->high) <= UINT32_MAX;
}

// In a reduction, exp is most of the work. If its argument was just rounded, a second rounding of that
// size costs no accuracy, and saves six of its eight instructions.
bool Expressions::is_rough_exp(ExprId id) const {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  if (op != Op::exp || dtype != float32) return false;
  if (is_rough_ || (free_[id] & ~stored_) == 0) return is_rough_;
  const Instruction& argument = nest_.code[args[0]];
  const bool is_masked = argument.op == Op::select && nest_.code[argument.args[1]].op == Op::constant;
  const Op source = is_masked ? nest_.code[argument.args[2]].op : argument.op;
  return source == Op::add || source == Op::sub || source == Op::mul;
}

bool Expressions::is_rough_tanh(ExprId id) const {
  return is_rough_ && nest_.code[id].op == Op::tanh && std::ranges::count(nest_.results, id) == 0 &&
         std::ranges::all_of(nest_.code, [&](const Instruction& user) {
           return user.op == Op::round_bfloat16 || user.op == Op::round_float16 ||
                  std::ranges::count(user.args, id) == 0;
         });
}

bool Expressions::is_narrow(ExprId id) const {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  const auto fits = [&](ExprId value) {
    if (value == no_expr) return true;
    const std::optional<Range> range = range_of(nest_, value);
    return nest_.code[value].dtype == int64 && range && range->low > -(1 << 30) && range->high < 1 << 30;
  };
  const bool is_arithmetic =
      op == Op::add || op == Op::sub || op == Op::mul || op == Op::bit_and || op == Op::min || op == Op::max;
  return (is_arithmetic ? fits(id) : is_comparison(op) || op == Op::cast) && std::ranges::all_of(args, fits);
}

Value Expressions::compute(ExprId id, const Point& point) {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  if (op == Op::constant) return b_.constant(nest_.code[id].number(), dtype);
  if (op == Op::index) {
    const auto loop = static_cast<int>(payload);
    const Value& clamped = index(loop, point);
    return convert(Scalar::int64,
                   unclamped_[loop].empty() ? clamped : unclamped_[loop][&clamped - indices_[loop].data()]);
  }
  if (op == Op::total) return carried_[payload * tile(args[0]).values.size() + tile(args[0]).place(point)];
  Values operands;
  for (int i = 0; i < arity(op); ++i) operands.push_back(at(args[i], point));
  // The compiler finds equal values among the steps only if it knows the mask.
  if (op == Op::bit_and && is_rough_ && nest_.code[args[1]].op == Op::constant)
    operands[1] = literal(nest_.code[args[1]].number(), scalar_of(dtype));
  if (is_rough_exp(id)) return b_.let(in_form(Expression::Form::rough_exp, operands[0]));
  if (is_rough_tanh(id)) {
    Value result = b_.variable(Scalar::float32, 0, "r");
    b_.add({Intrinsic{Intrinsic::rough_tanh, {result}, {convert(Scalar::float32, operands[0])}}});
    return result;
  }
  if (is_rough_ && op == Op::relu)
    return b_.let(primitive(Op::max, dtype, dtype, {operands[0], literal({}, scalar_of(dtype))}));
  if (is_narrow(id)) {
    for (Value& operand : operands) operand = convert(Scalar::int32, operand);
    const DType narrow = dtype == int64 ? int32 : dtype;
    return convert(scalar_of(dtype), b_.let(primitive(op, int32, narrow, operands)));
  }
  if (!is_narrow_division(id)) return b_.let(primitive(op, nest_.code[args[0]].dtype, dtype, operands));
  const Value a = convert(Scalar::uint32, operands[0]), b = convert(Scalar::uint32, operands[1]);
  return b_.let(Scalar::int64, op == Op::mod ? a % b : a / b);
}

Value Expressions::affine_value(const Affine& affine, const Point& point, Scalar type) {
  Value sum = b_.size(affine.constant);
  for (const auto& [expr, coefficient] : affine.terms) {
    const Instruction& term = nest_.code[expr];
    const Value factor =
        term.op == Op::index ? index(static_cast<int>(term.payload), point) : convert(type, at(expr, point));
    sum = sum + factor * b_.size(coefficient);
  }
  return sum;
}

// How far each subscript lies from that of the tile's first point. Two points with the same distances read
// the same element, as the windows of a stencil do. A step that does not simply move the subscripts counts
// for itself.
Shape Expressions::distance_of(const Read& read, const Point& point) const {
  Shape distance(read.subscripts.size() + 3);
  for (size_t i = 0; i < read.subscripts.size(); ++i) {
    for (const auto& [expr, coefficient] : read.subscripts[i].terms) {
      for (int axis = 0; axis < 3; ++axis) {
        if (point[axis] == 0 || (free_[expr] & only_loop(shape_[axis].loop)) == 0) continue;
        const bool moves = nest_.code[expr].op == Op::index && shape_[axis].divides && shape_[axis].run == 0;
        moves ? distance[3 + i] += coefficient * point[axis] : distance[axis] = point[axis];
      }
    }
  }
  return distance;
}

void Expressions::write_read(ExprId id) {
  const Read& read = nest_.read_at(id);
  const Buffer& buffer = inputs_[read.input];
  const Affine address = flat_address(read);
  int run_axis = 0, width = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const int own = vector_width(nest_, free_, read, buffer, shape_[axis]);
    if (own > width) std::tie(run_axis, width) = std::pair(axis, own);
  }
  std::map<Shape, Point> loaded;
  for (Point point : points(id)) {
    if (point[run_axis] % width != 0) continue;
    if (auto [first, is_new] = loaded.emplace(distance_of(read, point), point); !is_new) {
      for (Point same = first->second; same[run_axis] < first->second[run_axis] + width;
           ++same[run_axis], ++point[run_axis])
        at(id, point) = at(id, same);
      continue;
    }
    const Value place = affine_value(address, point, Scalar::index);
    Value is_inside = truth(true);
    for (size_t axis = 0; read.padded && axis < read.view.size(); ++axis) {
      const std::optional<Range> range = range_of(nest_, read.subscripts[axis]);
      if (range && range->low >= 0 && range->high < read.view[axis]) continue;
      const bool is_short = range && std::max(-range->low, range->high) < 1 << 30;
      const Scalar type = is_short ? Scalar::natural : Scalar::uint64;
      const Value subscript =
          affine_value(read.subscripts[axis], point, is_short ? Scalar::index : Scalar::int64);
      is_inside = is_inside && convert(type, subscript) < convert(type, b_.size(read.view[axis]));
    }
    if (width == 1) {
      const Value value = KernelBuilder::element(buffer, place);
      at(id, point) = b_.let(value->type, choose(is_inside, value, literal({}, value->type)));
      continue;
    }
    for (const Value& value : b_.load(buffer, place, width, is_inside)) {
      at(id, point) = value;
      ++point[run_axis];
    }
  }
}

void Expressions::start_by_rule(ExprId reduction) {
  write(terms_of(nest_, reduction));
  const MergeRule& rule = *nest_.reduction_at(reduction).rule;
  const DType dtype = nest_.code[reduction].dtype;
  const std::vector<LoopSet> free = free_loops_of_totals(nest_, reduction);
  Values totals;
  for (size_t i = 0; i < rule.size(); ++i) {
    Tile own{steps_along(free[i])};
    own.values.resize(points_within(own.steps).size());
    for (Value& total : own.values)
      total = b_.variable(scalar_of(dtype), b_.constant(rule.identities[i], dtype), "total");
    for (const Point& point : points(reduction)) totals.push_back(own.at(point));
  }
  set_totals(reduction, totals);
}

void Expressions::start(ExprId reduction) {
  if (nest_.reduction_at(reduction).rule) return start_by_rule(reduction);
  const Instruction& instruction = nest_.code[reduction];
  write({instruction.args[0]});
  Values& values = tile(reduction).values;
  values = start_totals(b_, nest_.reduction_at(reduction).combine, instruction.dtype, values.size()).values;
}

Totals Expressions::totals(ExprId reduction) const {
  const Reduction& info = nest_.reduction_at(reduction);
  return {info.combine, nest_.code[reduction].dtype, info.rule ? carried_ : tiles_[reduction].values,
          info.rule.get()};
}

void Expressions::set_totals(ExprId reduction, const Values& totals) {
  Values& first = tile(reduction).values;
  std::copy_n(totals.begin(), first.size(), first.begin());
  carried_ = totals;
}

// Skipping an addition is free, while selecting a zero to add is not.
void Expressions::add_term(const Value& total, ExprId term, const Point& point) {
  const Instruction& instruction = nest_.code[term];
  const auto is_constant = [&](ExprId id) { return nest_.code[id].op == Op::constant; };
  const auto is_zero = [&](ExprId id) { return is_constant(id) && nest_.code[id].payload == 0; };
  const auto& args = instruction.args;
  if (instruction.op == Op::select &&
      (is_constant(args[1]) || is_constant(args[2]) || nest_.code[args[2]].op == Op::select)) {
    const Value condition = at(args[0], point);
    if (!is_zero(args[1])) b_.when(condition, [&] { add_term(total, args[1], point); });
    if (!is_zero(args[2])) b_.when(!condition, [&] { add_term(total, args[2], point); });
  } else if (instruction.op == Op::scale || instruction.op == Op::chain) {
    const Value x = at(args[0], point), y = at(args[1], point);
    const Value counts =
        instruction.op == Op::chain ? x != 0 : arithmetic(Arithmetic::both, {x != 0, y != 0});
    b_.when(counts, [&] { b_.assign(total, total + x * y); });
  } else {
    b_.assign(total, total + at(term, point));
  }
}

void Expressions::accumulate_by_rule(ExprId reduction, const Value& condition) {
  const Reduction& info = nest_.reduction_at(reduction);
  const std::vector<ExprId> terms = terms_of(nest_, reduction);
  write(terms);
  const int steps = std::ranges::count(info.loops, shape_[2].loop) > 0 ? shape_[2].steps : 1;
  b_.when(condition, [&] {
    for (int k = 0; k < steps; ++k) {
      Values others;
      for (const ExprId term : terms) {
        for (const Point& point : points(reduction)) others.push_back(at(term, {point[0], point[1], k}));
      }
      merge(b_, totals(reduction), others);
    }
  });
  bound_ &= ~loops_of(info);
}

void Expressions::accumulate(ExprId reduction, const Value& condition) {
  const Reduction& info = nest_.reduction_at(reduction);
  if (info.rule) return accumulate_by_rule(reduction, condition);
  const ExprId body = nest_.code[reduction].args[0];
  const Instruction& term = nest_.code[body];
  const bool is_sum = info.combine == Op::add && is_floating(term.dtype);
  const bool is_product = is_sum && term.op == Op::mul && tiles_[body].values.empty();
  write(is_product ? std::vector{term.args[0], term.args[1]} : std::vector{body});
  Point steps = steps_of(reduction);
  if (std::ranges::count(info.loops, shape_[2].loop) > 0) steps[2] = shape_[2].steps;
  // A branch would take a segment's loads with it, and each would wait for the one before.
  const bool skips_zeros = is_sum && bound_of(nest_) == no_expr;
  b_.when(condition, [&] {
    if (is_product) return b_.add({Multiply{tile(reduction), tile(term.args[0]), tile(term.args[1]), steps}});
    for (const Point& point : points_within(steps)) {
      const Value total = at(reduction, point);
      skips_zeros ? add_term(total, body, point)
                  : merge(b_, {info.combine, term.dtype, {total}}, {at(body, point)});
    }
  });
  bound_ &= ~loops_of(info);
}

}  // namespace weft::gpu
