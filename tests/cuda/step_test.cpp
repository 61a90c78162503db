// Compiled functions on the card, from the user's side.
#include <fmt/format.h>

#include "cuda/support.hpp"
#include "support/scratch_folder.hpp"
#include "weft/grad.hpp"
#include "weft/ops.hpp"

namespace weft::cuda::testing {
namespace {

using weft::testing::close;

WEFT_CUDA_SUITE(CompiledStep, OnCuda);

// Gradient descent on a network of two layers.
auto training_step() {
  const std::vector<Variable> weights{Variable(full({3, 16}, 0.1)), Variable(full({16, 1}, 0.2))};
  return compile([weights](const Tensor& x, const Tensor& y) {
    const auto loss = [&] { return mean(square(matmul(tanh(matmul(x, weights[0])), weights[1]) - y)); };
    const auto [value, gradients] = value_and_grad(loss, weights)();
    for (size_t i = 0; i < weights.size(); ++i) weights[i].assign(weights[i].value() - 0.01 * gradients[i]);
    return value;
  });
}

Tensor batch(int64_t columns, double start) {
  return reshape(linspace(start, 1, 20 * columns), {20, columns});
}

TEST_P(CompiledStep, AllocatesNothingCompilesNothingAndWaitsForNothing) {
  const auto step = training_step();
  const Tensor x = batch(3, -1), y = batch(1, 0);
  const Tensor first = step(x, y);
  Tensor last;
  for (int i = 0; i < 3; ++i) last = step(x, y);
  const auto slow_things = [] {
    const Counters& counts = counters();
    return std::vector<int64_t>{counts.allocations, counts.waits, counts.kernels_compiled, counts.cache_hits,
                                counts.graphs_built};
  };
  const std::vector<int64_t> before = slow_things();
  for (int i = 0; i < 20; ++i) last = step(x, y);
  EXPECT_EQ(slow_things(), before);
  EXPECT_LT(last.item<float>(), first.item<float>());
}

TEST_P(CompiledStep, GivesTheCpusLossesOnBatchesThatChange) {
  const auto losses_on = [](Device device) {
    set_default_device(device);
    const auto step = training_step();
    Tensors held, losses;
    for (int i = 0; i < 6; ++i) {
      held.push_back(batch(3, -0.3 * i));
      losses.push_back(step(held.back(), batch(1, 0.1 * i)));
    }
    std::vector<double> values;
    for (const Tensor& loss : losses) values.push_back(loss.item<double>());
    return values;
  };
  EXPECT_THAT(losses_on("cuda"), ::testing::Pointwise(::testing::DoubleNear(1e-5), losses_on("cpu")));
}

TEST_P(CompiledStep, ABadIndexIsRaisedAtTheNextWaitAndChangesNoVariable) {
  const Variable total(asarray({0.0, 0.0}));
  const Tensor table = asarray({1.0, 2.0, 3.0});
  const auto add_rows = compile([&](const Tensor& rows) { total.assign(total.value() + take(table, rows)); });
  add_rows(asarray({0, 2}));
  add_rows(asarray({1, 41}));
  EXPECT_TRUE(raises<IndexError>([] { synchronize(); }, {"41"}));
  EXPECT_TRUE(close(total.value(), {1, 3}));
  add_rows(asarray({1, 1}));
  EXPECT_TRUE(close(total.value(), {3, 5}));
}

TEST_P(CompiledStep, ShowsItsSource) {
  EXPECT_THAT(training_step().explain({.stage = "source"}, batch(3, 0), batch(1, 0)),
              HasSubstr("__global__"));
}

TEST_P(CompiledStep, ASecondProcessCompilesNothingAndLoadsNoToolkitLibrary) {
  // The new processes run this test from its start, and have to keep the folder that they inherit.
  std::optional<weft::testing::ScratchFolder> folder;
  if (!environment_switch("WEFT_TEST_CHILD", false)) folder.emplace();
  const ScopedVariable cache("WEFT_CACHE_DIR", folder ? folder->path() : environment("WEFT_CACHE_DIR"));
  const ScopedVariable child("WEFT_TEST_CHILD", "1");
  const auto train = [] {
    training_step()(batch(3, 0), batch(1, 0)).item<float>();
    const auto is_loaded = [](const std::string& stem) {
      return !(loaded_library_path(stem + ".so.12") + loaded_library_path(stem + ".so.13")).empty();
    };
    exit_saying(fmt::format("compiled: {}, cached: {}, NVRTC: {}, cuBLASLt: {}",
                            counters().kernels_compiled > 0, counters().cache_hits > 0, is_loaded("libnvrtc"),
                            is_loaded("libcublasLt")));
  };
  use_new_processes();
  EXPECT_EXIT(train(), ::testing::ExitedWithCode(0),
              "compiled: true, cached: false, NVRTC: true, cuBLASLt: false");
  EXPECT_EXIT(train(), ::testing::ExitedWithCode(0),
              "compiled: false, cached: true, NVRTC: false, cuBLASLt: false");
}

}  // namespace
}  // namespace weft::cuda::testing
