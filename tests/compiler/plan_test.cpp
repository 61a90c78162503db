// What the passes promise about a program's shape. No device is needed.
#include <gtest/gtest.h>

#include "backends/cpu/passes/pipeline.hpp"
#include "backends/gpu/passes/pipeline.hpp"
#include "compiler/program/arena.hpp"
#include "compiler/random_program.hpp"
#include "tensor/context.hpp"
#include "weft/grad.hpp"
#include "weft/nn/functional.hpp"

namespace weft::testing {
namespace {

using compiler::Program;
using Function = std::function<Tensors(const Tensors&)>;

compiler::Pipeline cpu() { return weft::cpu::pipeline({.vector_lanes = 16}); }
compiler::Pipeline gpu() { return weft::gpu::pipeline({.processors = 132, .shared_bytes = 227 << 10}); }

Program plan(const Function& function, const std::vector<Shape>& shapes, const compiler::Pipeline& pipeline,
             const std::vector<int>& updates = {}) {
  std::vector<detail::TensorState> arguments;
  for (const Shape& shape : shapes) arguments.push_back({.type = {float32, shape}});
  return compiler::compile(detail::trace("plan", arguments, function).graph, pipeline, {.updates = updates});
}

// One step of gradient descent on a network of these widths.
Program training_step(int64_t rows, const Shape& widths, const compiler::Pipeline& pipeline) {
  std::vector<Shape> shapes{{rows, widths[0]}};
  std::vector<int> updates;
  for (size_t layer = 1; layer < widths.size(); ++layer) {
    shapes.push_back({widths[layer - 1], widths[layer]});
    updates.push_back(static_cast<int>(layer));
  }
  const auto step = [](const Tensors& inputs) {
    Tensors weights(inputs.begin() + 1, inputs.end());
    const Tensors gradients = grad([&](const Tensors& layers) {
      Tensor x = inputs[0];
      for (const Tensor& weight : layers) x = tanh(matmul(x, weight));
      return mean(square(x));
    })(weights);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] -= 0.1 * gradients[i];
    return weights;
  };
  return plan(step, shapes, pipeline, updates);
}

TEST(Plan, ViewsBiasAndActivationJoinTheProduct) {
  const auto layer = [](const Tensors& x) {
    return Tensors{tanh(matmul(x[0], matrix_transpose(x[1](slice(1, 65)))) + x[2])};
  };
  for (const compiler::Pipeline& pipeline : {cpu(), gpu()}) {
    const Program program = plan(layer, {{300, 200}, {70, 200}, {64}}, pipeline);
    EXPECT_EQ(program.launch_count(), 1) << to_string(program);
    EXPECT_EQ(program.arena_bytes, 0);
  }
}

TEST(Plan, ABroadcastTableIsNeverStored) {
  const auto forward = [](const Tensors& x) {
    return Tensors{sum(abs(x[0](all, newaxis) - x[1]), {.axis = 2})};
  };
  EXPECT_EQ(plan(forward, {{500, 64}, {400, 64}}, cpu()).arena_bytes, 0);
}

TEST(Plan, EqualWorkIsDoneOnceAndDeadWorkNever) {
  const auto function = [](const Tensors& x) {
    const Tensor unused = matmul(x[0], x[0] + 1);
    return Tensors{matmul(x[0], x[0]) * matmul(x[0], x[0])};
  };
  EXPECT_EQ(plan(function, {{64, 64}}, cpu()).launch_count(), 1);
}

TEST(Plan, ASmallNetworkTrainsInTwoLaunches) {
  for (const Shape& widths : {Shape{5, 96, 77, 3}, Shape{30, 50, 50, 50, 50, 50, 9}}) {
    const Program program = training_step(90, widths, gpu());
    EXPECT_EQ(program.launch_count(), 2) << to_string(program);
    EXPECT_EQ(program.reason, "not persistent: one block would take longer than these launches");
  }
}

TEST(Plan, AChainOverColumnsSharesALaunchToo) {
  const auto chain = [](const Tensors& inputs) {
    Tensor x = inputs[0];
    for (int layer = 0; layer < 10; ++layer) x = tanh(matmul(inputs[1], x));
    return Tensors{x};
  };
  EXPECT_EQ(plan(chain, {{40, 90}, {40, 40}}, gpu()).launch_count(), 2);
}

TEST(Plan, ATinyNetworkIsPersistent) {
  const Program program = training_step(24, {3, 7, 2}, gpu());
  ASSERT_EQ(program.fusions.size(), 1);
  EXPECT_TRUE(program.fusions[0].is_persistent());
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST(Plan, TenTimesTheLayersTakeAtMostTwelveTimesTheLaunchesAndMemory) {
  for (const compiler::Pipeline& pipeline : {cpu(), gpu()}) {
    const Program shallow = training_step(64, Shape(11, 256), pipeline);
    const Program deep = training_step(64, Shape(101, 256), pipeline);
    EXPECT_LE(deep.launch_count(), 12 * shallow.launch_count());
    EXPECT_LE(deep.arena_bytes, 12 * shallow.arena_bytes);
  }
}

TEST(Plan, AChainReusesItsMemory) {
  const auto chain = [](const Tensors& inputs) {
    Tensor x = inputs[0];
    for (int layer = 0; layer < 20; ++layer) x = matmul(x, inputs[1]);
    return Tensors{x};
  };
  EXPECT_EQ(plan(chain, {{64, 512}, {512, 512}}, cpu()).arena_bytes, 2 * 64 * 512 * 4);
  // With a small weight, each thread keeps its own rows.
  EXPECT_EQ(plan(chain, {{64, 64}, {64, 64}}, cpu()).arena_bytes, 0);
}

TEST(Plan, ASoftmaxIsOneLaunchAlongAnyAxis) {
  for (const Shape& shape : std::vector<Shape>{{7, 5, 1}, {1, 3000, 900}, {500, 40'001, 1}, {30, 21, 5000}}) {
    const auto chain = [](const Tensors& x) { return Tensors{exp(nn::functional::softmax(x[0] * 3, {1}))}; };
    const Program program = plan(chain, {shape}, gpu());
    EXPECT_EQ(program.launch_count(), 1) << to_string(program);
    EXPECT_EQ(program.arena_bytes, 0);
  }
}

TEST(Plan, TheGradientOfALossTakesThePlaceOfItsLogits) {
  constexpr int64_t rows = 2048, classes = 30'000;
  const auto step = [](const Tensors& x) {
    const Tensor labels = astype(x[2], int64);
    const auto [loss, gradient] = value_and_grad(
        [&](const Tensor& h) { return nn::functional::cross_entropy(matmul(h, x[1]), labels); })(x[0]);
    return Tensors{loss, gradient};
  };
  const Program program = plan(step, {{rows, 64}, {64, classes}, {rows}}, gpu());
  EXPECT_LT(program.arena_bytes, 5 * rows * classes) << to_string(program);
}

TEST(Plan, TheGradientsOfALayerNormTakeOnePassOverItsRows) {
  const auto gradients = grad([](const Tensors& x) {
    return sum(sin(nn::functional::layer_norm(x[0] + x[1], {640}, {x[2], x[3]})));
  });
  const Program program = plan(gradients, {{20, 300, 640}, {640}, {640}, {640}}, gpu());
  ASSERT_EQ(program.launch_count(), 2) << to_string(program);
  EXPECT_EQ(program.fusions[0].tasks.size(), 1) << to_string(program);
  for (const compiler::Operand& operand : program.fusions[1].operands) EXPECT_LT(operand.size, 300 * 640);
}

TEST(Plan, AFewHugeRowsAreSharedAmongMoreBlocks) {
  const auto chain = [](const Tensors& x) {
    const Tensor y = tanh(x[0]);
    return Tensors{y, y + flip(y, {.axis = 1})};
  };
  for (const compiler::Fusion& fusion : plan(chain, {{128, 1 << 18}}, gpu()).fusions)
    EXPECT_EQ(fusion.tasks[0].as<compiler::Task::RowChain>(), nullptr);
}

void check_random_arrays(compiler::Arena& arena, int64_t block, int64_t unit) {
  std::mt19937 random(3);
  std::map<int64_t, int64_t> live;
  std::vector<int64_t> by_age;
  for (int round = 0; round < 2000; ++round) {
    if (live.size() > random() % 20) {
      const auto chosen = by_age.begin() + static_cast<int64_t>(random() % live.size());
      arena.free(*chosen, live.at(*chosen));
      live.erase(*chosen);
      by_age.erase(chosen);
      continue;
    }
    const auto bytes = static_cast<int64_t>(1 + random() % 1000) * unit;
    ASSERT_TRUE(live.emplace(by_age.emplace_back(arena.allocate(bytes)), bytes).second);
    int64_t end = 0;
    for (const auto& [offset, length] : live) {
      ASSERT_GE(offset, end);
      ASSERT_TRUE(length > block ? offset % block == 0 : offset % block + length <= block);
      end = offset + length;
    }
    ASSERT_LE(end, arena.size());
  }
  EXPECT_LT(arena.size(), unit * 30 * 1024);
}

TEST(Arena, LiveArraysNeverOverlap) {
  compiler::Arena arena(64);
  check_random_arrays(arena, INT64_MAX, 1);
}
TEST(Arena, NoArrayCrossesIntoAnotherBlockIfItCanHelpIt) {
  compiler::Arena arena(64, 768);
  check_random_arrays(arena, 768, 1);
}

TEST(Arena, IsSmallerWithHindsightAndStillKeepsLiveArraysApart) {
  for (const int64_t block : {INT64_MAX, int64_t{3} << 24}) {
    compiler::Arena arena(64, block);
    check_random_arrays(arena, block, 1 << 16);
    std::optional<compiler::Arena> repacked = arena.repacked();
    ASSERT_TRUE(repacked.has_value());
    EXPECT_LT(repacked.value_or(arena).size(), arena.size());
    compiler::Arena again = repacked.value_or(arena);
    check_random_arrays(again, block, 1 << 16);
  }
}

TEST(Arena, KeepsItsAlignmentInGapsToo) {
  compiler::Arena arena(128);
  EXPECT_EQ(arena.allocate(300), 0);
  EXPECT_EQ(arena.allocate(4), 384);
  arena.free(0, 300);
  EXPECT_EQ(arena.allocate(4), 0);
  EXPECT_EQ(arena.allocate(130), 128);
}

}  // namespace
}  // namespace weft::testing
