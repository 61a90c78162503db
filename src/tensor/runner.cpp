#include "tensor/runner.hpp"

#include <numeric>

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

constexpr const char* arena_name = "the intermediate values of a compiled function";

}  // namespace

Runner::Runner(ir::Graph graph, Device device, const compiler::Options& options)
    : device_(device), backend_(backend_for(device)), eager_(options.eager) {
  const auto start = std::chrono::steady_clock::now();
  const compiler::Pipeline pipeline = backend_.pipeline(options.numerics);
  compiler::Program program = compiler::compile(std::move(graph), pipeline, options);
  slot_count_ = program.arena_slot() + 1;
  const std::vector<int64_t> blocks = runtime::split_arena(program, pipeline.largest_block);
  arena_bytes_ = blocks[0];
  for (const int64_t bytes : std::span(blocks).subspan(1))
    further_blocks_.emplace_back(pool(), bytes, arena_name);
  costs_ = compiler::launch_costs(program);
  body_ = program.body;
  const int64_t launches = program.launch_count();
  const runtime::ChoiceLog made;
  executable_ = group::load(device, std::move(program));
  for (const runtime::Choice& choice : made.choices()) choices_ += to_string(choice);
  if (!options.eager && arena_bytes_ > 0) arena_.emplace(pool(), arena_bytes_, arena_name);
  if (!options.eager)
    write_log("compiled a program for {} in {:.3f} s: {} launches, {} of intermediate values\n{}",
              device.name(), seconds_since(start), launches,
              bytes_text(std::reduce(blocks.begin(), blocks.end())), choices_);
}

void Runner::run(std::span<std::byte*> slots, int64_t repeats) {
  std::optional<SpareBuffer::Loan> kept;
  std::optional<Buffer> borrowed;
  if (arena_bytes_ == 0) {
    slots.back() = nullptr;
  } else if (arena_) {
    slots.back() = kept.emplace(*arena_).data();
  } else {
    slots.back() = borrowed.emplace(pool(), arena_bytes_).data();
  }
  if (!further_blocks_.empty()) return run_with_further_blocks(slots, repeats);
  is_observed() ? run_observed(slots, repeats) : executable_->run(slots, repeats);
}

void Runner::run_with_further_blocks(std::span<std::byte*> slots, int64_t repeats) {
  std::vector<std::byte*> all(slots.begin(), slots.end());
  std::list<SpareBuffer::Loan> loans;
  for (SpareBuffer& block : further_blocks_) all.push_back(loans.emplace_back(block).data());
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
