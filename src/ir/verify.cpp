#include "ir/verify.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/overloaded.hpp"
#include "ir/analysis.hpp"
#include "ir/merge_rule.hpp"

namespace weft::ir {
namespace {

struct Broken {
  std::string promise;
};

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw Broken{std::string(otherwise)};
}

bool hold_the_same(const std::vector<Type>& a, const std::vector<Type>& b) {
  return std::ranges::equal(
      a, b, [](const Type& x, const Type& y) { return x.dtype == y.dtype && x.size() == y.size(); });
}

void verify_graph(const Graph& graph);

void verify_read(const Nest& nest, ExprId id, const Operation& operation) {
  const Read& read = nest.read_at(id);
  require(read.input >= 0 && read.input < std::ssize(operation.inputs), "a read names no input");
  const Type& input = operation.inputs[read.input];
  require(nest.code[id].dtype == compute_type(input.dtype), "a read has another type than its input");
  require(element_count(read.view) == input.size(), "a view has another size than its input");
  require(read.subscripts.size() == read.view.size(), "a read lacks a subscript");
  for_each_argument(
      nest, id, [&](ExprId term) { require(nest.code[term].dtype == int64, "a subscript is not int64"); });
  // The range of an address that is not linear is only a bound.
  const Strided address = strided_address(nest, read);
  if (read.padded || !address.indirect.empty() || std::ranges::count(nest.extents, 0) > 0) return;
  const std::optional<Range> range = range_of(nest, flat_address(read));
  require(!range || (range->low >= 0 && range->high < input.size()), "a read leaves its input");
}

void verify_primitive(const Nest& nest, const Instruction& instruction) {
  const auto& [op, dtype, args, payload] = instruction;
  require(std::ranges::count(args, no_expr) == 3 - arity(op),
          "a primitive has the wrong number of arguments");
  const auto type = [&](int i) { return nest.code[instruction.args[i]].dtype; };
  if (op == Op::select)
    return require(type(0) == bool_ && type(1) == dtype && type(2) == dtype, "select mixes types");
  require(arity(op) == 1 || op == Op::after || type(0) == type(1), "a primitive's arguments differ in type");
  require(op == Op::cast || op == Op::bits || dtype == (is_comparison(op) ? bool_ : type(0)),
          "a primitive has the wrong type");
}

void verify_reduction(const Nest& nest, ExprId id) {
  const Reduction& reduction = nest.reduction_at(id);
  const DType dtype = nest.code[id].dtype;
  for_each_argument(
      nest, id, [&](ExprId term) { require(nest.code[term].dtype == dtype, "a term has the wrong type"); });
  require(reduction.later_terms.size() + 1 == (reduction.rule ? reduction.rule->size() : 1),
          "a reduction has the wrong number of terms");
  if (!reduction.rule) return;
  require(reduction.rule->merge.operation->outputs[0].dtype == dtype,
          "a rule has another type than its terms");
  require(nest.reductions.size() == 1, "a reduction with a rule shares its nest with another");
}

void verify_total(const Nest& nest, const Instruction& total) {
  const ExprId reduction = total.args[0];
  require(nest.code[reduction].op == Op::reduce && total.payload >= 1 &&
              total.payload <= std::ssize(nest.reduction_at(reduction).later_terms),
          "a total names no value of a reduction");
}

void verify_nest(const Nest& nest, const Operation& operation) {
  require(nest.rank <= std::ssize(nest.extents), "the domain has more loops than the nest");
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    const Instruction& instruction = nest.code[id];
    require(!is_half(instruction.dtype), "an expression has a half type");
    for_each_argument(nest, id, [&](ExprId used) {
      require(used >= 0 && used < id, "an expression comes before its argument");
    });
    if (instruction.op == Op::index)
      require(instruction.payload < std::ssize(nest.extents), "an index names no loop");
    if (instruction.op == Op::read) verify_read(nest, id, operation);
    if (instruction.op == Op::reduce) verify_reduction(nest, id);
    if (instruction.op == Op::total) verify_total(nest, instruction);
    if (instruction.op >= Op::cast) verify_primitive(nest, instruction);
  }
  LoopSet taken = domain_loops(nest);
  for (const Reduction& reduction : nest.reductions) {
    require((taken & loops_of(reduction)) == 0, "a reduction shares a loop");
    taken |= loops_of(reduction);
  }
  require(nest.results.size() == operation.outputs.size(), "a nest lacks a result");
  const std::vector<LoopSet> free = free_loops(nest);
  for (size_t i = 0; i < nest.results.size(); ++i) {
    const Type& output = operation.outputs[i];
    require((free[nest.results[i]] & ~domain_loops(nest)) == 0, "a result depends on a reduction's loop");
    require(nest.code[nest.results[i]].dtype == compute_type(output.dtype), "a result has the wrong type");
    require(output.size() == element_count(nest.domain()), "an output has another size than the domain");
  }
}

