#include "notation/lower.hpp"

#include <algorithm>

#include "ir/composite.hpp"
#include "ir/tabulate.hpp"
#include "ir/transpose.hpp"
#include "notation/bounds.hpp"
#include "notation/convolutions.hpp"
#include "notation/ranges.hpp"
#include "notation/ranked.hpp"

namespace weft::notation {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using Kind = Term::Kind;

// Functions and reductions know nothing of the text, so their errors get the caret here.
template <class Action>
Value pointing(std::string_view text, Span place, const Action& action) {
  try {
    return action();
  } catch (const TypeError& error) {
    fail_at<TypeError>(text, place, "{}", error.what());
  } catch (const ShapeError& error) {
    fail_at<ShapeError>(text, place, "{}", error.what());
  } catch (const ValueError& error) {
    fail_at(text, place, "{}", error.what());
  }
}

}  // namespace

Translation::Translation(std::string_view text, const Resolved& resolved, const Symbols& symbols,
                         const NamedFunctions& functions, Tables tables)
    : text_(text), resolved_(resolved), symbols_(symbols), functions_(functions), tables_(tables) {
  tables_.largest = std::max(element_count(resolved.shape), ir::small_table);
  for (const auto& [name, symbol] : symbols) {
    tables_.largest = std::max(tables_.largest, symbol.type.size());
    if (real_type(symbol.type.dtype) == float64 && !symbol.weak) real_ = float64;
  }
  for (const LoopIndex& index : resolved.indices) loops_.push_back(builder_.loop(index.count.value_or(0)));
  value_ = translate(resolved.statement.value);
  const bool adds_truths = value_.dtype == bool_ && !fills_each_element_once();
  const DType dtype = value_.weak ? of_kind(value_.dtype, real_) : (adds_truths ? int64 : value_.dtype);
  value_ = {cast(value_.expr, compute_type(dtype)), dtype};
}

bool Translation::fills_each_element_once() const {
  const Term& target = resolved_.statement.target;
  for (size_t axis = 0; axis < target.arguments.size(); ++axis) {
    const bool is_rebased = std::ranges::count(resolved_.statement.rebased, axis) > 0;
    const Term& given = target.arguments[axis];
    const Term& subscript = is_rebased && given.is_call("subtract") ? given.arguments[0] : given;
    if (subscript.kind != Kind::index) return false;
    const LoopIndex& index = resolved_.indices[subscript.index];
    if ((index.first != 0 && !is_rebased) || index.count != resolved_.shape[axis]) return false;
  }
  return std::popcount(target.uses) == std::ssize(target.arguments);
}

Expr Translation::at_target(ir::ValueId source, std::optional<DType> dtype) {
  const Term& target = resolved_.statement.target;
  for (const Term& subscript : target.arguments) {
    if (subscript.is_call("pad") && subscript.arguments.size() == 2) {
      fail_at(text_, subscript.place, "on the left, pad drops what falls outside, so it takes no fill.");
    }
  }
  return element(target, {.value = source, .type = {dtype.value_or(value_.dtype), resolved_.shape}}).expr;
}

ir::ValueId Translation::store(ir::Graph& graph) {
  const Term& target = resolved_.statement.target;
  Exprs domain;
  for (uint64_t uses = target.uses; uses != 0; uses &= uses - 1)
    domain.push_back(loops_[std::countr_zero(uses)]);
  if (fills_each_element_once()) return graph.add(builder_.finish(domain, {value_.expr}, {type()}))[0];

  if (!is_composite(value_.dtype)) return add_into_place(graph, domain, value_.expr, value_.dtype);
  // Sums are made in the stored types.
  ir::Builder whole;
  const Exprs places = whole.loops(resolved_.shape);
  const auto sums_of = [&](Expr part) {
    return whole.read(add_into_place(graph, domain, part, part.dtype()), {part.dtype(), resolved_.shape},
                      places);
  };
  const Expr first = sums_of(is_complex(value_.dtype) ? real_part(value_.expr) : cast(value_.expr, int64));
  const Expr result = is_complex(value_.dtype) ? complex_of(first, sums_of(imaginary_part(value_.expr)))
                                               : cast(first, value_.dtype);
  return graph.add(whole.finish(places, {result}, {type()}))[0];
}

// Adding into the places that the left names is the transpose of reading from them.
ir::ValueId Translation::add_into_place(ir::Graph& graph, const Exprs& domain, Expr value, DType dtype) {
  const Type sums{dtype, resolved_.shape};
  const Expr place = at_target(ir::no_value, dtype);
  if (!builder_.constant_value(place)) return transpose_read(graph, {place, value, loops_of(domain)}, sums);
  ir::Builder zeros;
  return graph.add(zeros.finish(zeros.loops(sums.shape), {zeros.integer(0, dtype)}, {sums}))[0];
}

bool Translation::is_as_written() const {
  return !has_ranks_ && std::ranges::count(builder_.draft().code, Op::composite, &ir::Instruction::op) == 0;
}

Value Translation::translate(const Term& term) {
  switch (term.kind) {
    case Kind::number: return number_value(builder_, term.number);
    case Kind::index: return {loops_[term.index] + resolved_.indices[term.index].first, int64};
    case Kind::element: return element(term, symbols_.at(term.name));
    case Kind::reduction: return reduction(term);
    default: break;
  }
  if (is_boundary_rule(term)) {
    fail_at(text_, term.place, "{0} must be a whole subscript, as in x[{0}(i - 1)].", term.name);
  }
  if (term.is_ranked()) return ranked(term);
  std::vector<Value> arguments;
  for (const Term& argument : term.arguments) arguments.push_back(operand(argument));
  const auto own =
      std::ranges::find_if(functions_, [&](const auto& each) { return normalized(each.first) == term.name; });
  if (own != functions_.end())
    return pointing(text_, term.place, [&] { return apply_own_function(*own, arguments); });
  return call(term, term.name, std::move(arguments));
}

