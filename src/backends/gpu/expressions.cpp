#include "backends/gpu/expressions.hpp"

#include <algorithm>

namespace weft::gpu {

using namespace ir;

int vector_width(const Nest& nest, const std::vector<LoopSet>& free, const Read& read, const Storage& storage,
                 const Tiled& tiled) {
  if (tiled.steps == 1 || !tiled.divides) return 1;
  const Strided address = strided_address(nest, read);
  if (address.strides[tiled.loop] != 1) return 1;
  // Its lowest set bit is the largest power of two that divides every other part of the address.
  int64_t multiples =
      tiled.steps | address.offset | std::max<int64_t>(storage.alignment / itemsize(storage.dtype), 1);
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

Expressions::Expressions(Writer& out, const Nest& nest, const std::vector<Storage>& inputs, const Tile& tile)
    : out_(out),
      nest_(nest),
      inputs_(inputs),
      tile_(tile),
      free_(free_loops(nest)),
      indices_(nest.extents.size()),
      values_(nest.code.size()) {}

void Expressions::bind(int loop, std::vector<std::string> indices) {
  bound_ |= only_loop(loop);
  indices_[loop] = std::move(indices);
}

bool Expressions::depends(ExprId id, int slot) const {
  return tile_[slot].steps > 1 && (free_[id] & only_loop(tile_[slot].loop)) != 0;
}

std::vector<Point> Expressions::points(ExprId id) const {
  const auto steps = [&](int slot) { return depends(id, slot) ? tile_[slot].steps : 1; };
  std::vector<Point> found;
  for (int k = 0; k < steps(2); ++k) {
    for (int m = 0; m < steps(0); ++m) {
      for (int n = 0; n < steps(1); ++n) found.push_back({m, n, k});
    }
  }
  return found;
}

std::string& Expressions::at(ExprId id, const Point& point) {
  size_t place = 0;
  size_t count = 1;
  for (int slot = 0; slot < 3; ++slot) {
    if (!depends(id, slot)) continue;
    place += count * point[slot];
    count *= tile_[slot].steps;
  }
  values_[id].resize(count);
  return values_[id][place];
}

const std::string& Expressions::index(int loop, const Point& point) const {
  const auto slot = std::ranges::find(tile_, loop, &Tiled::loop) - tile_.begin();
  return indices_[loop][slot < 3 ? point[slot] : 0];
}

void Expressions::write(const std::vector<ExprId>& roots) {
  std::vector<bool> needed(values_.size());
  for (const ExprId root : roots) needed[root] = true;
  for (size_t id = needed.size(); id-- > 0;) {
    if (needed[id] && values_[id].empty())
      for_each_argument(nest_, id, [&](ExprId used) { needed[used] = true; });
  }
  for (size_t id = 0; id < needed.size(); ++id) {
    if (needed[id] && values_[id].empty() && (free_[id] & ~bound_) == 0) write_one(id);
  }
}

// Dividing in 64 bits takes a GPU ten times as long.
std::string Expressions::narrow_division(ExprId id, const std::array<std::string, 3>& arguments) const {
  const Instruction& instruction = nest_.code[id];
  if ((instruction.op != Op::floor_div && instruction.op != Op::mod) || instruction.dtype != int64) return "";
  const std::optional<Range> a = range_of(nest_, instruction.args[0]);
  const std::optional<Range> b = range_of(nest_, instruction.args[1]);
  if (!a || !b || a->low < 0 || b->low < 1 || std::max(a->high, b->high) > UINT32_MAX) return "";
  return fmt::format("uint({}) {} uint({})", arguments[0], instruction.op == Op::mod ? '%' : '/',
                     arguments[1]);
}

// In a reduction, exp is most of the work. If its argument was just rounded, a second rounding of that
// size costs no accuracy, and saves six of its eight instructions.
bool Expressions::is_rough_exp(ExprId id) const {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  if (op != Op::exp || dtype != float32 || (free_[id] & ~domain_loops(nest_)) == 0) return false;
  const Instruction& argument = nest_.code[args[0]];
  const bool is_masked = argument.op == Op::select && nest_.code[argument.args[1]].op == Op::constant;
  const Op source = is_masked ? nest_.code[argument.args[2]].op : argument.op;
  return source == Op::add || source == Op::sub || source == Op::mul;
}

void Expressions::write_one(ExprId id) {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  if (op == Op::read) return write_read(id);
  if (op == Op::reduce) return write_reduction(id);
  for (const Point& point : points(id)) {
    if (op == Op::constant) {
      at(id, point) = out_.constant(nest_.code[id].number(), dtype);
    } else if (op == Op::index) {
      at(id, point) = fmt::format("Long({})", index(static_cast<int>(payload), point));
    } else if (is_rough_exp(id)) {
      at(id, point) = out_.let("float", out_.dialect().rough_exp(at(args[0], point)));
    } else {
      std::array<std::string, 3> arguments;
      for (int i = 0; i < arity(op); ++i) arguments[i] = at(args[i], point);
      const std::string division = narrow_division(id, arguments);
      at(id, point) = out_.let(value_type(dtype),
                               division.empty()
                                   ? out_.dialect().primitive(op, nest_.code[args[0]].dtype, dtype, arguments)
                                   : division);
    }
  }
}

std::string Expressions::affine_text(const Affine& affine, const Point& point, std::string_view type) {
  std::string text = affine.constant != 0 || affine.terms.empty() ? out_.size(affine.constant) : "";
  for (const auto& [expr, coefficient] : affine.terms) {
    const Instruction& term = nest_.code[expr];
    text += text.empty() ? "" : " + ";
    text += term.op == Op::index ? index(static_cast<int>(term.payload), point)
                                 : fmt::format("{}({})", type, at(expr, point));
    if (coefficient != 1) text += " * " + out_.size(coefficient);
  }
  return text;
}

void Expressions::write_read(ExprId id) {
  const Read& read = nest_.read_at(id);
  const Storage& storage = inputs_[read.input];
  const Affine address = flat_address(read);
  int slot = 0;
  int width = 1;
  for (int other = 0; other < 3; ++other) {
    const int other_width = vector_width(nest_, free_, read, storage, tile_[other]);
    if (other_width > width) std::tie(slot, width) = std::pair(other, other_width);
  }
  for (Point point : points(id)) {
    if (point[slot] % width != 0) continue;
    const std::string place = affine_text(address, point, "Index");

    std::string inside;
    for (size_t axis = 0; read.padded && axis < read.view.size(); ++axis) {
      const std::optional<Range> range = range_of(nest_, read.subscripts[axis]);
      if (range && range->low >= 0 && range->high < read.view[axis]) continue;
      inside += fmt::format("{}ULong({}) < ULong({})", inside.empty() ? "" : " && ",
                            affine_text(read.subscripts[axis], point, "Long"), out_.size(read.view[axis]));
    }
    if (width > 1) {
      for (const std::string& value : out_.load(storage, place, width, inside)) {
        at(id, point) = value;
        ++point[slot];
      }
      continue;
    }
    const std::string value = out_.element(storage, place);
    const std::string_view type = value_type(storage.dtype);
    at(id, point) =
        out_.let(type, inside.empty() ? value : fmt::format("{} ? {} : {}(0)", inside, value, type));
  }
}

void Expressions::start(ExprId reduction) {
  write({nest_.code[reduction].args[0]});
  const DType dtype = nest_.code[reduction].dtype;
  const std::string nothing = out_.constant(identity(nest_.reduction_at(reduction).combine, dtype), dtype);
  for (const Point& point : points(reduction))
    at(reduction, point) = out_.variable(value_type(dtype), nothing);
}

void Expressions::open_loop(int loop, int unroll) {
  bind(loop, {out_.open_loop(out_.size(nest_.extents[loop]), unroll)});
}

// Skipping an addition is free, while selecting a zero to add is not.
void Expressions::add_term(const std::string& total, ExprId term, const Point& point,
                           const std::string& guards) {
  const auto& [op, dtype, args, payload] = nest_.code[term];
  if (op == Op::constant && payload == 0) return;
  const auto is_constant = [&](ExprId id) { return nest_.code[id].op == Op::constant; };
  if (op == Op::select &&
      (is_constant(args[1]) || is_constant(args[2]) || nest_.code[args[2]].op == Op::select)) {
    add_term(total, args[1], point, fmt::format("{}if ({}) ", guards, at(args[0], point)));
    add_term(total, args[2], point, fmt::format("{}if (!{}) ", guards, at(args[0], point)));
  } else if (op == Op::scale) {
    out_.line("{0}if (both({1} != 0, {2} != 0)) {3} += {1} * {2};", guards, at(args[0], point),
              at(args[1], point), total);
  } else if (op == Op::chain) {
    out_.line("{0}if ({1} != 0) {3} += {1} * {2};", guards, at(args[0], point), at(args[1], point), total);
  } else {
    out_.line("{}{} += {};", guards, total, at(term, point));
  }
}

void Expressions::accumulate(ExprId reduction, const std::string& condition) {
  const auto& [op, dtype, args, payload] = nest_.code[reduction];
  const Reduction& info = nest_.reduction_at(reduction);
  write({args[0]});
  if (!condition.empty()) out_.open("if ({})", condition);
  const bool is_tiled = std::ranges::count(info.loops, tile_[2].loop) > 0;
  for (int k = 0; k < (is_tiled ? tile_[2].steps : 1); ++k) {
    for (Point point : points(reduction)) {
      if (is_tiled) point[2] = k;
      const std::string total = at(reduction, point);
      if (info.combine == Op::add && is_floating(dtype)) {
        add_term(total, args[0], point, "");
      } else {
        out_.combine(info.combine, dtype, total, at(args[0], point));
      }
    }
  }
  if (!condition.empty()) out_.close();
  bound_ &= ~loops_of(info);
}

void Expressions::write_reduction(ExprId id) {
  const Reduction& reduction = nest_.reduction_at(id);
  start(id);
  for (const int loop : reduction.loops) open_loop(loop);
  accumulate(id);
  for (size_t i = 0; i < reduction.loops.size(); ++i) out_.close();
}

}  // namespace weft::gpu
