// The kernel IR: what the builder folds, and what each target makes of a statement about a block.
#include <gmock/gmock.h>

#include "backends/gpu/dialects/cuda.hpp"
#include "backends/gpu/dialects/print.hpp"
#include "backends/gpu/kernel/lower.hpp"
#include "backends/gpu/kernel/totals.hpp"

namespace weft::gpu {
namespace {

std::string text_of(const Value& value) {
  Kernel kernel;
  KernelBuilder(kernel).index(value);
  const std::string line = print(kernel.body, cuda_dialect());
  return line.substr(line.find("= ") + 2, line.find(';') - line.find("= ") - 2);
}

TEST(KernelValues, KeepTheirMeaningInText) {
  const Value t = thread();
  EXPECT_EQ(text_of((t + 0) * 1 + field(t, 4, 1) * 9), "thread");
  EXPECT_EQ(text_of(t - (t - 3) * (t / (t % 5))), "thread - (thread - 3) * (thread / (thread % 5))");
  EXPECT_EQ(text_of(field(t, 4, 8) == 0 && truth(true)), "(thread >> 2 & 7) == 0");
  EXPECT_EQ(text_of(choose(t < 2, t, -1) + 1), "(thread < 2 ? thread : (-1)) + 1");
}

TEST(KernelBuilder, EqualSizesOfOneLineShareAnArgument) {
  Kernel kernel{.sizes_as_arguments = true};
  KernelBuilder b(kernel);
  const auto stride = [&](int64_t value) { return b.size(value); };
  const Value first = stride(30), second = stride(7), extent = b.size(30);
  EXPECT_EQ(text_of(first + second * stride(30) + extent + b.size(1)),
            "Index(a0) + Index(a1) * Index(a0) + Index(a2) + 1");
}

TEST(KernelLowering, AReductionTakesSharedMemoryOnlyBeyondTheLanesThatShuffle) {
  const auto lowered = [](int threads, int shuffle_lanes) {
    Kernel kernel;
    KernelBuilder b(kernel);
    b.add({Reduce{start_totals(b, ir::Op::add, float32, 1), 1, threads}});
    return lower_to_threads(kernel, {.shuffle_lanes = shuffle_lanes});
  };
  EXPECT_EQ(lowered(32, 32).shared_bytes, 0);
  EXPECT_EQ(lowered(256, 32).shared_bytes, 8 * 4);
  EXPECT_EQ(lowered(32, 4).shared_bytes, 64 * 4);
  EXPECT_THAT(print(lowered(32, 1).body, cuda_dialect()), ::testing::Not(::testing::HasSubstr("shfl")));
}

}  // namespace
}  // namespace weft::gpu
