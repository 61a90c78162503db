// Reductions that carry several values: their rules, their definitions, and which of the two a device takes.
#include "ir/merge_rule.hpp"

#include "backends/gpu/passes/pipeline.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/random_program.hpp"
#include "ir/print.hpp"
#include "ir/verify.hpp"
#include "nn/grouping.hpp"
#include "support/differences.hpp"
#include "weft/loops.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace rules {

namespace F = nn::functional;
using Function = std::function<Tensors(const Tensors&)>;
constexpr double inf = std::numeric_limits<double>::infinity();

WEFT_DEVICE_SUITE(MergeRules);

ir::Graph traced(const Function& function, const Shape& shape) {
  return detail::trace("rules", std::vector<detail::TensorState>{{.type = {float32, shape}}}, function).graph;
}

ir::Graph for_hopper(const ir::Graph& graph) {
  return compiler::optimise(graph, gpu::pipeline({.processors = 132, .shared_bytes = 227 << 10}, {}));
}

int64_t rules_in(const ir::Graph& graph) {
  return std::ranges::count_if(graph.nodes, [](const ir::Node& node) { return has_rule(*node.operation); });
}

int64_t passes_over_input(const ir::Graph& graph) {
  return std::ranges::count_if(graph.nodes, [&](const ir::Node& node) {
    return std::ranges::count(node.inputs, graph.inputs[0]) > 0;
  });
}

void expect_same_results(const ir::Graph& before, const ir::Graph& after, const Tensor& x) {
  const auto results = [&](const ir::Graph& graph) {
    Tensors found;
    for (const HostArray& array : ir::evaluate(graph, {detail::to_host(x)}))
      found.push_back(detail::from_host(array.bytes.data(), {array.type.dtype, {array.type.size()}}, {}));
    return found;
  };
  const Tensors expected = results(before), actual = results(after);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i])) << to_string(after);
}

Tensors of_columns(const Tensors& x) { return {var(x[0], {.axis = 0}), logsumexp(x[0], {.axis = 0})}; }

// By plain loops in float64.
std::vector<double> column_variances(const Tensor& x) {
  const std::vector<double> values = x.to_vector<double>();
  const auto rows = static_cast<double>(x.shape()[0]);
  std::vector<double> means(x.shape()[1]), variances(x.shape()[1]);
  for (size_t i = 0; i < values.size(); ++i) means[i % means.size()] += values[i] / rows;
  for (size_t i = 0; i < values.size(); ++i)
    variances[i % means.size()] += std::pow(values[i] - means[i % means.size()], 2) / rows;
  return variances;
}

TEST(MergeRule, AgreesWithItsDefinitionOnEveryTripleOfSpecialValues) {
  const std::vector<double> special{0, -1.5, 100, -1e15, inf, -inf, std::nan("")};
  std::vector<double> values;
  for (const int place : {1, 7, 49}) {
    for (int i = 0; i < 343; ++i) values.push_back(special[i / place % 7]);
  }
  const ir::Graph graph = traced(
      [](const Tensors& x) {
        const auto [mean, variance] = detail::moments({x[0].shape(), 343, true}, x[0]);
        return Tensors{mean, variance, logsumexp(x[0], {.axis = 0})};
      },
      {3, 343});
  const ir::Graph by_rule = compiler::expand_calls(graph, {}, [](const ir::OperationPtr&) { return true; });
  const ir::Graph by_definition = compiler::expand_calls(graph, {});
  ASSERT_EQ(rules_in(by_rule), 2);
  ASSERT_EQ(rules_in(by_definition), 0);
  expect_same_results(by_definition, by_rule, astype(asarray(values, {3, 343}), float32));
}

TEST(MergeRule, IsVerifiedAndPrinted) {
  ir::Graph graph = traced([](const Tensors& x) { return Tensors{var(x[0])}; }, {5});
  EXPECT_NE(to_string(graph).find("total(deviations(i<5: 1, v0[i], -0, -0), 3)"), std::string::npos)
      << to_string(graph);
  EXPECT_EQ(ir::verify(graph), std::nullopt);
  ir::Operation damaged = *graph.nodes[0].operation;
  std::get<ir::Nest>(damaged.kind).reductions[0].later_terms.pop_back();
  graph.nodes[0].operation = std::make_shared<const ir::Operation>(damaged);
  EXPECT_EQ(ir::verify(graph), "in node 0, a reduction has the wrong number of terms");
}

