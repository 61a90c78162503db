// One compiled function, called with many sizes.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "compiler/random_program.hpp"
#include "core/counters.hpp"
#include "runtime/autotune.hpp"
#include "support/devices.hpp"
#include "weft/control.hpp"
#include "weft/grad.hpp"

namespace weft::testing {
namespace sizes {

using Function = std::function<Tensors(const Tensors&)>;

WEFT_DEVICE_SUITE(ChangingSizes);

Tensors inputs_for(int64_t rows, int64_t width, uint32_t seed) {
  return {noise({rows, width}, seed), noise({rows, width}, seed + 1), noise({width}, seed + 2),
          noise({rows, 3, width % 13}, seed + 3), noise({}, seed + 4)};
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return detail::to_host(a).bytes == detail::to_host(b).bytes;
}

// A random program branches on its sizes. A resumed run compiles for a size that the unbroken one met as one
// of many.
TEST_P(ChangingSizes, GiveTheReferenceResultsWithTheBitsOfAFreshFunction) {
  constexpr std::array edges{0,  1,  2,  3,  7,  8,   9,   15,  16,  17,  31,
                             32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257};
  const char* effort = std::getenv("WEFT_TEST_EFFORT");
  const uint32_t seeds = (device() == Device() ? 12 : 3) * (effort != nullptr ? std::stoi(effort) : 1);
  for (uint32_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    const Function forward = [=](const Tensors& x) { return RandomProgram(seed, float32).run(x, 8); };
    const Function backward = grad([&](const Tensors& x) {
      Tensor total = zeros({});
      for (const Tensor& result : forward(x))
        total += sum(sin(result)) / std::sqrt(static_cast<double>(result.size()) + 1);
      return total;
    });
    const Function& function = seed % 2 == 0 ? forward : backward;
    const auto compiled = compile(function);
    std::mt19937 random(seed);
    for (int call = 0; call < 6; ++call) {
      const int64_t rows = edges[random() % edges.size()], width = edges[random() % edges.size()];
      SCOPED_TRACE(fmt::format("seed {}, {} by {}", seed, rows, width));
      const Tensors inputs = inputs_for(rows, width, random());
      const Tensors actual = compiled(inputs), expected = reference(function, inputs),
                    fresh = compile(function)(inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(close(actual[i], expected[i], 1e-3)) << "result " << i;
        EXPECT_TRUE(same_bits(actual[i], fresh[i])) << "result " << i;
      }
    }
  }
}

TEST_P(ChangingSizes, ShareTheirKernelsUntilOneKeepsComingBack) {
  if (device() == Device()) GTEST_SKIP() << "the CPU compiles no kernels";
  const auto compiled =
      compile([](const Tensor& x) { return tanh(x - mean(x, {.axis = 1, .keepdims = true})) * 0.3; });
  const auto kernels = [] { return counters().kernels_compiled + counters().cache_hits; };
  const auto rows = [](int64_t count) { return noise({count, 24}, 1); };
  for (int64_t count = 300; count < 310; ++count) compiled(rows(count));
  const int64_t before = kernels();
  for (int64_t count = 310; count < 360; ++count) compiled(rows(count));
  EXPECT_LE(kernels() - before, 4);

  const Tensor x = rows(333), first = compiled(x);
  EXPECT_THAT(compiled.explain({.stage = "source"}, x), ::testing::HasSubstr("Index(a"));
  for (int run = 0; run < 300; ++run) compiled(x);
  EXPECT_THAT(compiled.explain({.stage = "source"}, x), ::testing::Not(::testing::HasSubstr("Index(a")));
  EXPECT_TRUE(same_bits(compiled(x), first));
}

TEST(SharedChoices, AreTimedOnceForAClassAndThenKeptForEachSize) {
  // Rankings outlast the process, so it takes a title that is new, and that has no digits to be rounded.
  std::string own(16, 'a');
  std::random_device random;
  for (char& letter : own) letter = static_cast<char>('a' + random() % 26);
  int timings = 0;
  const auto choose = [&](int64_t size, const std::string& fastest) {
    std::string prepared;
    return runtime::autotune({.title = fmt::format("{} of {}", own, size),
                              .candidates = [] { return std::vector<std::string>{"first", "second"}; },
                              .prepare =
                                  [&](const std::string& each) {
                                    prepared = each;
                                    return std::optional<int64_t>(0);
                                  },
                              .time =
                                  [&] {
                                    ++timings;
                                    return prepared == fastest ? 1.0 : 2.0;
                                  }})
        .value()
        .name;
  };
  {
    const runtime::SharedChoices shared;
    for (int64_t size = 128; size < 512; size += 3) EXPECT_EQ(choose(size, "second"), "second");
  }
  EXPECT_EQ(timings, 2 * 4);  // two octaves, with sizes that are multiples of 8 or not
  EXPECT_EQ(choose(131, "first"), "second");
  EXPECT_EQ(choose(132, "first"), "first");
}

WEFT_DEVICE_SUITE(DynamicLoops);

// Inputs: a state and a weight. It shrinks the state until that is small, by one of two rules.
Tensors settle(const Tensors& x) {
  const auto step = [&](const Tensor& state) {
    return cond(
        sum(state) > 0, [&](const Tensor& s) { return sin(flip(s)) * x[1] * 0.5; },
        [&](const Tensor& s) { return s * s * 0.6 + mean(s * x[1]) * 0.1; }, state);
  };
  const auto plain = [&](const Tensor& state) { return tanh(flip(state) * x[1]) * 0.7; };
  const auto is_large = [](const Tensor& state) { return max(abs(state)) > 0.05; };
  return {while_loop(is_large, step, x[0], {.max_steps = 40}),
          while_loop(is_large, plain, x[0], {.max_steps = 100'000 / x[0].size() + 30})};
}

// The wider bodies are too large to persist, and odd widths leave the steps' history unaligned.
TEST_P(DynamicLoops, AndTheirGradientsGiveTheReferenceResults) {
  const Function gradients = grad([](const Tensors& x) {
    const Tensors ends = settle(x);
    return sum(sin(ends[0] * 20)) + sum(ends[1] * 20);
  });
  for (const int64_t width : {5, 30'001}) {
    for (const Function& function : {Function(settle), gradients}) {
      const auto compiled = compile(function);
      for (const double size : {1.0, 0.01}) {
        const Tensors inputs{noise({width}, 1) * size, noise({width}, 2)};
        const Tensors expected = reference(function, inputs), actual = compiled(inputs);
        for (size_t i = 0; i < expected.size(); ++i)
          EXPECT_TRUE(close(actual[i], expected[i], 1e-3)) << width << " wide, result " << i;
      }
    }
  }
}

TEST_P(DynamicLoops, GoOnPastOneLaunchAndReportALimitThatTheyPass) {
  const auto count_to = [](int64_t end, std::optional<int64_t> most) {
    return while_loop([&](const Tensor& n) { return n < end; }, [](const Tensor& n) { return n + 1; },
                      zeros({}, {.dtype = int64}), {.max_steps = most});
  };
  const int64_t many = GetParam() == "vulkan" ? 9000 : 17'000;
  EXPECT_EQ(count_to(many, {}).item<int64_t>(), many);
  EXPECT_TRUE(gives([&] { return count_to(6, 6); }, {6}));
  EXPECT_TRUE(raises<ValueError>([&] { compile([&] { return count_to(7, 6); })().item<int64_t>(); },
                                 {"after 6 steps"}));
}

}  // namespace sizes
}  // namespace weft::testing
