// absorb_views, inline_producers and recompute_large: three policies for evaluating a value where it is read.
#include <algorithm>
#include <set>

#include "compiler/passes.hpp"
#include "compiler/rewrite.hpp"
#include "ir/contraction.hpp"
#include "ir/traffic.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

constexpr size_t most_expressions = 200;

// One read of a value that an elementwise nest computes.
struct Use {
  int consumer;
  const Nest& nest;
  ExprId read;
  ValueId value;
  const Operation& producer;
  bool is_factor;  // of a matrix product
};

bool is_elementwise(const Node& node) {
  const Nest* nest = node.operation->nest();
  return nest != nullptr && nest->reductions.empty() && nest->results.size() == 1;
}

double work_per_element(const Operation& operation) {
  return work(operation) / static_cast<double>(operation.outputs[0].size());
}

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

template <class Policy>
void inline_where(Graph& graph, const Policy& policy) {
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
      if (!policy(Use{i, *nest, id, value, *source.operation, is_factor})) continue;
      chosen[nest->code[id].payload] = &source;
      expressions += added;
    }
    if (expressions == nest->code.size()) continue;
    node = with_inlined(node, [&](const Read& read) { return chosen[&read - nest->reads.data()]; });
  }
}

bool is_plain_gather(const Operation& operation) {
  const Nest& nest = *operation.nest();
  return nest.code[nest.results[0]].op == Op::read && nest.code.size() <= 16 &&
         operation.inputs[nest.read_at(nest.results[0]).input].dtype == operation.outputs[0].dtype &&
         work_per_element(operation) < 8 && !has_checks(operation);
}

// The views that a library could not read through. As they are stored anyway, every reader takes the copy.
std::vector<bool> copies_for_library(const Graph& graph, const Target& target) {
  const std::vector<int> producer = producers(graph);
  std::vector<bool> is_copied(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (producer[input] == no_node || !is_view(*graph.nodes[producer[input]].operation) ||
          node.operation->nest() == nullptr || node.operation->nest()->reductions.empty() ||
          !is_for_library(node, target)) {
        continue;
      }
      const auto source_of = [&](const Read& read) {
        return node.inputs[read.input] == input ? &graph.nodes[producer[input]] : nullptr;
      };
      // A broadcast is seldom worth storing.
      const bool is_dense =
          graph.nodes[producer[input]].inputs.size() == 1 &&
          graph.values[graph.nodes[producer[input]].inputs[0]].size() >= graph.values[input].size();
      if (is_dense && !is_for_library(with_inlined(node, source_of), target)) is_copied[input] = true;
    }
  }
  return is_copied;
}

// What reading a large value costs, against computing it again.
class Traffic {
 public:
  Traffic(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        producer_(producers(graph)),
        readers_(consumers(graph)),
        is_output_(output_flags(graph)) {}

  // The readers that should compute the value for themselves.
  std::vector<int> recomputing(ValueId value) const {
    if (!is_cheap(value)) return {};
    const int64_t bytes = graph_.values[value].bytes();
    bool is_needed = is_output_[value];
    int64_t saved = bytes + extra_bytes(value, {});
    std::vector<int> free;
    for (const int reader : readers_[value]) {
      const Node& node = graph_.nodes[reader];
      if (streamed_read(*node.operation) == no_expr || target_.bids(*node.operation) ||
          !reads_once(node, value)) {
        is_needed = true;
        continue;
      }
      const int64_t extra = extra_bytes(value, node.inputs);
      saved += bytes - extra;
      if (extra == 0) free.push_back(reader);
    }
    return saved > 0 && !is_needed ? readers_[value] : free;
  }

 private:
  bool is_cheap(ValueId value) const {
    constexpr double most_work = 24;
    if (producer_[value] == no_node || !is_large(graph_.values[value])) return false;
    const Node& node = graph_.nodes[producer_[value]];
    return is_elementwise(node) && work_per_element(*node.operation) <= most_work &&
           !has_checks(*node.operation);
  }

  static bool reads_once(const Node& node, ValueId value) {
    const auto reads = [&](const Read& read) { return node.inputs[read.input] == value; };
    const std::vector<Read>& all = node.operation->nest()->reads;
    return std::ranges::count_if(all, reads) == 1 && !std::ranges::find_if(all, reads)->padded;
  }

  // The bytes that the value is computed from, beyond those at hand and those that follow from them.
  int64_t extra_bytes(ValueId value, const ValueIds& at_hand, int depth = 1) const {
    int64_t bytes = 0;
    for (const ValueId input : graph_.nodes[producer_[value]].inputs) {
      const Type& type = graph_.values[input];
      if (type.size() < graph_.values[value].size() / 16 || std::ranges::count(at_hand, input) > 0) continue;
      if (depth == 0 || !is_cheap(input) || extra_bytes(input, at_hand, depth - 1) > 0) bytes += type.bytes();
    }
    return bytes;
  }

  const Graph& graph_;
  const Target& target_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
};

}  // namespace

