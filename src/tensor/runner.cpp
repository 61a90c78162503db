#include "tensor/runner.hpp"

#include "backends/group/exchanging.hpp"
#include "backends/registry.hpp"
#include "compiler/selection.hpp"

namespace weft::detail {

Runner::Runner(ir::Graph graph, Device device, const compiler::Options& options)
    : device_(device), backend_(backend_for(device)) {
  compiler::Program program = compiler::compile(std::move(graph), backend_.target(), options);
  slot_count_ = program.arena_slot() + 1;
  arena_bytes_ = program.arena_bytes;
  const compiler::ChoiceLog log;
  executable_ = group::load(device, std::move(program));
  for (const compiler::Choice& choice : log.choices()) choices_ += to_string(choice);
  if (!options.eager && arena_bytes_ > 0) arena_.emplace(pool(), arena_bytes_);
}

void Runner::run(std::span<std::byte*> slots, int64_t repeats) {
  std::unique_lock lock(arena_in_use_, std::defer_lock);
  std::optional<Buffer> borrowed;
  if (arena_bytes_ == 0) {
    slots.back() = nullptr;
  } else if (arena_ && lock.try_lock()) {
    slots.back() = arena_->data();
  } else {
    slots.back() = borrowed.emplace(pool(), arena_bytes_).data();
  }
  executable_->run(slots, repeats);
}

}  // namespace weft::detail
