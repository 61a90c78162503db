#include "tensor/autocast.hpp"

#include <utility>

#include "tensor/apply.hpp"

namespace weft::detail {
namespace {

thread_local std::optional<DType> autocast_half;

}  // namespace

Autocast::Autocast(std::optional<DType> half) : outer_(std::exchange(autocast_half, half)) {}
Autocast::~Autocast() { autocast_half = outer_; }

std::optional<DType> Autocast::half() { return autocast_half; }

bool autocasts(DType from, DType to) {
  return autocast_half && compute_type(from) == float32 && compute_type(to) == float32;
}

Tensor autocast_to(const Tensor& x, DType dtype) {
  if (!x.defined() || x.dtype() == dtype || !autocasts(x.dtype(), dtype)) return x;
  TensorNest nest("astype");
  const ir::Exprs domain = nest.loops(x.shape());
  return nest.run(domain, nest.at(x, domain), {dtype, x.shape()});
}

Tensor lowered(const Tensor& x) { return autocast_half ? autocast_to(x, *autocast_half) : x; }
Tensor widened(const Tensor& x) { return autocast_to(x, float32); }
DType widened(DType dtype) { return autocasts(dtype, float32) ? float32 : dtype; }

}  // namespace weft::detail
