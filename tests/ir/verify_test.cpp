#include "ir/verify.hpp"

#include <gmock/gmock.h>

#include "ir/builder.hpp"

namespace weft::ir {
namespace {

// y[i] = sum(k: x[i,k]);  z[i] = exp(y[i])
Graph sum_then_exp() {
  Graph graph;
  const Type matrix{float32, {4, 5}}, column{float32, {4}};
  const ValueId x = graph.add_input(matrix);
  Builder b;
  const Expr i = b.loop(4), k = b.loop(5);
  const ValueId y =
      graph.add(b.finish({i}, {b.reduce(Op::add, {k}, b.read(x, matrix, {i, k}))}, {column}))[0];
  graph.outputs = graph.add(b.finish({i}, {apply(Op::exp, b.read(y, column, {i}))}, {column}));
  return graph;
}

std::string fault_after(const std::function<void(Graph&)>& damage) {
  Graph graph = sum_then_exp();
  damage(graph);
  return verify(graph).value_or("none");
}

std::string fault_in_sum(const std::function<void(Nest&)>& damage) {
  return fault_after([&](Graph& graph) {
    Operation operation = *graph.nodes[0].operation;
    damage(std::get<Nest>(operation.kind));
    graph.nodes[0].operation = std::make_shared<const Operation>(operation);
  });
}

TEST(Verify, NamesTheNodeAndThePromiseThatItBreaks) {
  using ::testing::HasSubstr;
  EXPECT_EQ(fault_after([](Graph&) {}), "none");
  EXPECT_EQ(fault_after([](Graph& g) { std::swap(g.nodes[0], g.nodes[1]); }),
            "in node 0, a value is used before it is defined");
  EXPECT_THAT(fault_after([](Graph& g) { g.nodes.push_back(g.nodes[1]); }), HasSubstr("defined twice"));
  EXPECT_THAT(fault_after([](Graph& g) { g.values[1].dtype = float64; }), HasSubstr("other types"));
  EXPECT_THAT(fault_in_sum([](Nest& n) { n.reads[0].subscripts[1].constant = 1; }),
              HasSubstr("leaves its input"));
  EXPECT_THAT(fault_in_sum([](Nest& n) { n.results[0] = n.code.back().args[0]; }),
              HasSubstr("reduction's loop"));
  EXPECT_THAT(fault_in_sum([](Nest& n) { n.reductions[0].loops = {0}; }), HasSubstr("shares a loop"));
}

}  // namespace
}  // namespace weft::ir
