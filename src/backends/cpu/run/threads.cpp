#include "backends/cpu/run/threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <exception>
#include <optional>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

#include "backends/cpu/run/denormals.hpp"
#include "backends/cpu/run/machine.hpp"
#include "core/check.hpp"

namespace weft::cpu {
namespace {

constexpr int most_threads = 1024;
// Long enough to bridge the serial stretches of a training step.
constexpr std::chrono::microseconds spin_time{200};

void relax() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Spins until `ready`, or gives up after a while.
template <class Ready>
bool spin_until(Ready ready) {
  std::chrono::steady_clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int i = 0; i < 128; ++i, relax()) {
      if (ready()) return true;
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) deadline = now + spin_time;
    if (now > deadline) return false;
    std::this_thread::yield();
  }
}

// One part of a job. Its own thread usually takes it, which keeps a part's data in one cache from step to
// step; but the caller takes whatever is left, so a thread that is asleep or has no core delays nobody.
struct alignas(128) Seat {
  enum State : int { idle, offered, taken };
  std::atomic<int> state{idle};
  std::atomic<bool> asleep{false};
  void (*function)(const void*, int) = nullptr;
  const void* context = nullptr;
  int part = 0;
  bool flushes = true;  // as the caller does
  std::exception_ptr failure;

  void run() {
    std::optional<FlushDenormals> change;
    if (flushes != FlushDenormals::is_on()) change.emplace(flushes);
    try {
      function(context, part);
    } catch (...) {
      failure = std::current_exception();
    }
  }

  void run_if_offered() {
    int expected = offered;
    if (state.load(std::memory_order_relaxed) != offered || !state.compare_exchange_strong(expected, taken))
      return;
    run();
    state.store(idle, std::memory_order_release);
  }

  [[noreturn]] void serve() {
    const FlushDenormals flush;
    while (true) {
      if (!spin_until([&] { return state.load(std::memory_order_relaxed) == offered; })) {
        asleep = true;
        if (state != offered) asleep.wait(true);
        asleep = false;
      }
      run_if_offered();
    }
  }
};

class ThreadPool {
 public:
  // False if another job is running.
  bool try_run(int parts, void (*function)(const void*, int), const void* context) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    while (std::ssize(seats_) < parts) add_seat();
    for (int part = parts - 1; part >= 0; --part) {
      Seat& seat = seats_[part];
      seat.function = function;
      seat.context = context;
      seat.flushes = FlushDenormals::is_on();
      seat.state.store(Seat::offered, std::memory_order_release);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (int part = 1; part < parts; ++part) {
      Seat& seat = seats_[part];
      if (seat.asleep && seat.asleep.exchange(false)) seat.asleep.notify_one();
    }
    for (int part = 0; part < parts; ++part) seats_[part].run_if_offered();
    std::exception_ptr first;
    for (int part = parts - 1; part >= 0; --part) {
      Seat& seat = seats_[part];
      while (!spin_until([&] { return seat.state.load(std::memory_order_acquire) == Seat::idle; })) continue;
      if (seat.failure) first = std::exchange(seat.failure, nullptr);
    }
    busy_.store(false, std::memory_order_release);
    if (first) std::rethrow_exception(first);
    return true;
  }

 private:
  void add_seat() {
    Seat& seat = seats_.emplace_back();
    seat.part = static_cast<int>(seats_.size()) - 1;
    if (seat.part == 0) return;
    try {
      std::thread([&seat] { seat.serve(); }).detach();
    } catch (const std::system_error&) {
      return;  // the caller runs the parts of a seat that has no thread
    }
  }

  std::atomic<bool> busy_{false};
  std::deque<Seat> seats_;
};

// Never destroyed, as its threads run until the process ends. A forked child has none of them.
ThreadPool& thread_pool() {
  static ThreadPool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new ThreadPool; });
    return new ThreadPool;
  }();
  return *current;
}

int default_thread_count() {
  const char* setting = std::getenv("WEFT_NUM_THREADS");
  if (setting == nullptr || *setting == '\0') return std::min(available_cores(), most_threads);
  const std::string_view text = setting;
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 1 || count > most_threads) {
    fail<ValueError>(
        "WEFT_NUM_THREADS must be a whole number from 1 to {}, but it is \"{}\". Unset it to use every core.",
        most_threads, text);
  }
  return count;
}

std::atomic<int>& chosen_count() {
  static std::atomic<int> count = default_thread_count();
  return count;
}

}  // namespace

int thread_count() { return chosen_count(); }

void set_thread_count(int count) { chosen_count() = std::clamp(count, 1, most_threads); }

void run_parts(int parts, void (*function)(const void*, int), const void* context) {
  if (thread_pool().try_run(parts, function, context)) return;
  for (int part = 0; part < parts; ++part) function(context, part);
}

}  // namespace weft::cpu
