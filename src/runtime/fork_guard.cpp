#include "runtime/fork_guard.hpp"

#include <pthread.h>

#include "weft/error.hpp"

namespace weft::runtime {
namespace {

// Counted, since asking for the process's id at every launch would cost a system call.
int forks = 0;

}  // namespace

ForkGuard::ForkGuard() : forks_(forks) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

bool ForkGuard::is_in_child() const { return forks != forks_; }

void ForkGuard::check() const {
  if (!is_in_child()) return;
  throw DeviceError(
      "this process was forked after its parent had used a GPU or listed the devices, and a GPU's driver "
      "does "
      "not survive a fork. Start it afresh with spawn, as in multiprocessing.get_context(\"spawn\"), or keep "
      "it to the cpu device.");
}

}  // namespace weft::runtime
