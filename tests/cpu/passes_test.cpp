#include <gtest/gtest.h>

#include "backends/cpu/passes/passes.hpp"
#include "cpu/support.hpp"
#include "ir/print.hpp"
#include "ir/reference.hpp"

namespace weft::cpu::testing {
namespace {

using namespace ir;

// tanh(x w) for each of `samples`, then the greatest of each row and of two neighbouring rows.
Graph layer_and_readers(int64_t samples, int64_t width, bool layer_is_output = false) {
  Graph graph;
  const ValueId x = graph.add_input({float32, {samples}});
  const ValueId w = graph.add_input({float32, {width}});
  const Type table{float32, {samples, width}};
  Builder b;
  const Expr n = b.loop(samples), j = b.loop(width);
  const Expr layer = apply(Op::tanh, b.read(x, graph.values[x], {n}) * b.read(w, graph.values[w], {j}));
  const ValueId h = graph.add(b.finish({n, j}, {layer}, {table}))[0];
  const Expr flat = b.read(h, table, {n * width + j}, {.view = Shape{samples * width}});
  for (const Expr element : {flat, b.read(h, table, {n - 1, j}, {.padded = true})}) {
    graph.outputs.push_back(
        graph.add(b.finish({n}, {b.reduce(Op::max, {j}, element)}, {{float32, {samples}}}))[0]);
  }
  if (layer_is_output) graph.outputs.push_back(h);
  return graph;
}

Shape stored_layer(const Graph& graph) {
  const Graph changed = cpu::assign_layouts(graph, {.vector_lanes = 16}, {});
  std::vector<HostArray> inputs;
  for (const ValueId input : graph.inputs) {
    HostArray& array = inputs.emplace_back(HostArray::zeros(graph.values[input]));
    for (int64_t i = 0; i < array.type.size(); ++i)
      store(array.bytes.data(), float32, i, real_number((i * 7 % 11 - 4) / 9.0));
  }
  const std::vector<HostArray> before = evaluate(graph, inputs), after = evaluate(changed, inputs);
  for (size_t i = 0; i < before.size(); ++i)
    EXPECT_EQ(values_of(before[i]), values_of(after[i])) << to_string(changed);
  return changed.values[changed.nodes[0].outputs[0]].shape;
}

TEST(Layouts, PutTheSamplesOfANarrowLayerOnTheLanes) {
  EXPECT_EQ(stored_layer(layer_and_readers(64, 3)), (Shape{3, 64}));
}

TEST(ShortRows, ShareTheLanesInReductions) {
  for (const int64_t width : {3, 10}) {
    constexpr int64_t images = 2, rows = 6000;
    Graph graph;
    const Type whole{float32, {images, rows, width}}, columns{float32, {images, width}};
    const ValueId x = graph.add_input(whole), a = graph.add_input(columns);
    Builder b;
    const Expr image = b.loop(images), n = b.loop(rows), j = b.loop(width);
    const Expr factor = b.read(a, columns, {image, j}), term = b.read(x, whole, {image, n, j}) * factor + 1;
    for (const Op combine : {Op::add, Op::max})
      graph.outputs.push_back(
          graph.add(b.finish({image, j}, {b.reduce(combine, {n}, term) - factor}, {columns}))[0]);
    std::vector<HostArray> inputs{HostArray::zeros(whole), HostArray::zeros(columns)};
    for (HostArray& input : inputs) {
      for (int64_t i = 0; i < input.type.size(); ++i)
        store(input.bytes.data(), float32, i, real_number(static_cast<double>(i * 7 % 101 - 40)));
    }

    const Graph wide = cpu::widen_rows(graph, {.vector_lanes = 8});
    EXPECT_EQ(wide.nodes.size(), 6) << to_string(wide);
    const std::vector<HostArray> before = evaluate(graph, inputs), after = evaluate(wide, inputs);
    for (size_t i = 0; i < before.size(); ++i) EXPECT_EQ(values_of(before[i]), values_of(after[i]));
  }
}

TEST(SharedExpressions, AreComputedOnce) {
  Graph graph;
  const Type table{float32, {5, 7}};
  const ValueId x = graph.add_input(table);
  Builder b;
  const Expr i = b.loop(5), j = b.loop(7);
  const Expr power = apply(Op::exp, b.read(x, table, {i, j}) - 1);
  const ValueId sums = graph.add(b.finish({i}, {b.reduce(Op::add, {j}, power)}, {{float32, {5}}}))[0];
  graph.outputs = graph.add(b.finish({i, j}, {power / b.read(sums, {float32, {5}}, {i})}, {table}));

  const Graph shared = cpu::share_expressions(graph, {});
  const std::string text = to_string(shared);
  EXPECT_EQ(text.find("exp("), text.rfind("exp(")) << text;
  const std::vector<double> shares = values_of(evaluate(shared, {HostArray::zeros(table)})[0]);
  for (const double share : shares) EXPECT_NEAR(share, 1.0 / 7, 1e-7);
}

// Multiples of the transpose of one input.
Graph transposed_readers(int readers, int64_t width) {
  Graph graph;
  const Type table{float32, {150, width}};
  const ValueId x = graph.add_input(table);
  for (int reader = 0; reader < readers; ++reader) {
    Builder b;
    const Expr j = b.loop(width), n = b.loop(150);
    const Expr value = b.read(x, table, {n, j}) * (reader + 2);
    graph.outputs.push_back(graph.add(b.finish({j, n}, {value}, {{float32, {width, 150}}}))[0]);
  }
  return graph;
}

TEST(Packing, GivesTheReadersOfANarrowInputOneTransposedCopy) {
  const auto copies = [](const Graph& graph) {
    const Graph packed = cpu::pack_operands(graph, {.vector_lanes = 4}, {});
    HostArray x = HostArray::zeros(graph.values[graph.inputs[0]]);
    for (int64_t i = 0; i < x.type.size(); ++i) store(x.bytes.data(), float32, i, real_number(i / 8.0));
    const std::vector<HostArray> before = evaluate(graph, {x}), after = evaluate(packed, {x});
    for (size_t i = 0; i < before.size(); ++i) EXPECT_EQ(values_of(before[i]), values_of(after[i]));
    return packed.nodes.size() - graph.nodes.size();
  };
  EXPECT_EQ(copies(transposed_readers(6, 3)), 1);
  EXPECT_EQ(copies(transposed_readers(1, 3)), 0);
  EXPECT_EQ(copies(transposed_readers(6, 40)), 0);
}

TEST(Layouts, LeaveWideLayersAndOutputsAlone) {
  EXPECT_EQ(stored_layer(layer_and_readers(200, 64)), (Shape{200, 64}));
  EXPECT_EQ(stored_layer(layer_and_readers(64, 3, true)), (Shape{64, 3}));
}

}  // namespace
}  // namespace weft::cpu::testing
