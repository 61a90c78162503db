#include <fmt/format.h>

#include <numeric>
#include <thread>

#include "cuda/support.hpp"

namespace weft::cuda::testing {
namespace {

using Numbers = std::vector<long long>;
using Array = DeviceArray<long long>;

WEFT_CUDA_SUITE(Transfers, OnCuda);
WEFT_CUDA_SUITE(Memory, OnCuda);
WEFT_CUDA_SUITE(Launches, OnCuda);

Numbers counting(int64_t count, long long first) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// to = from * factor + 1, on two numbers.
Step scale_step(int from, int to, uint64_t factor) {
  const std::string text =
      kernel_text("const long long* from, long long* to, long long factor", "to[i] = from[i] * factor + 1;");
  return kernel_step({.text = text, .threads = 2, .scalars = {factor}}, {from, to});
}

// Slot 2 = 6 * slot 0 + 5, through slot 1.
Schedule three_steps(bool dependent_launch = false) {
  Schedule schedule{.steps = {scale_step(0, 1, 2), scale_step(1, 1, 3), scale_step(1, 2, 1)}};
  for (Step& step : schedule.steps) step.starts_early = dependent_launch;
  return schedule;
}

TEST_P(Transfers, ManyUploadsInFlightEachArriveWhole) {
  std::vector<std::unique_ptr<Array>> arrays;
  const std::vector<int64_t> counts{1, 0, 7, 4096, 4097, 60'000, 60'000, 300'001, 3, 64'000, 5};
  for (const int64_t count : counts) arrays.push_back(std::make_unique<Array>(counting(count, 1000 * count)));
  for (size_t i = 0; i < counts.size(); ++i)
    EXPECT_TRUE(arrays[i]->values() == counting(counts[i], 1000 * counts[i])) << counts[i];
}

TEST_P(Transfers, OnlyTheDownloadWaits) {
  runtime().queue.synchronize();
  const int64_t waits = counters().waits;
  const Array from({1, 2, 3}), to({0, 0, 0});
  runtime().queue.copy(to.data(), from.data(), 16);
  EXPECT_THAT(to.values(), ElementsAre(1, 2, 0));
  EXPECT_EQ(counters().waits, waits + 1);
}

TEST_P(Memory, SmallBlocksShareASlabWithoutOverlapping) {
  const ScopedVariable shared("WEFT_CUDA_SEPARATE_BLOCKS", "0");
  DeviceMemory memory(runtime().context);
  for (int round = 0; round < 2; ++round) {
    std::vector<std::byte*> blocks{memory.acquire(320)};
    for (int i = 1; i < 100; ++i) {
      blocks.push_back(memory.acquire(320));
      EXPECT_EQ(blocks[i] - blocks[i - 1], 512);
    }
    for (std::byte* block : blocks) memory.release(block);
  }
}

TEST_P(Memory, AFullCardRaisesMemoryErrorAndStaysUsable) {
  const Array kept({4, 5});
  {
    const Array idle(counting(1000, 0));
  }
  const int64_t too_much = 2 * runtime().context.card().memory_bytes;
  EXPECT_TRUE(raises<MemoryError>([&] { Buffer(runtime().pool, too_much); }, {"cuda has no room"}));
  EXPECT_THAT(kept.values(), ElementsAre(4, 5));
}

TEST_P(Launches, AGraphIsOneLaunchAndFollowsSlotsThatMove) {
  for (const bool dependent_launch : {false, runtime().dependent_launch()}) {
    const auto executable = make_executable(runtime().queue, three_steps(dependent_launch));
    const Array a({1, 2}), b({10, 20}), arena({0, 0}), first({0, 0}), second({0, 0}), third({0, 0});
    const int64_t launches = counters().launches, graphs = counters().graphs_built;
    executable->run(std::vector{a.data(), arena.data(), first.data()}, 1);
    executable->run(std::vector{b.data(), arena.data(), second.data()}, 1);
    executable->run(std::vector{b.data(), arena.data(), third.data()}, 1);
    EXPECT_EQ(counters().launches, launches + 3);
    EXPECT_EQ(counters().graphs_built, graphs + 1);
    EXPECT_THAT(first.values(), ElementsAre(11, 17));
    EXPECT_THAT(second.values(), ElementsAre(65, 125));
    EXPECT_THAT(third.values(), ElementsAre(65, 125));
  }
}

TEST_P(Launches, AShortProgramBecomesAGraphOnceItsSlotsStay) {
  const Step step = kernel_step({.text = kernel_text("long long* out", "out[i] += 1;")}, {0});
  const auto executable = make_executable(runtime().queue, {.steps = {step}});
  const Array a(Numbers{0}), b(Numbers{0});
  const int64_t graphs = counters().graphs_built;
  for (const Array* out : {&a, &b, &a}) executable->run(std::vector{out->data()}, 1);
  EXPECT_EQ(counters().graphs_built, graphs);
  for (const Array* out : {&a, &b, &b}) executable->run(std::vector{out->data()}, 1);
  EXPECT_EQ(counters().graphs_built, graphs + 1);
  EXPECT_THAT(a.values(), ElementsAre(3));
  EXPECT_THAT(b.values(), ElementsAre(3));
}

TEST_P(Launches, RepeatsRunExactlyThatOftenInFewLaunches) {
  for (const int steps : {1, 3, 200}) {
    Step step = scale_step(0, 0, 1);
    step.starts_early = runtime().dependent_launch();
    const auto executable = make_executable(runtime().queue, {.steps = std::vector(steps, step)});
    const Array a({0, 0}), b({0, 0});
    for (const int repeats : {0, 1, 15, 16, 35}) executable->run(std::vector{a.data()}, repeats);
    const int64_t launches = counters().launches;
    executable->run(std::vector{b.data()}, 32);
    EXPECT_EQ(counters().launches - launches, steps < 200 ? 2 : 32);
    EXPECT_EQ(a.values()[0], 67 * steps);
    EXPECT_EQ(b.values()[0], 32 * steps);
  }
}

TEST_P(Launches, APersistentKernelIsToldHowOftenToRepeat) {
  const Step step = kernel_step({.text = kernel_text("long long* out", "out[i] += 2 * repeats;")}, {0});
  const Array out(Numbers{0});
  const int64_t launches = counters().launches;
  make_executable(runtime().queue, {.steps = {step}, .persistent = true})->run(std::vector{out.data()}, 500);
  EXPECT_EQ(counters().launches, launches + 1);
  EXPECT_THAT(out.values(), ElementsAre(1000));
}

TEST_P(Launches, AKernelCanHaveAllOfTheSharedMemory) {
  const int bytes = runtime().context.card().shared_bytes;
  const std::string text = kernel_text("long long* out, long long count", R"(
    long long* end = reinterpret_cast<long long*>(weft_shared) + count;
    end[-1 - i] = i;
    __syncthreads();
    long long sum = end[i - 64];
    for (int bit = 16; bit > 0; bit /= 2) sum += __shfl_xor_sync(0xffffffff, sum, bit);
    if (i % 32 == 0) out[2 * blockIdx.x + i / 32] = sum + gridDim.x * blockIdx.x;)");
  const Step step = kernel_step(
      {.text = text, .blocks = 2, .threads = 64, .shared_bytes = bytes, .scalars = {bytes / 8U}}, {0});
  const Array out({0, 0, 0, 0});
  make_executable(runtime().queue, {.steps = {step}})->run(std::vector{out.data()}, 1);
  EXPECT_THAT(out.values(), ElementsAre(1520, 496, 1522, 498));
}

TEST_P(Launches, AFaultIsRaisedAtTheNextWaitAndThenCleared) {
  const Step step =
      kernel_step({.text = kernel_text("long long*", "fault[0] = 1; fault[1] = 77; fault[2] = 13;")}, {0});
  const Array array(Numbers{5});
  make_executable(runtime().queue, {.steps = {step}, .has_checks = true})->run(std::vector{array.data()}, 1);
  EXPECT_TRUE(runtime().queue.has_unseen_checks());
  EXPECT_TRUE(raises<IndexError>([&] { array.values(); }, {"77", "13"}));
  EXPECT_FALSE(runtime().queue.has_unseen_checks());
  runtime().queue.note_checks();
  EXPECT_THAT(array.values(), ElementsAre(5));
}

TEST_P(Launches, ThreadsCanShareAnExecutableAndItsArena) {
  for (const bool eager : {false, true}) {
    Schedule schedule = three_steps();
    schedule.eager = eager;
    const auto executable = make_executable(runtime().queue, std::move(schedule));
    const Array arena({0, 0});
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int i = 0; i < 25; ++i) {
          const Array in({thread, i}), out({0, 0});
          executable->run(std::vector{in.data(), arena.data(), out.data()}, 1);
          EXPECT_THAT(out.values(), ElementsAre(6 * thread + 5, 6 * i + 5));
        }
      });
    }
  }
}

