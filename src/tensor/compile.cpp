#include "weft/compile.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <unordered_set>

#include "core/check.hpp"
#include "tensor/specialisation.hpp"

namespace weft::detail {
namespace {

// It keeps so many traces whatever they take, and then more while they fit in so many bytes.
constexpr size_t always_kept = 32, most_kept = 2048;
constexpr int64_t further_bytes = int64_t{1} << 30;
constexpr int64_t programs_before_warning = 16;

/// Warns once about a function that keeps compiling, and once about one that spends its time being traced.
class TraceCount {
 public:
  using Clock = std::chrono::steady_clock;

  void note_program(const std::string& cause) {
    if (++programs_ != programs_before_warning) return;
    fmt::print(stderr,
               "weft: warning: a compiled function has been traced {} times, last because {} changed. Pass "
               "numbers that vary as floats or tensors.\n",
               programs_, cause);
  }

  void note_reuse(const std::string& cause, Clock::time_point start) {
    if (reuses_++ == 0) first_ = start;
    spent_ += Clock::now() - start;
    if (has_warned_ || reuses_ < 100 || spent_ < std::chrono::seconds(2) ||
        2 * spent_ < Clock::now() - first_)
      return;
    has_warned_ = true;
    fmt::print(
        stderr,
        "weft: warning: a compiled function spends most of its time being traced again, last because {} "
        "changed. Keep what changes so often in a Variable, or pass it as a tensor or a float.\n",
        cause);
  }

 private:
  int64_t programs_ = 0, reuses_ = 0;
  Clock::time_point first_;
  Clock::duration spent_{};
  bool has_warned_ = false;
};

}  // namespace

struct ProgramCache::State {
  std::mutex mutex;
  std::vector<std::shared_ptr<Specialisation>> programs;  // the last used comes first
  std::vector<SharedProgram::Pointer> spares;             // of abandoned traces; the latest comes first
  std::shared_ptr<Family> family = std::make_shared<Family>();
  std::minstd_rand chance;
  TraceCount count;
  std::atomic<int64_t> compilations = 0;

  std::shared_ptr<Specialisation> known(const Call& call) {
    const auto found = std::ranges::find_if(
        programs, [&](const auto& program) { return program->mismatch(call) == nullptr; });
    if (found == programs.end()) return nullptr;
    std::rotate(programs.begin(), found, found + 1);
    return programs.front();
  }

  std::vector<SharedProgram::Pointer> all_programs() const {
    std::vector<SharedProgram::Pointer> all = spares;
    std::unordered_set<SharedProgram::Pointer> seen(all.begin(), all.end());
    for (const auto& each : programs) {
      if (seen.insert(each->program()).second) all.push_back(each->program());
    }
    return all;
  }

  bool is_overfull() const {
    if (programs.size() <= always_kept || programs.size() > most_kept) return programs.size() > most_kept;
    std::unordered_set<const Buffer*> counted;
    int64_t bytes = 0;
    for (size_t i = 0; i < programs.size(); ++i) {
      const int64_t own = programs[i]->footprint(counted);
      if (i >= always_kept) bytes += own;
    }
    return bytes > further_bytes;
  }

  void insert(const std::shared_ptr<Specialisation>& fresh) {
    for (const auto& each : programs) {
      if (each->is_abandoned() && std::ranges::count(spares, each->program()) == 0)
        spares.insert(spares.begin(), each->program());
    }
    std::erase_if(programs, [](const auto& each) { return each->is_abandoned(); });
    std::erase(spares, fresh->program());
    programs.insert(programs.begin(), fresh);
    // Sizes come round again in each epoch, so dropping the one that was used longest ago would miss every
    // time.
    while (is_overfull())
      programs.erase(programs.begin() +
                     static_cast<ptrdiff_t>(always_kept + chance() % (programs.size() - always_kept)));
    spares.resize(std::min(spares.size(), always_kept - std::min(programs.size(), always_kept)));
  }

  // No lock is held while tracing, which runs the user's code. Of two threads that trace at once, one wins.
  std::shared_ptr<Specialisation> traced(const Call& call) {
    std::unique_lock lock(mutex);
    if (auto program = known(call)) return program;
    lock.unlock();
    const EagerScope apart;
    const auto start = TraceCount::Clock::now();
    auto fresh = std::make_shared<Specialisation>(call);
    lock.lock();
    if (auto program = known(call)) return program;
    // What is evicted lives on in these, to be freed outside the lock.
    const auto earlier = programs;
    const auto shared = all_programs();
    const char* mismatch = programs.empty() ? nullptr : programs.front()->mismatch(call);
    const std::string cause = !fresh->cause().empty() ? fresh->cause()
                              : mismatch != nullptr   ? mismatch
                                                      : "its state";
    const bool is_new = fresh->choose_program(shared, family);
    if (programs.empty() || !programs.front()->has_other_shapes(call))
      is_new ? count.note_program(cause) : count.note_reuse(cause, start);
    insert(fresh);
    lock.unlock();
    return fresh;
  }

  std::shared_ptr<Specialisation> built(const Call& call) {
    std::shared_ptr<Specialisation> program = traced(call);
    if (program->build()) ++compilations;
    return program;
  }
};

ProgramCache::ProgramCache() : state_(std::make_shared<State>()) {}

ProgramCache::Result ProgramCache::run(const Call& call, int64_t repeats) const {
  expect(repeats >= 1, "a program runs at least once");
  if (!is_transforming()) return state_->built(call)->run(call.inputs, repeats);
  while (--repeats > 0) call.function(call.inputs);
  return call.function(call.inputs);
}

void ProgramCache::prepare(const Call& call) const { state_->built(call); }

std::string ProgramCache::explain(const Call& call, std::string_view stage) const {
  return state_->traced(call)->explain(stage);
}

int64_t ProgramCache::compilations() const { return state_->compilations; }

void ProgramCache::release() const {
  std::vector<std::shared_ptr<Specialisation>> released;
  std::vector<SharedProgram::Pointer> spares;
  auto family = std::make_shared<Family>();
  const std::lock_guard lock(state_->mutex);
  family.swap(state_->family);
  released.swap(state_->programs);
  spares.swap(state_->spares);
}

}  // namespace weft::detail
