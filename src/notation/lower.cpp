#include "notation/lower.hpp"

#include <algorithm>

#include "ir/tabulate.hpp"
#include "ir/transpose.hpp"
#include "notation/bounds.hpp"
#include "notation/convolutions.hpp"
#include "notation/ranges.hpp"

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
                         Tables tables)
    : text_(text), resolved_(resolved), symbols_(symbols), tables_(tables) {
  tables_.largest = std::max(element_count(resolved.shape), ir::small_table);
  for (const auto& [name, symbol] : symbols) {
    tables_.largest = std::max(tables_.largest, symbol.type.size());
    if (symbol.type.dtype == float64 && !symbol.weak) real_ = float64;
  }
  for (const LoopIndex& index : resolved.indices) loops_.push_back(builder_.loop(index.count.value_or(0)));
  value_ = translate(resolved.statement.value);
  const bool adds_truths = value_.dtype == bool_ && !fills_each_element_once();
  const DType dtype = value_.weak ? real_ : (adds_truths ? int64 : value_.dtype);
  value_ = {cast(value_.expr, compute_type(dtype)), dtype};
}

bool Translation::fills_each_element_once() const {
  const Term& target = resolved_.statement.target;
  for (size_t axis = 0; axis < target.arguments.size(); ++axis) {
    const Term& subscript = target.arguments[axis];
    if (subscript.kind != Kind::index) return false;
    const LoopIndex& index = resolved_.indices[subscript.index];
    if (index.first != 0 || index.count != resolved_.shape[axis]) return false;
  }
  return std::popcount(target.uses) == std::ssize(target.arguments);
}

Expr Translation::at_target(ir::ValueId source) {
  const Term& target = resolved_.statement.target;
  for (const Term& subscript : target.arguments) {
    if (subscript.is_call("pad") && subscript.arguments.size() == 2) {
      fail_at(text_, subscript.place, "on the left, pad drops what falls outside, so it takes no fill.");
    }
  }
  return element(target, {.value = source, .type = type()}).expr;
}

ir::ValueId Translation::store(ir::Graph& graph) {
  const Term& target = resolved_.statement.target;
  Exprs domain;
  for (uint64_t uses = target.uses; uses != 0; uses &= uses - 1)
    domain.push_back(loops_[std::countr_zero(uses)]);
  if (fills_each_element_once()) return graph.add(builder_.finish(domain, {value_.expr}, {type()}))[0];

  // Adding into the places that the left names is the transpose of reading from them.
  const Expr place = at_target(ir::no_value);
  if (!builder_.constant_value(place))
    return transpose_read(graph, {place, value_.expr, loops_of(domain)}, type());
  ir::Builder zeros;
  return graph.add(zeros.finish(zeros.loops(resolved_.shape), {zeros.integer(0, value_.dtype)}, {type()}))[0];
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
  std::vector<Value> arguments;
  for (const Term& argument : term.arguments) arguments.push_back(operand(argument));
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
              const std::vector<std::pair<std::string, Symbol>>& operands) {
  Lowered lowered;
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
    const ir::ValueId result = Translation(text, resolved, symbols, {&graph}).store(graph);
    lowered.steps.push_back({std::move(resolved), symbols});
    symbols[statement.target.name] = {.value = result, .type = graph.values[result]};
    graph.outputs = {result};
  }
  graph = with_convolutions(std::move(graph));
  return lowered;
}

}  // namespace weft::notation
