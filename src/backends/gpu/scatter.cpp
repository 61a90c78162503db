#include "backends/gpu/scatter.hpp"

#include <algorithm>

namespace weft::gpu {
namespace {

// The first place from `start` on whose row is not below `row`.
std::string first_from(Writer& out, const StagePlan& plan, const std::string& start, const std::string& row) {
  std::string first = out.variable("Index", start, "first");
  out.open("for (Index last = {1}; {0} < last;)", first, out.size(plan.operation->inputs[0].size()));
  out.line("const Index middle = {0} + (last - {0}) / 2;", first);
  out.line("if ({} < {}) {} = middle + 1; else last = middle;", out.element(plan.inputs[0], "middle"), row,
           first);
  out.close();
  return first;
}

}  // namespace

Tiling scatter_tiling(const ir::Operation& operation, const Dialect& dialect) {
  const Type& type = operation.outputs[0];
  // Segments are often far from equal, and the longest sets the time.
  const int64_t mean_length = operation.inputs[0].size() / type.shape[0];
  const int64_t most = type.shape[1] < 4 ? warp_threads : warp_threads / 4;
  Tiling tiling;
  tiling.shuffles = true;
  tiling.lanes_k = static_cast<int>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(mean_length / 2, 1, std::min<int64_t>(most, dialect.shuffle_lanes())))));
  tiling.blocks_n = ceil_div(type.size() * tiling.lanes_k, block_threads);
  return tiling;
}

void write_scatter(Writer& out, const StagePlan& plan) {
  constexpr int loads_in_flight = 8;
  const Type& type = plan.operation->outputs[0];
  const int lanes = plan.tiling.lanes_k;
  const std::string width = out.size(type.shape[1]);
  const std::string size = out.size(type.size());
  out.line("const Index wanted = block * {} + thread / {};", block_threads / lanes, lanes);
  out.line("const Index element = least(wanted, {} - 1), lane = thread % {};", size, lanes);
  out.line("const Index row = element / {0}, column = element % {0};", width);
  const std::string first = first_from(out, plan, "0", "row");
  const std::string end = first_from(out, plan, first, "row + 1");

  // A segment may be very long, so floats are summed in double, or else with their rounding errors.
  const bool compensates = is_floating(type.dtype) && !out.dialect().has_float64();
  const DType sum_dtype = !is_floating(type.dtype) ? int64 : (compensates ? float32 : float64);
  const std::string total = out.variable(value_type(sum_dtype), "0");
  if (compensates) out.line("precise float lost = 0;");
  const std::string step =
      out.open_loop(fmt::format("({} - {} - lane + {}) / {}", end, first, lanes - 1, lanes), loads_in_flight);
  const std::string place = fmt::format("{} + lane + {} * {}", first, step, lanes);
  const std::string source =
      fmt::format("Index({}) * {} + column", out.element(plan.inputs[2], place), width);
  const std::string term = out.let(value_type(sum_dtype), out.element(plan.inputs[1], source));
  if (compensates) {
    out.line("precise float next = {0} + {1}, kept = next - {0};", total, term);
    out.line("lost += ({} - (next - kept)) + ({} - kept);", total, term);
    out.line("{} = next;", total);
  } else {
    out.combine(ir::Op::add, sum_dtype, total, term);
  }
  out.close();
  if (compensates) out.line("if (!isnan(lost)) {} += lost;", total);
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    out.combine(ir::Op::add, sum_dtype, total,
                out.let(value_type(sum_dtype), out.dialect().shuffle_xor(sum_dtype, total, distance)));
  out.store(plan.outputs[0][0], "element", {fmt::format("{}({})", value_type(type.dtype), total)},
            fmt::format("lane == 0 && wanted < {}", size));
}

}  // namespace weft::gpu
