// Each kernel for convolutions and large products, against the reference evaluator.
#include <gmock/gmock.h>

#include "backends/cpu/onednn/kernels.hpp"
#include "backends/cpu/run/autotune.hpp"
#include "backends/cpu/run/threads.hpp"
#include "cpu/support.hpp"
#include "ops/convolve.hpp"
#include "runtime/autotune.hpp"
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::cpu::testing {
namespace {

using Operands = std::function<Tensors(const Tensors&)>;

// Small whole numbers, so that every order of summation gives the same.
Tensor whole_numbers(const Shape& shape, DType dtype) { return astype(round(random::normal(shape)), dtype); }

struct Problem {
  Operands function;
  Tensors inputs;
};

Problem convolution_problem(const detail::Convolution& c, DType dtype) {
  Shape input{c.batch, c.groups * c.inputs}, output{c.batch, c.groups * c.outputs};
  Shape weight{c.groups * c.outputs, c.inputs};
  for (const detail::Window& window : c.windows) {
    input.push_back(window.size);
    output.push_back(window.count);
    weight.push_back(window.taps);
  }
  const auto all_three = [c](const Tensors& t) {
    return Tensors{detail::convolve(c, t[0], t[1]), detail::input_gradient(c, t[2], t[1]),
                   detail::weight_gradient(c, t[0], t[2])};
  };
  return {all_three,
          {whole_numbers(input, dtype), whole_numbers(weight, dtype), whole_numbers(output, dtype)}};
}

detail::Convolution random_convolution(Example& draw, int64_t batch) {
  detail::Convolution c{batch, draw.pick({1, 1, 3}), draw.pick({1, 2, 5}), draw.pick({1, 3, 8, 35})};
  const int64_t rank = draw.pick({1, 2, 2, 3});
  for (int64_t axis = 0; axis < rank; ++axis) {
    detail::Window window{.taps = 1 + draw.below(rank == 3 ? 2 : 4),
                          .stride = draw.pick({1, 1, 2, 3}),
                          .dilation = draw.pick({1, 1, 2}),
                          .before = draw.pick({0, 1, 1, 4})};
    const int64_t padding = window.before + draw.below(3);
    window.size = std::max<int64_t>(window.span() - padding, 1) + draw.below(rank == 1   ? 40
                                                                             : rank == 2 ? 7
                                                                                         : 3);
    window.count = (window.size + padding - window.span()) / window.stride + 1;
    c.windows.push_back(window);
  }
  return c;
}

// Returns the plan.
std::string expect_results(const Problem& problem, const Tensors& expected) {
  const auto compiled = compile(problem.function);
  const Tensors results = compiled(problem.inputs);
  std::string plan = compiled.explain({.stage = "source"}, problem.inputs);
  for (size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(weft::testing::close(results[i], expected[i], 0)) << "result " << i << "\n" << plan;
  return plan;
}

std::string expect_reference(const Problem& problem) {
  return expect_results(problem, weft::testing::reference(problem.function, problem.inputs));
}

WEFT_TARGET_SUITE(Convolutions);

TEST_P(Convolutions, OfRandomShapesMatchTheReference) {
  for (int seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Example draw(seed + 100 * (GetParam() % 97));
    set_thread_count(draw.pick({1, 3}));
    const detail::Convolution c = random_convolution(draw, 1 + draw.below(3));
    expect_reference(convolution_problem(c, draw.pick({float32, float32, float64, bfloat16, float16})));
  }
}

// Too large for the reference evaluator, so the portable definition runs in its place.
TEST(LargeConvolutions, MatchTheDefinitionAndGiveTheSameBitsOnAnyNumberOfThreads) {
  const detail::Window same{30, 3, 1, 1, 1, 30}, halving{31, 3, 2, 1, 1, 16}, small{7, 3, 1, 1, 1, 7};
  for (const detail::Convolution& c : {detail::Convolution{5, 1, 70, 20, {same, halving}},
                                       {3, 1, 130, 100, {small, small}},
                                       {20, 2, 2, 40, {same, same}},
                                       {45, 1, 3, 5, {same, halving}},
                                       {2, 1, 3, 4, {{9000, 300, 1, 2, 5, 8412}}}}) {
    Problem problem = convolution_problem(c, float32);
    const auto with_axis = [](const Tensor& x) { return expand_dims(x); };
    Tensors stacked, expected;
    std::ranges::transform(problem.inputs, std::back_inserter(stacked), with_axis);
    for (const Tensor& result : vmap(problem.function)(stacked)) expected.push_back(squeeze(result, 0));
    EXPECT_THAT(expect_results(problem, expected), ::testing::HasSubstr("convolution_weight_gradient"));

    for (Tensor& input : problem.inputs) input = random::normal(input.shape());
    set_thread_count(1);
    const Tensors alone = compile(problem.function)(problem.inputs);
    set_thread_count(7);
    expect_results(problem, alone);
  }
}

TEST(SmallConvolutions, JoinAChainOfSamplesButWaitForTheirWholeWeight) {
  const detail::Window same{12, 3, 1, 1, 1, 12};
  const detail::Convolution c{32, 1, 4, 32, {same, same}};
  Problem problem = convolution_problem(c, float32);
  problem.function = [&](const Tensors& t) {
    const Tensor hidden = maximum(detail::convolve(c, t[0] + 1, t[1] * t[1]), 0);
    return Tensors{detail::input_gradient(c, hidden, t[1])};
  };
  set_thread_count(3);
  EXPECT_THAT(expect_reference(problem),
              ::testing::ContainsRegex("rows at a time.*convolution:.*input_gradient:"));
}

class OneDnn : public ::testing::Test {
 protected:
  void SetUp() override {
    if (onednn::version().empty()) GTEST_SKIP() << "oneDNN is not installed";
  }
  void TearDown() override { set_least_autotuned(usual_); }

 private:
  double usual_ = set_least_autotuned(0);
};

TEST_F(OneDnn, ConvolvesLikeTheReference) {
  const runtime::ForcedCandidate forced("oneDNN");
  std::string plans;
  for (int seed = 0; seed < 16 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Example draw(seed);
    set_thread_count(draw.pick({1, 3}));
    const detail::Convolution c = random_convolution(draw, draw.pick({8, 9, 16}));
    plans += expect_reference(convolution_problem(c, seed % 4 == 3 ? bfloat16 : float32));
  }
  for (const std::string name : {"convolution", "convolution_input_gradient", "convolution_weight_gradient"})
    EXPECT_THAT(plans, ::testing::HasSubstr(name + ": oneDNN"));
}

TEST_F(OneDnn, MultipliesWithAnEpilogueLikeTheReference) {
  const runtime::ForcedCandidate forced("oneDNN");
  for (int variant = 0; variant < 8; ++variant) {
    SCOPED_TRACE(variant);
    set_thread_count(1 + variant % 3);
    const bool turns_a = (variant & 1) != 0, turns_b = (variant & 2) != 0;
    const DType dtype = variant < 4 ? float32 : bfloat16;
    const auto layer = [=](const Tensors& t) {
      const Tensor product =
          matmul(turns_a ? matrix_transpose(t[0]) : t[0], turns_b ? matrix_transpose(t[1]) : t[1]);
      return Tensors{variant % 3 == 0 ? product : maximum(product, 0)};
    };
    const std::string plan =
        expect_reference({layer,
                          {whole_numbers(turns_a ? Shape{37, 53} : Shape{53, 37}, dtype),
                           whole_numbers(turns_b ? Shape{150, 37} : Shape{37, 150}, dtype)}});
    if (dtype == float32) {
      EXPECT_THAT(plan, ::testing::HasSubstr("by oneDNN"));
    }
  }
}

TEST_F(OneDnn, IsTimedAgainstOurKernelExceptInPedanticMode) {
  const Problem problem = convolution_problem({8, 1, 4, 16, {{9, 3, 1, 1, 1, 9}}}, float32);
  const runtime::ChoiceLog log;
  expect_reference(problem);
  ASSERT_GE(log.choices().size(), 3);
  for (const runtime::Choice& choice : log.choices()) EXPECT_EQ(choice.trials.size(), 2) << choice.title;

  const size_t contests = log.choices().size();
  const MathModeScope pedantic(MathMode::pedantic);
  EXPECT_THAT(expect_reference(problem), ::testing::Not(::testing::HasSubstr("oneDNN")));
  EXPECT_EQ(log.choices().size(), contests);
}

}  // namespace
}  // namespace weft::cpu::testing
