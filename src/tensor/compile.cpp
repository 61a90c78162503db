#include "weft/compile.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "core/check.hpp"
#include "tensor/specialisation.hpp"

namespace weft::detail {
namespace {

constexpr size_t most_programs = 32;
constexpr int64_t programs_before_warning = 16;

/// Warns once about a function that keeps compiling, and once about one that spends its time being traced.
class TraceCount {
 public:
  using Clock = std::chrono::steady_clock;

  void note_program(const std::string& cause) {
    if (++programs_ != programs_before_warning) return;
    fmt::print(stderr,
               "weft: warning: a compiled function has been traced {} times, last because {} changed. Pad "
               "inputs to a few shapes, and pass numbers that vary as floats or tensors.\n",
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
    for (const auto& each : programs) {
      if (std::ranges::count(all, each->program()) == 0) all.push_back(each->program());
    }
    return all;
  }

  void insert(const std::shared_ptr<Specialisation>& fresh) {
    for (const auto& each : programs) {
      if (each->is_abandoned() && std::ranges::count(spares, each->program()) == 0)
        spares.insert(spares.begin(), each->program());
    }
    std::erase_if(programs, [](const auto& each) { return each->is_abandoned(); });
    std::erase(spares, fresh->program());
    programs.insert(programs.begin(), fresh);
    programs.resize(std::min(programs.size(), most_programs));
    spares.resize(std::min(spares.size(), most_programs - programs.size()));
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
    fresh->choose_program(shared) ? count.note_program(cause) : count.note_reuse(cause, start);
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
  const std::lock_guard lock(state_->mutex);
  released.swap(state_->programs);
  spares.swap(state_->spares);
}

}  // namespace weft::detail
