#include "backends/cuda/driver/context.hpp"

#include "core/check.hpp"
#include "core/counters.hpp"

namespace weft::cuda {

Context::Context(Card card) : card_(std::move(card)) {
  try {
    driver().retain_primary_context(&handle_, card_.handle);
  } catch (const DeviceError& error) {
    fail<DeviceError>("{} cannot be used: {}. Check with nvidia-smi whether other processes fill or hold it.",
                      card_.name, error.what());
  }
  const Scope scope(*this);
  driver().create_stream(&stream_, cu::non_blocking_stream);
  driver().create_stream(&capture_stream_, cu::non_blocking_stream);
}

void Context::wait() const {
  ++counters().waits;
  driver().wait_for_stream(stream_);
}

Context::Scope::Scope(const Context& context) {
  driver().forks.check();
  cu::Context current = nullptr;
  driver().get_context(&current);
  if (current == context.handle_) return;
  driver().set_context(context.handle_);
  displaced_ = current;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver has started
Context::Scope::~Scope() {
  if (displaced_ != nullptr) driver().set_context.status(displaced_);
}

}  // namespace weft::cuda
