// The kernels for max pooling against their definitions in the reference evaluator.
#include <gmock/gmock.h>

#include <limits>

#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/pool_kernels.hpp"
#include "cpu/support.hpp"
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::cpu::testing {
namespace {

WEFT_TARGET_SUITE(MaxPools);

TEST_P(MaxPools, OfRandomWindowsMatchTheirDefinitionsWithTiesAndNaN) {
  std::string plans;
  for (int seed = 0; seed < 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Example draw(seed);
    set_thread_count(draw.pick({1, 3}));
    const bool tiles = seed % 3 == 0;
    const int64_t taps = tiles ? 2 : 2 + draw.below(3);
    const nn::functional::MaxPoolOptions options{tiles ? 2 : 1 + draw.below(3), tiles ? 0 : draw.below(2),
                                                 tiles ? 1 : 1 + draw.below(2), seed % 2 == 1};
    const Shape shape{draw.pick({2, 5}), 3, tiles ? 10 : 9 + draw.below(4),
                      tiles ? 2 * (10 + seed) : 21 + draw.below(30)};
    const Tensor noise = random::normal(shape);
    const Tensor ties = where(noise < -0.3, -std::numeric_limits<float>::infinity(), round(noise));
    const Tensors inputs{where(noise > 2.5, std::nanf(""), ties)};
    const std::function<Tensors(const Tensors&)> both = [&](const Tensors& t) {
      const auto pooled = [&](const Tensor& x) { return nn::functional::max_pool2d(x * 2, taps, options); };
      const Tensor output = pooled(t[0]);
      const Tensor weights = reshape(arange(output.size(), {.dtype = float32}), output.shape());
      return Tensors{output, grad([&](const Tensor& x) { return sum(pooled(x) * weights); })(t[0])};
    };
    const auto compiled = compile(both);
    const Tensors results = compiled(inputs), expected = weft::testing::reference(both, inputs);
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(weft::testing::close(results[i], expected[i], 0)) << i;
    plans += compiled.explain({.stage = "source"}, inputs);
  }
  EXPECT_EQ(plans.find("pool_gradient") != std::string::npos, pool_kernel() != nullptr);
}

}  // namespace
}  // namespace weft::cpu::testing
