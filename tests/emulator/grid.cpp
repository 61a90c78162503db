// A thread runs until it has to wait, and a warp as far as it can before the next one starts. No GPU is that
// unfair, so a missing barrier shows in one of the two orders.
#include "grid.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <deque>
#include <span>
#include <stdexcept>

#include "core/environment.hpp"
#include "fiber.hpp"
#include "guarded_memory.hpp"
#include "mailboxes.hpp"

namespace weft_emulator {
namespace {

constexpr unsigned warp_size = 32;
constexpr size_t stack_bytes = 256 * 1024 + 192;  // not a multiple of a page, which the CPU's cache dislikes

enum class Stop { warp, block, cluster, end };

struct Thread {
  Fiber fiber;
  Stop stop = Stop::end;
  int line = 0;
  Word brought = 0, received = 0;
  unsigned source_lane = 0;
  const char* ptx = nullptr;  // for which it waits for its warp
  Lane lane;
};

std::string describe_stop(const Thread& thread) {
  if (thread.stop == Stop::end) return "has ended";
  return fmt::format("is at the {} on line {}", thread.stop == Stop::warp ? "warp's exchange" : "barrier",
                     thread.line);
}

class Grid;
thread_local Grid* running = nullptr;

class Grid {
 public:
  explicit Grid(const Launch& launch)
      : launch_(launch), cluster_threads_(size_t{launch.threads} * launch.entry->cluster) {
    for (unsigned i = 0; i < launch.entry->cluster; ++i) shared_.emplace_back(launch.shared_bytes, 16);
    machine_ = {
        .grid = {launch.blocks},
        .sync_block = [](int line) { running->stop(Stop::block, line); },
        .sync_cluster = [](int line) { running->stop(Stop::cluster, line); },
        .in_block = [](void* pointer, unsigned rank) { return running->in_block(pointer, rank); },
        .exchange = [](Word value, int lane, int line) { return running->exchange(value, lane, line); },
        .ptx = [](const char* text, void* const* operands, int line) { running->ptx(text, operands, line); },
        .fail = [](const char* what, int line) { running->fail(what, line); }};
    running = this;
  }
  Grid(const Grid&) = delete;
  Grid& operator=(const Grid&) = delete;
  ~Grid() { running = nullptr; }

  void run() {
    const unsigned size = launch_.entry->cluster, clusters = launch_.blocks / size;
    for (unsigned i = 0; i < clusters; ++i) run_cluster(in_order(i, clusters) * size);
  }

  // This, `stop` and `exchange` are called on a kernel's thread.
  void fail(const char* what, int line) {
    failure_ = what;
    stop(Stop::end, line);
  }

 private:
  void stop(Stop reason, int line) {
    Thread& thread = threads_[machine_.thread.x];
    thread.stop = reason;
    thread.line = line;
    thread.fiber.switch_to(scheduler_);
  }

  Word exchange(Word value, int lane, int line) {
    Thread& thread = threads_[machine_.thread.x];
    thread.brought = value;
    thread.source_lane = lane;
    stop(Stop::warp, line);
    return thread.received;
  }

  void ptx(const char* text, void* const* operands, int line) {
    Thread& thread = threads_[machine_.thread.x];
    thread.lane.operands = operands;
    if (run_in_lane(text, thread.lane, machine_.shared)) return;
    try {
      if (mailboxes_.run_in_lane(text, thread.lane, {machine_.shared, launch_.shared_bytes})) return;
    } catch (const std::runtime_error& error) {
      failure_ = error.what();
    }
    thread.ptx = text;
    stop(Stop::warp, line);
    thread.ptx = nullptr;
  }

  unsigned in_order(unsigned step, unsigned count) const { return reverse_ ? count - 1 - step : step; }

  void resume(unsigned index) {
    machine_.thread.x = index;
    scheduler_.switch_to(threads_[index].fiber);
    if (failure_.empty()) return;
    const int line = threads_[index].line;
    throw std::runtime_error(fmt::format("in thread {} of block {}, {}{}", index, machine_.block.x, failure_,
                                         line > 0 ? fmt::format(" on line {}", line) : ""));
  }

  // Gives the one place where all these threads have stopped.
  Stop common_stop(unsigned first, unsigned count) const {
    const Thread& leader = threads_[first];
    for (unsigned i = first; i < first + count; ++i) {
      if (threads_[i].stop == leader.stop && threads_[i].line == leader.line) continue;
      throw std::runtime_error(fmt::format("in block {}, thread {} {} while thread {} {}", machine_.block.x,
                                           first, describe_stop(leader), i, describe_stop(threads_[i])));
    }
    return leader.stop;
  }

  static bool waits_for_others(const Thread& thread) {
    return thread.ptx != nullptr && Mailboxes::waits(thread.ptx);
  }

