#include "weft/compile.hpp"

#include <algorithm>
#include <cstdio>

#include "core/check.hpp"
#include "tensor/specialisation.hpp"

namespace weft::detail {
namespace {

constexpr size_t most_programs = 32;
constexpr int64_t traces_before_warning = 16;

}  // namespace

struct ProgramCache::State {
  std::mutex mutex;
  std::vector<std::shared_ptr<Specialisation>> programs;  // the last used comes first
  int64_t traces = 0;
  std::atomic<int64_t> compilations = 0;

  std::shared_ptr<Specialisation> known(const Call& call) {
    const auto found = std::ranges::find_if(
        programs, [&](const auto& program) { return program->mismatch(call) == nullptr; });
    if (found == programs.end()) return nullptr;
    std::rotate(programs.begin(), found, found + 1);
    return programs.front();
  }

  // No lock is held while tracing, which runs the user's code. Of two threads that trace at once, one wins.
  std::shared_ptr<Specialisation> traced(const Call& call) {
    std::unique_lock lock(mutex);
    if (auto program = known(call)) return program;
    lock.unlock();
    const EagerScope apart;
    auto fresh = std::make_shared<Specialisation>(call);
    std::shared_ptr<Specialisation> evicted;
    lock.lock();
    if (auto program = known(call)) return program;
    if (++traces == traces_before_warning && !programs.empty()) {
      fmt::print(stderr,
                 "weft: warning: a compiled function has been traced {} times, last because {} changed. Pad "
                 "inputs to a few shapes, and pass numbers that vary as floats or tensors.\n",
                 traces, programs.front()->mismatch(call));
    }
    if (programs.size() == most_programs) {
      evicted = std::move(programs.back());
      programs.pop_back();
    }
    programs.insert(programs.begin(), fresh);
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
  const std::lock_guard lock(state_->mutex);
  released.swap(state_->programs);
}

}  // namespace weft::detail
