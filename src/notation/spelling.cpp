#include "notation/spelling.hpp"

#include <algorithm>
#include <array>

#include "core/check.hpp"
#include "ir/analysis.hpp"
#include "notation/parser.hpp"

namespace weft::notation {
namespace {

using ir::ExprId;
using ir::Instruction;
using ir::Op;

enum Binding : uint8_t { logical, as_compared, as_summed, as_multiplied, as_signed, as_raised, whole };

struct Infix {
  Op op;
  std::string_view symbol;
  Binding level;
};

constexpr auto spelled_infixes = std::to_array<Infix>({
    {Op::bit_or, "|", logical},
    {Op::bit_and, "&", logical},
    {Op::eq, "==", as_compared},
    {Op::ne, "!=", as_compared},
    {Op::lt, "<", as_compared},
    {Op::le, "<=", as_compared},
    {Op::add, "+", as_summed},
    {Op::sub, "-", as_summed},
    {Op::mul, "*", as_multiplied},
    {Op::scale, "*", as_multiplied},
    {Op::chain, "*", as_multiplied},
    {Op::div, "/", as_multiplied},
    {Op::floor_div, "//", as_multiplied},
    {Op::mod, "%", as_multiplied},
    {Op::pow, "^", as_raised},
});

void append(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }

std::string constant_text(const Instruction& instruction) {
  const Number number = instruction.number();
  if (instruction.dtype == bool_) return number.integer != 0 ? "true" : "false";
  if (instruction.dtype == float32) return fmt::format("{}", static_cast<float>(number.real));
  return instruction.dtype == float64 ? fmt::format("{}", number.real) : std::to_string(number.integer);
}

}  // namespace

Speller::Text Speller::spell(ExprId id) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  const Text text = compose(id);
  // Shared parts are written out at each use, which can take exponential room.
  return known_[id] = text.words.size() > longest_formula ? Text{"…", whole} : text;
}

std::string Speller::within(ExprId id, int level) {
  const Text text = spell(id);
  return text.level < level ? "(" + text.words + ")" : text.words;
}

Speller::Text Speller::compose(ExprId id) {
  const ir::Nest& nest = builder_.draft();
  const Instruction& instruction = nest.code[id];
  const ExprId first = instruction.args[0];
  switch (instruction.op) {
    case Op::constant: {
      const std::string words = constant_text(instruction);
      return {words, words[0] == '-' ? as_signed : whole};
    }
    case Op::index:
      return {subscript({.terms = {{id, 1}}}), loops_.at(instruction.payload).first == 0 ? whole : as_summed};
    case Op::read: return {element(nest.read_at(id)), whole};
    case Op::check_index: return spell(first);
    case Op::neg: return {"-" + within(first, as_raised), as_signed};
    case Op::bit_not: return {"~" + within(first, as_raised), as_signed};
    case Op::cast:
      if (nest.code[first].dtype == bool_) return {"where(" + spell(first).words + ", 1, 0)", whole};
      if (instruction.dtype == bool_) return {within(first, as_summed) + " != 0", as_compared};
      if (is_floating(instruction.dtype) || !is_floating(nest.code[first].dtype)) return spell(first);
      return {fmt::format("{}({})", to_string(instruction.dtype), spell(first).words), whole};
    case Op::reduce: break;
    default: return operation(instruction);
  }
  const ir::Reduction& reduction = nest.reduction_at(id);
  std::string indices;
  for (const int loop : reduction.loops) append(indices, loops_.at(loop).name);
  const Op op = reduction.combine;
  const std::string_view name = op == Op::add ? "sum" : (op == Op::mul ? "prod" : ir::name(op));
  return {fmt::format("{}({}: {})", name, indices, spell(first).words), whole};
}

Speller::Text Speller::operation(const Instruction& instruction) {
  const auto [a, b, c] = instruction.args;
  const auto* infix = std::ranges::find(spelled_infixes, instruction.op, &Infix::op);
  if (infix == spelled_infixes.end()) {
    std::string arguments;
    for (const ExprId argument : instruction.args) {
      if (argument != ir::no_expr) append(arguments, spell(argument).words);
    }
    return {
        fmt::format("{}({})", instruction.op == Op::select ? "where" : ir::name(instruction.op), arguments),
        whole};
  }
  if (a == b && instruction.op == Op::add) return {"2 * " + within(a, as_multiplied), as_multiplied};
  if (a == b && infix->symbol == "*") return {within(a, whole) + "^2", as_raised};
  const bool groups_left = infix->level == as_summed || infix->level == as_multiplied;
  const std::string left = within(a, infix->level + (groups_left ? 0 : 1));
  const std::string right = within(b, infix->level + 1);
  if (infix->symbol == "*" && right.starts_with("(1 / ") && builder_.draft().code[b].op == Op::div) {
    return {left + " / " + within(builder_.draft().code[b].args[1], as_signed), as_multiplied};
  }
  return {fmt::format("{} {} {}", left, infix->symbol, right), infix->level};
}

std::string Speller::subscript(const ir::Affine& affine) {
  std::string words;
  const auto add = [&](int64_t coefficient, const std::string& term) {
    words += (coefficient < 0 ? (words.empty() ? "-" : " - ") : (words.empty() ? "" : " + ")) + term;
  };
  int64_t constant = affine.constant;
  for (const auto& [expr, coefficient] : affine.terms) {
    const int64_t times = std::abs(coefficient);
    const Instruction& term = builder_.draft().code[expr];
    const Loop* loop = term.op == Op::index ? &loops_.at(term.payload) : nullptr;
    if (loop != nullptr) constant -= coefficient * loop->first;
    add(coefficient, (times == 1 ? "" : fmt::format("{}*", times)) +
                         (loop != nullptr ? loop->name : within(expr, coefficient == 1 ? as_summed : whole)));
  }
  if (constant != 0 || words.empty()) add(constant, std::to_string(std::abs(constant)));
  return words;
}

std::string Speller::element(const ir::Read& read) {
  std::string subscripts;
  for (size_t axis = 0; axis < read.view.size(); ++axis) {
    const std::optional<ir::Range> range = ir::range_of(builder_.draft(), read.subscripts[axis]);
    const bool padded = read.padded && (!range || range->low < 0 || range->high >= read.view[axis]);
    const std::string words = subscript(read.subscripts[axis]);
    append(subscripts, padded ? "pad(" + words + ")" : words);
  }
  return sources_.at(builder_.sources()[read.input].value) +
         (subscripts.empty() ? "" : "[" + subscripts + "]");
}

}  // namespace weft::notation