TEST_P(Launches, IdenticalTextsAreCompiledAndLoadedOnce) {
  const gpu::Source one{.text = kernel_text("long long* out", "out[i] = 101;")};
  const gpu::Source other{.text = kernel_text("long long* out", "out[i] = 102;")};
  const auto loads = [] { return counters().kernels_compiled + counters().cache_hits; };
  KernelTable table(runtime().context, runtime().compiler);
  const int64_t before = loads();
  const std::vector<LoadedKernel> kernels = table.load(std::vector{one, other, one});
  EXPECT_EQ(table.load(std::vector{other})[0].handle, kernels[1].handle);
  EXPECT_EQ(kernels[0].handle, kernels[2].handle);
  EXPECT_NE(kernels[0].handle, kernels[1].handle);
  EXPECT_EQ(loads(), before + 2);
}

TEST_P(Launches, KernelsThatNoProgramUsesAreUnloaded) {
  const auto storing = [](int number) {
    return std::vector{
        gpu::Source{.text = kernel_text("long long* out", fmt::format("out[i] = {};", number))}};
  };
  KernelTable table(runtime().context, runtime().compiler, 1);
  const Step step{.kernel = std::make_shared<const LoadedKernel>(table.load(storing(101))[0]),
                  .places = {{0, 0}}};
  for (int number = 102; number < 105; ++number) table.load(storing(number));
  EXPECT_EQ(table.size(), 2);
  const Array out(Numbers{0});
  make_executable(runtime().queue, {.steps = {step}})->run(std::vector{out.data()}, 1);
  EXPECT_THAT(out.values(), ElementsAre(101));
}

TEST_P(Launches, TheCompilersComplaintIsPassedOn) {
  const std::vector<gpu::Source> sources{
      {.text = kernel_text("long long* out", "out[i] = no_such_name;")},
      {.text = kernel_text("long long* out", "out[i] = 1 + no_such_name;")}};
  EXPECT_TRUE(raises<DeviceError>([&] { runtime().kernels.load(sources); }, {"NVRTC", "no_such_name"}));
}

}  // namespace
}  // namespace weft::cuda::testing