Graph absorb_views(Graph graph, const Target& target) {
  inline_where(graph, [&](const Use& use) {
    return is_view(use.producer) && is_view(*graph.nodes[use.consumer].operation);
  });
  const std::vector<bool> is_copied = copies_for_library(graph, target);
  const std::vector<int> source = producers(graph);
  inline_where(graph, [&](const Use& use) {
    const Nest& producer = *use.producer.nest();
    if (is_view(use.producer)) return !is_copied[use.value];
    if (producer.reads.empty() && work_per_element(use.producer) < 4) return !use.is_factor;
    // On a GPU, a reduction that waits for nothing but a gather, such as a batch, need not wait a launch for
    // it. Other readers use the copy.
    const Node& consumer = graph.nodes[use.consumer];
    const auto is_at_hand = [&](ValueId input) {
      return input == use.value || source[input] == no_node || is_view(*graph.nodes[source[input]].operation);
    };
    if (target.blocks == 0 || !is_plain_gather(use.producer) || target.bids(*consumer.operation))
      return false;
    const auto is_hoisted = [&](const Affine::Term& term) {
      if (producer.code[term.expr].op != Op::read) return false;
      const ValueId offset = graph.nodes[source[use.value]].inputs[producer.read_at(term.expr).input];
      return graph.values[offset].size() == 1 && source[offset] != no_node;
    };
    const Read& gather = producer.read_at(producer.results[0]);
    if (!gather.padded && std::ranges::all_of(strided_address(producer, gather).indirect, is_hoisted))
      return true;
    return !use.nest.reductions.empty() && std::ranges::all_of(consumer.inputs, is_at_hand);
  });
  return graph;
}

Graph inline_producers(Graph graph, const Target& target) {
  const std::vector<std::vector<int>> readers = consumers(graph);
  const std::vector<bool> is_output = output_flags(graph);
  inline_where(graph, [&](const Use& use) {
    const int input = use.nest.read_at(use.read).input;
    if (use.is_factor || is_output[use.value] || readers[use.value].size() != 1 ||
        std::ranges::count(use.nest.reads, input, &Read::input) != 1 ||
        target.bids(*graph.nodes[use.consumer].operation)) {
      return false;
    }
    const bool is_repeated = points(use.nest, scopes(use.nest)[use.read]) > use.producer.outputs[0].size();
    return !is_repeated || work_per_element(use.producer) <= 5;
  });
  return graph;
}

Graph fuse_again(Graph graph, const Target& target) {
  graph = simplify(absorb_views(simplify(std::move(graph)), target));
  return simplify(inline_producers(std::move(graph), target));
}

Graph recompute_large(Graph graph, const Target& target) {
  // Each round looks one producer further back.
  for (int round = 0; round < 3; ++round) {
    const std::vector<int> producer = producers(graph);
    const Traffic traffic(graph, target);
    std::set<std::pair<int, ValueId>> chosen;
    std::vector<bool> changes(graph.nodes.size());
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      // A producer that changes in this round has other costs afterwards.
      if (changes[i] || graph.nodes[i].outputs.size() != 1) continue;
      for (const int reader : traffic.recomputing(graph.nodes[i].outputs[0])) {
        chosen.emplace(reader, graph.nodes[i].outputs[0]);
        changes[reader] = true;
      }
    }
    if (chosen.empty()) break;
    for (const auto& [reader, value] : chosen) {
      const OperationPtr joined = coalesce_loops(graph.nodes[producer[value]].operation);
      const auto domain = joined->nest()->domain();
      graph.nodes[reader] = with_loops_cut(graph.nodes[reader], value, {domain.begin(), domain.end()});
    }
    inline_where(graph, [&](const Use& use) { return chosen.contains({use.consumer, use.value}); });
    graph = simplify(std::move(graph));
  }
  return graph;
}

}  // namespace weft::compiler
