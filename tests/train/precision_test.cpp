#include <thread>

#include "tensor/numerics.hpp"
#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Precisions);

TEST_P(Precisions, ACompiledFunctionTracesAgainWhenTheModeChanges) {
  const auto twice = compile([](const Tensor& x) { return x * 2; });
  for (const MathMode mode : {MathMode::standard, MathMode::fast, MathMode::standard, MathMode::pedantic}) {
    const auto scope = math_mode(mode);
    EXPECT_TRUE(close(twice(ones({2})), {2, 2}));
  }
  EXPECT_EQ(twice.compilations(), 3);
}

TEST(MathModes, AScopeBelongsToItsThread) {
  set_math_mode(MathMode::pedantic);
  {
    const auto scope = math_mode(MathMode::fast);
    std::thread([] { EXPECT_EQ(current_math_mode(), MathMode::pedantic); }).join();
    EXPECT_EQ(current_math_mode(), MathMode::fast);
  }
  EXPECT_EQ(current_math_mode(), MathMode::pedantic);
  set_math_mode(MathMode::standard);
}

TEST(MathModes, PedanticKeepsDenormalsOnEveryCpuThread) {
  const auto tiny = [] { return min(full({1 << 21}, 0x1p-100) * 0x1p-40); };
  const Tensor x = full({40}, 0x1p-100);
  const auto logarithm = [&] { return log(x * 0x1p-40)(0); };
  EXPECT_EQ(tiny().item<double>(), 0);
  const auto scope = math_mode(MathMode::pedantic);
  EXPECT_EQ(tiny().item<double>(), 0x1p-140);
  EXPECT_TRUE(gives(logarithm, {-140 * std::log(2.0)}));
}

TEST(MathModes, AProgramTakesTheStrictestModeOfItsOperations) {
  const auto numerics_with = [](MathMode outer, MathMode inner, const std::string& precision) {
    const Problem problem({.device = "cpu", .precision = precision});
    const auto scope = math_mode(outer);
    const detail::TracedNumerics numerics;
    detail::trace("test", {}, [&](const Tensors& /*none*/) {
      const Tensor loss = problem.trainer.step(problem.x, problem.y);
      const auto nested = math_mode(inner);
      return Tensors{loss + 1};
    });
    return numerics.gathered();
  };
  using enum MathMode;
  EXPECT_EQ(numerics_with(fast, fast, "float32"), (compiler::Numerics{fast, true}));
  EXPECT_EQ(numerics_with(fast, pedantic, "float32"), (compiler::Numerics{pedantic, false}));
  EXPECT_EQ(numerics_with(standard, fast, "float32"), (compiler::Numerics{standard, false}));
  EXPECT_EQ(numerics_with(standard, standard, "tf32"), (compiler::Numerics{standard, true}));
}

TEST_P(Precisions, EveryPrecisionTrainsFloat32WeightsAlike) {
  const auto trained = [](const std::string& precision) {
    const Problem problem({.device = GetParam(), .precision = precision});
    problem.trainer.fit(data::Loader({problem.x, problem.y}, {.batch_size = 11}), {.epochs = 5});
    return problem.weights();
  };
  const Tensor exact = trained("float32");
  EXPECT_TRUE(close(trained("tf32"), exact, 5e-3));
  for (const char* half : {"bfloat16", "float16"}) {
    const Tensor weights = trained(half);
    EXPECT_TRUE(close(weights, exact, 2e-2)) << half;
    EXPECT_FALSE(close(weights, exact, 0)) << half;
  }
  EXPECT_TRUE(raises<ValueError>([] { Problem({.precision = "half"}); }, {"\"half\"", "bfloat16"}));
}

TEST_P(Precisions, AnOverflowChangesOnlyTheLossScale) {
  const Problem problem({.device = GetParam(), .precision = "float16"}, 22, 3, 0);
  problem.trainer.step(problem.x, problem.y);
  const TensorDict before = problem.trainer.state_dict();
  EXPECT_TRUE(close(before.at("optimizer.step"), {1}));
  problem.trainer.step(problem.x * 1e6, problem.y);
  const TensorDict after = problem.trainer.state_dict();
  for (const auto& [name, value] : before) {
    EXPECT_TRUE(name.starts_with("trainer.") || close(after.at(name), value, 0)) << name;
  }
  EXPECT_TRUE(close(after.at("trainer.loss_scale"), before.at("trainer.loss_scale") / 2));
}

}  // namespace
}  // namespace weft::testing
