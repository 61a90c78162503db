// Gradients of nests that no array function builds, against central differences.
#include "ir/differentiate.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "ir/builder.hpp"
#include "ir/contraction.hpp"
#include "ir/print.hpp"
#include "ir/reference.hpp"

namespace weft::ir {
namespace {

double& element(HostArray& array, int64_t position) {
  return reinterpret_cast<double*>(array.bytes.data())[position];
}

HostArray noise(const Type& type, std::mt19937& random) {
  HostArray array = HostArray::zeros(type);
  for (int64_t i = 0; i < type.size(); ++i)
    element(array, i) = 0.1 + 0.8 * static_cast<double>(random()) / 0x1p32;
  return array;
}

Graph all_gradients(const Operation& operation) {
  return differentiate(operation, std::vector<bool>(operation.inputs.size(), true)).graph;
}

void expect_right_gradients(const OperationPtr& operation) {
  std::mt19937 random(1);
  std::vector<HostArray> inputs;
  for (const Type& type : operation->inputs) inputs.push_back(noise(type, random));
  HostArray cotangent = noise(operation->outputs[0], random);
  const Graph forward = graph_of(operation);
  const auto loss = [&] {
    HostArray output = evaluate(forward, inputs)[0];
    double total = 0;
    for (int64_t i = 0; i < output.type.size(); ++i) total += element(output, i) * element(cotangent, i);
    return total;
  };
  std::vector<HostArray> arguments = inputs;
  arguments.push_back(evaluate(forward, inputs)[0]);
  arguments.push_back(cotangent);
  const Graph backward = all_gradients(*operation);
  for (size_t input = 0; input < inputs.size(); ++input) {
    Graph one = backward;
    one.outputs = {backward.outputs[input]};
    HostArray gradient =
        one.outputs[0] == no_value ? HostArray::zeros(inputs[input].type) : evaluate(one, arguments)[0];
    for (int64_t i = 0; i < gradient.type.size(); i += 1 + gradient.type.size() / 100) {
      constexpr double step = 1e-6;
      element(inputs[input], i) += step;
      const double above = loss();
      element(inputs[input], i) -= 2 * step;
      const double slope = (above - loss()) / (2 * step);
      element(inputs[input], i) += step;
      ASSERT_NEAR(element(gradient, i), slope, 1e-6 * (1 + std::abs(slope)))
          << "element " << i << "\n"
          << to_string(forward) << to_string(one);
    }
  }
}

Type reals(Shape shape) { return {float64, std::move(shape)}; }

TEST(Differentiate, EveryFloatingPrimitive) {
  for (auto code = static_cast<int>(Op::neg); code <= static_cast<int>(Op::min); ++code) {
    const auto op = static_cast<Op>(code);
    if (op == Op::bit_not) continue;
    SCOPED_TRACE(name(op));
    Builder b;
    const Expr i = b.loop(7);
    const Expr x = b.read(0, reals({7}), {i}) + (op == Op::acosh ? 1.0 : 0.0);
    const Expr y = arity(op) == 2 ? b.read(1, reals({7}), {i}) : Expr{};
    expect_right_gradients(b.finish({i}, {apply(op, x, y)}, {reals({7})}).operation);
    expect_right_gradients(b.finish({i}, {apply(op, x, y) * x}, {reals({7})}).operation);
  }
}

TEST(Differentiate, NestedReductionsOfEveryKind) {
  for (const Op outer : {Op::add, Op::mul, Op::max, Op::min}) {
    for (const Op inner : {Op::add, Op::mul, Op::max}) {
      Builder b;
      const Exprs at = b.loops(Shape{3, 4, 2});
      const Expr difference =
          b.read(0, reals({3, 2}), {at[0], at[2]}) - b.read(1, reals({4, 2}), {at[1], at[2]});
      const Expr nested =
          b.reduce(outer, {at[1]}, apply(Op::sin, b.reduce(inner, {at[2]}, difference * difference)));
      expect_right_gradients(b.finish({at[0]}, {apply(Op::tanh, nested)}, {reals({3})}).operation);
    }
  }
}

TEST(Differentiate, RandomAffineSubscripts) {
  std::mt19937 random(2);
  const auto between = [&](int low, int high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (int round = 0; round < 150 && !HasFailure(); ++round) {
    Builder b;
    const Shape extents{between(1, 4), between(2, 4), between(1, 3)};
    const Exprs loops = b.loops(extents);
    Shape shape;
    Exprs subscripts;
    for (int64_t axis = between(1, 2); axis > 0; --axis) {
      Expr subscript = b.integer(between(-1, 4));
      for (const Expr loop : loops) subscript = subscript + loop * (between(0, 2) == 0 ? 0 : between(-2, 4));
      subscripts.push_back(between(0, 5) == 0 ? apply(Op::floor_div, subscript, b.integer(2)) : subscript);
      shape.push_back(between(1, 9));
    }
    Expr value = b.read(0, reals(shape), subscripts, {.padded = true});
    if (round % 3 > 0) value = value * b.read(1, reals({extents[2]}), {loops[2]});
    if (round % 3 > 1) value = apply(Op::exp, value);
    expect_right_gradients(b.finish({loops[0], loops[1]}, {b.reduce(Op::add, {loops[2]}, value)},
                                    {reals({extents[0], extents[1]})})
                               .operation);
  }
}

TEST(Differentiate, ManySubscriptsThatCannotBeInvertedScatter) {
  Builder b;
  const Exprs at = b.loops(Shape{3, 200});
  const Expr value = b.read(0, reals({3, 150}), {at[0], apply(Op::mod, at[1] * at[1], b.integer(160)) - 5},
                            {.padded = true});
  const OperationPtr operation = b.finish(at, {value * value}, {reals({3, 200})}).operation;
  EXPECT_NE(to_string(all_gradients(*operation)).find("scatter_add"), std::string::npos);
  expect_right_gradients(operation);
}

TEST(Differentiate, GradientsOfAProductAreProducts) {
  Builder b;
  const Exprs at = b.loops(Shape{5, 6, 7});
  const Expr product = b.read(0, reals({5, 7}), {at[0], at[2]}) * b.read(1, reals({6, 7}), {at[1], at[2]});
  const Graph gradients = all_gradients(
      *b.finish({at[0], at[1]}, {b.reduce(Op::add, {at[2]}, product)}, {reals({5, 6})}).operation);
  ASSERT_EQ(gradients.nodes.size(), 2);
  for (const Node& node : gradients.nodes) EXPECT_TRUE(match_contraction(*node.operation->nest()));
}

}  // namespace
}  // namespace weft::ir
