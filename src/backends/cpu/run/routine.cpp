#include "backends/cpu/run/routine.hpp"

#include <algorithm>
#include <map>

#include "backends/cpu/kernels/reduce_pairs.hpp"
#include "backends/cpu/kernels/row_calls.hpp"
#include "backends/cpu/run/threads.hpp"

namespace weft::cpu {

namespace {

// A block's loads come in a burst, and the memory would idle while the block is computed.
PlacedNest with_streams_fetched(PlacedNest placed, const Target& target) {
  constexpr int64_t ahead = 2048;
  const ir::Nest& nest = placed.nest();
  const Type& stored = placed.operation->outputs[0];
  if (placed.split.loop >= 0 || !nest.reductions.empty() || stored.bytes() < target.cache(4)) return placed;
  std::map<int, Array> leading;  // for each input, the read that is furthest on
  for (const ir::Read& read : nest.reads) {
    const Type& type = placed.operation->inputs[read.input];
    const ir::Strided address = ir::strided_address(nest, read);
    const bool streams = address.indirect.empty() && !address.strides.empty() &&
                         address.strides.back() == 1 &&
                         std::ranges::is_sorted(address.strides, std::greater());
    if (!streams || itemsize(type.dtype) != itemsize(stored.dtype)) continue;
    const Operand later = placed.inputs[read.input] + address.offset * itemsize(type.dtype) + ahead;
    if (!leading.contains(read.input) || later.offset() > leading[read.input].first.offset())
      leading[read.input] = {type.dtype, later, address.strides};
  }
  for (auto& [input, array] : leading) placed.prefetched.push_back(std::move(array));
  return placed;
}

}  // namespace

DividedPtr Routine::joined(const Routine& /*next*/) const { return nullptr; }

void Divided::run(Table table) const {
  if (parts_ == 1) return run_part(table, 0);
  run_parts(static_cast<int>(parts_), [&](int part) { run_part(resources_.table_like(table), part); });
}

double estimate_cycles(const ir::OperationPtr& operation, const Target& target) {
  if (const std::optional<RowCall> call = row_call(*operation)) return call->cycles(target);
  const PlacedNest placed{ir::coalesce_loops(operation), std::vector<Operand>(operation->inputs.size())};
  const double interpreted = LanePlanner(*placed.operation, target).for_domain().cycles;
  std::optional<ProductShape> tiled = shape_product(placed, target);
  if (!tiled) tiled = shape_pairs(placed, target);
  return tiled ? std::min(tiled->cycles, interpreted) : interpreted;
}

DividedPtr fastest_routine(const PlacedNest& placed, Resources& resources) {
  if (const std::optional<RowCall> call = row_call(*placed.operation))
    return call->make(placed, call->cycles(resources.target), resources);
  const LanePlanner planner(*placed.operation, resources.target);
  const double cycles = planner.for_domain().cycles;
  DividedPtr routine = multiply(placed, cycles, resources);
  if (!routine) routine = reduce_pairs(placed, cycles, resources);
  if (!routine) routine = transpose(placed, cycles, resources);
  if (!routine) routine = gather(placed, cycles, resources);
  return routine ? std::move(routine)
                 : interpret(with_streams_fetched(placed, resources.target), planner, true, resources);
}

std::string indented(std::string_view description) {
  std::string text = "\n  ";
  for (const char letter : description) text += letter == '\n' ? "\n  " : std::string(1, letter);
  return text;
}

}  // namespace weft::cpu
