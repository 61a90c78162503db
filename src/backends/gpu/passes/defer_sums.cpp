#include <algorithm>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

class SumDeferrer {
 public:
  SumDeferrer(Graph& graph, Node node)
      : graph_(graph),
        node_(std::move(node)),
        loop_(*node_.operation->loop()),
        body_(plain_body(loop_)),
        producer_(producers(body_)),
        readers_(consumers(body_)) {}

  // The loop, which now stacks the sums' operands, and then the sums. Nothing if there is none.
  std::vector<Node> nodes() {
    const ValueIds results = node_.outputs;
    std::vector<Node> found;
    for (int carry = 0; carry < loop_.carries; ++carry) {
      std::optional<Node> sum = deferred(carry);
      if (!sum) continue;
      sum->outputs = {node_.outputs[carry]};
      node_.outputs[carry] = graph_.add_value(node_.operation->outputs[carry]);
      found.push_back(std::move(*sum));
    }
    if (found.empty()) return found;
    std::vector<Type> outputs = node_.operation->outputs;
    for (size_t i = outputs.size(); i < node_.outputs.size(); ++i)
      outputs.push_back(graph_.values[node_.outputs[i]]);
    loop_.body = std::make_shared<const Graph>(body_);
    node_.operation = make_operation(loop_, node_.operation->inputs, std::move(outputs));
    found.insert(found.begin(), node_);
    return remove_dead_code({graph_.values, {}, std::move(found), results}).nodes;
  }

 private:
  // The read of what a step adds to the carry, if nothing else happens to it.
  const Read* addend(int carry) const {
    const ValueId before = body_.inputs[carry], after = body_.outputs[carry];
    if (readers_[before] != std::vector{producer_[after]} || !readers_[after].empty()) return nullptr;
    if (std::ranges::count(body_.outputs, before) + std::ranges::count(body_.outputs, after) > 1)
      return nullptr;
    const Node& adder = body_.nodes[producer_[after]];
    const Nest* nest = adder.operation->nest();
    if (nest == nullptr || nest->results.size() != 1 || nest->reads.size() != 2) return nullptr;
    const Instruction& result = nest->code[nest->results[0]];
    if (result.op != Op::add || !reads_in_place(adder, before)) return nullptr;
    if (nest->code[result.args[0]].op != Op::read || nest->code[result.args[1]].op != Op::read)
      return nullptr;
    const Read& read = nest->reads[adder.inputs[nest->reads[0].input] == before ? 1 : 0];
    return read.padded || producer_[adder.inputs[read.input]] == no_node ? nullptr : &read;
  }

  std::optional<Node> deferred(int carry) {
    const Read* read = addend(carry);
    if (read == nullptr) return std::nullopt;
    const Node& adder = body_.nodes[producer_[body_.outputs[carry]]];
    const Node& term = body_.nodes[producer_[adder.inputs[read->input]]];
    if (term.operation->nest() == nullptr || term.outputs.size() != 1) return std::nullopt;

    NestRewriter rewriter(adder);
    Builder& builder = rewriter.builder();
    bool is_sum = false;
    Node total = rewriter.finish([&](const Read& each, const Exprs& subscripts) {
      const Type& type = adder.operation->inputs[each.input];
      if (&each != read) return builder.read(node_.inputs[carry], type, subscripts, {each.view});
      const std::optional<Located> located = locate(builder, term, each.view, subscripts);
      const Expr sum = located ? over_all_steps(builder, *located) : Expr{};
      is_sum = !sum.empty();
      return is_sum ? sum : builder.integer(0, type.dtype);
    });
    return is_sum ? std::optional(std::move(total)) : std::nullopt;
  }

  // One reduction for the steps and the term's own loops, so that a product stays one.
  Expr over_all_steps(Builder& builder, const Located& term) {
    const Nest& nest = *term.node.operation->nest();
    const ExprId root = nest.results[0];
    const bool reduces = nest.code[root].op == Op::reduce && nest.reduction_at(root).combine == Op::add;
    if (nest.reductions.size() != (reduces ? 1 : 0)) return {};
    Exprs loops{builder.loop(loop_.length)}, indices = term.indices;
    indices.resize(nest.extents.size());
    for (size_t i = nest.rank; i < indices.size(); ++i)
      loops.push_back(indices[i] = builder.loop(nest.extents[i]));
    Copier copy(builder, nest, indices, [&](const Read& read, Exprs subscripts) {
      const ValueId value = term.node.inputs[read.input];
      const auto input = std::ranges::find(body_.inputs, value) - body_.inputs.begin();
      const bool is_given = input >= loop_.carries && input < std::ssize(body_.inputs);
      Shape view = read.view;
      if (!is_given || input < loop_.carries + loop_.sliced_inputs) {
        view.insert(view.begin(), loop_.length);
        subscripts.insert(subscripts.begin(), loops[0]);
      }
      const ValueId source = is_given ? node_.inputs[input] : stacked(value);
      return builder.read(source, graph_.values[source], subscripts, {view, read.padded});
    });
    return builder.reduce(Op::add, loops, copy(reduces ? nest.code[root].args[0] : root));
  }

  ValueId stacked(ValueId value) {
    const auto found = std::find(body_.outputs.begin() + loop_.carries, body_.outputs.end(), value);
    if (found != body_.outputs.end()) return node_.outputs[found - body_.outputs.begin()];
    Type type = body_.values[value];
    type.shape.insert(type.shape.begin(), loop_.length);
    body_.outputs.push_back(value);
    return node_.outputs.emplace_back(graph_.add_value(type));
  }

  Graph& graph_;
  Node node_;
  Loop loop_;
  Graph body_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
};

}  // namespace

Graph plain_body(const Loop& loop) {
  return simplify(absorb_views(simplify(expand_calls(*loop.body, {})), {}, {}));
}

Graph defer_sums(Graph graph, const Bidder& bidder) {
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    const Loop* loop = node.operation->loop();
    const bool is_refused = loop != nullptr && !loop->is_dynamic && !bidder.bids(*node.operation);
    const std::vector<Node> parts = is_refused ? SumDeferrer(graph, node).nodes() : std::vector<Node>{};
    if (!parts.empty() && bidder.bids(*parts[0].operation)) {
      nodes.insert(nodes.end(), parts.begin(), parts.end());
    } else {
      nodes.push_back(node);
    }
  }
  graph.nodes = std::move(nodes);
  return graph;
}

}  // namespace weft::gpu
