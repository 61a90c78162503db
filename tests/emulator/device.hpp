// What the parts of the stand-in driver share.
#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "backends/cuda/driver/driver.hpp"

namespace weft_emulator {

namespace cu = weft::cuda::cu;

using Work = std::function<void()>;

inline constexpr int invalid_value = 1, invalid_context = 201, launch_failed = 719;
inline constexpr int not_supported = 801;

/// What a block can have on the card that WEFT_EMULATOR_CARD names.
int most_shared_bytes();
unsigned largest_cluster();

/// Fails if WEFT_EMULATOR_REFUSES names this function.
void refuse_if_named(std::string_view function);

/// Makes a driver call fail with this status. cuGetErrorString gives the message.
struct Failure : std::runtime_error {
  Failure(int code, const std::string& message) : std::runtime_error(message), status(code) {}
  int status;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Failure(invalid_value, otherwise);
}

/// Runs the body of a driver call, one at a time, and gives its status.
int call(const Work& body);
/// The same, for a call that needs the context to be current.
int call_in_context(const Work& body);

/// Work is put off until someone waits for it, so that a missing wait shows.
void enqueue(cu::Stream stream, Work work);
void finish_all_work();

/// Fails unless the bytes lie within one allocation on the device.
std::byte* device_bytes(cu::Address start, size_t bytes);

/// Checks a launch, and copies its parameters.
Work kernel_work(const cu::KernelNode& launch);

/// Notes the time in the event, which then counts as passed once all queued work is done.
Work marking(cu::Event event);

/// A graph of work that runs in this order.
cu::Graph make_chain(std::vector<Work> works);

}  // namespace weft_emulator
