#include "distributed/group.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

#include "core/check.hpp"
#include "distributed/mpi.hpp"

namespace weft::group {
namespace {

/// MPI counts in ints.
constexpr int64_t most_in_message = 1 << 28;

int64_t machine_number() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return static_cast<int64_t>(std::hash<std::string_view>()(name.data()));
}

int has_finished(Handle& request) {
  int finished = 0;
  Mpi::Status status{};
  mpi().test(&request, &finished, &status);
  return finished;
}

/// Whether it had to be started.
bool start_mpi() {
  int was_started = 0, level = 0;
  mpi().initialized(&was_started);
  was_started != 0 ? mpi().thread_level(&level)
                   : mpi().init(nullptr, nullptr, Mpi::thread_serialized, &level);
  if (level < Mpi::thread_serialized) {
    fail<DeviceError>("MPI allows only one thread. Start it with MPI_Init_thread and MPI_THREAD_MULTIPLE.");
  }
  return was_started == 0;
}

}  // namespace

Group::Group() : machine_(machine_number()), owns_mpi_(start_mpi()) {
  mpi().duplicate(mpi().world, &communicator_);
  mpi().rank(communicator_, &rank_);
  mpi().size(communicator_, &size_);
  if (launched_processes() > size_) {
    fail<DeviceError>(
        "{} processes were started, but MPI's library knows of {}. Set WEFT_MPI_LIBRARY to the libmpi.so "
        "that "
        "belongs to your mpirun.",
        launched_processes(), size_);
  }
  // A program that starts MPI itself also ends it, at a moment when we could not say farewell.
  if (owns_mpi_) {
    mpi().receive(&farewell_exchanges_, sizeof farewell_exchanges_, mpi().byte, (rank_ + size_ - 1) % size_,
                  0, communicator_, &farewell_);
  }
  const std::vector<int64_t> machines = gather({&machine_, 1});
  local_rank_ = static_cast<int>(std::count(machines.begin(), machines.begin() + rank_, machine_));
}

// A blocking call could not notice that a process has left.
template <class Start>
void Group::exchange(const Start& start) {
  if (failure_) std::rethrow_exception(failure_);
  Handle request = 0;
  start(&request);
  ++exchanges_;
  while (has_finished(request) == 0) {
    if (owns_mpi_ && has_farewell_ == 0) has_farewell_ = has_finished(farewell_);
    if (has_farewell_ != 0 && farewell_exchanges_ < exchanges_) {
      failure_ = std::make_exception_ptr(Error(fmt::format(
          "process {} of {} has ended while the others still train. Every process must make the same "
          "calls of the Trainer, with the same batches.",
          (rank_ + size_ - 1) % size_, size_)));
      std::rethrow_exception(failure_);
    }
    std::this_thread::yield();
  }
}

std::vector<int64_t> Group::gather(std::span<const int64_t> values) {
  finish_sums();
  const std::lock_guard lock(using_mpi_);
  std::vector<int64_t> all(values.size() * size_);
  const auto bytes = static_cast<int>(values.size_bytes());
  exchange([&](Handle* request) {
    mpi().all_gather(values.data(), bytes, mpi().byte, all.data(), bytes, mpi().byte, communicator_, request);
  });
  return all;
}

void Group::broadcast(std::byte* bytes, int64_t count) {
  finish_sums();
  const std::lock_guard lock(using_mpi_);
  for (int64_t done = 0; done < count; done += most_in_message) {
    const auto part = static_cast<int>(std::min(count - done, most_in_message));
    exchange(
        [&](Handle* request) { mpi().broadcast(bytes + done, part, mpi().byte, 0, communicator_, request); });
  }
}

void Group::start_sum(std::byte* elements, DType dtype, int64_t count,
                      std::function<void()> wait_for_elements, bool beside) {
  {
    const std::lock_guard lock(queueing_);
    queue_.emplace_back([=, this, wait = std::move(wait_for_elements)] {
      if (wait) wait();
      const Handle type = dtype == float64 ? mpi().float64 : mpi().float32;
      for (int64_t done = 0; done < count; done += most_in_message) {
        const auto part = static_cast<int>(std::min(count - done, most_in_message));
        exchange([&](Handle* request) {
          mpi().all_reduce(mpi().in_place, elements + done * itemsize(dtype), part, type, mpi().sum,
                           communicator_, request);
        });
      }
    });
  }
  if (!beside) return;
  std::call_once(worker_started_, [this] { std::thread([this] { work(); }).detach(); });
  queued_.notify_one();
}

void Group::work() {
  while (true) {
    {
      std::unique_lock lock(queueing_);
      queued_.wait(lock, [this] { return !queue_.empty(); });
    }
    const std::lock_guard lock(using_mpi_);
    run_queued();
  }
}

// Whichever thread holds `using_mpi_` takes the sums in their order.
void Group::run_queued() {
  for (std::unique_lock lock(queueing_); !queue_.empty(); lock.lock()) {
    const std::function<void()> sum = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      sum();
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
  }
}

void Group::finish_sums() {
  const std::lock_guard lock(using_mpi_);
  run_queued();
  if (failure_) std::rethrow_exception(failure_);
}

// A process that ends without MPI_Finalize makes the launcher end all the others, with an error.
void Group::leave(int exit_status) {
  const std::unique_lock lock(using_mpi_, std::try_to_lock);
  int was_ended = 0;
  mpi().finalized.status(&was_ended);
  if (exit_status != 0 || !lock || failure_ || was_ended != 0) return;
  mpi().send(&exchanges_, sizeof exchanges_, mpi().byte, (rank_ + 1) % size_, 0, communicator_);
  while (has_farewell_ == 0 && has_finished(farewell_) == 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  mpi().finalize.status();
}

Group* launched() {
  static Group* const group = []() -> Group* {
    if (!was_launched()) return nullptr;
    auto* joined = new Group;
    if (!joined->owns_mpi_) return joined;
    // A forked child inherits the handler, but is no member.
    static const pid_t member = ::getpid();
#ifdef __GLIBC__
    ::on_exit(
        [](int status, void* /*unused*/) {
          if (::getpid() == member) launched()->leave(status);
        },
        nullptr);
#else
    std::atexit([] {
      if (::getpid() == member) launched()->leave(0);
    });
#endif
    return joined;
  }();
  return group;
}

}  // namespace weft::group