  // Gives whether it got any further.
  bool run_warp(unsigned first) {
    const unsigned lanes = std::min(warp_size, launch_.threads - first);
    for (bool has_run = false;; has_run = true) {
      const Thread& leader = threads_[first];
      if (waits_for_others(leader) && !mailboxes_.lets_pass(leader.ptx, leader.lane)) return has_run;
      for (unsigned i = 0; i < lanes; ++i) resume(first + in_order(i, lanes));
      if (common_stop(first, lanes) != Stop::warp) return true;
      if (waits_for_others(leader)) continue;
      if (threads_[first].ptx != nullptr) {
        std::array<Lane*, warp_size> warp{};
        for (unsigned i = 0; i < warp_size; ++i) warp[i] = &threads_[first + i].lane;
        run_in_warp(threads_[first].ptx, warp, first / warp_size, {machine_.shared, launch_.shared_bytes});
        continue;
      }
      for (Thread& thread : threads_.subspan(first, lanes)) {
        thread.received =
            thread.source_lane < lanes ? threads_[first + thread.source_lane].brought : ~Word{0};
      }
    }
  }

  // Makes a block of the cluster the running one.
  void enter(unsigned block) {
    const unsigned rank = block % launch_.entry->cluster;
    threads_ = std::span(cluster_threads_).subspan(size_t{rank} * launch_.threads, launch_.threads);
    machine_.block.x = block;
    machine_.shared = reinterpret_cast<unsigned char*>(shared_[rank].data());
    launch_.entry->attach(&machine_);
  }

  void* in_block(void* pointer, unsigned rank) {
    if (rank >= shared_.size()) fail("a cluster has no block of that rank", 0);
    return shared_[rank].data() + (static_cast<unsigned char*>(pointer) - machine_.shared);
  }

  // Until it ends or waits for its cluster.
  void run_block(unsigned block) {
    enter(block);
    const unsigned warps = (launch_.threads + warp_size - 1) / warp_size;
    do {
      for (unsigned i = 0; i < warps; ++i) run_warp(in_order(i, warps) * warp_size);
      // A warp may arrive at a team's barrier without getting further, so two idle rounds mean a deadlock.
      for (int idle = 0; std::ranges::any_of(threads_, waits_for_others); ++idle) {
        if (idle > 2)
          throw std::runtime_error(fmt::format("the warps of block {} wait for each other", block));
        for (unsigned i = 0; i < warps; ++i) {
          const unsigned first = in_order(i, warps) * warp_size;
          if (waits_for_others(threads_[first]) && run_warp(first)) idle = 0;
        }
      }
    } while (common_stop(0, launch_.threads) == Stop::block);
  }

  void run_cluster(unsigned first) {
    static const auto* const stacks = new GuardedMemory(stack_bytes * most_threads * most_cluster_blocks, 64);
    for (GuardedMemory& memory : shared_) memory.fill_with_garbage();
    mailboxes_ = {};
    for (size_t i = 0; i < cluster_threads_.size(); ++i) {
      cluster_threads_[i].lane = {};
      cluster_threads_[i].fiber.start({stacks->data() + i * stack_bytes, stack_bytes}, [] {
        running->launch_.entry->run(running->launch_.arguments.data());
        running->stop(Stop::end, 0);
      });
    }
    const unsigned blocks = launch_.entry->cluster;
    do {
      for (unsigned i = 0; i < blocks; ++i) run_block(first + in_order(i, blocks));
      threads_ = cluster_threads_;
    } while (blocks > 1 && common_stop(0, blocks * launch_.threads) == Stop::cluster);
  }

  const Launch& launch_;
  bool reverse_ = weft::environment_switch("WEFT_EMULATOR_REVERSE", false);
  std::vector<Thread> cluster_threads_;
  std::span<Thread> threads_;  // of the running block
  std::deque<GuardedMemory> shared_;
  Machine machine_{};
  Fiber scheduler_;
  Mailboxes mailboxes_;
  std::string failure_;
};

// While it exists, a kernel that crashes fails its launch instead of ending the process.
class CrashCatcher {
 public:
  CrashCatcher() {
    struct sigaction action{};
    action.sa_handler = handle;
    action.sa_flags = SA_NODEFER;  // the handler never returns to unblock the signal
    for (size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &action, &previous_[i]);
  }
  CrashCatcher(const CrashCatcher&) = delete;
  CrashCatcher& operator=(const CrashCatcher&) = delete;
  ~CrashCatcher() {
    for (size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &previous_[i], nullptr);
  }

 private:
  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};

  static void handle(int number) {
    if (running == nullptr) {
      std::signal(number, SIG_DFL);  // another thread has crashed
      std::raise(number);
    } else if (number == SIGFPE) {
      running->fail("an integer division overflowed or was by zero", 0);
    } else if (number == SIGILL || number == SIGTRAP) {
      running->fail("an access was misaligned", 0);
    } else {
      running->fail("an access was out of bounds", 0);
    }
  }

  std::array<struct sigaction, signals.size()> previous_{};
};

}  // namespace

void run_grid(const Launch& launch) {
  Grid grid(launch);
  const CrashCatcher catcher;
  grid.run();
}

}  // namespace weft_emulator
