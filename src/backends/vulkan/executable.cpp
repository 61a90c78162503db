#include "backends/vulkan/executable.hpp"

#include <fmt/format.h>

#include <list>
#include <tuple>

#include "backends/vulkan/timestamps.hpp"
#include "core/counters.hpp"

namespace weft::vulkan {
namespace {

using Slots = std::span<std::byte* const>;

constexpr size_t most_recordings = 8;
// A shorter program is recorded anew, among its neighbours, sooner than a recording of its own is submitted.
constexpr size_t least_replayed_launches = 3;
constexpr int64_t launches_in_long_recording = 256;
// Of one submission, in the units of ir::work. A GPU that drives a display is reset if one takes seconds.
constexpr double most_work = 2e10;
// Below this, an eager operation takes the GPU less time than submitting it would take the host.
constexpr double large_work = 1e6;

struct Operand {
  compiler::Place place;
  int64_t bytes, stride;
  bool written;
};

struct Step {
  int kernel;
  int64_t repeats;
  int64_t spanned;  // strides, if the data decides where its operands lie
  std::vector<Operand> operands;
  bool checks, obeys_checks;
};

bool is_dynamic(const compiler::Fusion& fusion) {
  return fusion.is_persistent() && fusion.tasks[0].as<compiler::Task::Persistent>()->position;
}

class RecordedExecutable final : public runtime::Executable {
 public:
  RecordedExecutable(Queue& queue, const compiler::Program& program, std::vector<LoadedKernel> kernels)
      : queue_(queue),
        kernels_(std::move(kernels)),
        eager_(program.eager),
        has_checks_(program.has_checks),
        persistent_(program.is_persistent()) {
    for (const compiler::Launch& launch : unrolled(program.body)) {
      const compiler::Fusion& fusion = program.fusions[launch.fusion];
      Step& step =
          steps_.emplace_back(Step{launch.fusion,
                                   launch.repeats,
                                   is_dynamic(fusion) ? strides_spanned(fusion, launch) : 0,
                                   {},
                                   has_checks_ && can_raise(fusion),
                                   std::ranges::any_of(fusion.operands, &compiler::Operand::variable)});
      for (const int i : kernels_[launch.fusion].operands) {
        const compiler::Operand& operand = fusion.operands[i];
        const int64_t item = itemsize(operand.dtype);
        step.operands.push_back(
            {launch.places[i], operand.size * item, operand.stride * item, operand.written});
      }
      work_ += work_of(fusion) * static_cast<double>(launch.repeats);
    }
    const auto affordable = static_cast<int64_t>(most_work / std::max(work_, 1.0));
    long_runs_ = std::clamp<int64_t>(
        std::min(launches_in_long_recording / (std::ssize(steps_) + 1), affordable), 1, 64);
    if (persistent_) long_runs_ = most_repeats_;
  }

  RecordedExecutable(const RecordedExecutable&) = delete;
  RecordedExecutable& operator=(const RecordedExecutable&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): Vulkan has started
  ~RecordedExecutable() override {
    if (vk().forks.is_in_child()) {
      // They are the parent's.
      for (Recording& each : recordings_) std::ignore = each.commands.release();
      return;
    }
    const auto held = queue_.lock();
    while (!recordings_.empty()) drop_oldest();
  }

  void run(Slots slots, int64_t repeats) override {
    if (steps_.empty()) return;
    const auto held = queue_.lock();
    if (has_checks_) queue_.note_checks();
    while (repeats > 0) {
      const int64_t runs =
          persistent_ ? std::min(repeats, long_runs_) : (repeats >= long_runs_ ? long_runs_ : 1);
      const bool replays = !eager_ && !persistent_ && (runs > 1 || steps_.size() >= least_replayed_launches);
      if (const Commands* recording = replays ? recording_for(slots, runs, repeats > runs) : nullptr) {
        queue_.replay(*recording);
      } else {
        record(queue_.current(), slots, runs);
      }
      repeats -= runs;
      queue_.offer(work_ * static_cast<double>(runs) >= large_work || (!eager_ && repeats == 0));
    }
  }

