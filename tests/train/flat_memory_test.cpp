// Long runs, and many models in turn, must not grow.
#include <unistd.h>

#include <fstream>

#include "backends/registry.hpp"
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::testing {
namespace flat {

WEFT_DEVICE_SUITE(FlatMemory);

bool is_simulated(Device device) {
  return std::ranges::any_of(device_reports(), [&](const DeviceReport& report) {
    const auto says = [&](const char* word) { return report.description.find(word) != std::string::npos; };
    return report.name == device.name() && (says("emulator") || says("llvmpipe"));
  });
}

// 0 where the system does not say, or a sanitizer keeps freed memory.
int64_t resident_bytes() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  return 0;
#else
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
#endif
}

Trainer small_trainer(int64_t width, Device device) {
  const nn::Sequential model{nn::Linear(2, width), nn::Tanh(), nn::Linear(width, 1)};
  const auto loss = [=](const Tensor& x, const Tensor& y) { return nn::functional::mse_loss(model(x), y); };
  return {model, loss, optim::Adam(model.parameters()), {.device = device.name()}};
}

// Runs `work` for a tenth of the turns first, so that pools and tables have filled.
void expect_flat(Device device, int turns, const std::function<void(int)>& work) {
  for (int turn = 0; turn < turns / 10; ++turn) work(turn);
  synchronize();
  const memory::Stats before = memory::stats(device);
  const int64_t resident = resident_bytes();
  for (int turn = turns / 10; turn < turns; ++turn) work(turn);
  synchronize();
  EXPECT_EQ(memory::stats(device).in_use, before.in_use);
  EXPECT_LE(memory::stats(device).reserved, before.reserved + 4096);
  EXPECT_LE(resident_bytes(), resident + (2 << 20));
}

TEST_P(FlatMemory, AThousandCompiledModels) {
  const Tensor x = ones({8, 2}), y = ones({8, 1});
  expect_flat(device(), 1000, [&](int turn) { small_trainer(3 + turn % 4, device()).step(x, y); });
}

TEST_P(FlatMemory, AMillionSteps) {
  if (is_simulated(device())) GTEST_SKIP() << "a simulated GPU would take too long";
  const Tensor x = ones({8, 2}), y = ones({8, 1});
  const data::Loader loader({ones({8000, 2}), ones({8000, 1})}, {.batch_size = 8, .shuffle = true});
  const Trainer trainer = small_trainer(3, device());
  expect_flat(device(), 500, [&](int /*turn*/) {
    trainer.fit(loader);
    for (int step = 0; step < 1000; ++step) trainer.step(x, y);
  });
}

}  // namespace flat
}  // namespace weft::testing
