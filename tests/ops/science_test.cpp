// Linear algebra, Fourier transforms and composite types on every back end, in float32 where it can be. The
// Python suite compares them with NumPy and PyTorch.
#include <complex>
#include <numbers>

#include "ops/checks.hpp"
#include "weft/derivatives.hpp"
#include "weft/fft.hpp"
#include "weft/linalg.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Science);

TEST_P(Science, FactorsOfASmallMatrix) {
  const Tensor a = asarray({{4.0f, 2.0f}, {2.0f, 10.0f}});
  const double root = std::sqrt(13.0);
  EXPECT_TRUE(maps(OF_X(linalg::cholesky(x)), a, {2, 0, 1, 3}, 1e-5));
  EXPECT_TRUE(maps(OF_X(36 * linalg::inv(flip(x, {.axis = 0}))), a, {-2, 10, 4, -2}, 1e-5));
  EXPECT_TRUE(maps(OF_X(abs(linalg::qr(x).R) * std::sqrt(20.0)), a, {20, 28, 0, 36}, 1e-5));
  EXPECT_TRUE(computes(OF_X(linalg::eigvalsh(x)), a, {2}, {7 - root, 7 + root}, 1e-5));
  EXPECT_TRUE(computes(OF_X(linalg::svdvals(x)), a, {2}, {7 + root, 7 - root}, 1e-5));
  EXPECT_TRUE(maps(grad(OF_X(linalg::det(x))), a, {10, -2, -2, 4}, 1e-5));
}

TEST_P(Science, ATransformIsTheSumThatDefinesIt) {
  for (const int64_t n : {6, 60, 67}) {
    const Tensor signal = astype(sample({n}), float32);
    const Values samples = values_of(signal);
    Values expected;
    for (int64_t k = 0; k <= n / 2; ++k) {
      std::complex<double> total;
      for (int64_t j = 0; j < n; ++j)
        total += samples[j] *
                 std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j * k) / static_cast<double>(n));
      expected.push_back(total.real() + 2 * total.imag());
    }
    EXPECT_TRUE(
        computes(OF_X(real(fft::rfft(x)) + 2 * imag(fft::rfft(x))), signal, {n / 2 + 1}, expected, 1e-4));
    EXPECT_TRUE(maps(OF_X(fft::irfft(fft::rfft(x), {.n = n})), signal, samples, 1e-5));
  }
}

TEST_P(Science, ComplexNumbersAndNarrowIntegers) {
  const Tensor z = asarray({1.0f, 2.0f}) * std::complex(0.0, 1.0) + 3;
  EXPECT_EQ(z.dtype(), complex64);
  EXPECT_TRUE(maps(OF_X(imag(x * x / conj(x))), z, {2.6, 46.0 / 13}, 1e-5));
  EXPECT_TRUE(maps(OF_X(x + x), asarray({100, -100, 5}, {.dtype = int8}), {-56, 56, 10}));
  EXPECT_TRUE(maps(OF_X(x * 3 + 1), asarray({30000, 2}, {.dtype = uint16}), {24465, 7}));
}

TEST_P(Science, ForwardModeAndWholeDerivatives) {
  const Tensor point = asarray({1.0f, 2.0f});
  EXPECT_TRUE(computes(OF_X(hessian([](const Tensor& y) { return prod(y) * y(0); })(x)), point, {2, 2},
                       {4, 2, 2, 0}));
  const auto through = custom_jvp([](const Tensor& y) { return round(y); },
                                  [](const auto& /*inputs*/, const Tensor& /*output*/, const auto& tangents) {
                                    return 3 * std::get<0>(tangents);
                                  });
  EXPECT_TRUE(maps(OF_X(std::get<1>(jvp(through, x, x))), point, {3, 6}));
  EXPECT_TRUE(maps(slope(through), point, {3, 3}));
  const auto sums = tree_map([](const Tensor& a, const Tensor& b) { return a + b; },
                             std::tuple(point, Tensors{point}), std::tuple(point, Tensors{-point}));
  EXPECT_TRUE(close(std::get<1>(sums)[0], Values{0, 0}));
}

}  // namespace
}  // namespace weft::testing
