// Fourier transforms.
#include "weft/fft.hpp"

#include "bind.hpp"

namespace weft::python {
namespace {

template <Tensor (*Transform)(const Tensor&, const fft::Options&)>
void def_along_one(nb::module_& scope, const char* name, const char* doc) {
  def(
      scope, name,
      [](const Tensor& x, OptionalInt n, int64_t axis, const std::string& norm) {
        return Transform(x, {n, axis, norm});
      },
      "x"_a, "n"_a = nb::none(), "axis"_a = -1, "norm"_a = "backward", doc);
}

template <Tensor (*Transform)(const Tensor&, const fft::ManyOptions&)>
void def_along_many(nb::module_& scope, const char* name, const char* doc) {
  def(
      scope, name,
      [](const Tensor& x, const std::optional<Shape>& s, const Axes& axes, const std::string& norm) {
        return Transform(x, {s, axes, norm});
      },
      "x"_a, "s"_a = nb::none(), "axes"_a = nb::none(), "norm"_a = "backward", doc);
}

template <Tensor (*Make)(int64_t, const fft::FrequencyOptions&)>
void def_frequencies(nb::module_& scope, const char* name, const char* doc) {
  def(
      scope, name,
      [](int64_t n, double d, OptionalType dtype, OptionalDevice device) {
        return Make(n, {d, dtype, device});
      },
      "n"_a, "d"_a = 1.0, nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(), doc);
}

}  // namespace

void bind_fft(nb::module_& scope) {
  def_along_one<fft::fft>(scope, "fft",
                          "The discrete Fourier transform. x is cut or padded with zeros to the length n.");
  def_along_one<fft::ifft>(scope, "ifft", "The inverse of fft.");
  def_along_one<fft::rfft>(scope, "rfft",
                           "Of a real signal: the n // 2 + 1 frequencies that are not negative.");
  def_along_one<fft::irfft>(scope, "irfft", "The inverse of rfft. Without n, the signal's length is even.");
  def_along_one<fft::hfft>(scope, "hfft", "The real spectrum of a Hermitian signal, from its first half.");
  def_along_one<fft::ihfft>(scope, "ihfft", "The inverse of hfft.");
  def_along_many<fft::fftn>(scope, "fftn", "fft along several axes, by default all.");
  def_along_many<fft::ifftn>(scope, "ifftn", "The inverse of fftn.");
  def_along_many<fft::rfftn>(scope, "rfftn", "fftn of a real signal. The last of the axes is halved.");
  def_along_many<fft::irfftn>(scope, "irfftn", "The inverse of rfftn.");
  def_frequencies<fft::fftfreq>(scope, "fftfreq", "The frequencies of fft, for samples that are d apart.");
  def_frequencies<fft::rfftfreq>(scope, "rfftfreq", "The frequencies of rfft, for samples that are d apart.");
  def(
      scope, "fftshift", [](const Tensor& x, const Axes& axes) { return fft::fftshift(x, {axes}); }, "x"_a,
      "axes"_a = nb::none(), "Moves the frequency 0 to the middle.");
  def(
      scope, "ifftshift", [](const Tensor& x, const Axes& axes) { return fft::ifftshift(x, {axes}); }, "x"_a,
      "axes"_a = nb::none(), "The inverse of fftshift.");
  def(
      scope, "stft",
      [](const Tensor& x, int64_t n_fft, OptionalInt hop_length, const OptionalTensor& window, bool center,
         const std::string& pad_mode, bool normalized, std::optional<bool> onesided) {
        return fft::stft(x, n_fft, {hop_length, window, center, pad_mode, normalized, onesided});
      },
      "x"_a, "n_fft"_a, "hop_length"_a = nb::none(), nb::kw_only(), "window"_a = nb::none(),
      "center"_a = true, "pad_mode"_a = "reflect", "normalized"_a = false, "onesided"_a = nb::none(),
      "The short-time transform, as in PyTorch: (..., samples) gives complex (..., frequencies, frames).");
}

}  // namespace weft::python
