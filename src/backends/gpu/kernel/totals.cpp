#include "backends/gpu/kernel/totals.hpp"

namespace weft::gpu {

Totals start_totals(KernelBuilder& b, ir::Op combine, DType dtype, size_t count) {
  const Value nothing = b.constant(identity(combine, dtype), dtype);
  Totals totals{combine, dtype};
  for (size_t i = 0; i < count; ++i) totals.values.push_back(b.variable(scalar_of(dtype), nothing, "total"));
  return totals;
}

void merge(KernelBuilder& b, const Totals& totals, const Values& others) {
  for (size_t i = 0; i < others.size(); ++i)
    b.assign(totals.values[i],
             primitive(totals.combine, totals.dtype, totals.dtype, {totals.values[i], others[i]}));
}

}  // namespace weft::gpu
