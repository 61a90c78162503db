
#include "transforms/support.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Compile);

TEST_P(Compile, TracesAgainOnlyForWhatShapesTheProgram) {
  const auto f = compile([](const Tensor& x, const Tensor& rate, int count, const std::string& mode) {
    return mode == "add" ? x * rate + count : x * rate - count;
  });
  EXPECT_TRUE(close(f(ones({2}), 2.0, 1, "add"), full({2}, 3.0)));
  EXPECT_TRUE(close(f(zeros({2}) + 2, 3.5, 1, "add"), {8, 8}));
  EXPECT_EQ(f.compilations(), 1);
  EXPECT_TRUE(close(f(ones({1}), 2.0, 1, "add"), {3}));
  EXPECT_TRUE(close(f(doubles({1, 1}), 0.1, 1, "add"), doubles({1.1, 1.1}), 0));
  EXPECT_TRUE(close(f(ones({2}), 2.0, 5, "add"), {7, 7}));
  EXPECT_TRUE(close(f(ones({2}), 2.0, 1, "sub"), {1, 1}));
  EXPECT_TRUE(close(f(ones({2}), 2.0, 1, "add"), {3, 3}));
  EXPECT_EQ(f.compilations(), 5);
}

TEST_P(Compile, FollowsAModulesTrainingFlag) {
  nn::Dropout dropout(1.0);
  const auto f = compile([&](const Tensor& x) { return dropout(x); });
  EXPECT_TRUE(close(f(ones({2})), {0, 0}));
  dropout.eval();
  EXPECT_TRUE(close(f(ones({2})), {1, 1}));
  dropout.train();
  EXPECT_TRUE(close(f(ones({2})), {0, 0}));
  EXPECT_EQ(f.compilations(), 2);
}

TEST_P(Compile, KeepsVariablesLiveAndResultsUntouched) {
  const Variable total(asarray({0.0, 0.0}));
  const Variable rate(asarray(1.0));
  const auto step = compile([&] {
    total.assign(total + rate);
    return total.value();
  });
  const Tensor before = total.value();
  const Tensor first = step();
  const Tensor between = total.value();
  rate.assign(asarray(10.0));
  EXPECT_TRUE(close(step(), {11, 11}));
  EXPECT_TRUE(close(before, {0, 0}));
  EXPECT_TRUE(close(first, {1, 1}));
  EXPECT_TRUE(close(between, {1, 1}));
  EXPECT_EQ(step.compilations(), 1);
}

TEST_P(Compile, UpdatesReadTheOldValues) {
  const Variable a(asarray({3.0, 7.0}));
  const Variable b(asarray({1.0, 2.0}));
  compile([&](const Tensor& matrix) { a.assign(matmul(matrix, a)); })(asarray({{0.0, 1.0}, {1.0, 0.0}}));
  EXPECT_TRUE(close(a, {7, 3}));
  compile([&] {
    const Tensor old = a;
    a.assign(b);
    b.assign(old);
  })();
  EXPECT_TRUE(close(concat({a, b}), {1, 2, 7, 3}));
  compile([&](const Tensor& own) { a.assign(flip(own) + a); })(a);
  EXPECT_TRUE(close(a, {3, 3}));
}

TEST_P(Compile, KeepsFunctionsAndConstantsApart) {
  const Tensor x = asarray({2.0});
  EXPECT_TRUE(close(compile(Unary([](const Tensor& v) { return v * 3; }))(x), {6}));
  EXPECT_TRUE(close(compile(Unary([](const Tensor& v) { return v + 7; }))(x), {9}));
  for (const float third : {1.0F / 3, std::nextafter(1.0F / 3, 1.0F)}) {
    EXPECT_EQ(compile([=](const Tensor& v) { return v * third; })(ones({1})).item<float>(), third);
  }
}

TEST_P(Compile, SurvivesErrorsWhileTracing) {
  const Variable calls(asarray(0));
  Tensor escaped;
  const auto f = compile([&](const Tensor& x, bool peeks) {
    calls.assign(calls + 1);
    escaped = x + 1;
    return peeks ? x * x.item<float>() : x;
  });
  EXPECT_TRUE(raises<ValueError>([&] { f(ones({}), true); }, {"trac"}));
  EXPECT_TRUE(raises<ValueError>([&] { sum(escaped); }, {"traced", "return it"}));
  EXPECT_TRUE(close(calls, {0.0}));
  EXPECT_TRUE(close(f(ones({}), false), {1}));
  EXPECT_TRUE(close(calls, {1}));
}

TEST(CompiledPrograms, AreBoundedWithoutMissingEveryTime) {
  constexpr int64_t sizes = 2100;
  const auto f = compile([](const Tensor& x) { return sum(x); });
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (int64_t size = 1; size <= sizes; ++size) ASSERT_TRUE(close(f(ones({size})), {1.0 * size}));
  }
  EXPECT_GT(f.compilations(), sizes);
  EXPECT_LT(f.compilations(), sizes * 5 / 4);
  const int64_t before = f.compilations();
  f.release();
  f(ones({sizes}));
  EXPECT_EQ(f.compilations(), before + 1);
}

TEST(CompiledPrograms, WarnWithTheCause) {
  const auto f = compile([](const Tensor& x, int64_t factor) { return x * factor; });
  ::testing::internal::CaptureStderr();
  for (int64_t factor = 1; factor <= 20; ++factor) EXPECT_TRUE(close(f(ones({}), factor), {1.0 * factor}));
  EXPECT_NE(::testing::internal::GetCapturedStderr().find("an integer, boolean or string"),
            std::string::npos);
}

TEST_P(Compile, PreparesExplainsAndReleasesWithoutRunning) {
  const Variable total(asarray(0.0));
  const auto f = compile([&](const Tensor& x) { total.assign(total + sum(tanh(x))); });
  const Tensor x = full({2}, 100.0);
  f.prepare(x);
  EXPECT_EQ(f.compilations(), 1);
  for (const char* stage : {"graph", "plan"}) {
    EXPECT_NE(f.explain({.stage = stage}, x).find("tanh"), std::string::npos) << stage;
  }
  EXPECT_FALSE(f.explain({.stage = "source"}, x).empty());
  EXPECT_TRUE(raises<ValueError>([&] { f.explain({.stage = "other"}, x); }, {"other", "plan"}));
  EXPECT_TRUE(close(total, {0.0}));
  f(x);
  EXPECT_EQ(f.compilations(), 1);
  f.release();
  f(x);
  EXPECT_EQ(f.compilations(), 2);
  EXPECT_TRUE(close(total, {4}));
}

}  // namespace
}  // namespace weft::testing
