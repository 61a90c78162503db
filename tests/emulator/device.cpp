// The stand-in driver: errors, the card and its context.
#include "device.hpp"

#include <cstdio>
#include <map>
#include <mutex>

#include "core/environment.hpp"

struct weft::cuda::cu::ContextObject {};

namespace weft_emulator {
namespace {

std::mutex calls;
cu::ContextObject primary_context;
thread_local cu::Context current_context = nullptr;
thread_local std::array<char, 512> last_message{};

int setting(const char* variable, int otherwise) {
  const std::string text = weft::environment(variable);
  return text.empty() ? otherwise : std::stoi(text);
}

int architecture() { return setting("WEFT_EMULATOR_CARD", 90); }

template <class T>
int give(T* to, T value) {
  *to = value;
  return 0;
}

}  // namespace

// From the table of compute capabilities in NVIDIA's programming guide.
int most_shared_bytes() {
  const std::map<int, int> kibibytes{{61, 48}, {70, 96},  {75, 64},   {80, 163}, {86, 99},
                                     {89, 99}, {90, 227}, {100, 227}, {120, 99}};
  return 1024 * kibibytes.at(architecture());
}

unsigned largest_cluster() {
  return setting("WEFT_EMULATOR_CLUSTER", architecture() < 90 ? 1 : cu::portable_cluster);
}

void refuse_if_named(std::string_view function) {
  if (weft::environment("WEFT_EMULATOR_REFUSES") == function)
    throw Failure(not_supported, "the stand-in refuses, as it was told to");
}

int call(const Work& body) {
  const std::lock_guard lock(calls);
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::snprintf(last_message.data(), last_message.size(), "%s", error.what());
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure != nullptr ? failure->status : launch_failed;
  }
}

int call_in_context(const Work& body) {
  return call([&] {
    if (current_context != &primary_context)
      throw Failure(invalid_context, "no context is current on this thread");
    body();
  });
}

extern "C" {

int cuGetErrorName(int, const char** name) { return give<const char*>(name, "from the emulator"); }
int cuGetErrorString(int, const char** text) { return give<const char*>(text, last_message.data()); }

int cuDriverGetVersion(int* version) { return give(version, setting("WEFT_EMULATOR_DRIVER", 13000)); }

int cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && visible[0] != '0' ? cu::no_device : 0;
}

int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int index) { return index == 0 ? give(device, 0) : invalid_value; }

int cuDeviceGetName(char* name, int size, int) {
  std::snprintf(name, size, "CPU emulator (not a GPU)");
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
  switch (attribute) {
    case cu::multiprocessor_count: return give(value, setting("WEFT_EMULATOR_SMS", 4));
    case cu::l2_cache_size: return give(value, 48 << 10);  // so that small arrays outgrow it
    case cu::capability_major: return give(value, architecture() / 10);
    case cu::capability_minor: return give(value, architecture() % 10);
    case cu::float64_slowdown: return give(value, 2);
    case cu::shared_bytes_opt_in: return give(value, most_shared_bytes());
    default: return invalid_value;
  }
}

int cuDevicePrimaryCtxRetain(cu::Context* context, int) { return give(context, &primary_context); }
int cuCtxGetCurrent(cu::Context* context) { return give(context, current_context); }
int cuCtxSetCurrent(cu::Context context) { return give(&current_context, context); }

}  // extern "C"
}  // namespace weft_emulator
