// Short transforms of many lines at once, one on each vector lane, by KISS FFT.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::cpu {

class LineTransform {
 public:
  /// Complex numbers in memory. Both strides count those.
  struct Lines {
    std::byte* first;
    int64_t element_stride, line_stride;
  };

  virtual ~LineTransform() = default;
  virtual int64_t scratch_bytes() const = 0;
  /// The results are multiplied by any `twiddles`, which are laid out as `from` is.
  virtual void run(Lines from, Lines to, int64_t count, const std::byte* twiddles,
                   std::byte* scratch) const = 0;
  /// to[k] = scale * (a + b) + factors[k] * (a - b) for k <= last, where a = from[k] and b = conj(from[last -
  /// k]). This leads between a real signal's spectrum and that of its samples in pairs. Only the first half
  /// of the factors is read, since factors[last - k] is conj(factors[k]).
  virtual void mix_mirrored(const std::byte* from, int64_t last, double scale, const std::byte* factors,
                            std::byte* to) const = 0;
};

/// The length has no prime factor above 5. Null in a build without the library.
std::unique_ptr<LineTransform> make_line_transform(int64_t length, bool is_backward, bool is_wide);

}  // namespace weft::cpu
