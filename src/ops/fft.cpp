// The transforms' lengths, axes and norms.
#include "weft/fft.hpp"

#include <cmath>
#include <numeric>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/fourier.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "weft/ops.hpp"

namespace weft::fft {
namespace {

using Form = ir::calls::Fourier::Form;

struct Transform {
  std::string_view function;
  Form form;
  bool is_inverse;
};

Tensor padded_at_end(const Tensor& x, int64_t before, int64_t after, const std::string& mode = "constant") {
  std::vector<std::pair<int64_t, int64_t>> widths(x.ndim());
  widths.back() = {before, after};
  return pad(x, widths, {mode});
}

Tensor along_one(const Transform& transform, const Tensor& x, const Options& options) {
  const auto& [function, form, is_inverse] = transform;
  if (options.norm != "backward" && options.norm != "ortho" && options.norm != "forward")
    fail<ValueError>(R"({}: norm must be "backward", "ortho" or "forward", but it is "{}".)", function,
                     options.norm);
  if (form == Form::from_real && is_complex(x.dtype()))
    fail<TypeError>("{}: takes a real signal, but it is {}. Use fft or fftn.", function,
                    to_string(x.dtype()));
  const int64_t axis = detail::normalize_axis(function, options.axis, x.shape()), size = x.shape()[axis];
  const int64_t n = options.n.value_or(form == Form::to_real ? 2 * (size - 1) : size);
  if (n < 1)
    fail<ValueError>("{}: the signal's length must be at least 1, but it is {}. Give it as n or s.", function,
                     n);
  const DType real = real_type(compute_type(detail::floating_type(x.dtype())));
  const int64_t taken = form == Form::to_real ? n / 2 + 1 : n;
  Tensor signals =
      detail::converted(moveaxis(x, axis, -1), form == Form::from_real ? real : complex_type(real));
  signals = taken <= size ? detail::narrow(signals, x.ndim() - 1, 0, taken)
                          : padded_at_end(signals, 0, taken - size);
  if (signals.size() == 0) {
    Shape shape = x.shape();
    shape[axis] = form == Form::from_real ? n / 2 + 1 : n;
    return detail::filled({form == Form::to_real ? real : complex_type(real), shape}, 0,
                          detail::placement_of(x));
  }
  const Tensor result = moveaxis(detail::fourier({form, n}, signals), -1, axis);
  if (options.norm == "ortho") return result * (1 / std::sqrt(n));
  return (options.norm == "backward") == is_inverse ? result * (1 / static_cast<double>(n)) : result;
}

Tensor along_many(const Transform& transform, Tensor x, const ManyOptions& options) {
  std::vector<int64_t> axes(options.s ? options.s->size() : x.shape().size());
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  axes = detail::normalize_axes(transform.function, options.axes.list().value_or(axes), x.shape());
  if (options.s && options.s->size() != axes.size())
    fail<ShapeError>("{}: s has {} lengths for {} axes.", transform.function, options.s->size(), axes.size());
  if (axes.empty()) return astype(x, complex_type(detail::floating_type(x.dtype())));
  // The real signal is the first to go, or the last to come.
  for (size_t step = 0; step < axes.size(); ++step) {
    const size_t i = transform.form == Form::to_real ? step : axes.size() - 1 - step;
    Transform own = transform;
    if (i + 1 < axes.size()) own.form = own.is_inverse ? Form::backward : Form::forward;
    std::optional<int64_t> n;
    if (options.s) n = (*options.s)[i] == -1 ? x.shape()[axes[i]] : (*options.s)[i];
    x = along_one(own, x, {n, axes[i], options.norm});
  }
  return x;
}

Tensor frequencies(std::string_view function, int64_t n, bool is_halved, const FrequencyOptions& options) {
  if (n < 1) fail<ValueError>("{}: n must be at least 1, but it is {}.", function, n);
  const DType dtype = options.dtype.value_or(default_dtype());
  if (kind_of(dtype) != NumberKind::real)
    fail<TypeError>("{}: dtype must be a real floating type, but it is {}.", function, to_string(dtype));
  const Tensor k = arange(is_halved ? n / 2 + 1 : n, {.device = options.device});
  return astype(astype(is_halved ? k : where(2 * k < n, k, k - n), compute_type(dtype)) /
                    (static_cast<double>(n) * options.d),
                dtype);
}

Tensor shifted_by_half(std::string_view function, Tensor x, const ShiftOptions& options, int64_t direction) {
  for (const int64_t axis : detail::normalize_axes(function, options.axes, x.shape()))
    x = roll(x, direction * (x.shape()[axis] / 2), {axis});
  return x;
}

}  // namespace

Tensor fft(const Tensor& x, const Options& options) {
  return along_one({"fft", Form::forward, false}, x, options);
}
Tensor ifft(const Tensor& x, const Options& options) {
  return along_one({"ifft", Form::backward, true}, x, options);
}
Tensor rfft(const Tensor& x, const Options& options) {
  return along_one({"rfft", Form::from_real, false}, x, options);
}
Tensor irfft(const Tensor& x, const Options& options) {
  return along_one({"irfft", Form::to_real, true}, x, options);
}
Tensor hfft(const Tensor& x, const Options& options) {
  return along_one({"hfft", Form::to_real, false}, conj(x), options);
}
Tensor ihfft(const Tensor& x, const Options& options) {
  return conj(along_one({"ihfft", Form::from_real, true}, x, options));
}

Tensor fftn(const Tensor& x, const ManyOptions& options) {
  return along_many({"fftn", Form::forward, false}, x, options);
}
Tensor ifftn(const Tensor& x, const ManyOptions& options) {
  return along_many({"ifftn", Form::backward, true}, x, options);
}
Tensor rfftn(const Tensor& x, const ManyOptions& options) {
  return along_many({"rfftn", Form::from_real, false}, x, options);
}
Tensor irfftn(const Tensor& x, const ManyOptions& options) {
  return along_many({"irfftn", Form::to_real, true}, x, options);
}

Tensor fftfreq(int64_t n, const FrequencyOptions& options) {
  return frequencies("fftfreq", n, false, options);
}
Tensor rfftfreq(int64_t n, const FrequencyOptions& options) {
  return frequencies("rfftfreq", n, true, options);
}

Tensor fftshift(const Tensor& x, const ShiftOptions& options) {
  return shifted_by_half("fftshift", x, options, 1);
}
Tensor ifftshift(const Tensor& x, const ShiftOptions& options) {
  return shifted_by_half("ifftshift", x, options, -1);
}

Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  const int64_t hop = options.hop_length.value_or(n_fft / 4), margin = options.center ? n_fft / 2 : 0;
  if (n_fft < 1 || hop < 1)
    fail<ValueError>("stft: n_fft and hop_length must be at least 1, but they are {} and {}.", n_fft, hop);
  if (x.ndim() == 0 || x.shape().back() + 2 * margin < n_fft)
    fail<ShapeError>("stft: a frame takes {} samples along the last axis, but the shape is {}.", n_fft,
                     shape_text(x.shape()));
  if (options.window && (options.window->ndim() != 1 || options.window->size() > n_fft)) {
    fail<ShapeError>("stft: the window must be a vector of at most {} elements, but its shape is {}.", n_fft,
                     shape_text(options.window->shape()));
  }
  const Tensor signal = padded_at_end(x, margin, margin, options.pad_mode);
  Shape shape = signal.shape();
  shape.back() = (shape.back() - n_fft) / hop + 1;
  shape.push_back(n_fft);
  detail::TensorNest nest("stft");
  const ir::Exprs domain = nest.loops(shape);
  ir::Exprs subscripts(domain.begin(), domain.end() - 1);
  subscripts.back() = subscripts.back() * hop + domain.back();
  Tensor frames = nest.run(domain, nest.at(signal, subscripts), {x.dtype(), shape});
  if (options.window) {
    const int64_t spare = n_fft - options.window->size();
    frames = frames * padded_at_end(*options.window, spare / 2, spare - spare / 2);
  }
  const Form form = options.onesided.value_or(!is_complex(frames.dtype())) ? Form::from_real : Form::forward;
  return matrix_transpose(
      along_one({"stft", form, false}, frames, {.norm = options.normalized ? "ortho" : "backward"}));
}

}  // namespace weft::fft
