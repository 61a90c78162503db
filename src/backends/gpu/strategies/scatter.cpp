#include "backends/gpu/strategies/scatter.hpp"

#include <algorithm>
#include <bit>

#include "backends/gpu/kernel/totals.hpp"

namespace weft::gpu {
namespace {

// The first place from `start` on whose row is not below `row`.
Value first_from(KernelBuilder& b, const Buffer& rows, int64_t count, const Value& start, const Value& row) {
  Value first = b.variable(Scalar::index, start, "first");
  const Value last = b.variable(Scalar::index, b.size(count), "last");
  b.add({While{first < last, b.capture([&] {
                 const Value middle = b.index(first + (last - first) / 2);
                 b.when(
                     KernelBuilder::element(rows, middle) < row, [&] { b.assign(first, middle + 1); },
                     [&] { b.assign(last, middle); });
               })}});
  return first;
}

// Adds the term, and what rounding took from it to `lost`.
void add_compensated(KernelBuilder& b, const Value& total, const Value& lost, const Value& term) {
  const Value next = b.variable(Scalar::float32, total + term, "next", Define::exact);
  const Value kept = b.variable(Scalar::float32, next - total, "kept", Define::exact);
  b.assign(lost, lost + ((total - (next - kept)) + (term - kept)));
  b.assign(total, next);
}

}  // namespace

Tiling scatter_tiling(const ir::Operation& operation, const Target& target) {
  const Type& type = operation.outputs[0];
  // Segments are often far from equal, and the longest sets the time.
  const int64_t mean_length = operation.inputs[0].size() / type.shape[0];
  const int64_t most = type.shape[1] < 4 ? warp_threads : warp_threads / 4;
  Tiling tiling;
  tiling.shuffles = true;
  tiling.lanes_k = static_cast<int>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(mean_length / 2, 1, std::min<int64_t>(most, target.shuffle_lanes)))));
  tiling.blocks_n = ceil_div(type.size() * tiling.lanes_k, block_threads);
  return tiling;
}

void build_scatter(KernelBuilder& b, const StagePlan& plan, const StageSite& site, const Target& target) {
  constexpr int loads_in_flight = 8;
  const Type& type = plan.operation->outputs[0];
  const int64_t entries = plan.operation->inputs[0].size();
  const int lanes = plan.tiling.lanes_k;
  const Value width = b.size(type.shape[1]), size = b.size(type.size());
  const Value wanted = b.index(site.block * (block_threads / lanes) + thread() / lanes);
  const Value element = b.index(least(wanted, size - 1)), lane = b.index(thread() % lanes);
  const Value row = b.index(element / width), column = b.index(element % width);
  const Value first = first_from(b, site.inputs[0], entries, 0, row);
  const Value end = first_from(b, site.inputs[0], entries, first, row + 1);

  // A segment may be very long, so floats are summed in double, or else with their rounding errors.
  const bool compensates = is_floating(type.dtype) && !target.has_float64;
  const Totals totals =
      start_totals(b, ir::Op::add, !is_floating(type.dtype) ? int64 : (compensates ? float32 : float64), 1);
  const Value& total = totals.values[0];
  const Value lost = compensates ? b.variable(Scalar::float32, 0, "lost", Define::exact) : Value();
  b.loop((end - first - lane + (lanes - 1)) / lanes, loads_in_flight, [&](const Value& step) {
    const Value source =
        convert(Scalar::index, KernelBuilder::element(site.inputs[2], first + lane + step * lanes));
    const Value term = b.let(total->type, KernelBuilder::element(site.inputs[1], source * width + column));
    compensates ? add_compensated(b, total, lost, term) : merge(b, totals, {term});
  });
  if (compensates) {
    const Value is_nan = primitive(ir::Op::ne, float32, bool_, {lost, lost});
    b.when(!is_nan, [&] { b.assign(total, total + lost); });
  }
  b.add({Reduce{totals, 1, lanes}});
  b.store(site.outputs[0][0], element, {convert(scalar_of(type.dtype), total)}, lane == 0 && wanted < size);
}

}  // namespace weft::gpu
