#include "backends/cpu/run/plan.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>

#include "backends/cpu/run/denormals.hpp"
#include "backends/cpu/run/governor.hpp"
#include "backends/cpu/run/sequence.hpp"
#include "backends/cpu/run/threads.hpp"

namespace weft::cpu {
namespace {

// Beyond a few milliseconds, threads always pay.
constexpr double most_governed_cycles = 2e7;

// Holds the program planned for several numbers of threads. All give the same bits.
class Plan final : public runtime::Executable {
 public:
  explicit Plan(const compiler::Program& program) : flushes_(program.numerics.mode != MathMode::pedantic) {
    const Resources& widest = ways_.emplace_back(program, thread_count()).resources();
    if (widest.most_parts == 1 || widest.cycles > most_governed_cycles) return;
    ways_.emplace_back(program, 1);
    for (int threads = widest.most_parts / 2; threads > 1 && ways_.size() < 4 && !program.eager;
         threads /= 2) {
      ways_.emplace_back(program, threads);
    }
    governor_.emplace(static_cast<int>(ways_.size()));
  }

  void run(std::span<std::byte* const> slots, int64_t repeats) override {
    const FlushDenormals flush(flushes_);
    if (!governor_) return ways_.front().run(slots, repeats);
    const std::unique_lock lock(governing_, std::try_to_lock);
    if (!lock) return ways_[1].run(slots, repeats);  // another caller may have the threads
    for (auto start = std::chrono::steady_clock::now(); repeats > 0; --repeats) {
      ways_[governor_->way()].run(slots, 1);
      const auto end = std::chrono::steady_clock::now();
      governor_->record(std::chrono::duration<double>(end - start).count());
      start = end;
    }
  }

  std::vector<double> run_timed(std::span<std::byte* const> slots) override {
    const FlushDenormals flush(flushes_);
    const std::lock_guard lock(governing_);
    return ways_[governor_ ? governor_->way() : 0].run_timed(slots);
  }

  std::string source() const override { return ways_.front().describe(); }

 private:
  bool flushes_;
  std::deque<Sequence> ways_;
  std::optional<Governor> governor_;
  std::mutex governing_;
};

}  // namespace

std::unique_ptr<runtime::Executable> make_plan(const compiler::Program& program) {
  return std::make_unique<Plan>(program);
}

}  // namespace weft::cpu
