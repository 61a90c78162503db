// A loop is a Repeat of launches, or one persistent kernel.
#include <gmock/gmock.h>

#include "backends/cpu/passes/pipeline.hpp"
#include "backends/gpu/fixed_targets.hpp"
#include "compiler/random_program.hpp"
#include "support/devices.hpp"
#include "weft/grad.hpp"
#include "weft/loops.hpp"

namespace weft::testing {
namespace loops {

using Function = std::function<Tensors(const Tensors&)>;

// Inputs: two states, the slices and a weight. One carry is mixed across its row, and the other takes its
// place.
Function recurrence(bool reverse) {
  return [=](const Tensors& x) {
    const auto step = [&](const Tensors& carry, const Tensor& slice) {
      const Tensor next = tanh(flip(carry[0]) * x[3] + slice + mean(carry[1]));
      return std::pair(Tensors{next, carry[0]}, next * slice);
    };
    const auto [last, stacked] = scan(step, Tensors{x[0], x[1]}, x[2], {.reverse = reverse});
    return Tensors{last[0], last[1], stacked};
  };
}

Tensors nested(const Tensors& x) {
  const auto outer = [&](const Tensor& carry, const Tensor& slices) {
    const Tensors inner = recurrence(false)({carry, x[1], slices, x[3]});
    return std::pair(inner[0], sum(inner[2], {.axis = 0}));
  };
  const auto [last, stacked] = scan(outer, x[0], x[2]);
  return {last, stacked};
}

Tensors inputs_for(Shape steps, int64_t width) {
  steps.push_back(width);
  return {noise({width}, 1), noise({width}, 2), noise(steps, 3), noise({width}, 4)};
}

compiler::Program plan(const Function& function, Shape steps, int64_t width,
                       const compiler::Pipeline& pipeline) {
  steps.push_back(width);
  const detail::TensorState row{.type = {float32, {width}}};
  const std::vector<detail::TensorState> arguments{row, row, {.type = {float32, steps}}, row};
  return compiler::compile(detail::trace("loops", arguments, function).graph, pipeline);
}

int written_launches(const compiler::Program& program) {
  int count = 0;
  for_each_launch(program.body, [&](const compiler::Launch&, int64_t) { ++count; });
  return count;
}

TEST(LoopPlan, DoesNotGrowWithTheLength) {
  for (const compiler::Pipeline& pipeline :
       {cpu::pipeline({.vector_lanes = 16}), gpu::FixedTarget("hopper").pipeline()}) {
    const compiler::Program few = plan(nested, {6, 6}, 100'000, pipeline),
                            many = plan(nested, {600, 6000}, 100'000, pipeline);
    EXPECT_EQ(written_launches(many), written_launches(few));
    EXPECT_GE(many.launch_count(), 600 * 6000);
    EXPECT_EQ(std::ssize(unrolled(few.body)), few.launch_count());
  }
}

TEST(LoopPlan, ASmallBodyIsOnePersistentKernelOnAGpu) {
  for (const char* name : {"hopper", "apple"}) {
    const compiler::Program program = plan(recurrence(true), {1000}, 50, gpu::FixedTarget(name).pipeline());
    EXPECT_EQ(program.launch_count(), 2);
    EXPECT_THAT(to_string(program), ::testing::HasSubstr("persistent through 1000 steps"));
  }
}

WEFT_DEVICE_SUITE(Loops);

void expect_as_reference(const Function& function, const Tensors& inputs) {
  const Tensors expected = reference(function, inputs), compiled = compile(function)(inputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(close(compiled[i], expected[i], 1e-4)) << "result " << i;
}

// The wider body is too large to persist, and odd widths leave slices unaligned.
TEST_P(Loops, OfEveryParityAndDirectionGiveTheReferenceResults) {
  for (const int64_t width : {7, 40'001}) {
    for (const int64_t length : {1, 2, 3, 4, 7}) {
      SCOPED_TRACE(std::to_string(length) + " steps of " + std::to_string(width));
      expect_as_reference(recurrence(length % 3 == 1), inputs_for({length}, width));
    }
  }
}

TEST_P(Loops, WithinLoopsAndTheirGradientsGiveTheReferenceResults) {
  const Function gradients = grad([](const Tensors& x) { return sum(sin(nested(x)[1])); });
  expect_as_reference(gradients, inputs_for({5, 6}, 9));
  expect_as_reference(nested, inputs_for({4, 5}, 40'000));
}

}  // namespace loops
}  // namespace weft::testing
