// Export, import, frozen calls and the C interface, from C++.
#include <gmock/gmock.h>

#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "support/devices.hpp"
#include "support/scratch_folder.hpp"
#include "weft/compile.hpp"
#include "weft/frozen.hpp"
#include "weft/nn.hpp"
#include "weft/onnx.hpp"
#include "weft/ops.hpp"
#include "weft/predictor.hpp"
#include "weft/weft.h"

namespace {
thread_local int64_t allocations = 0;
}

void* operator new(size_t bytes) {
  ++allocations;
  void* block = std::malloc(std::max<size_t>(bytes, 1));
  return block != nullptr ? block : throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace weft {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Floats = std::vector<float>;

class Serving : public testing::OnDevice {
 protected:
  Floats wanted(const Floats& x) const {
    return model(asarray(x, Shape{std::ssize(x) / 4, 4}, {.device = Device()})).to_vector<float>();
  }
  std::string exported() const {
    export_onnx(model, folder.path("model.onnx"), {.varying = {{0, {0}}}},
                zeros({2, 4}, {.device = Device()}));
    return folder.path("model.onnx");
  }

  testing::ScratchFolder folder;
  nn::Sequential model{nn::Linear(4, 64, {.device = Device()}), nn::Tanh(),
                       nn::Linear(64, 4, {.device = Device()})};
  Floats x{0.5f, -1, 2, 0.25f};
};

TEST_P(Serving, AnImportedModuleHasTheWeightsAndTheResults) {
  const OnnxModule again = from_onnx(exported(), {device()});
  EXPECT_EQ(again.inputs().at(0).shape, (Shape{-1, 4}));
  EXPECT_EQ(again.state_dict().at("2.weight").shape(), (Shape{4, 64}));
  const OnnxModule twin = nn::clone(again);
  again.parameters()[0].assign(zeros_like(again.parameters()[0]));
  const TensorDict results = twin(TensorDict{{"input", asarray(x, Shape{1, 4})}});
  EXPECT_THAT(results.at("output").to_vector<float>(), Pointwise(FloatNear(1e-5f), wanted(x)));
}

TEST_P(Serving, AFrozenCallKeepsItsWeightsAndTakesAnyMemory) {
  const Floats first = wanted(x);
  const nn::Sequential moved = nn::clone(model);
  moved.to(device());
  const Frozen call = freeze(compile(moved), zeros({1, 4}));
  compile([&] { moved.parameters()[1].assign(moved.parameters()[1] + 1); })();
  Floats memory(5);
  std::ranges::copy(x, memory.begin() + 1);
  const std::span state = std::span(memory).subspan(1);
  call({state}, {state});
  EXPECT_THAT(Floats(state.begin(), state.end()), Pointwise(FloatNear(1e-5f), first));
  freeze([](const Tensor& v) { return flip(v); }, zeros({4}, {.device = device()}))({x}, {x});
  EXPECT_EQ(x, (Floats{0.25f, 2, -1, 0.5f}));
  EXPECT_THROW(call({memory}, {x}), ValueError);
  EXPECT_THROW(freeze(nn::Dropout(), zeros({4})), ValueError);
}

TEST_P(Serving, ThreadsShareAModelWithTrapsOnAndAllocateNothing) {
  const std::string path = exported();
  const bool is_cpu = device() == Device();
  weft_model* served = weft_open(path.c_str(), device().name().c_str());
  ASSERT_NE(served, nullptr) << weft_last_error();
  std::vector<std::jthread> threads;
  // More shapes than are kept without a lock.
  for (int64_t thread = 0; thread < (is_cpu ? 12 : 2); ++thread) {
    Floats rows(4 * (1 + thread % 10), 0.1f * static_cast<float>(thread));
    threads.emplace_back([=, truth = wanted(rows)]() mutable {
      Floats results(rows.size());
      const weft_array input{rows.data(), WEFT_FLOAT32, 2, {std::ssize(rows) / 4, 4}};
      weft_array output{results.data()};
#ifdef __GLIBC__
      feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW);
#endif
      int failures = weft_prepare(served, &input, &output) + weft_run(served, &input, &output);
      const int64_t before = allocations;
      for (int call = 0; call < (is_cpu ? 200 : 2); ++call) failures += weft_run(served, &input, &output);
      const int64_t made = allocations - before;
      std::fesetenv(FE_DFL_ENV);
      EXPECT_EQ(failures, 0) << weft_last_error();
      EXPECT_TRUE(!is_cpu || made == 0) << made;
      EXPECT_THAT(results, Pointwise(FloatNear(1e-5f), truth));
    });
  }
  threads.clear();
  weft_close(served);
}

INSTANTIATE_TEST_SUITE_P(Every, Serving, ::testing::Values<std::string>("cpu", "cuda", "vulkan"),
                         [](const auto& info) { return info.param; });

TEST(Manual, ServesOneSample) {
  const testing::ScratchFolder folder;
  const std::string path = folder.path("model.onnx");
  const nn::Linear model(4, 4);
  export_onnx(model, path, zeros({1, 4}));
  std::array<float, 4> state{1, 2, 3, 4}, rates{};
  const weft_array input{state.data(), WEFT_FLOAT32, 2, {1, 4}};
  const weft_array output{rates.data(), WEFT_FLOAT32, 2, {1, 4}};
  weft_model* served = weft_open(path.c_str(), "cpu");
  if (served == nullptr || weft_run(served, &input, &output) != 0) std::puts(weft_last_error());
  weft_close(served);
  const Floats truth = model(asarray(state)).to_vector<float>();
  EXPECT_THAT(std::exchange(rates, {}), Pointwise(FloatNear(1e-5f), truth));

  const Frozen step = freeze(model, zeros({1, 4}));
  step({state}, {rates});
  EXPECT_THAT(rates, Pointwise(FloatNear(1e-5f), truth));
  const int64_t before = allocations;
  step({rates}, {rates});
  EXPECT_EQ(allocations, before);
  model(asarray(state));
  EXPECT_GT(allocations, before);
}

TEST(CInterface, NamesEachMistake) {
  const auto fails = [](bool has_failed, const char* cause) {
    EXPECT_TRUE(has_failed) << cause;
    EXPECT_THAT(weft_last_error(), HasSubstr(cause));
  };
  const testing::ScratchFolder folder;
  const std::string path = folder.path("lookup.onnx");
  fails(weft_open(path.c_str(), nullptr) == nullptr, "lookup.onnx");
  export_onnx([](const Tensor& i) { return take(arange(9.0) * 2, i); }, path, zeros({1}, {int64}));
  fails(weft_open(path.c_str(), "abacus") == nullptr, "abacus");
  weft_model* model = weft_open(path.c_str(), nullptr);
  weft_array input{}, output{};
  ASSERT_EQ(weft_input(model, 0, &input) + weft_output(model, 0, &output), 0);
  fails(weft_input_name(model, 1) == nullptr, "the index is 1");
  fails(weft_run(nullptr, &input, &output) != 0, "the model is NULL");
  fails(weft_run(model, &input, &output) != 0, "the data of \"input\" is NULL");
  int64_t index = 9;
  float result = 0;
  input.data = &index;
  output.data = &result;
  fails(weft_run(model, &input, &output) != 0, "out of range");
  index = 4;
  EXPECT_EQ(weft_run(model, &input, &output), 0);
  EXPECT_EQ(result, 8);
  output.shape[0] = 2;
  fails(weft_run(model, &input, &output) != 0, "its array is float32(2,)");
  input.type = WEFT_INT32;
  fails(weft_run(model, &input, &output) != 0, "must be int64(1,)");
  weft_close(model);
}

TEST(CInterface, OpensAModelOfTheCommand) {
  const std::string path = "tests/cli/data/model-2-towns.safetensors";
  weft_model* model = weft_open(path.c_str(), "cpu");
  ASSERT_NE(model, nullptr) << weft_last_error();
  EXPECT_THAT(weft_metadata(model, "columns"), HasSubstr("\"role\":\"category\""));
  weft_array input{}, output{};
  ASSERT_EQ(weft_input(model, 0, &input), 0);
  Floats row(input.shape[1], NAN), results(64);
  input = {row.data(), WEFT_FLOAT32, 2, {1, input.shape[1]}};
  output.data = results.data();
  ASSERT_EQ(weft_prepare(model, &input, &output) + weft_run(model, &input, &output), 0) << weft_last_error();
  results.resize(output.shape[1]);
  const Predictor predictor = Predictor::load(path, {Device()});
  Predictor::Columns empty;
  for (const std::string& name : predictor.columns()) empty[name] = {""};
  const Prediction truth = predictor.predict_table(empty);
  EXPECT_THAT(results,
              Pointwise(FloatNear(1e-4f),
                        (truth.values.defined() ? truth.values : truth.probabilities).to_vector<float>()));
  weft_close(model);
}

}  // namespace
}  // namespace weft
