#include "flat/flat.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/escapes.hpp"
#include "tensor/numerics.hpp"

namespace weft::flat {

bool is_floating(DType dtype) { return weft::is_floating(dtype); }
bool is_complex(DType dtype) { return weft::is_complex(dtype); }
bool is_integer(DType dtype) { return weft::is_integer(dtype); }
int64_t element_count(const Shape& shape) { return weft::element_count(shape); }
std::string shape_text(const Shape& shape) { return weft::shape_text(shape); }
bool is_traced(const Tensor& x) { return detail::is_traced(x); }
bool is_placed(const Tensor& x) { return detail::placement_of(x).placed; }
bool is_plain_number(const Tensor& x) { return x.state().weak; }
Tensor with_own_type(const Tensor& x) { return detail::strengthened(x); }
std::string type_text(const Tensor& x) { return to_string(detail::type_of(x)); }
bool is_about_an_axis(const Error& error) {
  return dynamic_cast<const detail::AxisError*>(&error) != nullptr;
}

void check_read(const Tensor& x) { detail::check_read(x); }
void check_conversion(std::string_view library, const Tensor& x) { detail::check_conversion(library, x); }

std::optional<std::string> exchange_math_mode(const std::optional<std::string>& name) {
  const auto outer =
      detail::exchange_thread_mode(name ? std::optional(detail::math_mode_named(*name)) : std::nullopt);
  return outer ? std::optional<std::string>(to_string(*outer)) : std::nullopt;
}

std::string enter_precision(std::string_view name) { return std::string(detail::enter_precision(name)); }
void leave_precision(std::string_view outer) { detail::exchange_precision(outer); }

}  // namespace weft::flat
