#include "backends/cpu/interpreter/regions.hpp"

#include <algorithm>

namespace weft::cpu {
namespace {

using ir::Op;

// Sums of such numbers do not overflow.
constexpr int64_t largest_linear = int64_t{1} << 40;

bool is_moderate(const std::optional<ir::Range>& range) {
  return range && range->low > -largest_linear && range->high < largest_linear;
}

int64_t rounded_down(int64_t a, int64_t positive) { return a / positive - (a % positive < 0 ? 1 : 0); }

}  // namespace

Regions::Linear& Regions::Linear::add(const Linear& other, int64_t factor) {
  constant += other.constant * factor;
  for (size_t loop = 0; loop < slopes.size(); ++loop) slopes[loop] += other.slopes[loop] * factor;
  return *this;
}

Regions::Regions(const ir::Operation& operation, int loops)
    : nest_(*operation.nest()), may_skip_(!ir::has_checks(operation)), cuts_(nest_.rank) {
  for (const int64_t extent : nest_.extents) ranges_.push_back({0, extent - 1});
  for (ir::ExprId id = 0; id < std::ssize(nest_.code); ++id) linear_.push_back(find_linear(id));
  if (!may_skip_) return;
  for (const ir::Instruction& instruction : nest_.code) {
    if (!ir::is_comparison(instruction.op)) continue;
    if (instruction.op != Op::lt) cut_at(margin(instruction), 0);
    if (instruction.op != Op::le) cut_at(margin(instruction), 1);
  }
  for (const ir::Read& read : nest_.reads) {
    for (size_t axis = 0; read.padded && axis < read.view.size(); ++axis) {
      for (const int64_t bound : {int64_t{0}, read.view[axis]}) cut_at(linear(read.subscripts[axis]), bound);
    }
  }
  // Each piece has its own code. The inner loops gain most.
  constexpr size_t most_expressions = 2000;
  size_t expressions = nest_.code.size();
  for (int loop = loops - 1; loop >= 0; --loop) {
    if (expressions * (cuts(loop).size() - 1) > most_expressions) cuts_[loop].clear();
    expressions *= cuts(loop).size() - 1;
  }
}

std::optional<Regions::Linear> Regions::find_linear(ir::ExprId id) const {
  const auto& [op, dtype, arguments, payload] = nest_.code[id];
  const bool is_sum = op == Op::add || op == Op::sub;
  const bool is_leaf = op == Op::constant || op == Op::index;
  if (dtype != int64 || !(is_leaf || is_sum || op == Op::mul || op == Op::neg)) return std::nullopt;
  const auto is_linear = [&](ir::ExprId argument) { return argument == ir::no_expr || linear_[argument]; };
  if (!std::ranges::all_of(arguments, is_linear) || !is_moderate(ir::range_of(nest_, id)))
    return std::nullopt;
  Linear sum{op == Op::constant ? payload : 0, Shape(nest_.extents.size(), 0)};
  if (op == Op::index) sum.slopes[payload] = 1;
  if (is_leaf) return sum;
  const Linear& first = linear_[arguments[0]].value();
  if (op == Op::neg) return sum.add(first, -1);
  const Linear& second = linear_[arguments[1]].value();
  if (is_sum) return sum.add(first, 1).add(second, op == Op::add ? 1 : -1);
  if (second.slopes == sum.slopes) return sum.add(first, second.constant);
  return first.slopes == sum.slopes ? std::optional(sum.add(second, first.constant)) : std::nullopt;
}

std::optional<Regions::Linear> Regions::linear(const ir::Affine& affine) const {
  if (!is_moderate(ir::range_of(nest_, affine))) return std::nullopt;
  Linear sum{affine.constant, Shape(nest_.extents.size(), 0)};
  for (const auto& [expr, coefficient] : affine.terms) {
    const std::optional<Linear>& term = linear_[expr];
    if (!term) return std::nullopt;
    sum.add(*term, coefficient);
  }
  return sum;
}

std::optional<Regions::Linear> Regions::margin(const ir::Instruction& comparison) const {
  const std::optional<Linear>&first = linear_[comparison.args[0]], &second = linear_[comparison.args[1]];
  return first && second ? std::optional(Linear(*second).add(*first, -1)) : std::nullopt;
}

ir::Range Regions::range(const Linear& value) const {
  ir::Range sum{value.constant, value.constant};
  for (size_t loop = 0; loop < ranges_.size(); ++loop) {
    const int64_t slope = value.slopes[loop];
    sum.low += slope * (slope > 0 ? ranges_[loop].low : ranges_[loop].high);
    sum.high += slope * (slope > 0 ? ranges_[loop].high : ranges_[loop].low);
  }
  return sum;
}

// Cuts the loop that moves the value most, where the value begins and ceases to straddle the bound.
void Regions::cut_at(const std::optional<Linear>& value, int64_t bound) {
  if (!value || nest_.rank == 0) return;
  const auto reach = [&](int loop) { return std::abs(value->slopes[loop]) * nest_.extents[loop]; };
  int loop = 0;
  for (int other = 1; other < nest_.rank; ++other) loop = reach(other) > reach(loop) ? other : loop;
  Linear rest = *value;
  const int64_t slope = std::exchange(rest.slopes[loop], 0);
  const auto [low, high] = range(rest);
  if (2 * (high - low) >= reach(loop)) return;
  const auto place = [&](int64_t offset) {
    return slope > 0 ? -rounded_down(offset - bound, slope) : rounded_down(offset - bound, -slope) + 1;
  };
  for (const int64_t cut : {place(low), place(high)}) {
    if (cut > 0 && cut < nest_.extents[loop]) cuts_[loop].push_back(cut);
    if (low == high) break;
  }
}

std::vector<int64_t> Regions::cuts(int loop) const {
  std::vector<int64_t> places = cuts_[loop];
  places.insert(places.end(), {0, nest_.extents[loop]});
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

bool Regions::cuts_lanes(int loop, int block_lanes) const {
  constexpr int64_t steps_of_condition = 8;
  const int64_t steps = std::ranges::count_if(nest_.code, [](const ir::Instruction& instruction) {
    return instruction.op != Op::constant && is_floating(instruction.dtype);
  });
  const int64_t saved =
      ceil_div(nest_.extents[loop], block_lanes) * std::ssize(cuts_[loop]) * steps_of_condition;
  return (std::ssize(cuts(loop)) - 2) * steps < saved;
}

std::optional<bool> Regions::is_between(const std::optional<Linear>& value, int64_t low, int64_t high) const {
  if (!value || !may_skip_) return std::nullopt;
  const ir::Range found = range(*value);
  if (found.high < low || found.low > high) return false;
  return found.low >= low && found.high <= high ? std::optional(true) : std::nullopt;
}

std::optional<bool> Regions::holds(ir::ExprId id) const {
  const ir::Instruction& instruction = nest_.code[id];
  const Op op = instruction.op;
  if (!ir::is_comparison(op)) return std::nullopt;
  const std::optional<bool> found =
      is_between(margin(instruction), op == Op::lt ? 1 : 0, op == Op::lt || op == Op::le ? INT64_MAX : 0);
  return found ? std::optional(*found != (op == Op::ne)) : std::nullopt;
}

std::optional<bool> Regions::is_inside(const ir::Read& read, size_t axis) const {
  return is_between(linear(read.subscripts[axis]), 0, read.view[axis] - 1);
}

}  // namespace weft::cpu
