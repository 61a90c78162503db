#include "ir/graph.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/hash.hpp"

namespace weft::ir {
namespace {

void add_nest(Hasher& hasher, const Nest& nest) {
  for (const int64_t extent : nest.extents) hasher.add(extent);
  for (const Instruction& instruction : nest.code) {
    hasher.add(static_cast<uint64_t>(instruction.op) +
               256 * (instruction.args[0] + 4096 * int64_t{instruction.args[1]}));
    hasher.add(instruction.payload);
  }
  for (const Read& read : nest.reads) {
    for (const Affine& subscript : read.subscripts) {
      hasher.add(subscript.constant);
      for (const Affine::Term& term : subscript.terms)
        hasher.add(term.expr + 4096 * static_cast<uint64_t>(term.coefficient));
    }
  }
  for (const Reduction& reduction : nest.reductions) hasher.add(static_cast<uint64_t>(reduction.combine));
}

void add_graph(Hasher& hasher, const Graph& graph) {
  for (const Node& node : graph.nodes) {
    hasher.add(node.operation->hash);
    for (const ValueId input : node.inputs) hasher.add(input);
  }
  for (const ValueId output : graph.outputs) hasher.add(output);
}

bool same_graph(const Graph& a, const Graph& b) {
  const auto same_node = [](const Node& x, const Node& y) {
    return x.inputs == y.inputs && x.outputs == y.outputs && same_operation(*x.operation, *y.operation);
  };
  return &a == &b || (a.inputs == b.inputs && a.outputs == b.outputs && a.values == b.values &&
                      std::ranges::equal(a.nodes, b.nodes, same_node));
}

void drop_rules(std::shared_ptr<const Graph>& graph) {
  Graph copy = *graph;
  for (Node& node : copy.nodes) node.operation = without_rules(node.operation);
  if (std::ranges::equal(copy.nodes, graph->nodes, {}, &Node::operation, &Node::operation)) return;
  graph = std::make_shared<const Graph>(std::move(copy));
}

}  // namespace

bool Loop::operator==(const Loop& other) const {
  return length == other.length && carries == other.carries && sliced_inputs == other.sliced_inputs &&
         reverse == other.reverse && is_dynamic == other.is_dynamic && same_graph(*body, *other.body);
}

const CallKind& Call::main_kind() const {
  return std::holds_alternative<calls::WithEpilogue>(kind) ? definition->nodes[0].operation->call()->kind
                                                           : kind;
}

std::string Call::name() const {
  return &main_kind() == &kind ? name_of(kind) : name_of(main_kind()) + " " + name_of(kind);
}

std::string Call::key() const {
  return &main_kind() == &kind ? key_text(kind) : key_text(main_kind()) + " " + name_of(kind);
}

bool Call::operator==(const Call& other) const {
  return kind == other.kind && layouts == other.layouts && same_graph(*definition, *other.definition);
}

void Affine::add(const Affine& other, int64_t factor) {
  // Integer arithmetic wraps.
  const auto plus_scaled = [factor](int64_t base, int64_t value) {
    return static_cast<int64_t>(static_cast<uint64_t>(base) + static_cast<uint64_t>(value) * factor);
  };
  constant = plus_scaled(constant, other.constant);
  for (const Term& term : other.terms) {
    auto place = std::ranges::lower_bound(terms, term.expr, {}, &Term::expr);
    if (place == terms.end() || place->expr != term.expr) place = terms.insert(place, {term.expr, 0});
    place->coefficient = plus_scaled(place->coefficient, term.coefficient);
    if (place->coefficient == 0) terms.erase(place);
  }
}

OperationPtr make_operation(Operation::Kind kind, std::vector<Type> inputs, std::vector<Type> outputs) {
  Operation operation{std::move(kind), std::move(inputs), std::move(outputs)};
  Hasher hasher;
  hasher.add(operation.kind.index());
  for (const Type& type : operation.inputs) hasher.add(type);
  for (const Type& type : operation.outputs) hasher.add(type);
  if (const Nest* nest = operation.nest()) add_nest(hasher, *nest);
  if (const Loop* loop = operation.loop()) add_graph(hasher, *loop->body);
  if (const Call* call = operation.call()) {
    hasher.add(hash_of(call->kind));
    add_graph(hasher, *call->definition);
  }
  operation.hash = hasher.value();
  return std::make_shared<const Operation>(std::move(operation));
}

bool same_operation(const Operation& a, const Operation& b) {
  return &a == &b || (a.hash == b.hash && a.inputs == b.inputs && a.outputs == b.outputs && a.kind == b.kind);
}

Layout layout_of(const Operation& call, size_t operand) {
  if (!call.call()->layouts.empty()) return call.call()->layouts[operand];
  const size_t inputs = call.inputs.size();
  const Shape& shape = (operand < inputs ? call.inputs[operand] : call.outputs[operand - inputs]).shape;
  return {shape, row_major_strides(shape)};
}

OperationPtr without_rules(const OperationPtr& operation) {
  if (operation->loop() == nullptr && operation->call() == nullptr) return operation;
  Operation copy = *operation;
  if (Loop* loop = std::get_if<Loop>(&copy.kind)) drop_rules(loop->body);
  if (Call* call = std::get_if<Call>(&copy.kind)) {
    call->rules = nullptr;
    drop_rules(call->definition);
  }
  return std::make_shared<const Operation>(std::move(copy));
}

Origin Graph::origin_of(ValueId value) const {
  return value < std::ssize(origins) ? origins[value] : nullptr;
}

void Graph::set_origin(ValueId value, Origin origin) {
  if (value >= std::ssize(origins)) origins.resize(value + 1);
  origins[value] = std::move(origin);
}

std::vector<Type> Graph::types_of(const ValueIds& ids) const {
  std::vector<Type> types;
  for (const ValueId id : ids) types.push_back(values[id]);
  return types;
}

ValueId Graph::add_value(Type type) {
  values.push_back(std::move(type));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_input(Type type) { return inputs.emplace_back(add_value(std::move(type))); }

ValueIds Graph::add(Node node) {
  expect(node.inputs.size() == node.operation->inputs.size(), "a node has one value for each input");
  node.outputs.clear();
  for (const Type& type : node.operation->outputs) node.outputs.push_back(add_value(type));
  return nodes.emplace_back(std::move(node)).outputs;
}

ValueIds Graph::splice(const Graph& other, const ValueIds& arguments) {
  expect(arguments.size() == other.inputs.size(), "a graph is given one value for each input");
  ValueIds renamed(other.values.size(), no_value);
  for (size_t i = 0; i < arguments.size(); ++i) renamed[other.inputs[i]] = arguments[i];
  const auto rename = [&](ValueIds ids) {
    for (ValueId& id : ids) id = id == no_value ? no_value : renamed[id];
    return ids;
  };
  for (const Node& node : other.nodes) {
    const ValueIds results = add({node.operation, rename(node.inputs)});
    for (size_t i = 0; i < results.size(); ++i) renamed[node.outputs[i]] = results[i];
  }
  return rename(other.outputs);
}

Graph graph_of(const OperationPtr& operation) {
  Graph graph;
  for (const Type& type : operation->inputs) graph.add_input(type);
  graph.outputs = graph.add({operation, graph.inputs});
  return graph;
}

}  // namespace weft::ir
