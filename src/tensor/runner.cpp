#include "tensor/runner.hpp"

#include <algorithm>
#include <list>
#include <numeric>
#include <optional>

#include "backends/cuda/driver/nvtx.hpp"
#include "backends/registry.hpp"
#include "core/bytes.hpp"
#include "core/log.hpp"
#include "distributed/collectives.hpp"
#include "runtime/arena_blocks.hpp"
#include "runtime/autotune.hpp"
#include "tensor/naming.hpp"
#include "tensor/observers.hpp"

namespace weft::detail {

namespace {

class BlockInUse {
 public:
  BlockInUse(WorkingMemory* memory, Pool& pool, size_t number, int64_t bytes) {
    if (bytes == 0) return;
    if (memory != nullptr) kept_ = memory->block(pool, number, bytes);
    data_ = kept_ ? loan_.emplace(*kept_).data() : borrowed_.emplace(pool, bytes).data();
  }

  std::byte* data() const { return data_; }

 private:
  std::shared_ptr<SpareBuffer> kept_;
  std::optional<SpareBuffer::Loan> loan_;
  std::optional<Buffer> borrowed_;
  std::byte* data_ = nullptr;
};

}  // namespace

Runner::Runner(ir::Graph graph, Device device, const compiler::Options& options,
               std::shared_ptr<WorkingMemory> memory)
    : device_(device), backend_(backend_for(device)), eager_(options.eager), memory_(std::move(memory)) {
  const auto start = std::chrono::steady_clock::now();
  const compiler::Pipeline pipeline = backend_.pipeline(options.numerics);
  compiler::Program program = compiler::compile(std::move(graph), pipeline, options);
  slot_count_ = program.arena_slot() + 1;
  block_bytes_ = runtime::split_arena(program, pipeline.largest_block);
  costs_ = compiler::launch_costs(program);
  body_ = program.body;
  const int64_t launches = program.launch_count();
  const runtime::ChoiceLog made;
  std::optional<runtime::SharedChoices> shared;
  if (std::ranges::any_of(program.fusions, &compiler::Fusion::sizes_vary)) shared.emplace();
  executable_ = group::load(device, std::move(program));
  for (const runtime::Choice& choice : made.choices()) choices_ += to_string(choice);
  for (size_t i = 0; memory_ && i < block_bytes_.size(); ++i) memory_->block(pool(), i, block_bytes_[i]);
  if (!options.eager)
    write_log("compiled a program for {} in {:.3f} s: {} launches, {} of intermediate values\n{}",
              device.name(), seconds_since(start), launches,
              bytes_text(std::reduce(block_bytes_.begin(), block_bytes_.end())), choices_);
}

void Runner::run(std::span<std::byte*> slots, int64_t repeats) {
  const BlockInUse arena(memory_.get(), pool(), 0, block_bytes_[0]);
  slots.back() = arena.data();
  if (block_bytes_.size() > 1) return run_with_further_blocks(slots, repeats);
  is_observed() ? run_observed(slots, repeats) : executable_->run(slots, repeats);
}

void Runner::run_with_further_blocks(std::span<std::byte*> slots, int64_t repeats) {
  std::vector<std::byte*> all(slots.begin(), slots.end());
  std::list<BlockInUse> blocks;
  for (size_t i = 1; i < block_bytes_.size(); ++i)
    all.push_back(blocks.emplace_back(memory_.get(), pool(), i, block_bytes_[i]).data());
  is_observed() ? run_observed(all, repeats) : executable_->run(all, repeats);
}

void Runner::run_observed(std::span<std::byte*> slots, int64_t repeats) {
  // An eager program serves every call of its operation.
  const ir::Origin call = eager_ ? current_origin() : name_if_wanted({"a compiled function"});
  const cuda::NvtxRange range(*call);
  const auto recordings = observers().recordings;
  if (recordings.empty()) return executable_->run(slots, repeats);
  const std::vector<compiler::Launch> launches = unrolled(body_);
  for (; repeats > 0; --repeats) {
    const std::vector<double> seconds = executable_->run_timed(slots);
    const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
    const auto end = std::chrono::steady_clock::now();
    for (const auto& recording : recordings) {
      double start = std::max(std::chrono::duration<double>(end - recording->began).count() - total, 0.0);
      for (size_t i = 0; i < seconds.size(); start += seconds[i++]) {
        const auto& [name, bytes, operations] = costs_[launches[i].fusion];
        recording->add({name && !eager_ ? *name : *call, device_, 1, seconds[i], bytes, operations}, start);
      }
    }
  }
}

}  // namespace weft::detail
