#include "backends/cuda/run/fallback.hpp"

#include "backends/cuda/run/schedule.hpp"
#include "core/check.hpp"

namespace weft::cuda {
namespace {

class FallibleExecutable final : public runtime::Executable {
 public:
  FallibleExecutable(Runtime& runtime, compiler::Program program, Schedule schedule)
      : runtime_(runtime),
        unproven_(std::move(program)),
        current_(make_executable(runtime.queue, std::move(schedule))) {}

  void run(Slots slots, int64_t repeats) override {
    if (repeats > 0) attempt([&] { current_->run(slots, repeats); });
  }

  std::vector<double> run_timed(Slots slots) override {
    std::vector<double> seconds;
    attempt([&] { seconds = current_->run_timed(slots); });
    return seconds;
  }

  std::string source() const override {
    const std::lock_guard lock(mutex_);
    return current_->source();
  }

 private:
  // A first run can be repeated: it is either eager, and changes no input, or recorded before it starts.
  void attempt(const auto& action) {
    driver().forks.check();
    const std::lock_guard lock(mutex_);
    while (true) {
      try {
        action();
        return unproven_.reset();
      } catch (const Refusal& refusal) {
        if (!unproven_) throw;
        rule_out(refusal);
        current_ = make_executable(runtime_.queue, make_schedule(runtime_, *unproven_));
      }
    }
  }

  void rule_out(const Refusal& refusal) {
    const Context::Scope scope(runtime_.context);
    runtime_.context.wait();  // a failure of the card lasts, and is raised here
    const std::lock_guard lock(runtime_.planning);
    if (runtime_.refused.empty())
      fmt::print(stderr, "weft: a library refused a kernel, so another will run: {}\n", refusal.what());
    runtime_.refused.insert(refusal.candidate);
  }

  Runtime& runtime_;
  mutable std::mutex mutex_;
  std::optional<compiler::Program> unproven_;
  std::unique_ptr<runtime::Executable> current_;
};

}  // namespace

std::unique_ptr<runtime::Executable> make_executable(Runtime& runtime, compiler::Program program) {
  Schedule schedule = make_schedule(runtime, program);
  if (!schedule.calls_library()) return make_executable(runtime.queue, std::move(schedule));
  return std::make_unique<FallibleExecutable>(runtime, std::move(program), std::move(schedule));
}

}  // namespace weft::cuda
