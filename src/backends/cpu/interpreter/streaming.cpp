#include "backends/cpu/interpreter/streaming.hpp"

#include "backends/cpu/interpreter/arithmetic.hpp"

namespace weft::cpu {

Value emit_rows(Assembler& out, ir::Op combine, std::span<const Stream> streams, int64_t rows) {
  const bool starts_with_block = streams.front().start.lanes > 0;
  const Stream& a = starts_with_block ? streams.front() : streams.back();
  const Stream& b = starts_with_block ? streams.back() : streams.front();
  const Factor second = streams.size() == 1  ? Factor::none
                        : b.start.lanes == 0 ? Factor::element
                                             : Factor::row;
  const auto [dtype, lanes] = std::pair(a.start.dtype, a.start.lanes);
  const Jump jump = rows_step(binary_step(combine), second, dtype == float64, out.width(dtype, lanes),
                              out.is_short(a.start, lanes));
  return out.fill_registers({.jump = jump,
                             .a = a.start.at,
                             .b = b.start.at,
                             .c = {zero_entry, b.stride},
                             .out = {zero_entry, rows},
                             .stride = a.stride,
                             .count = lanes},
                            dtype, lanes);
}

Value emit_dots(Assembler& out, ir::Op combine, std::span<const Stream> streams, int64_t length, int lanes,
                ir::Op term) {
  const Stream& a = streams.front();
  const Stream& b = streams.back();
  const Value totals = out.temporary(a.start.dtype, lanes);
  out.call(dots_step(binary_step(combine), streams.size() == 2, totals.dtype == float64, lanes),
           {.a = a.start.at,
            .b = b.start.at,
            .c = {static_cast<int>(length), b.stride},
            .out = totals.at,
            .stride = a.stride,
            .count = lanes,
            .op = term});
  return totals;
}

}  // namespace weft::cpu
