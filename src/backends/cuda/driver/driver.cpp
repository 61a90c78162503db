#include "backends/cuda/driver/driver.hpp"

#include <memory>

#include "core/check.hpp"

namespace weft::cuda {
namespace {

// The driver belongs to the system, so only the system's loader looks for it.
constexpr const char* driver_file = "libcuda.so.1";
constexpr int oldest_version = 12000;

std::string describe(const Library& library, int status) {
  const auto text = [&](const char* function) {
    const char* result = nullptr;
    reinterpret_cast<int (*)(int, const char**)>(library.symbol(function))(status, &result);
    return result != nullptr ? std::string(result) : fmt::format("status {}", status);
  };
  return fmt::format("{} ({})", text("cuGetErrorString"), text("cuGetErrorName"));
}

Library open_driver() {
  try {
    return Library(driver_file);
  } catch (const DeviceError& error) {
    fail<NoCard>(
        "NVIDIA's driver was not found ({}). On a machine with an NVIDIA GPU, install the driver; "
        "start a container with --gpus all.",
        error.what());
  }
}

int driver_version() {
  const Library library = open_driver();
  int version = 0;
  Function<int*>(library, "cuDriverGetVersion", describe)(&version);
  return version;
}

[[noreturn]] void raise_no_card() {
  fail<NoCard>("the {} sees no GPU. Check nvidia-smi, and that CUDA_VISIBLE_DEVICES does not hide it.",
               driver_description());
}

std::unique_ptr<Driver> start_driver() {
  if (driver_version() < oldest_version) {
    fail<DeviceError>("the {} is too old. Install NVIDIA's driver 525 or later, for CUDA 12.",
                      driver_description());
  }
  auto started = std::make_unique<Driver>(driver_file);
  const int status = started->init.status(0);
  if (status == cu::no_device) raise_no_card();
  if (status == cu::not_initialized) {
    throw DeviceError(
        "NVIDIA's driver cannot start, as happens in a process that was forked after another library had "
        "used "
        "the GPU. Start it afresh with spawn, as in multiprocessing.get_context(\"spawn\").");
  }
  if (status != 0) {
    fail<DeviceError>(
        "the {} did not start: {}. Check nvidia-smi; after the driver is updated, the machine must restart.",
        driver_description(), describe(open_driver(), status));
  }
  return started;
}

}  // namespace

Driver::Driver(const std::string& file) : Functions(file, describe) {
  if (constexpr const char* name = "cuGraphAddDependencies_v2"; library().has(name)) {
    add_edges.emplace(library(), name, describe);
  }
  if (library().has("cuCtxRecordEvent") && library().has("cuCtxWaitEvent")) {
    record_context_event.emplace(library(), "cuCtxRecordEvent", describe);
    context_follows_event.emplace(library(), "cuCtxWaitEvent", describe);
  }
}

const Driver& driver() {
  // Never destroyed, since the destructors of static objects may still free tensors and programs.
  static const Driver* const instance = start_driver().release();
  return *instance;
}

std::string driver_description() {
  const int version = driver_version();
  return fmt::format("driver for CUDA {}.{} ({})", version / 1000, version % 1000 / 10,
                     loaded_library_path(driver_file));
}

int card_count() {
  driver().forks.check();
  int count = 0;
  driver().device_count(&count);
  if (count == 0) raise_no_card();
  return count;
}

Card card_at(int index) {
  if (const int count = card_count(); index >= count) {
    fail<DeviceError>("there is no cuda:{}; the last GPU here is cuda:{}.", index, count - 1);
  }
  Card card;
  driver().device_at(&card.handle, index);
  const auto attribute = [&](int which) {
    int value = 0;
    driver().device_attribute(&value, which, card.handle);
    return value;
  };
  std::array<char, 256> name{};
  driver().device_name(name.data(), static_cast<int>(name.size()) - 1, card.handle);
  size_t memory = 0;
  driver().device_memory(&memory, card.handle);

  card.name = name.data();
  card.memory_bytes = static_cast<int64_t>(memory);
  card.architecture = 10 * attribute(cu::capability_major) + attribute(cu::capability_minor);
  card.multiprocessors = attribute(cu::multiprocessor_count);
  card.float64_slowdown = attribute(cu::float64_slowdown);
  card.cache_bytes = attribute(cu::l2_cache_size);
  card.shared_bytes = attribute(cu::shared_bytes_opt_in);
  card.driver_version = driver_version();
  return card;
}

}  // namespace weft::cuda
