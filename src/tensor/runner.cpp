#include "tensor/runner.hpp"

#include "backends/group/exchanging.hpp"
#include "backends/registry.hpp"
#include "compiler/selection.hpp"
#include "core/bytes.hpp"
#include "core/log.hpp"

namespace weft::detail {

namespace {

constexpr const char* arena_name = "the intermediate values of a compiled function";

}  // namespace

Runner::Runner(ir::Graph graph, Device device, const compiler::Options& options)
    : device_(device), backend_(backend_for(device)) {
  const auto start = std::chrono::steady_clock::now();
  compiler::Program program = compiler::compile(std::move(graph), backend_.target(), options);
  slot_count_ = program.arena_slot() + 1;
  arena_bytes_ = program.arena_bytes;
  const size_t launches = program.launches.size();
  const compiler::ChoiceLog made;
  executable_ = group::load(device, std::move(program));
  for (const compiler::Choice& choice : made.choices()) choices_ += to_string(choice);
  if (!options.eager && arena_bytes_ > 0) arena_.emplace(pool(), arena_bytes_, arena_name);
  if (!options.eager)
    write_log("compiled a program for {} in {:.3f} s: {} launches, {} of intermediate values\n{}",
              device.name(), seconds_since(start), launches, bytes_text(arena_bytes_), choices_);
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
  executable_->run(slots, repeats);
}

}  // namespace weft::detail
