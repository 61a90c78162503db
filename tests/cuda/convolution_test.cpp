// Convolutions that are large enough for cuDNN, with each of its engines.
#include <fmt/format.h>

#include <limits>
#include <set>

#include "cuda/candidates.hpp"
#include "ir/depthwise.hpp"
#include "ops/convolve.hpp"
#include "tensor/call.hpp"
#include "weft/nn/convolution.hpp"
#include "weft/nn/functional.hpp"
#include "weft/ops.hpp"

namespace weft::cuda::testing {
namespace {

using detail::Convolution;
using detail::Window;
using ::testing::Contains;
using ::testing::Not;
using ::testing::StartsWith;

Window window(int64_t size, int64_t taps, int64_t before, int64_t after, int64_t stride = 1,
              int64_t dilation = 1) {
  Window made{size, taps, stride, dilation, before};
  made.count = (size + before + after - made.span()) / stride + 1;
  return made;
}

Convolution three_by_three() { return {8, 1, 64, 64, {window(22, 3, 1, 1), window(21, 3, 1, 1)}}; }

// The image, the weight and the result.
Tensors operands_of(const Convolution& c, DType dtype) {
  Shape x{c.batch, c.groups * c.inputs}, w{c.groups * c.outputs, c.inputs}, y{c.batch, c.groups * c.outputs};
  for (const Window& each : c.windows) {
    x.push_back(each.size);
    w.push_back(each.taps);
    y.push_back(each.count);
  }
  return {noise(x, dtype), noise(w, dtype), noise(y, dtype)};
}

std::vector<TensorFunction> directions_of(const Convolution& c) {
  return {[c](const Tensors& t) { return Tensors{detail::convolve(c, t[0], t[1])}; },
          [c](const Tensors& t) { return Tensors{detail::input_gradient(c, t[2], t[1])}; },
          [c](const Tensors& t) { return Tensors{detail::weight_gradient(c, t[0], t[2])}; }};
}

void check_convolution(const Convolution& c, DType dtype, const compiler::Numerics& numerics = {},
                       const std::string& expected = "cudnn") {
  const Tensors operands = operands_of(c, dtype);
  int direction = 0;
  for (const TensorFunction& function : directions_of(c)) {
    EXPECT_THAT(check_every_candidate(numerics, function, operands), Contains(StartsWith(expected)))
        << to_string(dtype) << ", direction " << direction;
    ++direction;
  }
}

WEFT_CUDA_SUITE(LibraryConvolutions, WithRealCudnn);
WEFT_CUDA_SUITE(ConvolutionPlans, WithCudnn);

TEST_P(LibraryConvolutions, Float32KeepsItsAccuracy) { check_convolution(three_by_three(), float32); }

TEST_P(LibraryConvolutions, OtherTypes) {
  for (const DType dtype : {float16, bfloat16, float64}) check_convolution(three_by_three(), dtype);
}

TEST_P(LibraryConvolutions, OtherModes) {
  check_convolution(three_by_three(), float32, {.tf32 = true});
  check_convolution(three_by_three(), float32, {MathMode::fast, true});
  check_convolution(three_by_three(), float32, {MathMode::pedantic});
}

TEST_P(LibraryConvolutions, StridesThatLeaveElementsOver) {
  check_convolution({12, 1, 3, 64, {window(112, 7, 3, 3, 2), window(81, 7, 3, 3, 2)}}, bfloat16);
  check_convolution({16, 1, 128, 136, {window(32, 1, 0, 0, 2), window(31, 1, 0, 0, 2)}}, float16);
}

TEST_P(LibraryConvolutions, GroupsAndDilation) {
  const Convolution grouped{8, 4, 32, 40, {window(20, 3, 2, 2, 1, 2), window(21, 3, 0, 0)}};
  for (const DType dtype : {float32, bfloat16}) check_convolution(grouped, dtype);
}

TEST_P(LibraryConvolutions, Depthwise) {
  check_convolution({8, 64, 1, 1, {window(56, 7, 3, 3), window(56, 7, 3, 3)}}, float16);
}

TEST_P(LibraryConvolutions, MorePaddingAtTheEnd) {
  const auto same = with_gradients(
      [](const Tensors& t) { return Tensors{nn::functional::conv2d(t[0], t[1], {.padding = "same"})}; });
  for (const DType dtype : {float32, bfloat16}) {
    const Tensors operands{noise({8, 64, 20, 20}, dtype), noise({48, 64, 4, 4}, dtype),
                           noise({8, 48, 20, 20}, dtype)};
    EXPECT_THAT(check_every_candidate({}, same, operands), Contains(StartsWith("cudnn")));
  }
}

TEST_P(LibraryConvolutions, OneAndThreeDimensions) {
  for (const DType dtype : {float32, float16}) {
    check_convolution({8, 1, 64, 72, {window(1500, 5, 2, 2, 2)}}, dtype);
    check_convolution({2, 1, 32, 40, {window(12, 3, 1, 1), window(13, 3, 1, 1), window(14, 3, 1, 1)}}, dtype);
  }
}

TEST_P(ConvolutionPlans, OneTapIsAlsoAMatrixProduct) {
  check_convolution({16, 1, 128, 256, {window(14, 1, 0, 0), window(13, 1, 0, 0)}}, bfloat16, {}, "cublaslt");
}

TEST_P(ConvolutionPlans, AStencilWithStridesSpreadsItsGradient) {
  for (const std::vector<Window>& windows : {std::vector{window(12, 3, 1, 1, 2), window(10, 5, 2, 2, 2)},
                                             {window(12, 4, 0, 1, 3), window(9, 3, 2, 0)},
                                             {window(8, 2, 0, 0, 4), window(8, 3, 0, 1, 2)}}) {
    const Convolution c{8, 32, 1, 1, windows, Convolution::Result::input};
    const Tensors operands = operands_of(c, float32);
    const auto stencil = [&](const Tensors& t) {
      const Tensor flow = permute_dims(t[2], {0, 2, 3, 1});
      return Tensors{permute_dims(detail::replay(ir::depthwise_graph(c, float32, true), Tensors{flow, t[1]},
                                                 detail::placement_of(flow))[0],
                                  {0, 3, 1, 2})};
    };
    EXPECT_TRUE(
        agrees(run_with({}, stencil, operands)[0], run_exactly(directions_of(c)[1], operands)[0], 1e-6));
  }
}

TEST_P(ConvolutionPlans, CarryEverySettingOfAWindow) {
  check_convolution({5, 2, 64, 72, {window(1301, 3, 4, 4, 2, 3)}}, float16);
}

TEST_P(LibraryConvolutions, AScaledResidualWithItsBiasAndActivationHasRightGradients) {
  const auto block = [](const Tensors& t) {
    return Tensors{tanh(0.03 * nn::functional::conv2d(t[0], t[1], {.padding = 1}) + 0.5 * t[2] + t[3])};
  };
  Tensors operands = operands_of(three_by_three(), float32);
  operands.insert(operands.end(), {noise({64, 1, 1}, float32), noise(operands[2].shape(), float32)});
  for (const bool tf32 : {false, true})
    EXPECT_THAT(check_every_candidate({.tf32 = tf32}, with_gradients(block), operands),
                Contains(StartsWith("cudnn")));
}

TEST_P(ConvolutionPlans, TheTapsOfAFewChannelsCanBecomeChannels) {
  const auto check = [](const Convolution& c, DType dtype) {
    const Tensors operands = operands_of(c, dtype);
    for (const int direction : {0, 2})
      EXPECT_THAT(check_every_candidate({.tf32 = true}, directions_of(c)[direction], operands),
                  Contains("taps as channels"));
  };
  check({3, 1, 3, 64, {window(111, 7, 3, 3, 2), window(88, 7, 3, 3, 2)}}, bfloat16);
  check({9, 1, 5, 40, {window(150, 5, 0, 0, 3), window(54, 3, 1, 1)}}, float32);
}

// Whether one of cuDNN's engines ran the layer with its epilogue.
bool check_epilogue(const Convolution& c, DType dtype, bool tf32, bool with_residual, bool with_relu) {
  const auto layer = [=](const Tensors& t) {
    Tensor sums = nn::functional::conv2d(t[0], t[1], {.padding = c.windows[0].before});
    // Channels go last, as the next convolution would have them.
    const bool turns = tf32 || is_half(dtype);
    if (turns) sums = permute_dims(sums, {0, 2, 3, 1});
    if (with_residual) sums = 0.125 * sums - 1.5 * reshape(t[2], sums.shape());
    sums = sums + (turns ? t[3] : reshape(t[3], {-1, 1, 1}));
    return Tensors{with_relu ? nn::functional::relu(sums) : sums};
  };
  Tensors operands = operands_of(c, dtype);
  operands.push_back(noise({c.outputs}, dtype));
  const runtime::ChoiceLog log;
  check_every_candidate({.tf32 = tf32}, layer, operands);
  operands[0] = operands[0] * std::numeric_limits<double>::quiet_NaN();
  std::set<std::string> engines;
  for (const runtime::Choice& choice : log.choices()) {
    if (choice.title.find("plus input") != std::string::npos) engines.insert(choice.name);
  }
  EXPECT_THAT(engines, Contains("generated"));
  for (const std::string& engine : engines) {
    const runtime::ForcedCandidate forced(engine);
    EXPECT_TRUE(all(isnan(run_with({.tf32 = tf32}, layer, operands)[0])).item<bool>()) << engine;
  }
  return engines.size() > 1;
}

TEST_P(ConvolutionPlans, AnEpilogueThatNoEngineTakesIsGenerated) {
  check_epilogue({16, 1, 128, 256, {window(14, 1, 0, 0), window(13, 1, 0, 0)}}, bfloat16, false, true, true);
}

TEST_P(LibraryConvolutions, TakeABiasAResidualAndRelu) {
  const Convolution one_tap{32, 1, 128, 256, {window(14, 1, 0, 0), window(13, 1, 0, 0)}};
  for (const Convolution& c : {three_by_three(), one_tap}) {
    EXPECT_TRUE(check_epilogue(c, bfloat16, false, true, true));
    EXPECT_TRUE(check_epilogue(c, float16, false, false, true));
    EXPECT_TRUE(check_epilogue(c, float32, true, true, false));
    EXPECT_TRUE(check_epilogue(c, float32, false, true, true));
  }
}

TEST_P(LibraryConvolutions, TheSameBitsComeAgain) {
  const Tensors operands = operands_of(three_by_three(), bfloat16);
  for (const TensorFunction& function : directions_of(three_by_three())) {
    const Tensor first = run_with({}, function, operands)[0];
    EXPECT_TRUE(all(first.to("cpu") == run_with({}, function, operands)[0].to("cpu")).item<bool>());
  }
}

TEST_P(ConvolutionPlans, ExplainNamesTheChoiceAndSmallOnesHaveNone) {
  const auto layer = compile([](const Tensor& x, const Tensor& w) { return nn::functional::conv2d(x, w); });
  const CreationOptions half{.dtype = float16};
  const std::string plan = layer.explain(ones({8, 128, 24, 24}, half), ones({128, 128, 1, 1}, half));
  EXPECT_THAT(plan, HasSubstr("timing"));
  EXPECT_THAT(plan, HasSubstr(" us  cudnn "));
  EXPECT_THAT(layer.explain(ones({128, 6, 12, 12}), ones({16, 6, 5, 5})), Not(HasSubstr("cudnn")));
}

WEFT_CUDA_SUITE(SmallConvolutions, OnCuda);

TEST_P(SmallConvolutions, LoadNoLibrary) {
  const auto run = [] {
    const Convolution c{16, 1, 6, 16, {window(12, 5, 0, 0), window(12, 5, 0, 0)}};
    for (const TensorFunction& function : directions_of(c))
      run_with({.tf32 = true}, function, operands_of(c, float32));
    exit_saying(fmt::format("loaded: [{}]", loaded_library_path("libcudnn.so.9")));
  };
  use_new_processes();
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), R"(loaded: \[\])");
}

}  // namespace
}  // namespace weft::cuda::testing
