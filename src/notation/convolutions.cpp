#include "notation/convolutions.hpp"

#include <algorithm>
#include <utility>

#include "compiler/passes/rewrite.hpp"
#include "ops/convolve.hpp"
#include "tensor/context.hpp"
#include "weft/ops.hpp"

namespace weft::notation {
namespace {

using detail::Window;
using Loops = std::vector<int>;

// A smaller one runs as well as it stands, and then fuses with its neighbours.
constexpr int64_t least_multiplications = 1 << 20;

// Two reads that are multiplied and summed, by the parts that their loops play.
struct Sliding {
  ir::ExprId sum;
  const ir::Read *image, *filter;
  Loops batch, groups, outputs, channels, positions, taps;
  std::vector<Window> windows;
  std::vector<bool> flips;  // the taps run backwards
  std::vector<int> axes;    // of the image, for each window
  Shape firsts;             // along those, the first element that is read
};

Loops chained(std::initializer_list<Loops> parts) {
  Loops all;
  for (const Loops& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::optional<int> whole_loop(const ir::Nest& nest, const ir::Read& read, size_t axis) {
  const auto& [constant, terms] = read.subscripts[axis];
  if (constant != 0 || terms.size() != 1 || terms[0].coefficient != 1 ||
      nest.code[terms[0].expr].op != ir::Op::index)
    return std::nullopt;
  const auto loop = static_cast<int>(nest.code[terms[0].expr].payload);
  return nest.extents[loop] == read.view[axis] ? std::optional(loop) : std::nullopt;
}

bool is_unit_axis(const ir::Read& read, size_t axis) {
  return read.view[axis] == 1 && read.subscripts[axis] == ir::Affine{};
}

// The subscript must be stride * position + dilation * tap + a constant.
bool add_window(Sliding& found, const ir::Nest& nest, size_t axis, ir::LoopSet of_filter) {
  auto [constant, terms] = found.image->subscripts[axis];
  const auto is_index = [&](const ir::Affine::Term& term) {
    return nest.code[term.expr].op == ir::Op::index;
  };
  if (terms.size() != 2 || !std::ranges::all_of(terms, is_index)) return false;
  const auto loop_of = [&](const ir::Affine::Term& term) {
    return static_cast<int>(nest.code[term.expr].payload);
  };
  std::ranges::sort(terms, {}, loop_of);
  const int position = loop_of(terms[0]), tap = loop_of(terms[1]);
  if (position >= nest.rank || tap < nest.rank || terms[0].coefficient < 1 ||
      (of_filter & ir::only_loop(position)) != 0 || (of_filter & ir::only_loop(tap)) == 0) {
    return false;
  }
  Window window{.taps = nest.extents[tap],
                .stride = terms[0].coefficient,
                .dilation = std::abs(terms[1].coefficient),
                .count = nest.extents[position]};
  const bool flips = terms[1].coefficient < 0;
  const int64_t start = flips ? constant + 1 - window.span() : constant;
  const int64_t end = start + (window.count - 1) * window.stride + window.span();
  const int64_t first = std::max<int64_t>(start, 0), size = found.image->view[axis];
  window.before = first - start;
  // Less than a stride at the end may stay, unread.
  window.size = (size - end < window.stride ? size : end) - first;
  found.positions.push_back(position);
  found.taps.push_back(tap);
  found.windows.push_back(window);
  found.flips.push_back(flips);
  found.axes.push_back(static_cast<int>(axis));
  found.firsts.push_back(first);
  return window.size > 0;
}

std::optional<Sliding> as_sliding(const ir::Nest& nest, ir::ExprId sum, const ir::Read& image,
                                  const ir::Read& filter) {
  Sliding found{sum, &image, &filter};
  Loops in_filter;
  ir::LoopSet of_filter = 0;
  for (size_t axis = 0; axis < filter.view.size(); ++axis) {
    if (is_unit_axis(filter, axis)) continue;
    const std::optional<int> loop = whole_loop(nest, filter, axis);
    if (!loop || (of_filter & ir::only_loop(*loop)) != 0) return std::nullopt;
    of_filter |= ir::only_loop(in_filter.emplace_back(*loop));
  }
  for (size_t axis = 0; axis < image.view.size(); ++axis) {
    if (is_unit_axis(image, axis)) continue;
    if (const std::optional<int> loop = whole_loop(nest, image, axis)) {
      const bool is_shared = (of_filter & ir::only_loop(*loop)) != 0;
      if (*loop >= nest.rank && !is_shared) return std::nullopt;
      (*loop >= nest.rank ? found.channels : (is_shared ? found.groups : found.batch)).push_back(*loop);
    } else if (!add_window(found, nest, axis, of_filter)) {
      return std::nullopt;
    }
  }
  for (const int loop : in_filter) {
    if (loop < nest.rank && std::ranges::count(found.groups, loop) == 0) found.outputs.push_back(loop);
  }
  // Each loop plays one part.
  Loops all =
      chained({found.batch, found.groups, found.outputs, found.channels, found.positions, found.taps});
  std::ranges::sort(all);
  const bool is_whole = all.size() == nest.extents.size() && std::ranges::adjacent_find(all) == all.end();
  return is_whole && !found.windows.empty() && found.windows.size() <= 3 ? std::optional(found)
                                                                         : std::nullopt;
}

std::optional<Sliding> find_sliding(const ir::Operation& operation) {
  const ir::Nest* nest = operation.nest();
  if (nest == nullptr || nest->reductions.size() != 1 || nest->reductions[0].combine != ir::Op::add ||
      ir::points(*nest, ir::domain_loops(*nest) | ir::loops_of(nest->reductions[0])) <
          least_multiplications) {
    return std::nullopt;
  }
  const ir::ExprId sum = ir::outer_reductions(*nest).at(0);
  const auto& [op, dtype, args, payload] = nest->code[nest->code[sum].args[0]];
  const auto is_read = [&](ir::ExprId id) { return nest->code[id].op == ir::Op::read; };
  if (op != ir::Op::mul || !is_floating(dtype) || !is_read(args[0]) || !is_read(args[1])) return std::nullopt;
  const ir::Read &a = nest->read_at(args[0]), &b = nest->read_at(args[1]);
  const DType stored = operation.inputs[a.input].dtype;
  // The call rounds its result to its inputs' type.
  if (operation.inputs[b.input].dtype != stored || (is_half(stored) && operation.outputs[0].dtype != stored))
    return std::nullopt;
  const std::optional<Sliding> found = as_sliding(*nest, sum, a, b);
  return found ? found : as_sliding(*nest, sum, b, a);
}

// The tensor's axes, which `loops` name, in the order `wanted`.
Tensor in_loop_order(const Tensor& tensor, const Loops& loops, const Loops& wanted) {
  Shape order;
  for (const int loop : wanted) order.push_back(std::ranges::find(loops, loop) - loops.begin());
  return permute_dims(tensor, order);
}

// The operand as it is read, without axes of one element, and the loop of each axis. A window has its
// position.
std::pair<Tensor, Loops> as_read(const Sliding& s, const ir::Nest& nest, const ir::Read& read,
                                 Tensor tensor) {
  tensor = reshape(tensor, read.view);
  Shape shape;
  Loops loops;
  for (size_t axis = 0; axis < read.view.size(); ++axis) {
    if (is_unit_axis(read, axis)) continue;
    const std::optional<int> loop = whole_loop(nest, read, axis);
    if (!loop) {
      const auto i = std::ranges::find(s.axes, static_cast<int>(axis)) - s.axes.begin();
      tensor =
          moveaxis(moveaxis(tensor, axis, 0)(slice(s.firsts[i], s.firsts[i] + s.windows[i].size)), 0, axis);
      loops.push_back(s.positions[i]);
    } else {
      const auto tap = std::ranges::find(s.taps, *loop);
      if (tap != s.taps.end() && s.flips[tap - s.taps.begin()])
        tensor = flip(tensor, {.axis = static_cast<int64_t>(axis)});
      loops.push_back(*loop);
    }
    shape.push_back(tensor.shape()[axis]);
  }
  return {reshape(tensor, shape), loops};
}

// Over the nest's domain.
Tensor convolved(const Sliding& s, const ir::Nest& nest, const Tensors& inputs) {
  const auto extents_of = [&](const Loops& loops) {
    Shape extents;
    for (const int loop : loops) extents.push_back(nest.extents[loop]);
    return extents;
  };
  const auto count = [&](const Loops& loops) { return element_count(extents_of(loops)); };
  const detail::Convolution c{count(s.batch), count(s.groups), count(s.channels), count(s.outputs),
                              s.windows};
  Shape image_shape{c.batch, c.groups * c.inputs}, filter_shape{c.groups * c.outputs, c.inputs};
  for (const Window& window : s.windows) {
    image_shape.push_back(window.size);
    filter_shape.push_back(window.taps);
  }
  const auto arranged = [&](const ir::Read& read, const Loops& wanted, const Shape& shape) {
    const auto [tensor, loops] = as_read(s, nest, read, inputs[read.input]);
    return reshape(in_loop_order(tensor, loops, wanted), shape);
  };
  const Tensor result = detail::convolve(
      c, arranged(*s.image, chained({s.batch, s.groups, s.channels, s.positions}), image_shape),
      arranged(*s.filter, chained({s.groups, s.outputs, s.channels, s.taps}), filter_shape));
  const Loops loops = chained({s.batch, s.groups, s.outputs, s.positions});
  Loops domain = loops;
  std::ranges::sort(domain);
  return in_loop_order(reshape(result, extents_of(loops)), loops, domain);
}

Tensors apply_sliding(const ir::OperationPtr& operation, Tensors inputs) {
  const std::optional<Sliding> found = find_sliding(*operation);
  if (!found) return detail::apply(operation, inputs, {});
  ir::Node node{operation};
  for (size_t i = 0; i < inputs.size(); ++i) node.inputs.push_back(static_cast<ir::ValueId>(i));
  inputs.push_back(convolved(*found, *operation->nest(), inputs));
  compiler::NestRewriter rewriter(node);
  const ir::Expr total = rewriter.builder().read(static_cast<ir::ValueId>(node.inputs.size()),
                                                 detail::type_of(inputs.back()), rewriter.domain());
  const ir::Node rest =
      rewriter.finish({}, [&](ir::ExprId id) { return id == found->sum ? total : ir::Expr{}; });
  Tensors used;
  for (const ir::ValueId input : rest.inputs) used.push_back(inputs[input]);
  return detail::apply(rest.operation, used, {});
}

}  // namespace

ir::Graph with_convolutions(ir::Graph graph) {
  if (std::ranges::none_of(graph.nodes,
                           [](const ir::Node& node) { return find_sliding(*node.operation).has_value(); }))
    return graph;
  std::vector<detail::TensorState> arguments;
  for (const ir::ValueId input : graph.inputs) arguments.push_back({.type = graph.values[input]});
  const detail::EagerScope apart;
  return detail::trace("formula", arguments,
                       [&](const Tensors& inputs) {
                         const Tensor result = ir::interpret(graph, std::span(inputs), apply_sliding)[0];
                         return Tensors{detail::with_shape(result, graph.values[graph.outputs[0]].shape)};
                       })
      .graph;
}

}  // namespace weft::notation