  std::vector<double> run_timed(Slots slots) override {
    Timestamps marks(queue_.context(), steps_.size());
    {
      const auto held = queue_.lock();
      if (has_checks_) queue_.note_checks();
      record(queue_.current(), slots, 1, &marks);
    }
    queue_.drain();
    return marks.seconds_between();
  }

  std::string source() const override {
    std::string text;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      text += fmt::format("// kernel {}: {} blocks of {} threads, {} bytes of shared memory\n{}\n", i,
                          kernels_[i].blocks, gpu::block_threads, kernels_[i].shared_bytes, kernels_[i].text);
    }
    return text;
  }

 private:
  struct Recording {
    std::vector<std::byte*> slots;
    int64_t runs;
    std::unique_ptr<Commands> commands;  // none until the addresses come a second time
  };

  void record(Commands& commands, Slots slots, int64_t runs, Timestamps* marks = nullptr) {
    if (marks != nullptr) marks->add(commands.handle());
    for (int64_t run = 0; run < (persistent_ ? 1 : runs); ++run) {
      for (const Step& step : steps_) {
        const int64_t repeats = persistent_ ? runs : step.repeats;
        for (int64_t first = 0; first < repeats; first += most_repeats_)
          dispatch(commands, step, slots, first, std::min(most_repeats_, repeats - first));
        if (marks != nullptr) marks->add(commands.handle());
      }
    }
  }

  void dispatch(Commands& commands, const Step& step, Slots slots, int64_t first, int64_t repeats) {
    const gpu::PushHeader header{.repeats = static_cast<uint32_t>(repeats), .fault = queue_.fault()};
    words_.clear();
    accesses_.clear();
    for (const auto& [place, bytes, stride, written] : step.operands) {
      words_.push_back(address_of(slots[place.slot]) + place.offset + first * stride);
      const int64_t moved = std::max(repeats - 1, step.spanned) * stride;
      accesses_.push_back({words_.back() + std::min<int64_t>(moved, 0), bytes + std::abs(moved), written});
    }
    if (step.checks || step.obeys_checks)
      accesses_.push_back({header.fault, sizeof(ir::IndexFault), step.checks});
    const LoadedKernel& kernel = kernels_[step.kernel];
    words_.insert(words_.end(), kernel.scalars.begin(), kernel.scalars.end());
    commands.dispatch(kernel, header, words_, accesses_);
  }

  const Commands* recording_for(Slots slots, int64_t runs, bool comes_again) {
    const auto found = std::ranges::find_if(recordings_, [&](const Recording& each) {
      return each.runs == runs && std::ranges::equal(each.slots, slots);
    });
    if (found != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, found);
    } else {
      if (recordings_.size() == most_recordings) drop_oldest();
      recordings_.push_front({{slots.begin(), slots.end()}, runs});
      if (!comes_again) return nullptr;
    }
    std::unique_ptr<Commands>& commands = recordings_.front().commands;
    if (!commands) {
      std::unique_ptr<Commands> fresh = queue_.new_recording();
      record(*fresh, slots, runs);
      fresh->end();
      commands = std::move(fresh);
      ++counters().graphs_built;
    }
    return commands.get();
  }

  void drop_oldest() {
    if (recordings_.back().commands) queue_.retire(std::move(recordings_.back().commands));
    recordings_.pop_back();
  }

  Queue& queue_;
  std::vector<LoadedKernel> kernels_;
  std::vector<Step> steps_;
  bool eager_, has_checks_, persistent_;
  int64_t most_repeats_ = most_repeats(queue_.context().adapter);
  double work_ = 0;
  int64_t long_runs_ = 1;
  // The queue's lock guards these.
  std::list<Recording> recordings_;  // the latest first
  std::vector<uint64_t> words_;
  std::vector<Access> accesses_;
};

}  // namespace

// Lavapipe counts the steps of all a thread's loops together.
int64_t most_repeats(const Adapter& adapter) { return adapter.glsl.is_software ? 4 : 4096; }

std::unique_ptr<runtime::Executable> make_executable(Queue& queue, const compiler::Program& program,
                                                     std::vector<LoadedKernel> kernels) {
  return std::make_unique<RecordedExecutable>(queue, program, std::move(kernels));
}

}  // namespace weft::vulkan
