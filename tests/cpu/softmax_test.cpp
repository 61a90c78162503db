// The softmax kernels against their definitions in the reference evaluator.
#include <gmock/gmock.h>

#include <limits>

#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/softmax_kernels.hpp"
#include "cpu/support.hpp"
#include "nn/softmax.hpp"
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::cpu::testing {
namespace {

WEFT_TARGET_SUITE(Softmaxes);

// Some rows have a NaN or infinities, and one is all -inf.
Tensor hard_logits(Example& draw, const Shape& shape) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> values = (8 * random::normal(shape)).to_vector<float>();
  for (int64_t i = 0; i < shape[1]; ++i) values[i * shape[2]] = -infinity;
  for (const float special : {infinity, infinity, -infinity, -infinity, std::nanf(""), 1e30F})
    values[std::ssize(values) / 2 + draw.below(std::ssize(values) / 2)] = special;
  return reshape(asarray(values), shape);
}

TEST_P(Softmaxes, MatchTheirDefinitionsOnAnyNumberOfThreads) {
  Example draw;
  std::vector<Shape> shapes{{150, 8, 1}, {45, 37, 1}, {5, 2100, 1}, {3, 40, 9}, {1, 300, 21}, {1, 2, 2100}};
  // Each number of whole vectors that is unrolled, with and without a rest.
  for (const int64_t width : {11, 16, 21, 24, 32, 37, 48, 50, 64, 79, 80}) shapes.push_back({150, width, 1});
  for (const Shape& shape : shapes) {
    SCOPED_TRACE(shape_text(shape));
    const std::function<Tensors(const Tensors&)> all = [&](const Tensors& t) {
      const std::vector<std::function<Tensor(const Tensor&)>> forms{
          [](const Tensor& x) { return nn::functional::softmax(x * 0.5, {.axis = 1}) + 1; },
          [](const Tensor& x) { return nn::functional::log_softmax(x, {.axis = 1}); },
          [](const Tensor& x) { return logsumexp(x, {.axis = 1, .keepdims = true}); },
          [&](const Tensor& x) {
            return reshape(detail::masked_softmax(reshape(x, {-1, shape[1]})), shape);
          }};
      Tensors results;
      for (const auto& form : forms) {
        results.push_back(form(t[0]));
        results.push_back(grad([&](const Tensor& x) { return sum(form(x) * t[1]); })(t[0]));
      }
      return results;
    };
    const Tensors inputs{hard_logits(draw, shape), random::normal(shape)};
    const Tensors expected = weft::testing::reference(all, inputs);
    set_thread_count(1);
    const auto compiled = compile(all);
    const Tensors alone = compiled(inputs);
    set_thread_count(5);
    const Tensors shared = compile(all)(inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(weft::testing::close(alone[i], expected[i], 3e-5)) << "result " << i;
      EXPECT_TRUE(weft::testing::close(shared[i], alone[i], 0)) << "result " << i;
    }
    if (softmax_kernel() == nullptr) continue;
    for (const char* name : {" softmax_gradient", "log_softmax_gradient", "logsumexp_gradient"})
      EXPECT_THAT(compiled.explain({.stage = "source"}, inputs), ::testing::HasSubstr(name));
  }
}

TEST(Softmax, SharesItsBlocksOfRowsWithItsNeighbours) {
  set_thread_count(1);
  const auto scaled =
      compile([](const Tensor& x) { return sum(square(nn::functional::softmax(x * 3)), {.axis = 1}); });
  const Tensor x = zeros({4000, 100});
  EXPECT_TRUE(weft::testing::close(scaled(x), std::vector(4000, 0.01)));
  EXPECT_THAT(scaled.explain(x), ::testing::HasSubstr("1 launches of 1 kernels, with an arena of 0 bytes"));
}

}  // namespace
}  // namespace weft::cpu::testing
