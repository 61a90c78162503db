#include <algorithm>
#include <set>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// A thread's tile spans so many, and so computes each once.
constexpr int64_t most_parts = 4, least_length = 8;

// A padded read that is inside its input for one of the equal parts of the last loop.
struct Part {
  int loop;
  int64_t length, number;
  size_t axis;
};

std::optional<Part> part_of(const Nest& nest, const Read& read) {
  std::optional<Part> found;
  for (size_t axis = 0; read.padded && axis < read.view.size(); ++axis) {
    const auto& [constant, terms] = read.subscripts[axis];
    if (stays_within(nest, read.subscripts[axis], read.view[axis])) continue;
    if (found || terms.size() != 1 || terms[0].coefficient != 1 || nest.code[terms[0].expr].op != Op::index)
      return std::nullopt;
    const auto loop = static_cast<int>(nest.code[terms[0].expr].payload);
    const int64_t length = read.view[axis], extent = nest.extents[loop];
    if (loop != nest.rank - 1 || length < least_length || constant % length != 0 || extent % length != 0 ||
        extent > most_parts * length)
      return std::nullopt;
    found = {loop, length, -constant / length, axis};
  }
  return found;
}

// The loop becomes two, of which the outer chooses the part.
Node with_parts_chosen(const Node& node, const Part& cut) {
  const Nest& nest = *node.operation->nest();
  Builder b;
  Exprs domain, indices;
  Expr number, within;
  for (int loop = 0; loop < nest.rank; ++loop) {
    if (loop == cut.loop) number = domain.emplace_back(b.loop(nest.extents[loop] / cut.length));
    domain.push_back(b.loop(loop == cut.loop ? cut.length : nest.extents[loop]));
    if (loop == cut.loop) within = domain.back();
    indices.push_back(loop == cut.loop ? number * cut.length + within : domain.back());
  }
  const Copier::ReadRule stored = same_reads(b, node);
  Copier copy(b, nest, indices, [&](const Read& read, Exprs subscripts) {
    const std::optional<Part> part = part_of(nest, read);
    if (!part || part->loop != cut.loop || part->length != cut.length) return stored(read, subscripts);
    subscripts[part->axis] = within;
    return select(number == part->number, stored(read, subscripts), 0.0);
  });
  Node chosen = b.finish(domain, copy.results(), node.operation->outputs);
  chosen.outputs = node.outputs;
  return chosen;
}

}  // namespace

Graph inline_parts(Graph graph) {
  const std::vector<int> producer = producers(graph);
  const std::vector<std::vector<int>> readers = consumers(graph);
  const std::vector<bool> is_output = output_flags(graph);
  std::set<std::pair<int, ValueId>> uses;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    Node& node = graph.nodes[i];
    if (!is_elementwise(node) || !is_large(node.operation->outputs[0])) continue;
    const Nest& nest = *node.operation->nest();
    std::optional<Part> cut;
    for (const Read& read : nest.reads) {
      const ValueId value = node.inputs[read.input];
      const std::optional<Part> part = part_of(nest, read);
      if (!part || producer[value] == no_node || !is_elementwise(graph.nodes[producer[value]]) ||
          is_output[value] || readers[value].size() > 1)
        continue;
      cut = cut.value_or(*part);
      uses.emplace(i, value);
    }
    if (cut) node = with_parts_chosen(node, *cut);
  }
  if (!uses.empty())
    inline_where(graph, [&](const Use& use) { return uses.contains({use.consumer, use.value}); });
  return graph;
}

}  // namespace weft::gpu
