#include "backends/cpu/run/threads.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>
#include <vector>

#include "backends/cpu/run/governor.hpp"

namespace weft::cpu {
namespace {

bool runs_each_part_once(int parts, int jobs) {
  std::vector<int> runs(parts, 0);
  for (int job = 0; job < jobs; ++job) run_parts(parts, [&](int part) { ++runs[part]; });
  return runs == std::vector(parts, jobs);
}

TEST(Threads, RunEachPartOnce) {
  for (const int parts : {1, 2, 7}) EXPECT_TRUE(runs_each_part_once(parts, 2000));
}

TEST(Threads, ServeSeveralCallersAtOnce) {
  std::vector<std::thread> callers;
  for (int i = 0; i < 3; ++i) callers.emplace_back([] { EXPECT_TRUE(runs_each_part_once(4, 2000)); });
  for (std::thread& caller : callers) caller.join();
}

TEST(Threads, RethrowTheFirstPartsFailureAndCarryOn) {
  const auto fail_late = [](int part) {
    if (part >= 2) throw std::runtime_error(std::to_string(part));
  };
  EXPECT_THAT([&] { run_parts(5, fail_late); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::StrEq("2")));
  EXPECT_TRUE(runs_each_part_once(5, 10));
}

TEST(Threads, WorkInAForkedChild) {
  ASSERT_TRUE(runs_each_part_once(4, 10));
  const pid_t child = fork();
  if (child == 0) _exit(runs_each_part_once(4, 100) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// The seconds that 20,000 runs take under a governor.
double governed(Governor& governor, const std::vector<double>& seconds_by_way) {
  double total = 0;
  for (int run = 0; run < 20'000; ++run) {
    total += seconds_by_way[governor.way()];
    governor.record(seconds_by_way[governor.way()]);
  }
  return total;
}

TEST(Governor, StaysCloseToTheFastestWayAsThatChanges) {
  Governor governor(3);
  EXPECT_LT(governed(governor, {1, 6, 2}), 1.04 * 20'000);
  EXPECT_LT(governed(governor, {3, 1, 2}), 1.1 * 20'000);
  EXPECT_LT(governed(governor, {3, 1.2, 1}), 1.04 * 20'000);
}

}  // namespace
}  // namespace weft::cpu
