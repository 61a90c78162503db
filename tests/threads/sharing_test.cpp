// Many threads at once. This folder is small, so that it is quick to build with ThreadSanitizer.
#include <mutex>
#include <set>
#include <thread>

#include "support/devices.hpp"
#include "weft/grad.hpp"
#include "weft/memory.hpp"
#include "weft/ops.hpp"
#include "weft/profile.hpp"
#include "weft/random.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Threads);

constexpr int threads = 8, calls = 30;

// Each thread must get all its calls right.
void expect_right_everywhere(const std::function<bool(int thread, int call)>& is_right) {
  std::vector<int> right(threads);
  {
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      running.emplace_back([&, thread] {
        for (int call = 0; call < calls; ++call) right[thread] += is_right(thread, call) ? 1 : 0;
      });
    }
  }
  EXPECT_EQ(right, std::vector(threads, calls));
}

TEST_P(Threads, ShareACompiledFunctionFromItsFirstCall) {
  // On the CPU, the larger size is worth the pool's threads.
  for (const int64_t size : {16, GetParam() == "cpu" ? 128 : 32}) {
    const Variable weight(ones({size, size}));
    const auto f = compile([&](const Tensor& x) { return mean(matmul(matmul(x, weight), weight)); });
    expect_right_everywhere([&](int thread, int /*call*/) {
      const Tensor x = full({size, size}, 1.0 * thread, {.device = device()});
      return close(f(x), {static_cast<double>(size * size * thread)});
    });
    EXPECT_EQ(f.compilations(), 1);
  }
}

TEST_P(Threads, NeverRepeatADraw) {
  const auto draw = [device = device()] {
    return random::integers({}, 0, int64_t{1} << 62, {.device = device});
  };
  const auto compiled = compile(draw);
  std::mutex mutex;
  std::set<int64_t> drawn;
  expect_right_everywhere([&](int thread, int /*call*/) {
    const auto number = (thread == 0 ? draw() : compiled()).item<int64_t>();
    const std::lock_guard lock(mutex);
    return drawn.insert(number).second;
  });
}

TEST_P(Threads, RunWhileAnotherTrimsReleasesOrProfiles) {
  const auto f = compile(grad([](const Tensor& x) { return sum(matmul(matmul(x, x), x)); }));
  expect_right_everywhere([&](int thread, int call) {
    if (thread == 0) memory::trim(device());
    if (thread == 1 && call % 10 == 5) f.release();
    std::optional<Profile> recording;
    if (thread == 2) recording.emplace();
    return close(sum(f(ones({4, 4}, {.device = device()}))), {768});
  });
}

}  // namespace
}  // namespace weft::testing
