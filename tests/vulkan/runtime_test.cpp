#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "backends/best_gpu.hpp"
#include "backends/vulkan/hazards.hpp"
#include "runtime/autotune.hpp"
#include "vulkan/support.hpp"

namespace weft::testing {
namespace {

WEFT_VULKAN_SUITE(Runtime);

TEST(Hazards, OnlyAWriteThatOverlapsMakesACommandWait) {
  using Accesses = std::vector<vulkan::Access>;
  vulkan::Hazards hazards;
  EXPECT_TRUE(hazards.needs_barrier(Accesses{{0, 64, false}, {100, 20, true}}));
  EXPECT_FALSE(hazards.needs_barrier(Accesses{{0, 64, false}, {120, 20, true}}));
  EXPECT_TRUE(hazards.needs_barrier(Accesses{{119, 1, false}}));
  EXPECT_FALSE(hazards.needs_barrier(Accesses{{0, 64, true}}));
  EXPECT_TRUE(hazards.needs_barrier(Accesses{{110, 10, true}}));
  EXPECT_TRUE(hazards.needs_barrier(Accesses{{110, 10, true}}));
  hazards.forget();
  EXPECT_TRUE(hazards.needs_barrier(Accesses{{500, 1, false}}));
}

TEST_P(Runtime, ArraysOfEverySizeComeBackUnchanged) {
  for (const int count : {1, 1001, 2'500'001}) {
    std::vector<int32_t> values(count);
    std::iota(values.begin(), values.end(), -7);
    const Tensor pending = ones({3}) + 1;  // so that the upload has to queue behind it
    EXPECT_TRUE(asarray(values, {.dtype = int32}).to_vector<int32_t>() == values) << count;
  }
}

TEST_P(Runtime, MemoryThatIsLentAgainKeepsItsOldValuesForQueuedWork) {
  Tensor total = zeros({500});
  for (int i = 1; i <= 300; ++i) total = total + asarray(std::vector<float>(500, static_cast<float>(i)));
  EXPECT_TRUE(close(total, std::vector<double>(500, 300 * 301 / 2.0), 0));
}

TEST_P(Runtime, AKernelTakesMoreOperandsThanMetalHasBuffers) {
  Tensors terms;
  for (int i = 0; i < 150; ++i) terms.push_back(full({4}, static_cast<double>(i)));
  const auto add_all =
      compile([](const Tensors& all) { return std::accumulate(all.begin() + 1, all.end(), all[0]); });
  EXPECT_TRUE(close(add_all(terms), std::vector<double>(4, 149 * 75), 0));
}

// Each step has several launches, and changes `count` by one.
struct Counter {
  Variable count{zeros({600, 40})};
  detail::ProgramCache programs;
  detail::ProgramCache::Call call{.function = [this](const Tensors&) {
    const Tensor columns = mean(count.value(), {.axis = 0});
    count.assign(count.value() + mean(matrix_transpose(count.value() - columns)) + 1);
    return detail::ProgramCache::Result{};
  }};
};

TEST_P(Runtime, AStepIsRecordedOnceAndManyShareASubmission) {
  const Counter counter;
  counter.programs.run(counter.call, 300);
  synchronize();
  const int64_t recorded = counters().graphs_built, submitted = counters().launches,
                allocated = counters().allocations;
  counter.programs.run(counter.call, 300);
  EXPECT_EQ(counters().graphs_built, recorded);
  EXPECT_EQ(counters().allocations, allocated);
  EXPECT_LT(counters().launches - submitted, 30);
  EXPECT_TRUE(close(counter.count.value()(0, 0), {600}));
}

TEST_P(Runtime, AProgramMayEndBeforeItsWorkHasRun) {
  const auto start = [] {
    const Counter counter;
    counter.programs.run(counter.call, 70);
    return counter.count;
  };
  const Variable first = start(), second = start();
  EXPECT_TRUE(close(first.value()(5, 5) + second.value()(5, 5), {140}));
}

TEST_P(Runtime, APersistentProgramRepeatsInOneKernel) {
  const Variable x(asarray({1.0, 2.0, 3.0}));
  const detail::ProgramCache programs;
  const detail::ProgramCache::Call call{.function = [&](const Tensors&) {
    x.assign(flip(x.value()) + 1);
    return detail::ProgramCache::Result{};
  }};
  programs.run(call, 4099);
  EXPECT_THAT(programs.explain(call, "plan"), ::testing::HasSubstr("persistent: one block"));
  EXPECT_TRUE(close(x.value(), {4102, 4101, 4100}, 0));
}

TEST_P(Runtime, ABadIndexIsRaisedAtTheNextWaitAndTheDeviceGoesOn) {
  const Tensor table = arange(5);
  EXPECT_TRUE(raises<IndexError>([&] { take(table, asarray({1, 77})).to_vector<int64_t>(); }, {"77", "5"}));
  EXPECT_TRUE(close(take(table, asarray({1, -1})), {1, 4}));
}

TEST_P(Runtime, EveryTilingOfALargeProductGivesItsResult) {
  const Tensor a = random::normal({300, 4000}, {.device = "cpu"}),
               b = random::normal({4000, 260}, {.device = "cpu"});
  const Tensor expected = matmul(a, b);
  const auto run_with = [&](const std::string& name) {
    const runtime::ForcedCandidate forced(name);
    const runtime::ChoiceLog log;
    const auto product = compile([](const Tensor& x, const Tensor& y) { return matmul(x, y); });
    EXPECT_TRUE(close(product(a.to(device()), b.to(device())), expected, 1e-3)) << name;
    return log.choices().at(0).candidates;
  };
  const std::vector<std::string> names = run_with("");
  EXPECT_GE(names.size(), 2);
  for (size_t i = 1; i < names.size(); ++i) run_with(names[i]);
}

TEST_P(Runtime, ThreadsShareTheQueue) {
  const auto work = [](int step) {
    Tensor x = zeros({64}, {.device = device()});
    const Tensor by = full({64}, static_cast<double>(step), {.device = device()});
    for (int i = 1; i <= 200; ++i) {
      x = x + by;
      if (i % 50 == 0) {
        EXPECT_TRUE(close(x, std::vector<double>(64, i * step), 0));
      }
    }
  };
  std::thread other(work, 3);
  work(2);
  other.join();
}

TEST_P(Runtime, AnArrayBeyondTheDeviceIsAnErrorThatChangesNothing) {
  EXPECT_TRUE(raises<MemoryError>([] { zeros({int64_t{1} << 40}); }, {"MiB"}));
  EXPECT_TRUE(close(ones({2}) + 1, {2, 2}));
}

// A run of its own lowers the limit to 256 KiB. Each array here is under that, and together they are far over
// it.
TEST_P(Runtime, AStepMayNeedMoreThanOneAllocation) {
  const auto step = [](const Tensor& x) {
    return grad([](const Tensor& start) {
      const auto advance = [](const Tensor& h, const Tensor& row) {
        const Tensor next = sin(flip(h) + row);
        return std::tuple(next, next);
      };
      Tensor y = start;
      for (int layer = 0; layer < 4; ++layer) y = sin(y + flip(y));
      return sum(square(std::get<1>(scan(advance, y(0), y))));
    })(x);
  };
  const Tensor x = 0.1 * random::normal({5, 9000}, {.device = "cpu"});
  const auto compiled = compile(step);
  const Tensor there = x.to(device()), expected = compile(step)(x);
  for (int run = 0; run < 3; ++run) EXPECT_TRUE(close(compiled(there), expected, 1e-2));
  EXPECT_GT(memory::stats(device()).in_use, 768 << 10);
}

TEST_P(Runtime, AutoNeverPicksSoftware) {
  const DeviceReport report = vulkan_report();
  const std::optional<Gpu> best = best_gpu();
  if (is_software()) {
    EXPECT_FALSE(best && best->device == Device(report.name));
  } else {
    EXPECT_TRUE(best.has_value());
  }
}

TEST_P(Runtime, MetalNamesOnlyADeviceOfMoltenVK) {
  if (vulkan_report().name == "metal") {
    EXPECT_TRUE(close(ones({2}, {.device = "metal"}) * 3, {3, 3}));
  } else {
    EXPECT_TRUE(raises<DeviceError>([] { ones({2}, {.device = "metal"}); }, {"MoltenVK", "cpu", "vulkan"}));
  }
  EXPECT_TRUE(raises<DeviceError>([] { ones({2}, {.device = "vulkan:9"}); }, {"vulkan:9", "weft devices"}));
}

}  // namespace
}  // namespace weft::testing
