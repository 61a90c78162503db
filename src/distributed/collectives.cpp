#include "distributed/collectives.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/check.hpp"
#include "core/log.hpp"
#include "distributed/bucket.hpp"
#include "runtime/dynamic_loops.hpp"

namespace weft::group {
namespace {

using compiler::Program;
using Slots = std::span<std::byte* const>;

const ir::calls::Collective* collective_in(const compiler::Fusion& fusion) {
  return fusion.tasks[0].stages[0].operation->call_to<ir::calls::Collective>();
}

// The programs for different sizes of batch sum the same gradients, and never at the same time.
std::shared_ptr<Bucket> shared_bucket(Device device, int64_t number, DType dtype, int64_t count) {
  static auto& known = *new std::map<std::tuple<std::string, int64_t, DType, int64_t>, std::weak_ptr<Bucket>>;
  std::weak_ptr<Bucket>& entry = known[{device.name(), number, dtype, count}];
  std::shared_ptr<Bucket> bucket = entry.lock();
  if (!bucket) entry = bucket = make_bucket(device, dtype, count);
  return bucket;
}

class CollectiveExecutable final : public runtime::Executable {
 public:
  CollectiveExecutable(Device device, const Program& program) : device_(device) {
    auto first = program.body.begin();
    const auto load_until = [&](auto end) {
      if (first != end)
        legs_.emplace_back().work = runtime::load(backend_for(device), part_of(program, {first, end}));
    };
    for (auto statement = first; statement != program.body.end(); ++statement) {
      const auto* launch = std::get_if<compiler::Launch>(&statement->kind);
      if (launch == nullptr || collective_in(program.fusions[launch->fusion]) == nullptr) continue;
      load_until(statement);
      add_collective(program.fusions[launch->fusion], *launch);
      first = statement + 1;
    }
    load_until(program.body.end());
  }

  void run(Slots slots, int64_t repeats) override {
    for (; repeats > 0; --repeats) {
      for (const Leg& leg : legs_) leg.work ? leg.work->run(slots, 1) : run_collective(leg, slots);
    }
  }

  std::vector<double> run_timed(Slots slots) override {
    std::vector<double> seconds;
    for (const Leg& leg : legs_) {
      const auto start = std::chrono::steady_clock::now();
      if (!leg.work) run_collective(leg, slots);
      const std::vector<double> own =
          leg.work ? leg.work->run_timed(slots) : std::vector{seconds_since(start)};
      seconds.insert(seconds.end(), own.begin(), own.end());
    }
    return seconds;
  }

  std::string source() const override {
    std::string text;
    for (const Leg& leg : legs_) text += leg.work ? leg.work->source() : describe(leg);
    return text;
  }

 private:
  /// Either a stretch of work or a collective.
  struct Leg {
    std::unique_ptr<runtime::Executable> work;
    ir::calls::Collective collective;
    DType dtype = float32;
    int64_t count = 0;
    std::vector<std::pair<compiler::Place, int64_t>> pieces;  // with their bytes
  };

  std::string describe(const Leg& leg) const {
    const std::shared_ptr<Bucket>& bucket = buckets_[leg.collective.bucket];
    return fmt::format("// {} summing bucket {} over the processes: {} elements{}\n\n",
                       leg.collective.is_start ? "start" : "finish", leg.collective.bucket, leg.count,
                       bucket ? ", through " + bucket->transport() : "");
  }

  void add_collective(const compiler::Fusion& fusion, const compiler::Launch& launch) {
    const compiler::Stage& stage = fusion.tasks[0].stages[0];
    Leg& leg = legs_.emplace_back(Leg{.collective = *collective_in(fusion)});
    for (int64_t i = 0; i < leg.collective.pieces; ++i) {
      const int operand = (leg.collective.is_start ? stage.inputs : stage.outputs)[i];
      const Type& type = stage.operation->inputs[i];
      leg.dtype = type.dtype;
      leg.count += type.size();
      leg.pieces.emplace_back(launch.places[operand], type.bytes());
    }
    buckets_.resize(std::max<size_t>(buckets_.size(), leg.collective.bucket + 1));
  }

  void run_collective(const Leg& leg, Slots slots) {
    // Made no sooner, since processes need not compile at the same moments, but do run at the same.
    std::shared_ptr<Bucket>& bucket = buckets_[leg.collective.bucket];
    if (!bucket) bucket = shared_bucket(device_, leg.collective.bucket, leg.dtype, leg.count);
    pieces_.clear();
    for (const auto& [place, bytes] : leg.pieces)
      pieces_.push_back({slots[place.slot] + place.offset, bytes});
    leg.collective.is_start ? bucket->start(pieces_, &bucket != &buckets_.back()) : bucket->finish(pieces_);
  }

  Device device_;
  std::vector<Leg> legs_;
  std::vector<std::shared_ptr<Bucket>> buckets_;
  std::vector<Piece> pieces_;
};

}  // namespace

std::unique_ptr<runtime::Executable> load(Device device, Program program) {
  const auto is_collective = [](const compiler::Fusion& fusion) { return collective_in(fusion) != nullptr; };
  if (std::ranges::none_of(program.fusions, is_collective))
    return runtime::load(backend_for(device), std::move(program));
  return std::make_unique<CollectiveExecutable>(device, program);
}

}  // namespace weft::group
