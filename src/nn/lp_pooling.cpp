#include <array>
#include <cmath>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/spatial.hpp"
#include "weft/nn/pooling.hpp"
#include "weft/ops.hpp"

namespace weft::nn {
namespace {

Tensor lp_pool(std::string_view function, int rank, const Tensor& input, double p, const Sizes& kernel_size,
               const functional::LPPoolOptions& options) {
  using namespace functional;
  detail::check_spatial(function, input, rank);
  if (!(p > 0)) fail<ValueError>("{}: norm_type must be positive, but it is {}.", function, p);
  const auto taps =
      static_cast<double>(element_count(detail::per_axis(function, "kernel_size", kernel_size, rank, 1)));
  if (std::isinf(p)) {
    return std::array{max_pool1d, max_pool2d, max_pool3d}.at(rank - 1)(
        abs(input), kernel_size, {.stride = options.stride, .ceil_mode = options.ceil_mode});
  }
  const Tensor powers = pow(astype(input, compute_type(input.dtype())), p);
  const Tensor total =
      taps * std::array{avg_pool1d, avg_pool2d, avg_pool3d}.at(rank - 1)(
                 powers, kernel_size, {.stride = options.stride, .ceil_mode = options.ceil_mode});
  const Tensor is_zero = total == 0;
  return astype(where(is_zero, 0, pow(where(is_zero, 1, total), 1 / p)), input.dtype());
}

template <int Rank>
constexpr const char* lp_pool_name = std::array{"LPPool1d", "LPPool2d", "LPPool3d"}[Rank - 1];

}  // namespace

Tensor functional::lp_pool1d(const Tensor& input, double norm_type, const Sizes& kernel_size,
                             const LPPoolOptions& options) {
  return lp_pool("lp_pool1d", 1, input, norm_type, kernel_size, options);
}

Tensor functional::lp_pool2d(const Tensor& input, double norm_type, const Sizes& kernel_size,
                             const LPPoolOptions& options) {
  return lp_pool("lp_pool2d", 2, input, norm_type, kernel_size, options);
}

Tensor functional::lp_pool3d(const Tensor& input, double norm_type, const Sizes& kernel_size,
                             const LPPoolOptions& options) {
  return lp_pool("lp_pool3d", 3, input, norm_type, kernel_size, options);
}

template <int Rank>
LPPool<Rank>::LPPool(double norm_type, const Sizes& kernel_size, const functional::LPPoolOptions& options)
    : detail::Layer<LPPool>(lp_pool_name<Rank>, fmt::format("norm_type={}, kernel_size={}", norm_type,
                                                            detail::sizes_text(kernel_size))),
      norm_type_(norm_type),
      kernel_size_(kernel_size),
      options_(options) {}

template <int Rank>
Tensor LPPool<Rank>::operator()(const Tensor& input) const {
  return lp_pool(lp_pool_name<Rank>, Rank, input, norm_type_, kernel_size_, options_);
}

template class LPPool<1>;
template class LPPool<2>;
template class LPPool<3>;

}  // namespace weft::nn
