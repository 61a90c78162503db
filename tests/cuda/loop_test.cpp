// Loops that one kernel holds. Every candidate is forced, and compared with the reference evaluator.
#include <fmt/format.h>

#include <random>
#include <set>

#include "cuda/support.hpp"
#include "runtime/autotune.hpp"
#include "weft/weft.hpp"

namespace weft::cuda::testing {
namespace {

using weft::testing::close;
using weft::testing::reference;
using Results = std::function<Tensors(const Tensors&)>;

WEFT_CUDA_SUITE(HeldLoop, OnCuda);

bool is_loop_choice(const runtime::Choice& choice) { return choice.title.starts_with("a loop"); }

// Also gives the loops' choices.
std::vector<runtime::Choice> expect_right_with(const std::string& candidate, const Results& function,
                                               const Tensors& inputs, const Tensors& expected,
                                               double tolerance) {
  const runtime::ForcedCandidate forced(candidate);
  const runtime::ChoiceLog log;
  const Tensors actual = compile(function)(inputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(close(actual[i], expected[i], tolerance)) << "result " << i << ", " << candidate;
  std::vector<runtime::Choice> choices;
  std::ranges::copy_if(log.choices(), std::back_inserter(choices), is_loop_choice);
  return choices;
}

// Gives the names of those that ran.
std::set<std::string> expect_every_candidate_right(const Results& function, const Tensors& inputs,
                                                   double tolerance = 1e-4) {
  const Tensors expected = reference(function, inputs);
  std::set<std::string> names, ran;
  for (const runtime::Choice& choice : expect_right_with("", function, inputs, expected, tolerance))
    names.insert(choice.candidates.begin(), choice.candidates.end());
  for (const std::string& name : names) {
    for (const runtime::Choice& choice : expect_right_with(name, function, inputs, expected, tolerance))
      ran.insert(choice.name);
  }
  return ran;
}

struct Layer {
  std::string cell;
  int64_t units, batch, steps;
  bool bidirectional = false, has_lengths = false;
  DType dtype = float32;
};

// The value and all the gradients of a loss that every output and state adds to.
template <class Module>
std::set<std::string> expect_layer_right(const Layer& layer) {
  const Module module(3, layer.units,
                      {.nonlinearity = layer.cell == "relu" ? "relu" : "tanh",
                       .bidirectional = layer.bidirectional,
                       .dtype = layer.dtype});
  std::vector<int64_t> lengths;
  for (int64_t row = 0; row < layer.batch; ++row) lengths.push_back((row + 1) % (layer.steps + 1));
  const Tensor counted = layer.has_lengths ? asarray(lengths, {layer.batch}) : Tensor();
  const auto loss = [&](const Tensor& x, const Tensor& start) {
    if constexpr (std::is_same_v<Module, nn::LSTM>) {
      const auto [output, state] = module(x, {.hx = {start, -start}, .lengths = counted});
      return sum(sin(output)) + sum(std::get<0>(state) * std::get<1>(state));
    } else {
      const auto [output, state] = module(x, {.hx = start, .lengths = counted});
      return sum(sin(output)) + sum(square(state));
    }
  };
  const Results results = [&](const Tensors& given) {
    Tensors all = grad([&](const Tensors& at) { return loss(at[0], at[1]); })(given);
    Gradients of_weights = grad([&] { return loss(given[0], given[1]); }, module.parameters())();
    for (const Tensor& gradient : of_weights.leaves()) all.push_back(gradient);
    all.push_back(loss(given[0], given[1]));
    return all;
  };
  const auto draw = [&](const Shape& shape) { return astype(random::normal(shape), layer.dtype); };
  return expect_every_candidate_right(
      results,
      {draw({layer.batch, layer.steps, 3}), draw({layer.bidirectional ? 2 : 1, layer.batch, layer.units})},
      layer.dtype == float64 ? 1e-11 : (layer.dtype == float32 ? 2e-4 : 0.1));
}

std::set<std::string> expect_right(const Layer& layer) {
  SCOPED_TRACE(fmt::format("{}, {} units, batch {}, {} steps, bidirectional {}, lengths {}, {}", layer.cell,
                           layer.units, layer.batch, layer.steps, layer.bidirectional, layer.has_lengths,
                           to_string(layer.dtype)));
  random::seed(3);
  if (layer.cell == "lstm") return expect_layer_right<nn::LSTM>(layer);
  return layer.cell == "gru" ? expect_layer_right<nn::GRU>(layer) : expect_layer_right<nn::RNN>(layer);
}

TEST_P(HeldLoop, AnLSTMIsRightInBlocksInClustersAndAsLaunches) {
  const std::set<std::string> ran = expect_right({"lstm", 7, 3, 4, false, true});
  EXPECT_THAT(ran, ::testing::IsSupersetOf({"generated", "held by single blocks"}));
  EXPECT_EQ(ran.contains("held by clusters of 2"), runtime().largest_cluster > 1);
}

TEST_P(HeldLoop, RandomLayersAreRight) {
  std::mt19937 random(11);
  const auto upto = [&](int most) { return static_cast<int64_t>(1 + random() % most); };
  const std::array cells{"gru", "relu", "tanh", "lstm"};
  const std::string effort = environment("WEFT_TEST_EFFORT");
  for (int i = 0; i < 3 * (effort.empty() ? 1 : std::stoi(effort)); ++i) {
    const int64_t units = upto(i < 3 ? 12 : 70), batch = upto(i % 5 == 4 ? 300 : 11);
    const Layer layer{
        cells[i % 4], units, batch, 1 + upto(5), i % 3 == 1, upto(2) == 1, i % 7 == 2 ? float64 : float32};
    const std::set<std::string> ran = expect_right(layer);
    EXPECT_TRUE(units == 1 || ran.contains("held by single blocks")) << "layer " << i;
  }
}

TEST_P(HeldLoop, HalfTypesAreRight) {
  EXPECT_GT(expect_right({"gru", 4, 2, 3, false, false, float16}).size(), 1);
}

TEST_P(HeldLoop, WeightsBeyondTheRegistersAreRight) {
  const Results states = [](const Tensors& given) {
    const auto step = [&](const Tensor& h, const Tensor& x) {
      return std::pair(tanh(x + matmul(h, given[0])), h);
    };
    return Tensors{std::get<0>(scan(step, given[1](0), given[1]))};
  };
  EXPECT_THAT(
      expect_every_candidate_right(states, {random::normal({270, 270}) / 16, random::normal({3, 2, 270})}),
      ::testing::Contains("held by single blocks"));
}

TEST_P(HeldLoop, AScanWithSeveralProductsIsHeld) {
  const Results states = [](const Tensors& given) {
    const auto step = [&](const Tensor& h, const Tensor& x) {
      const Tensor wide = nn::functional::gelu(matmul(concat({h, x}, {-1}), given[0]));
      return std::pair(h + nn::functional::linear(wide, given[1], given[1](all, 0)), wide);
    };
    const auto [last, wides] = scan(step, given[2](0), given[2], {.reverse = true});
    return Tensors{last, wides};
  };
  const Tensors inputs{random::normal({12, 18}) / 4, random::normal({6, 18}) / 4, random::normal({4, 5, 6})};
  EXPECT_THAT(expect_every_candidate_right(states, inputs), ::testing::Contains("held by single blocks"));
}

TEST_P(HeldLoop, TheGradientOfAScanIsHeldToo) {
  const Results gradients = grad([](const Tensors& given) {
    const auto step = [&](const Tensor& h, const Tensor& x) {
      return std::pair(tanh(x + nn::functional::linear(h, given[0], given[1])), h);
    };
    return sum(square(std::get<1>(scan(step, given[2](0), given[2]))));
  });
  for (const int64_t rows : {1, 3}) {
    const Tensors inputs{random::normal({5, 5}), random::normal({5}), random::normal({4, rows, 5})};
    EXPECT_EQ(expect_right_with("held", gradients, inputs, reference(gradients, inputs), 1e-4).size(), 2);
  }
}

TEST_P(HeldLoop, AScanThatMixesRowsOrUnitsIsLeftToLaunches) {
  for (const int64_t axis : {0, 1}) {
    const Results states = [&](const Tensors& given) {
      const auto step = [&](const Tensor& h, const Tensor& x) {
        return std::pair(tanh(x + flip(h, {axis}) + matmul(h, given[0])), h);
      };
      return Tensors{std::get<0>(scan(step, given[1](0), given[1]))};
    };
    EXPECT_THAT(expect_every_candidate_right(states, {random::normal({4, 4}), random::normal({3, 4, 4})}),
                ::testing::IsEmpty());
  }
}

}  // namespace
}  // namespace weft::cuda::testing
