#include "cuda/tiles.hpp"

#include <algorithm>

#include "weft/compile.hpp"

namespace weft::cuda::testing {

void WithTensorCores::SetUp() {
  OnCuda::SetUp();
  if (!IsSkipped() && card_at(0).architecture < 80) GTEST_SKIP() << "needs Ampere or later";
}

std::string kernels_of(const TensorFunction& function, const Tensors& arguments) {
  return compile([&](const Tensors& given) { return function(given); })
      .explain({.stage = "kernel"}, arguments);
}

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void WithTensorCores::check(const TensorFunction& function, const Tensors& arguments,
                            std::string_view strategy, int count, double tolerance) {
  const Tensors expected = run_exactly(function, arguments);
  for (const char* uses_groups : {"1", "0"}) {
    const ScopedVariable groups("WEFT_CUDA_WARPGROUPS", uses_groups);
    EXPECT_EQ(occurrences(kernels_of(function, arguments), strategy), count);
    const Tensors results = run_with({}, function, arguments);
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(agrees(results[i], expected[i], tolerance))
          << "result " << i << ", warpgroups " << uses_groups;
    if (card_at(0).architecture != 90) break;
  }
}

std::vector<Tensors> WithTensorCores::on_tiles(std::string_view word, const TensorFunction& function,
                                               const Tensors& arguments) {
  std::vector<Tensors> found;
  for (const char* uses_groups : {"1", "0"}) {
    const ScopedVariable groups("WEFT_CUDA_WARPGROUPS", uses_groups);
    const runtime::ForcedCandidate forced("tiles");
    const runtime::ChoiceLog log;
    found.push_back(run_with({}, function, arguments));
    EXPECT_EQ(std::ranges::count_if(log.choices(),
                                    [&](const runtime::Choice& choice) {
                                      return choice.name.starts_with("tiles") &&
                                             occurrences(choice.title, word) > 0;
                                    }),
              1);
  }
  return found;
}

void WithTensorCores::check_on_tiles(std::string_view word, const TensorFunction& function,
                                     const Tensors& arguments, double tolerance) {
  const Tensors expected = run_exactly(function, arguments);
  for (const Tensors& results : on_tiles(word, function, arguments)) {
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(agrees(results[i], expected[i], tolerance)) << "result " << i;
  }
}

}  // namespace weft::cuda::testing
