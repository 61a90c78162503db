// A Graph of immutable values, and its four kinds of operation.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/calls.hpp"
#include "ir/nest.hpp"

namespace weft::ir {

struct Graph;

/// out[rows[i], j] += updates[i, j], from zero and in the order of i.
/// Inputs: rows, int64 (n,) and in range; updates (n, width). Output: (height, width).
struct ScatterAdd {
  bool operator==(const ScatterAdd&) const = default;
};

/// Runs `body` once for each slice along the first axis.
/// The body maps (carries, slices, invariants) to (carries, slices); the operation has the same inputs and
/// outputs, with the slices stacked.
struct Loop {
  /// The length of a dynamic loop that has no limit, and so no slices.
  static constexpr int64_t unlimited = int64_t{1} << 60;

  std::shared_ptr<const Graph> body;
  int64_t length = 0;
  int carries = 0;
  int sliced_inputs = 0;
  bool reverse = false;
  /// The data decides how many of the first steps are taken. The first two carries are then int64 scalars:
  /// the position of the next step, or -1 if there is none; and one that ends as the number of steps. The
  /// slices of the other steps are neither read nor written.
  bool is_dynamic = false;

  /// The host may interrupt a dynamic loop of more steps, or one with checks, so Variables are written after
  /// both.
  static constexpr int64_t short_length = 1024;
  bool is_long_and_dynamic() const { return is_dynamic && length > short_length; }
  bool operator==(const Loop& other) const;
};

/// A loop that runs past n steps fails the check of a label, for an axis of this size plus n.
inline constexpr int64_t step_limit = int64_t{1} << 61;

/// A call's own derivative. The tensor layer defines it; this layer only carries it.
struct CallRules;

/// Where the elements of an array lie in a value, in elements.
struct Layout {
  Shape shape, strides;
  int64_t offset = 0;
  bool operator==(const Layout&) const = default;
};

/// A function that keeps its identity, so that it can have its own derivative and a back end can bid for it.
struct Call {
  CallKind kind;
  std::shared_ptr<const Graph> definition;  // what every back end can run
  std::shared_ptr<const CallRules> rules;
  /// Set by the compiler for a back end's kernel, with a definition to match: see `layout_of`.
  std::vector<Layout> layouts;

  /// Of the call that an epilogue is joined to, or else its own.
  const CallKind& main_kind() const;
  /// `name_of` and `key_text`, with an epilogue after its call.
  std::string name() const;
  std::string key() const;
  bool operator==(const Call& other) const;
};

/// What a node does, apart from which values it is applied to. Immutable and shared.
struct Operation {
  using Kind = std::variant<Nest, ScatterAdd, Loop, Call>;
  Kind kind;
  std::vector<Type> inputs;
  std::vector<Type> outputs;  // a nest's may have any shape with as many elements as its domain
  uint64_t hash = 0;

  const Nest* nest() const { return std::get_if<Nest>(&kind); }
  const ScatterAdd* scatter() const { return std::get_if<ScatterAdd>(&kind); }
  const Loop* loop() const { return std::get_if<Loop>(&kind); }
  const Call* call() const { return std::get_if<Call>(&kind); }
  /// Null unless it is a call of that kind.
  template <class Wanted>
  const Wanted* call_to() const {
    return call() != nullptr ? std::get_if<Wanted>(&call()->kind) : nullptr;
  }
};
using OperationPtr = std::shared_ptr<const Operation>;

OperationPtr make_operation(Operation::Kind kind, std::vector<Type> inputs, std::vector<Type> outputs);
/// Whether both compute the same in the same way. Bodies and definitions are compared node by node, and rules
/// not at all.
bool same_operation(const Operation& a, const Operation& b);

/// The array that a call's kind speaks of, among its inputs and then its outputs. Unless the compiler has
/// laid it out otherwise, it has the operand's shape and is row-major.
Layout layout_of(const Operation& call, size_t operand);

/// The same operation for a cache to hold: rules may keep a user's objects alive.
OperationPtr without_rules(const OperationPtr& operation);

/// A position in Graph::values.
using ValueId = int32_t;
using ValueIds = std::vector<ValueId>;
inline constexpr ValueId no_value = -1;

/// An input's value may differ in shape from what the operation expects; only the elements' order counts.
struct Node {
  OperationPtr operation;
  ValueIds inputs;
  ValueIds outputs;
};

/// The user's call that a value came from, as a profile names it.
using Origin = std::shared_ptr<const std::string>;

struct Graph {
  std::vector<Type> values;
  ValueIds inputs;
  std::vector<Node> nodes;  // producers come before their consumers
  ValueIds outputs;

  std::vector<Origin> origins;  // of the first values; they have no effect on what is computed

  /// Null for a value that a pass has made.
  Origin origin_of(ValueId value) const;
  void set_origin(ValueId value, Origin origin);
  std::vector<Type> types_of(const ValueIds& ids) const;
  ValueId add_value(Type type);
  ValueId add_input(Type type);
  /// Appends the node with new values as its outputs, and returns those.
  ValueIds add(Node node);
  /// Appends a copy of `other`'s nodes applied to `arguments`, and returns its outputs.
  ValueIds splice(const Graph& other, const ValueIds& arguments);
};

/// The graph that applies one operation to its inputs.
Graph graph_of(const OperationPtr& operation);

/// Gives each node's operation and input values to `apply`, which returns its output values. A value is
/// dropped after its last use. An output that is no_value gives `Value()`.
template <class Value, class Apply>
std::vector<Value> interpret(const Graph& graph, std::span<const Value> inputs, const Apply& apply) {
  std::vector<size_t> last_use(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId input : graph.nodes[i].inputs) last_use[input] = i;
  }
  for (const ValueId output : graph.outputs) {
    if (output != no_value) last_use[output] = graph.nodes.size();
  }
  std::vector<Value> values(graph.values.size());
  const auto collect = [&](const ValueIds& ids) {
    std::vector<Value> found;
    found.reserve(ids.size());
    for (const ValueId id : ids) found.push_back(id == no_value ? Value() : values[id]);
    return found;
  };
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    std::vector<Value> results = apply(node.operation, collect(node.inputs));
    for (size_t k = 0; k < results.size(); ++k) values[node.outputs[k]] = std::move(results[k]);
    for (const ValueId input : node.inputs) {
      if (last_use[input] == i) values[input] = {};
    }
  }
  return collect(graph.outputs);
}

}  // namespace weft::ir
