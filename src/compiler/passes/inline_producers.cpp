#include "compiler/passes/inline_producers.hpp"

#include <algorithm>

#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"
#include "ir/traffic.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

constexpr size_t most_expressions = 200;

// A constant or a broadcast ignores a subscript, but a bad index must still be reported.
bool drops_a_check(const Nest& draft, const Exprs& subscripts, Expr value) {
  std::vector<ExprId> roots;
  for (const Expr subscript : subscripts) roots.push_back(subscript.id);
  const std::vector<bool> before = used_by(draft, roots);
  const std::vector<bool> after = used_by(draft, {value.id});
  for (size_t id = 0; id < before.size(); ++id) {
    if (before[id] && !after[id] && is_check(draft.code[id].op)) return true;
  }
  return false;
}

Expr substitute(Builder& builder, const Node& producer, const Read& read, const Exprs& subscripts) {
  const std::optional<Located> located = locate(builder, producer, read.view, subscripts);
  if (!located) return {};
  const Nest& nest = *located->node.operation->nest();
  Copier copy(builder, nest, located->indices, same_reads(builder, located->node));
  const Expr value = builder.cast(copy(nest.results[0]), producer.operation->outputs[0].dtype);
  return drops_a_check(builder.draft(), subscripts, value) ? Expr{} : value;
}

// `source_of` gives the node to evaluate in place of a read, or null.
template <class SourceOf>
Node with_inlined(const Node& node, const SourceOf& source_of) {
  NestRewriter rewriter(node);
  const Copier::ReadRule stored = same_reads(rewriter.builder(), node);
  return rewriter.finish([&](const Read& read, const Exprs& subscripts) {
    const Node* source = read.padded ? nullptr : source_of(read);
    const Expr value = source != nullptr ? substitute(rewriter.builder(), *source, read, subscripts) : Expr{};
    return value ? value : stored(read, subscripts);
  });
}

// The views that a library could not read through. As they are stored anyway, every reader takes the copy.
std::vector<bool> copies_for_library(const Graph& graph, const Bidder& bidder) {
  const std::vector<int> producer = producers(graph);
  std::vector<bool> is_copied(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (producer[input] == no_node || !is_view(*graph.nodes[producer[input]].operation) ||
          node.operation->nest() == nullptr || node.operation->nest()->reductions.empty() ||
          !is_for_library(node, bidder)) {
        continue;
      }
      const auto source_of = [&](const Read& read) {
        return node.inputs[read.input] == input ? &graph.nodes[producer[input]] : nullptr;
      };
      // A broadcast is seldom worth storing.
      const bool is_dense =
          graph.nodes[producer[input]].inputs.size() == 1 &&
          graph.values[graph.nodes[producer[input]].inputs[0]].size() >= graph.values[input].size();
      if (is_dense && !is_for_library(with_inlined(node, source_of), bidder)) is_copied[input] = true;
    }
  }
  return is_copied;
}

// A window over a stored row is a few vectors, and over a padding that reflects it would be single elements.
bool slides_over_gather(const Use& use) {
  const Nest& producer = *use.producer.nest();
  const Read& window = use.nest.read_at(use.read);
  if (producer.rank == 0) return false;
  const std::vector<LoopSet> free = free_loops(producer);
  const auto runs_along_row = [&](const Affine::Term& term) {
    return (free[term.expr] & only_loop(producer.rank - 1)) != 0;
  };
  return std::ranges::count(strided_address(use.nest, window).strides, 1) > 1 &&
         std::ranges::any_of(producer.reads, [&](const Read& read) {
           return std::ranges::any_of(strided_address(producer, read).indirect, runs_along_row);
         });
}

}  // namespace

Node cut_for_inlining(Node reader, const Node& producer) {
  const OperationPtr joined = coalesce_loops(producer.operation);
  const auto domain = joined->nest()->domain();
  return with_loops_cut(std::move(reader), producer.outputs[0], {domain.begin(), domain.end()});
}

void cut_for_inlining(Graph& graph, const std::function<bool(const Node&, ValueId)>& is_chosen) {
  const std::vector<int> producer = producers(graph);
  for (Node& node : graph.nodes) {
    if (node.operation->nest() == nullptr) continue;
    for (const ValueId input : ValueIds(node.inputs)) {
      if (producer[input] != no_node && is_elementwise(graph.nodes[producer[input]]) &&
          is_chosen(node, input))
        node = cut_for_inlining(std::move(node), graph.nodes[producer[input]]);
    }
  }
}

bool is_elementwise(const Node& node) {
  const Nest* nest = node.operation->nest();
  return nest != nullptr && nest->reductions.empty() && nest->results.size() == 1;
}

double work_per_element(const Operation& operation) {
  return work(operation) / static_cast<double>(operation.outputs[0].size());
}

void inline_where(Graph& graph, const InlinePolicy& policy) {
  const std::vector<int> producer = producers(graph);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    Node& node = graph.nodes[i];
    const Nest* nest = node.operation->nest();
    if (nest == nullptr) continue;
    const std::optional<Contraction> product = match_contraction(*nest);
    std::vector<const Node*> chosen(nest->reads.size());
    size_t expressions = nest->code.size();
    for (ExprId id = 0; id < std::ssize(nest->code); ++id) {
      if (nest->code[id].op != Op::read || nest->read_at(id).padded) continue;
      const ValueId value = node.inputs[nest->read_at(id).input];
      if (producer[value] == no_node || !is_elementwise(graph.nodes[producer[value]])) continue;
      const Node& source = graph.nodes[producer[value]];
      const size_t added = source.operation->nest()->code.size();
      const bool is_factor =
          product && std::ranges::count(nest->code[nest->code[product->sum].args[0]].args, id) > 0;
      if (expressions + added > most_expressions && added > 8) continue;
      if (!policy(Use{graph, producer, i, *nest, id, value, *source.operation, is_factor})) continue;
      chosen[nest->code[id].payload] = &source;
      expressions += added;
    }
    if (expressions == nest->code.size()) continue;
    node = with_inlined(node, [&](const Read& read) { return chosen[&read - nest->reads.data()]; });
  }
}

Graph absorb_views(Graph graph, const Bidder& bidder, const InlinePolicy& also) {
  inline_where(graph, [&](const Use& use) {
    return is_view(use.producer) && is_view(*graph.nodes[use.consumer].operation);
  });
  const std::vector<bool> is_copied = copies_for_library(graph, bidder);
  inline_where(graph, [&](const Use& use) {
    const Nest& producer = *use.producer.nest();
    if (is_view(use.producer)) return !is_copied[use.value];
    if (producer.reads.empty() && work_per_element(use.producer) < 4) return !use.is_factor;
    return also && also(use);
  });
  return graph;
}

Graph inline_producers(Graph graph, const Bidder& bidder) {
  const std::vector<std::vector<int>> readers = consumers(graph);
  const std::vector<bool> is_output = output_flags(graph);
  inline_where(graph, [&](const Use& use) {
    const int input = use.nest.read_at(use.read).input;
    if (use.is_factor || is_output[use.value] || readers[use.value].size() != 1 ||
        std::ranges::count(use.nest.reads, input, &Read::input) != 1 ||
        bidder.bids(*graph.nodes[use.consumer].operation)) {
      return false;
    }
    const bool is_repeated = points(use.nest, scopes(use.nest)[use.read]) > use.producer.outputs[0].size();
    return !is_repeated ||
           (work_per_element(use.producer) <= 5 && !slides_over_gather(use) &&
            !(has_checks(use.producer) && is_large(graph.nodes[use.consumer].operation->outputs[0])));
  });
  return graph;
}

}  // namespace weft::compiler
