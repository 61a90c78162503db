#include "runtime/dynamic_loops.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace weft::runtime {
namespace {

using compiler::Place;
using compiler::Repeat;
using compiler::Statement;
using Slots = std::span<std::byte* const>;

std::atomic<void (*)()> interruption_check = nullptr;

bool is_driven(const Statement& statement) {
  const Repeat* repeat = std::get_if<Repeat>(&statement.kind);
  return repeat != nullptr && (repeat->position || std::ranges::any_of(repeat->body, is_driven));
}

/// A stretch of work, or else a loop.
struct Leg {
  std::unique_ptr<Executable> work;
  std::vector<Place> slots;  // of the work, among those of the whole program
  Repeat loop;               // without its body
  std::vector<Leg> legs;
  int64_t launches = 0;  // as `unrolled` lists them
  bool may_be_interrupted = false;
};

class Drive {
 public:
  Drive(Backend& backend, Slots slots, int scalars) : backend_(backend), slots_(slots), scalars_(scalars) {}

  /// Unless `seconds` is null, each launch's time is added there.
  void run(const std::vector<Leg>& legs, double* seconds) {
    for (const Leg& leg : legs) {
      leg.work ? run_work(leg, seconds) : run_loop(leg, seconds);
      if (seconds != nullptr) seconds += leg.launches;
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds patience{50};

  std::byte* address(const Place& place) const {
    std::byte* found = slots_[place.slot] + place.offset;
    for (const auto& [scalar, stride] : place.terms) found += scalars_[scalar] * stride;
    return found;
  }

  void run_work(const Leg& leg, double* seconds) {
    own_.clear();
    for (const Place& place : leg.slots) own_.push_back(address(place));
    own_.push_back(nullptr);
    if (seconds == nullptr) return leg.work->run(own_, 1);
    for (const double each : leg.work->run_timed(own_)) *seconds++ += each;
  }

  void run_loop(const Leg& leg, double* seconds) {
    const Repeat& loop = leg.loop;
    for (int64_t step = 0; step < loop.count; ++step) {
      int64_t& position = scalars_[loop.scalar] = step;
      if (loop.position) backend_.download(&position, address(*loop.position), sizeof position);
      if (position < 0) return;
      run(leg.legs, seconds);
      if (seconds != nullptr && !loop.position) seconds += leg.launches / loop.count;
      if (!leg.may_be_interrupted || Clock::now() < next_check_) continue;
      if (const auto check = interruption_check.load()) check();
      next_check_ = Clock::now() + patience;
    }
  }

  Backend& backend_;
  Slots slots_;
  std::vector<int64_t> scalars_;
  std::vector<std::byte*> own_;
  Clock::time_point next_check_ = Clock::now() + patience;
};

class DrivenExecutable final : public Executable {
 public:
  DrivenExecutable(Backend& backend, const compiler::Program& program)
      : backend_(backend), scalars_(program.scalars), launches_(program.launch_count()) {
    legs_ = legs_of(program, program.body, {});
  }

  void run(Slots slots, int64_t repeats) override {
    Drive drive(backend_, slots, scalars_);
    for (; repeats > 0; --repeats) drive.run(legs_, nullptr);
  }

  std::vector<double> run_timed(Slots slots) override {
    std::vector<double> seconds(launches_);
    Drive(backend_, slots, scalars_).run(legs_, seconds.data());
    return seconds;
  }

  std::string source() const override { return source_of(legs_); }

 private:
  static std::string source_of(const std::vector<Leg>& legs) {
    std::string text;
    for (const Leg& leg : legs) {
      text += leg.work ? leg.work->source()
                       : "// a loop that the host drives\n" + source_of(leg.legs) + "// end of the loop\n";
    }
    return text;
  }

  // `around` has the scalars of the loops that the host drives around the body.
  std::vector<Leg> legs_of(const compiler::Program& program, const compiler::Statements& body,
                           const std::vector<int>& around) const {
    std::vector<Leg> legs;
    for (auto first = body.begin(); first != body.end(); ++first) {
      const auto end = std::find_if(first, body.end(), is_driven);
      if (first != end) legs.push_back(stretch(part_of(program, {first, end}), around));
      if (end == body.end()) break;
      first = end;
      const auto& loop = std::get<Repeat>(first->kind);
      std::vector<int> within = around;
      within.push_back(loop.scalar);
      Leg& leg = legs.emplace_back(Leg{.loop = {loop.scalar, loop.count, {}, loop.position},
                                       .legs = legs_of(program, loop.body, within)});
      for (const Leg& inner : leg.legs) leg.launches += inner.launches * loop.listed_steps();
      leg.may_be_interrupted = loop.position && loop.count > ir::Loop::short_length;
      for_each_launch(loop.body, [&](const compiler::Launch& launch, int64_t) {
        leg.may_be_interrupted |= can_raise(program.fusions[launch.fusion]);
      });
    }
    return legs;
  }

  // What moves with the loops around it gets a slot of its own.
  Leg stretch(compiler::Program part, const std::vector<int>& around) const {
    Leg leg{.launches = part.launch_count()};
    for_each_place(part.body, [&](Place& place) {
      Place base{place.slot};
      const auto is_outer = [&](const Place::Term& term) {
        return std::ranges::count(around, term.scalar) > 0;
      };
      std::ranges::copy_if(place.terms, std::back_inserter(base.terms), is_outer);
      std::erase_if(place.terms, is_outer);
      place.slot = static_cast<int>(std::ranges::find(leg.slots, base) - leg.slots.begin());
      if (place.slot == std::ssize(leg.slots)) leg.slots.push_back(std::move(base));
    });
    part.inputs.assign(leg.slots.size(), {});
    part.outputs.clear();
    leg.work = backend_.load(std::move(part));
    return leg;
  }

  Backend& backend_;
  int scalars_;
  int64_t launches_;
  std::vector<Leg> legs_;
};

}  // namespace

std::unique_ptr<Executable> load(Backend& backend, compiler::Program program) {
  if (std::ranges::none_of(program.body, is_driven)) return backend.load(std::move(program));
  return std::make_unique<DrivenExecutable>(backend, program);
}

void set_interruption_check(void (*check)()) { interruption_check = check; }

}  // namespace weft::runtime