TEST(MergeRule, AGpuKeepsItOnlyForRowsThatItCannotHold) {
  EXPECT_EQ(rules_in(for_hopper(traced(of_columns, {100, 5000}))), 0);
  const auto of_rows = [](const Tensors& x) {
    return Tensors{var(x[0], {.axis = 1}), logsumexp(x[0], {.axis = 1})};
  };
  EXPECT_EQ(rules_in(for_hopper(traced(of_rows, {4096, 4096}))), 0);

  const auto normalised = [](const Tensors& x) {
    return Tensors{F::batch_norm(x[0], {}, {}, {.training = true})};
  };
  EXPECT_EQ(rules_in(for_hopper(traced(normalised, {64, 512, 7, 7}))), 0);
  EXPECT_EQ(passes_over_input(for_hopper(traced(normalised, {64, 64, 56, 56}))), 2);

  // A prime, so that the last part is short. Each statistic has its partial results and their merge.
  const ir::Graph graph = traced(of_columns, {40009, 3}), after = for_hopper(graph);
  EXPECT_EQ(rules_in(after), 4) << to_string(after);
  EXPECT_EQ(passes_over_input(after), 2) << to_string(after);
  expect_same_results(graph, after, noise({40009, 3}, 1) + 3);
}

Tensors three_totals(const Tensors& x) {
  return {sum(x[0], {.axis = 0}), max(x[0], {.axis = 0}), mean(square(x[0]), {.axis = 0})};
}

TEST(MergeRule, AGpuJoinsIndependentReductionsOverOneLargeInput) {
  const ir::Graph after = for_hopper(traced(three_totals, {16400, 64}));
  EXPECT_EQ(passes_over_input(after), 1) << to_string(after);
  const auto dependent = [](const Tensors& x) {
    return Tensors{sum(x[0] * sum(x[0], {.axis = 0}), {.axis = 0})};
  };
  EXPECT_EQ(rules_in(for_hopper(traced(dependent, {16400, 64}))), 0);
}

TEST_P(MergeRules, JoinedReductionsGiveWhatEachDoesAlone) {
  const Tensor x = noise({16400, 64}, 1);
  const Tensors together = compile(three_totals)(Tensors{x});
  set_default_device("cpu");
  const Tensors alone = three_totals({x.to("cpu")});
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(close(together[i], alone[i], 1e-4)) << i;
}

TEST_P(MergeRules, AVarianceIsAccurateFarFromZero) {
  for (const Shape& shape : {Shape{300, 4}, {40009, 1}, {40009, 3}, {16400, 64}}) {
    const Tensor x = astype(noise(shape, 1, float64) * 1e-2 + 1e4, float32);
    std::vector<double> expected = column_variances(x);
    for (double& variance : expected) variance *= 1e4;
    EXPECT_TRUE(gives([&] { return var(x, {.axis = 0}) * 1e4; }, expected, 1e-2))
        << shape[0] << " by " << shape[1];
  }
}

TEST_P(MergeRules, LongColumnsKeepInfinitiesAndNan) {
  const int64_t rows = 40009;
  Tensor x = zeros({rows, 5});
  x = x.at(0, 1)
          .set(inf)
          .at(30000, 1)
          .set(inf)
          .at(rows - 1, 2)
          .set(std::nan(""))
          .at(7, 3)
          .set(-inf)
          .at(all, 4)
          .set(-inf);
  const double nan = std::nan("");
  EXPECT_TRUE(gives([&] { return of_columns({x})[0]; }, {0, nan, nan, nan, nan}));
  EXPECT_TRUE(
      gives([&] { return of_columns({x})[1]; }, {std::log(rows), inf, nan, std::log(rows - 1), -inf}));
}

TEST_P(MergeRules, HaveDerivativesOfAnyOrderAlsoUnderVmap) {
  const auto statistics = [](const Tensor& x) {
    const Tensor normalised = F::batch_norm(x, {}, {}, {.training = true});
    return sum(weft::std(x, {.axis = 0}) * logsumexp(x, {.axis = 0}) + sin(normalised));
  };
  const Tensor x = noise({4, 2}, 1, float64);
  EXPECT_TRUE(has_right_gradient(statistics, x));
  EXPECT_TRUE(has_right_gradient(grad(statistics), x));
  const Tensor both = stack({x, 2 * x});
  EXPECT_TRUE(close(vmap(statistics)(both), stack({statistics(x), statistics(2 * x)}), 1e-12));
  EXPECT_TRUE(has_right_gradient(vmap(statistics), both));
}

}  // namespace rules
}  // namespace weft::testing