void verify_loop(const Loop& loop, const Operation& operation) {
  const Graph& body = *loop.body;
  verify_graph(body);
  std::vector<Type> inputs = body.types_of(body.inputs), outputs = body.types_of(body.outputs);
  const auto stack = [&](std::span<Type> slices) {
    for (Type& slice : slices) slice.shape.insert(slice.shape.begin(), loop.length);
  };
  require(loop.carries + loop.sliced_inputs <= std::ssize(inputs) && loop.carries <= std::ssize(outputs) &&
              hold_the_same({inputs.begin(), inputs.begin() + loop.carries},
                            {outputs.begin(), outputs.begin() + loop.carries}),
          "a loop's body changes the type of a carry");
  require(!loop.is_dynamic || (loop.carries > 0 && inputs[0].dtype == int64 && inputs[0].size() == 1),
          "a dynamic loop does not carry its position");
  stack(std::span(inputs).subspan(loop.carries, loop.sliced_inputs));
  stack(std::span(outputs).subspan(loop.carries));
  require(hold_the_same(inputs, operation.inputs) && hold_the_same(outputs, operation.outputs),
          "a loop's operands do not suit its body");
}

void verify_operation(const Operation& operation) {
  std::visit(
      Overloaded{[&](const Nest& nest) { verify_nest(nest, operation); },
                 [&](const Loop& loop) { verify_loop(loop, operation); },
                 [&](const ScatterAdd&) {
                   require(operation.inputs.size() == 2 && operation.inputs[0].dtype == int64,
                           "a scatter-add has the wrong inputs");
                 },
                 [&](const Call& call) {
                   const Graph& definition = *call.definition;
                   verify_graph(definition);
                   require(
                       !std::holds_alternative<calls::WithEpilogue>(call.kind) ||
                           (definition.nodes.size() == 2 && definition.nodes[0].operation->call() != nullptr),
                       "an epilogue is joined to no call");
                   require(hold_the_same(definition.types_of(definition.inputs), operation.inputs) &&
                               hold_the_same(definition.types_of(definition.outputs), operation.outputs),
                           "a call's operands do not suit its definition");
                 }},
      operation.kind);
}

void verify_graph(const Graph& graph) {
  std::vector<bool> is_defined(graph.values.size());
  const auto define = [&](ValueId value) {
    require(value >= 0 && value < std::ssize(is_defined) && !is_defined[value], "a value is defined twice");
    is_defined[value] = true;
  };
  const auto use = [&](ValueId value) {
    require(value >= 0 && value < std::ssize(is_defined) && is_defined[value],
            "a value is used before it is defined");
  };
  std::ranges::for_each(graph.inputs, define);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const auto& [operation, inputs, outputs] = graph.nodes[i];
    try {
      std::ranges::for_each(inputs, use);
      std::ranges::for_each(outputs, define);
      require(hold_the_same(graph.types_of(inputs), operation->inputs) &&
                  hold_the_same(graph.types_of(outputs), operation->outputs),
              "its values have other types than its operation");
      verify_operation(*operation);
    } catch (const Broken& broken) {
      throw Broken{fmt::format("in node {}, {}", i, broken.promise)};
    }
  }
  std::ranges::for_each(graph.outputs, use);
}

}  // namespace

std::optional<std::string> verify(const Graph& graph) {
  try {
    verify_graph(graph);
    return std::nullopt;
  } catch (const Broken& broken) {
    return broken.promise;
  }
}

}  // namespace weft::ir
