#include "tensor/autocast.hpp"

#include <utility>

#include "core/check.hpp"
#include "tensor/apply.hpp"
#include "weft/numerics.hpp"

namespace weft::detail {
namespace {

thread_local std::optional<DType> autocast_half;
thread_local bool is_precision_reduced = false;

}  // namespace

Autocast::Autocast(std::optional<DType> half)
    : outer_(std::exchange(autocast_half, half)), was_reduced_(is_precision_reduced) {}

Autocast::~Autocast() {
  autocast_half = outer_;
  is_precision_reduced = was_reduced_;
}

std::optional<DType> Autocast::half() { return autocast_half; }

std::string_view exchange_precision(std::string_view name) {
  const bool names_half = name == to_string(bfloat16) || name == to_string(float16);
  if (!names_half && name != "float32" && name != "tf32")
    fail<ValueError>(R"(precision must be "float32", "tf32", "bfloat16" or "float16", not "{}".)", name);
  const std::string_view outer = current_precision();
  autocast_half = names_half ? std::optional(name == to_string(float16) ? float16 : bfloat16) : std::nullopt;
  is_precision_reduced = name != "float32";
  return outer;
}

bool precision_allows_tf32() { return is_precision_reduced; }

bool autocasts(DType from, DType to) {
  return autocast_half && compute_type(from) == float32 && compute_type(to) == float32;
}

Tensor autocast_to(const Tensor& x, DType dtype) {
  if (!x.defined() || x.dtype() == dtype || !autocasts(x.dtype(), dtype)) return x;
  return converted(x, dtype);
}

Tensor lowered(const Tensor& x) { return autocast_half ? autocast_to(x, *autocast_half) : x; }
Tensor lowered(const Tensor& x, int64_t terms) { return terms == 1 ? widened(x) : lowered(x); }
Tensor widened(const Tensor& x) { return autocast_to(x, float32); }
DType widened(DType dtype) { return autocasts(dtype, float32) ? float32 : dtype; }

}  // namespace weft::detail
