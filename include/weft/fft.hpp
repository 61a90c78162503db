// The array API standard's discrete Fourier transforms, of any length.
#pragma once

#include <optional>
#include <string>

#include "weft/axes.hpp"
#include "weft/creation.hpp"

namespace weft::fft {

struct Options {
  /// The length of the signal. The input is cut or padded with zeros to suit it.
  std::optional<int64_t> n;
  int64_t axis = -1;
  /// Which direction divides by the length: "backward" or "forward". With "ortho", both divide by its root.
  std::string norm = "backward";
};
Tensor fft(const Tensor& x, const Options& options = {});
Tensor ifft(const Tensor& x, const Options& options = {});
/// Of a real signal: the n / 2 + 1 frequencies that are not negative.
Tensor rfft(const Tensor& x, const Options& options = {});
/// Its inverse. Without `n`, the signal's length is even.
Tensor irfft(const Tensor& x, const Options& options = {});
/// Of the first half of a Hermitian signal, whose spectrum is real.
Tensor hfft(const Tensor& x, const Options& options = {});
Tensor ihfft(const Tensor& x, const Options& options = {});

struct ManyOptions {
  /// A length for each of `axes`, which are the last ones if only this is given. -1 keeps the input's.
  std::optional<Shape> s;
  Axes axes;
  std::string norm = "backward";
};
Tensor fftn(const Tensor& x, const ManyOptions& options = {});
Tensor ifftn(const Tensor& x, const ManyOptions& options = {});
/// The last of the axes is the one that is halved.
Tensor rfftn(const Tensor& x, const ManyOptions& options = {});
Tensor irfftn(const Tensor& x, const ManyOptions& options = {});

struct FrequencyOptions {
  double d = 1;  ///< the spacing of the samples
  std::optional<DType> dtype;
  std::optional<Device> device;
};
/// The frequency at each position of what `fft` or `rfft` gives, in cycles for each unit of `d`.
Tensor fftfreq(int64_t n, const FrequencyOptions& options = {});
Tensor rfftfreq(int64_t n, const FrequencyOptions& options = {});

struct ShiftOptions {
  Axes axes;
};
/// Moves the frequency 0 to the middle, and back.
Tensor fftshift(const Tensor& x, const ShiftOptions& options = {});
Tensor ifftshift(const Tensor& x, const ShiftOptions& options = {});

struct StftOptions {
  std::optional<int64_t> hop_length;  ///< n_fft / 4 by default
  std::optional<Tensor> window;       ///< ones by default; a shorter one is centred
  bool center = true;                 ///< pads each end by n_fft / 2
  std::string pad_mode = "reflect";   ///< a mode of `pad`
  bool normalized = false;
  std::optional<bool> onesided;  ///< by default, if the signal and the window are real
};
/// The short-time transform, as in PyTorch: (..., samples) gives complex (..., frequencies, frames).
Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options = {});

}  // namespace weft::fft
