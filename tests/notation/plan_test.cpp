// What a formula's plan promises, on a CPU and on a GPU. No device is needed.
#include <gmock/gmock.h>

#include "backends/cpu/passes/pipeline.hpp"
#include "backends/gpu/passes/pipeline.hpp"
#include "ir/analysis.hpp"
#include "ir/contraction.hpp"
#include "notation/support.hpp"
#include "weft/derivatives.hpp"

namespace weft::testing {
namespace {

using compiler::Program;
using ::testing::HasSubstr;

enum class Wanted : uint8_t { value, gradients, gradients_of_sum };

struct Plan {
  Program program;
  double work = 0;
  double steps = 0;  // of each nest's loops, were they all inside each other
  int products = 0, stages = 0;
};

// The operands are named A, B, C and so on.
std::vector<Plan> plans(std::string_view text, const std::vector<Shape>& shapes, Wanted wanted,
                        const Shape& result = {}) {
  std::vector<detail::TensorState> arguments;
  for (const Shape& shape : shapes) arguments.push_back({.type = {float32, shape}});
  arguments.push_back({.type = {float32, result}});
  const auto value = [&](const Tensors& inputs) {
    NamedOperands operands;
    for (const Tensor& input : inputs) operands.emplace_back(std::string(1, 'A' + operands.size()), input);
    return formula(text, operands);
  };
  const auto function = [&](const Tensors& inputs) {
    const auto [output, pull_back] = vjp(value, Tensors(inputs.begin(), inputs.end() - 1));
    Tensors outputs;
    if (wanted != Wanted::value)
      outputs = std::get<0>(pull_back(wanted == Wanted::gradients ? inputs.back() : ones_like(output)));
    outputs.push_back(output);
    return outputs;
  };
  // As on CUDA, a library takes the large products.
  const auto library = [](const ir::Operation& operation) {
    const ir::Nest* nest = operation.nest();
    return nest != nullptr && ir::match_contraction(*nest) && element_count(nest->extents) >= 1 << 27;
  };
  std::vector<Plan> found;
  for (const compiler::Pipeline& pipeline :
       {cpu::pipeline({.vector_lanes = 16}),
        gpu::pipeline({.processors = 132, .shared_bytes = 227 << 10}, {.has_kernel = library})}) {
    Plan& plan = found.emplace_back(
        Plan{compiler::compile(detail::trace("plan", arguments, function).graph, pipeline)});
    for (const compiler::Launch& launch : unrolled(plan.program.body)) {
      for (const compiler::Task& task : plan.program.fusions[launch.fusion].tasks) {
        for (const compiler::Stage& stage : task.stages) {
          const ir::Operation& operation = *stage.operation;
          const ir::Nest& nest = operation.call_to<ir::calls::PairSums>() != nullptr
                                     ? *operation.call()->definition->nodes[0].operation->nest()
                                     : *operation.nest();
          plan.work += ir::work(operation);
          plan.steps += static_cast<double>(element_count(nest.extents));
          plan.products += ir::match_contraction(nest) ? 1 : 0;
          ++plan.stages;
        }
      }
    }
  }
  return found;
}

TEST(FormulaPlan, APermutedProductAndItsGradientsAreProductsWithNoCopy) {
  const std::vector<Shape> shapes{{256, 8, 192}, {320, 256, 8}};
  for (const Plan& plan :
       plans("y[j,b,i] := A[k,b,i] * B[j,k,b]", shapes, Wanted::gradients, {320, 8, 192})) {
    EXPECT_EQ(plan.products, 3) << to_string(plan.program);
    EXPECT_EQ(plan.stages, 3);
    EXPECT_EQ(plan.program.arena_bytes, 0);
  }
}

TEST(FormulaPlan, UnderAConstantCotangentTheGradientsAreMereSums) {
  for (const Plan& plan :
       plans("y[j,i] := A[k,i] * B[j,k]", {{512, 512}, {512, 512}}, Wanted::gradients_of_sum)) {
    EXPECT_LT(plan.work, 2.1 * 512 * 512 * 512) << to_string(plan.program);
    EXPECT_LT(plan.program.arena_bytes, 512 * 512);
  }
}

TEST(FormulaPlan, ScalesAndEpiloguesLeaveTheProductsPlain) {
  for (const char* text :
       {"y[i,j] := tanh(sum(k: 2 * A[i,k] * B[k,j] / 3))", "y[i,j] := mean(k: exp(A[i,k]) * B[k,j])"}) {
    for (const Plan& plan : plans(text, {{512, 512}, {512, 512}}, Wanted::gradients, {512, 512})) {
      EXPECT_EQ(plan.products, 3) << to_string(plan.program);
    }
  }
}

TEST(FormulaPlan, FactorsAreContractedInTheCheapestOrder) {
  for (const Plan& plan : plans("y[i] := A[i,j] * B[j,k] * C[k,l] * D[l]",
                                {{900, 900}, {900, 900}, {900, 900}, {900}}, Wanted::value)) {
    EXPECT_LT(plan.work, 3 * 3.1 * 900 * 900) << to_string(plan.program);
  }
}

TEST(FormulaPlan, NoTableOverAllIndicesIsStored) {
  constexpr int64_t operands_bytes = 4 * (2 * 1024 * 1024 + 4 * 1024 * 128);
  for (const char* text : {"y[i,j] := abs(A[i,k] - B[k,j])", "y[i,j] := max(k: A[i,k] + B[k,j])",
                           "y[i,j] := logsumexp(k: A[i,k] + B[k,j])"}) {
    for (const Plan& plan : plans(text, {{1024, 128}, {128, 1024}}, Wanted::gradients, {1024, 1024})) {
      EXPECT_LT(plan.program.arena_bytes, 2 * operands_bytes) << to_string(plan.program);
    }
  }
}

TEST(FormulaPlan, ChamferDistanceTakesLinearMemoryAndQuadraticWork) {
  const char* text =
      "s := mean(i: min(j: sum(k: (A[i,k] - B[j,k])^2))) + mean(j: min(i: sum(k: (A[i,k] - B[j,k])^2)))";
  for (const int64_t n : {100'000, 200'000}) {
    for (const Plan& plan : plans(text, {{n, 3}, {n, 3}}, Wanted::gradients)) {
      EXPECT_LT(plan.program.arena_bytes, 160 * n) << to_string(plan.program);
      EXPECT_LT(plan.steps, 50.0 * n * n);
      EXPECT_EQ(plan.products, 0);
    }
  }
}

TEST(FormulaPlan, AnInnerSumIsNotRepeatedForEachElementOfAGradient) {
  for (const Plan& plan : plans("y[i] := min(j: sum(k: (A[i,k] - B[j,k])^2))", {{4000, 40}, {5000, 40}},
                                Wanted::gradients, {4000})) {
    EXPECT_LT(plan.program.arena_bytes, 4000 * 5000) << to_string(plan.program);
    EXPECT_LT(plan.steps, 7.0 * 4000 * 5000 * 40);
  }
}

TEST(FormulaPlan, ACpuTransposesAnOperandThatItWouldReadAcrossTheLanes) {
  // With one reduced index, the kernel for pairs would pack it by itself.
  const Tensor a = sample({150, 5, 4}, 1, float32), b = sample({200, 4, 5}, 2, float32);
  const Formula magnitudes("d[i,j] := abs(A[i,k,l] * B[j,l,k])");
  EXPECT_THAT(magnitudes.explain({{"A", a}, {"B", b}}), HasSubstr("at0[i<5, j<4, k<200] = in1[k, j, i]"));
  const Tensor terms = abs(a(all, newaxis) * matrix_transpose(b));
  EXPECT_TRUE(close(magnitudes({{"A", a}, {"B", b}}), sum(sum(terms, {.axis = 3}), {.axis = 2})));
}

TEST(Explain, ShowsRangesGradientsAndPlansInTheUsersNames) {
  const std::string text = Formula("m[row,col] := Ω[row,k] * B[k,col]; y[t] := exp(m[0, 2*t + 1])")
                               .explain({{"Ω", ones({2, 3})}, {"B", ones({3, 7})}});
  for (const char* part :
       {"k in 0:3, from axis 1 of Ω", "t in 0:3, from 2*t + 1 along axis 1 of m", "y has the shape (3,)",
        "dm[0, 2*t + 1] += dy[t] * y[t]", "dΩ[row, k] += sum(col: dm[row, col] * B[k, col])", "in0 is Ω",
        "Plan with the gradients", "launches"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
}

TEST(Explain, ItsGradientsAreFormulasWithTheRightValues) {
  const Tensor x = sample({6, 3}, 1), b = sample({3, 4}, 2);
  for (const char* text :
       {"y[i,j] := sqrt(sum(k: (x[i,k] - B[k,j])^2))", "y[i,j] := max(k: x[i,k] * B[k,j])",
        "y[i,j] := logsumexp(k: abs(x[i,k] - B[k,j]))", "y[i] := prod(k: x[i,k] / B[k,0])"}) {
    const Formula f(text);
    const auto [y, pull_back] = vjp([&](const Tensor& at) { return f({{"x", at}, {"B", b}}); }, x);
    const Tensor dy = sample(y.shape(), 3);
    const std::string explained = f.explain({{"x", x}, {"B", b}});
    const size_t start = explained.find("dx[");
    std::string line = explained.substr(start, explained.find('\n', start) - start);
    line.replace(line.find("+="), 2, ":=");
    EXPECT_TRUE(evaluates_to(line, {{"x", x}, {"B", b}, {"y", y}, {"dy", dy}}, std::get<0>(pull_back(dy))));
  }
}

}  // namespace
}  // namespace weft::testing
