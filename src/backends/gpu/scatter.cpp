#include "backends/gpu/stage.hpp"

namespace weft::gpu {

void write_scatter(Writer& out, const StagePlan& plan) {
  const Type& type = plan.operation->outputs[0];
  const std::string count = out.size(plan.operation->inputs[0].size());
  const std::string width = out.size(type.shape[1]);
  const Storage& rows = plan.inputs[0];
  out.line("const Index element = block * {} + thread;", block_threads);
  out.open("if (element < {})", out.size(type.size()));
  out.line("const Index row = element / {0}, column = element % {0};", width);
  out.line("Index first = 0;");
  out.open("for (Index last = {}; first < last;)", count);
  out.line("const Index middle = first + (last - first) / 2;");
  out.line("if ({} < row) first = middle + 1; else last = middle;", out.element(rows, "middle"));
  out.close();
  // A segment may be very long, so floats are summed in double, or else with their rounding errors.
  const bool compensates = is_floating(type.dtype) && !out.dialect().has_float64();
  const std::string_view sum_type = !is_floating(type.dtype) ? "ULong" : (compensates ? "float" : "double");
  const std::string total = out.variable(sum_type, "0");
  if (compensates) out.line("precise float lost = 0;");
  out.open("for (; first < {} && {} == row; ++first)", count, out.element(rows, "first"));
  const std::string source =
      fmt::format("Index({}) * {} + column", out.element(plan.inputs[2], "first"), width);
  const std::string term = out.let(sum_type, out.element(plan.inputs[1], source));
  if (compensates) {
    out.line("precise float next = {0} + {1}, kept = next - {0};", total, term);
    out.line("lost += ({} - (next - kept)) + ({} - kept);", total, term);
    out.line("{} = next;", total);
  } else {
    out.line("{} += {};", total, term);
  }
  out.close();
  if (compensates) out.line("if (!isnan(lost)) {} += lost;", total);
  out.store(plan.outputs[0][0], "element", {fmt::format("{}({})", value_type(type.dtype), total)});
  out.close();
}

}  // namespace weft::gpu
