// Recurrent layers that cuDNN bids for.
#include "nn/recurrence.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cuda/candidates.hpp"
#include "weft/weft.hpp"

namespace weft::cuda::testing {
namespace {

using detail::Cell;

// By default its weights are too many for any cluster of blocks.
struct WideLayer {
  Cell cell = Cell::lstm;
  bool reverse = false, has_biases = true;
  DType dtype = float32;
  int64_t steps = 5, batch = 3, features = 24, units = detail::gate_count(cell) == 1 ? 1536 : 896;

  // The input, the two matrices, the two biases and the state.
  Tensors operands() const {
    const int64_t gates = detail::gate_count(cell) * units;
    const auto matrix = [&](int64_t columns) { return noise({gates, columns}, dtype) / std::sqrt(columns); };
    Tensors all{noise({steps, batch, features}, dtype),
                matrix(features),
                matrix(units),
                noise({gates}, dtype),
                noise({gates}, dtype),
                noise({batch, units}, dtype)};
    if (cell == Cell::lstm) all.push_back(noise({batch, units}, dtype));
    return all;
  }

  Tensors operator()(const Tensors& all) const {
    const detail::CellWeights weights{all[1], all[2], has_biases ? all[3] : Tensor(),
                                      has_biases ? all[4] : Tensor()};
    auto [output, results] = detail::recur(cell, weights, all[0], {all.begin() + 5, all.end()}, {}, reverse);
    results.insert(results.begin(), output);
    return results;
  }
};

bool offers_cudnn(const runtime::ChoiceLog& log) {
  return std::ranges::any_of(log.choices(), [](const runtime::Choice& choice) {
    return choice.title.find("cuDNN") != std::string::npos;
  });
}

void expect_cudnn_right(const WideLayer& layer, const compiler::Numerics& numerics = {}) {
  EXPECT_THAT(
      check_every_candidate(numerics, layer, layer.operands()),
      ::testing::IsSupersetOf({"generated", layer.reverse ? "cudnn between flips" : "cudnn standard"}));
}

void expect_right_both_ways(Cell cell) {
  expect_cudnn_right({.cell = cell});
  expect_cudnn_right({.cell = cell, .reverse = true});
}

WEFT_CUDA_SUITE(CudnnRecurrence, WithRealCudnn);

TEST_P(CudnnRecurrence, AnLSTMIsRight) { expect_right_both_ways(Cell::lstm); }
TEST_P(CudnnRecurrence, AGRUIsRight) { expect_right_both_ways(Cell::gru); }
TEST_P(CudnnRecurrence, ATanhLayerIsRight) { expect_right_both_ways(Cell::tanh); }
TEST_P(CudnnRecurrence, AReluLayerIsRight) { expect_right_both_ways(Cell::relu); }

TEST_P(CudnnRecurrence, OddSizesWithoutBiasesAreRight) {
  expect_cudnn_right(
      {.cell = Cell::gru, .has_biases = false, .steps = 7, .batch = 1, .features = 5, .units = 901});
}

TEST_P(CudnnRecurrence, TensorCoresRoundOnlyWhereAllowed) {
  for (const bool tf32 : {false, true}) expect_cudnn_right({.batch = 32, .features = 64}, {.tf32 = tf32});
}

TEST_P(CudnnRecurrence, OtherTypesAreRight) {
  for (const DType dtype : {float16, bfloat16, float64}) expect_cudnn_right({.dtype = dtype, .units = 1280});
}

TEST_P(CudnnRecurrence, GatesSaturateAndNanStaysInItsSequence) {
  for (const Cell cell : {Cell::lstm, Cell::gru, Cell::tanh, Cell::relu}) {
    const WideLayer layer{.cell = cell};
    Tensors operands = layer.operands();
    operands[0] = operands[0] * asarray(std::vector<float>{1, 200, NAN}, {3, 1}).to("cuda");
    const Tensor expected = run_exactly(layer, operands)[0];
    for (const char* name : {"cudnn standard", "cudnn persistent"}) {
      SCOPED_TRACE(fmt::format("cell {}, {}", static_cast<int>(cell), name));
      const runtime::ForcedCandidate forced(name);
      const Tensor output = run_with({}, layer, operands)[0].to("cpu");
      EXPECT_TRUE(agrees(output(all, slice(0, 2)), expected(all, slice(0, 2)), 5e-4));
      EXPECT_EQ(sum(astype(isnan(output(all, 2)), int64)).item<int64_t>(), layer.steps * layer.units);
    }
  }
}

TEST_P(CudnnRecurrence, AModuleFollowsItsWeightsEagerAndCompiled) {
  const nn::GRU module(8, 896, {.num_layers = 2, .bidirectional = true});
  const auto eager = [&](const Tensor& x) { return std::get<0>(module(x)); };
  const auto compiled = compile(eager);
  const runtime::ForcedCandidate forced("cudnn");
  const runtime::ChoiceLog log;
  for (int round = 0; round < 2; ++round) {
    const Tensor x = noise({2, 6, 8}, float32);
    // With lengths, cuDNN does not bid.
    const Tensor whole = asarray(std::vector<int64_t>{6, 6}, {2});
    const Tensor expected = astype(std::get<0>(module(x, {.lengths = whole})).to("cpu"), float64);
    EXPECT_TRUE(agrees(eager(x), expected, 3e-5));
    EXPECT_TRUE(agrees(compiled(x), expected, 3e-5));
    for (const auto& parameter : module.parameters()) parameter.assign(parameter.value() * -1.5);
  }
  EXPECT_TRUE(offers_cudnn(log));
}

TEST_P(CudnnRecurrence, TrainingAndThePedanticModeKeepOurKernels) {
  const WideLayer layer;
  const runtime::ChoiceLog log;
  Tensors operands = layer.operands();
  run_with({.mode = MathMode::pedantic}, layer, operands);
  operands.push_back(noise({layer.steps, layer.batch, layer.units}, float32));
  run_with({}, with_gradients([&](const Tensors& all) { return Tensors{layer(all)[0]}; }), operands);
  EXPECT_FALSE(offers_cudnn(log));
}

WEFT_CUDA_SUITE(HeldLayers, OnCuda);

TEST_P(HeldLayers, LoadNoLibrary) {
  const auto run = [] {
    const WideLayer layer{.steps = 64, .batch = 16, .features = 4, .units = 64};
    run_with({}, layer, layer.operands());
    exit_saying(fmt::format("loaded: [{}]", loaded_library_path("libcudnn.so.9")));
  };
  use_new_processes();
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), R"(loaded: \[\])");
}

}  // namespace
}  // namespace weft::cuda::testing
