#include "distributed/group.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

#include "core/check.hpp"
#include "distributed/launcher.hpp"

namespace weft::group {
namespace {

/// MPI counts in ints.
constexpr int64_t most_in_message = 1 << 28;

int64_t machine_number() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return static_cast<int64_t>(std::hash<std::string_view>()(name.data()));
}

/// Whether it had to be started.
bool start_mpi() {
  int was_started = 0, level = 0;
  mpi().initialized(&was_started);
  was_started != 0 ? mpi().thread_level(&level) : mpi().init(nullptr, nullptr, Mpi::thread_multiple, &level);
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
  // A program that starts MPI itself also ends it, perhaps in the middle of a roll call.
  if (owns_mpi_ && size_ > 1) roll_call_.emplace(size_);
  const std::vector<int64_t> machines = gather({&machine_, 1});
  local_rank_ = static_cast<int>(std::count(machines.begin(), machines.begin() + rank_, machine_));
  if (roll_call_) std::thread([this] { watch(); }).detach();
}

void Group::attend(std::optional<int64_t> leaves_after) {
  if (!roll_call_ || failure_ || has_left_) return;
  try {
    roll_call_->attend(leaves_after);
    roll_call_->check(leaves_after ? 0 : exchanges_);
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
}

void Group::watch() {
  using namespace std::chrono_literals;
  std::unique_lock lock(calling_mpi_);
  while (!failure_ && !has_left_) {
    int was_ended = 0;
    mpi().finalized.status(&was_ended);
    if (was_ended != 0) return;
    attend();
    const auto pause = roll_call_->is_open() ? 10ms : 100ms;
    lock.unlock();
    std::this_thread::sleep_for(pause);
    lock.lock();
  }
  if (!failure_ || !waits_elsewhere_) return;
  // A card that waits for another never returns, and no error can reach the thread that waits for the card.
  lock.unlock();
  std::this_thread::sleep_for(std::min<RollCall::Seconds>(roll_call_->patience(), 10s));
  try {
    std::rethrow_exception(failure_);
  } catch (const Error& error) {
    fmt::print(stderr, "weft: error: {}\n", error.what());
  }
  std::_Exit(1);
}

void Group::raise_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Group::note_exchange_elsewhere() {
  const std::lock_guard lock(calling_mpi_);
  ++exchanges_;
  waits_elsewhere_ = true;
  raise_failure();
}

// A blocking call could not notice that a process has left.
template <class Start>
void Group::exchange(const Start& start) {
  std::unique_lock lock(calling_mpi_);
  raise_failure();
  Handle request = 0;
  start(&request);
  ++exchanges_;
  while (!mpi().has_finished(request)) {
    attend();
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
    raise_failure();
  }
}

std::vector<int64_t> Group::gather(std::span<const int64_t> values) {
  finish_sums();
  const std::lock_guard lock(exchanging_);
  std::vector<int64_t> all(values.size() * size_);
  const auto bytes = static_cast<int>(values.size_bytes());
  exchange([&](Handle* request) {
    mpi().all_gather(values.data(), bytes, mpi().byte, all.data(), bytes, mpi().byte, communicator_, request);
  });
  return all;
}

void Group::broadcast(std::byte* bytes, int64_t count) {
  finish_sums();
  const std::lock_guard lock(exchanging_);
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
    const std::lock_guard lock(exchanging_);
    run_queued();
  }
}

// Whichever thread holds `exchanging_` takes the sums in their order.
void Group::run_queued() {
  for (std::unique_lock lock(queueing_); !queue_.empty(); lock.lock()) {
    const std::function<void()> sum = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      sum();
    } catch (const Error&) {
      const std::lock_guard calling(calling_mpi_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
}

void Group::finish_sums() {
  const std::lock_guard lock(exchanging_);
  run_queued();
  const std::lock_guard calling(calling_mpi_);
  raise_failure();
}

// A process that ends without MPI_Finalize makes the launcher end all the others, with an error.
void Group::leave(int exit_status) {
  const std::unique_lock idle(exchanging_, std::try_to_lock);
  const std::lock_guard lock(calling_mpi_);
  int was_ended = 0;
  mpi().finalized.status(&was_ended);
  const bool is_in_order = exit_status == 0 && idle && was_ended == 0;
  while (is_in_order && roll_call_ && !failure_ && !roll_call_->have_all_left()) {
    attend(exchanges_);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  has_left_ = true;
  if (is_in_order && !failure_) mpi().finalize.status();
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
