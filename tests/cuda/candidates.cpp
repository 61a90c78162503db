#include "cuda/candidates.hpp"

#include <set>

#include "backends/cuda/cudnn/session.hpp"
#include "backends/registry.hpp"
#include "tensor/runner.hpp"
#include "weft/derivatives.hpp"
#include "weft/ops.hpp"
#include "weft/random.hpp"

namespace weft::cuda::testing {
namespace {

// A few roundings of the type, or of TF32. That of float32 is too tight for TF32 to pass.
double tolerance_for(DType dtype, const compiler::Numerics& numerics) {
  switch (dtype) {
    case float64: return 1e-12;
    case float32: return numerics.tf32 ? 2e-3 : 3e-5;
    case float16: return 3e-3;
    default: return 2e-2;
  }
}

}  // namespace

void WithCudnn::SetUp() {
  OnCuda::SetUp();
  if (!IsSkipped() && find_cudnn(card_at(0)).path.empty()) GTEST_SKIP() << "no cuDNN";
}

void WithRealCudnn::SetUp() {
  WithCudnn::SetUp();
  if (!IsSkipped() && card_at(0).name.find("emulator") != std::string::npos)
    GTEST_SKIP() << "needs a real card";
}

Tensors run_with(const compiler::Numerics& numerics, const TensorFunction& function,
                 const Tensors& arguments) {
  std::vector<detail::TensorState> states;
  std::vector<std::byte*> slots;
  for (const Tensor& argument : arguments) {
    states.push_back(argument.state());
    slots.push_back(argument.state().buffer->data());
  }
  const detail::Traced traced = detail::trace("test", states, function);
  detail::Runner runner(traced.graph, "cuda", {.numerics = numerics});
  Tensors results;
  for (const detail::TensorState& like : traced.results) {
    const auto buffer = std::make_shared<Buffer>(runner.pool(), like.type.bytes());
    // The block may hold the last candidate's answer.
    const std::vector<std::byte> nans(buffer->bytes(), std::byte{0xff});
    backend_for(runner.device()).upload(buffer->data(), nans.data(), buffer->bytes());
    slots.push_back(buffer->data());
    results.push_back(detail::wrap_buffer(buffer, like.type, {runner.device(), true}));
  }
  slots.push_back(nullptr);
  runner.run(slots);
  return results;
}

Tensors run_exactly(const TensorFunction& function, const Tensors& arguments) {
  Tensors wide;
  for (const Tensor& argument : arguments)
    wide.push_back(is_floating(argument.dtype()) ? astype(argument.to("cpu"), float64) : argument.to("cpu"));
  return function(wide);
}

TensorFunction with_gradients(const TensorFunction& function) {
  return [function](const Tensors& all) {
    const detail::Linearised linearised = detail::vjp(function, Tensors(all.begin(), all.end() - 1));
    Tensors results = linearised.pull_back({all.back()});
    results.push_back(linearised.outputs[0]);
    return results;
  };
}

Tensor noise(const Shape& shape, DType dtype) {
  return astype(random::normal(shape, {.device = "cpu"}), dtype).to("cuda");
}

::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) return ::testing::AssertionFailure() << "the shapes differ";
  const double error = max(abs(astype(actual.to("cpu"), float64) - expected)).item<double>();
  const double largest = max(abs(expected)).item<double>();
  if (error <= tolerance * largest) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "an error of " << error << " among values up to " << largest;
}

std::vector<std::string> check_every_candidate(const compiler::Numerics& numerics,
                                               const TensorFunction& function, const Tensors& arguments) {
  const Tensors expected = run_exactly(function, arguments);
  std::set<std::string> ran;
  std::vector<std::string> waiting{""};
  for (size_t next = 0; next < waiting.size(); ++next) {
    if (ran.contains(waiting[next])) continue;
    const runtime::ForcedCandidate forced(waiting[next]);
    const runtime::ChoiceLog log;
    const Tensors results = run_with(numerics, function, arguments);
    std::string choices;
    for (const runtime::Choice& choice : log.choices()) {
      choices += to_string(choice);
      if (next == 0) waiting.insert(waiting.end(), choice.candidates.begin(), choice.candidates.end());
      if (choice.basis == runtime::Choice::Basis::forced) ran.insert(choice.name);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(agrees(results[i], expected[i], tolerance_for(arguments[0].dtype(), numerics)))
          << "result " << i << " with\n"
          << choices;
    }
  }
  return {ran.begin(), ran.end()};
}

}  // namespace weft::cuda::testing