Value Translation::operand(const Term& term) {
  Value value = translate(term);
  if (builder_.draft().code[value.expr.id].op == Op::reduce) value.expr = tables_.keep(value.expr);
  return value;
}

Value Translation::call(const Term& term, std::string_view function, std::vector<Value> arguments) const {
  return pointing(text_, term.place, [&] { return apply_function(function, std::move(arguments), real_); });
}

Value Translation::reduction(const Term& term) {
  Reduced over;
  for (const Term& name : std::span(term.arguments).first(term.arguments.size() - 1)) {
    const LoopIndex& index = resolved_.indices[name.index];
    over.indices.push_back(loops_[name.index]);
    over.extents.push_back(index.count.value_or(0));
    over.first = over.indices.size() == 1 ? index.first : 0;
  }
  const Value body = operand(term.arguments.back());
  return pointing(text_, term.place, [&] { return apply_reduction(term.name, over, body, tables_, real_); });
}

// A value is the body again, at the position that was found, so its gradient is that of a gather.
Value Translation::ranked(const Term& term) {
  const Term &over = term.arguments[0], &rank = term.arguments[1];
  const int which = over.arguments[0].index;
  const LoopIndex& index = resolved_.indices[which];
  const std::optional<ir::Range> ranks = bounds(rank, resolved_.indices);
  const bool is_used = point_count(rank.uses, resolved_.indices) > 0;
  if (!ranks || (is_used && (ranks->low < 0 || ranks->high >= index.count))) {
    fail_at<IndexError>(
        text_, rank.place,
        "the rank must be made of indices and numbers, and be from 0 to below {}, the number of terms.",
        index.count.value_or(0));
  }
  has_ranks_ = true;
  const Value body = operand(over.arguments[1]);
  if (is_composite(body.dtype))
    fail_at<TypeError>(text_, over.place, "{} does not take {}. Convert it with int64(…) or abs(…).",
                       term.name, to_string(body.dtype));
  Expr position = builder_.integer(0);
  if (tables_.graph != nullptr && is_used) {
    position = ranked_position(*tables_.graph, cast(body.expr, compute_type(promote(body.dtype, int32))),
                               loops_[which], integer(rank), ranks->high + 1, term.name.ends_with("max"));
  }
  if (term.name.starts_with("arg")) return {position + index.first, int64};
  loops_[which] = position;
  return operand(over.arguments[1]);
}

Value Translation::element(const Term& term, const Symbol& symbol) {
  const Type& type = symbol.type;
  Exprs subscripts;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    subscripts.push_back(subscript(term.arguments[axis], type.shape[axis]));
  }
  const bool padded = std::ranges::any_of(term.arguments, [](const Term& at) { return at.is_call("pad"); });
  const bool is_reached = point_count(term.uses, resolved_.indices) > 0;
  Value value{is_reached ? builder_.read(symbol.value, type, subscripts, {.padded = padded})
                         : builder_.integer(0, type.dtype),
              type.dtype, symbol.weak};
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Term& rule = term.arguments[axis];
    if (!rule.is_call("pad") || rule.arguments.size() < 2) continue;
    const Value inside{(subscripts[axis] >= 0) & (subscripts[axis] < type.shape[axis]), bool_};
    value = call(rule, "where", {inside, value, operand(rule.arguments[1])});
  }
  return value;
}

Expr Translation::integer(const Term& term) {
  const Value value = operand(term);
  if (!is_integer(value.dtype)) {
    fail_at<TypeError>(text_, term.place,
                       "a subscript must be an integer, but this is {}. Use // or int64(…).",
                       value.weak ? "a float" : to_string(value.dtype));
  }
  return cast(value.expr, int64);
}

Expr Translation::subscript(const Term& term, int64_t size) {
  if (!is_boundary_rule(term)) {
    const Expr position = integer(term);
    return bounds(term, resolved_.indices) ? position
                                           : apply(Op::check_index, position, builder_.integer(size));
  }
  const Expr position = integer(term.arguments[0]);
  if (term.name == "pad") return position;
  if (term.name == "mod") return apply(Op::mod, position, builder_.integer(size));
  return apply(Op::min, apply(Op::max, position, builder_.integer(0)), builder_.integer(size - 1));
}

Lowered lower(std::string_view text, const std::vector<Statement>& statements,
              const std::vector<std::pair<std::string, Symbol>>& operands, const NamedFunctions& functions) {
  Lowered lowered{.functions = functions};
  ir::Graph& graph = lowered.graph;
  Symbols symbols;
  for (auto [name, symbol] : operands) {
    if (!symbol.number) symbol.value = graph.add_input(symbol.type);
    if (!symbols.emplace(normalized(name), symbol).second) {
      fail<ValueError>("formula: the operand {} is given twice.", name);
    }
  }
  for (const Statement& statement : statements) {
    Resolved resolved = resolve(text, statement, symbols);
    infer_ranges(text, resolved, symbols);
    const ir::ValueId result = Translation(text, resolved, symbols, functions, {&graph}).store(graph);
    lowered.steps.push_back({std::move(resolved), symbols});
    symbols[statement.target.name] = {.value = result, .type = graph.values[result]};
    graph.outputs = {result};
  }
  graph = with_convolutions(std::move(graph));
  return lowered;
}

}  // namespace weft::notation
