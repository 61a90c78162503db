#include "backends/cpu/kernels/fourier.hpp"

#include <cmath>
#include <cstring>
#include <numbers>

#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/fourier_kernels.hpp"
#include "core/check.hpp"

namespace weft::cpu {
namespace {

// Short signals lie side by side on the lanes. A long one is a matrix, whose columns are transformed, turned
// by twiddles, and transformed again as rows. A real signal of even length is a complex one half as long.
template <class T>
class FourierRoutine final : public Routine {
 public:
  FourierRoutine(const PlacedNest& placed, Resources& resources)
      : input_(placed.inputs[0]),
        output_(placed.outputs[0]),
        kind_(*placed.operation->call_to<ir::calls::Fourier>()) {
    const bool is_backward = kind_.form == Form::backward || kind_.form == Form::to_real;
    const int64_t n = length_ = is_halved() ? kind_.length / 2 : kind_.length;
    for (int64_t k = 0; k <= n / 2 && is_halved(); ++k) {
      const double angle = std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
      const double scale = is_backward ? 1 : 0.5;
      mixing_.insert(mixing_.end(), {static_cast<T>(-scale * std::sin(angle)),
                                     static_cast<T>((is_backward ? scale : -scale) * std::cos(angle))});
    }
    signals_ = placed.operation->inputs[0].size() / reals_in(true);
    for (int64_t factor = 2; n >= least_long && factor * factor <= n; ++factor)
      width_ = n % factor == 0 ? factor : width_;
    columns_ = make_line_transform(n / width_, is_backward, sizeof(T) == 8);
    if (width_ > 1) rows_ = make_line_transform(width_, is_backward, sizeof(T) == 8);
    for (int64_t i = 0; i < n && width_ > 1; ++i) {
      const int64_t row = i / width_, column = i % width_;
      const double angle = (is_backward ? 2 : -2) * std::numbers::pi * static_cast<double>(row * column) /
                           static_cast<double>(n);
      twiddles_.insert(twiddles_.end(), {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))});
    }
    group_ = width_ > 1 ? 1 : 16;
    const auto most = static_cast<int>(std::min<int64_t>(ceil_div(signals_, group_), resources.threads));
    parts_ = resources.plan_parts(static_cast<double>(signals_ * n) * std::log2(n) / 2, most);
  }

  void run(Table table) const override {
    const int64_t groups = ceil_div(signals_, group_);
    run_parts(parts_, [&](int part) {
      for (int64_t i = part_start(groups, parts_, part); i < part_start(groups, parts_, part + 1); ++i) {
        const int64_t first = i * group_;
        transform(input_.as<T>(table) + first * reals_in(true),
                  output_.as<T>(table) + first * reals_in(false), std::min(group_, signals_ - first));
      }
    });
  }

  std::string describe() const override {
    return fmt::format("{}: KISS FFT, {} thread(s)", ir::name_of(kind_), parts_);
  }

 private:
  using Form = ir::calls::Fourier::Form;
  static constexpr int64_t least_long = 256;

  bool is_real() const { return kind_.form == Form::from_real || kind_.form == Form::to_real; }
  bool is_halved() const { return is_real() && kind_.length % 2 == 0 && kind_.length > 2; }

  /// Of one signal, in the input or the output.
  int64_t reals_in(bool is_input) const {
    if (!is_real()) return 2 * kind_.length;
    return (kind_.form == Form::from_real) == is_input ? kind_.length : 2 * (kind_.length / 2 + 1);
  }

  static std::byte* bytes(const T* numbers) { return reinterpret_cast<std::byte*>(const_cast<T*>(numbers)); }

  void transform(T* in, T* out, int64_t count) const {
    const int64_t n = length_, height = n / width_, room = round_up(2 * (n + 1) * count, 16);
    auto* whole = reinterpret_cast<T*>(
        scratch_memory(Scratch::own, 2 * room * static_cast<int64_t>(sizeof(T)) + columns_->scratch_bytes()));
    const bool expands = is_real() && !(is_halved() && kind_.form == Form::from_real);
    const bool contracts = is_real() && !(is_halved() && kind_.form == Form::to_real);
    std::byte *from = bytes(expands ? whole : in), *to = bytes(contracts ? whole : out);
    std::byte *turned = bytes(whole + room), *scratch = bytes(whole + 2 * room);
    for (int64_t i = 0; i < count && expands; ++i) expand(in + i * reals_in(true), whole + 2 * (n + 1) * i);
    if (width_ == 1) {
      columns_->run({from, 1, expands ? n + 1 : n}, {to, 1, contracts ? n + 1 : n}, count, nullptr, scratch);
    } else {
      columns_->run({from, width_, 1}, {turned, 1, height}, width_, bytes(twiddles_.data()), scratch);
      rows_->run({turned, height, 1}, {to, height, 1}, height, nullptr, scratch);
    }
    for (int64_t i = 0; i < count && contracts; ++i)
      contract(whole + 2 * (n + 1) * i, out + i * reals_in(false));
  }

  void expand(const T* in, T* whole) const {
    const int64_t n = length_;
    if (is_halved()) return columns_->mix_mirrored(bytes(in), n, 1, bytes(mixing_.data()), bytes(whole));
    if (kind_.form == Form::from_real) {
      for (int64_t i = 0; i < n; ++i) whole[2 * i] = in[i], whole[2 * i + 1] = 0;
      return;
    }
    std::memcpy(whole, in, reals_in(true) * sizeof(T));
    for (int64_t i = n / 2 + 1; i < n; ++i)
      whole[2 * i] = in[2 * (n - i)], whole[2 * i + 1] = -in[2 * (n - i) + 1];
  }

  /// `whole` has room for one more number.
  void contract(T* whole, T* out) const {
    const int64_t n = length_;
    if (is_halved()) {
      std::memcpy(whole + 2 * n, whole, 2 * sizeof(T));
      columns_->mix_mirrored(bytes(whole), n, 0.5, bytes(mixing_.data()), bytes(out));
    } else if (kind_.form == Form::from_real) {
      std::memcpy(out, whole, reals_in(false) * sizeof(T));
    } else {
      for (int64_t i = 0; i < n; ++i) out[i] = whole[2 * i];
    }
  }

  Operand input_, output_;
  ir::calls::Fourier kind_;
  int64_t length_, signals_, width_ = 1, group_;
  std::unique_ptr<LineTransform> columns_, rows_;
  std::vector<T> twiddles_, mixing_;
  int parts_;
};

}  // namespace

bool bids_for_fourier(const ir::calls::Fourier& kind) {
  static const bool has_library = make_line_transform(2, false, false) != nullptr;
  int64_t rest = kind.length;
  for (const int64_t prime : {2, 3, 5}) {
    while (rest % prime == 0) rest /= prime;
  }
  return has_library && kind.length > 1 && rest == 1;
}

RoutinePtr fourier_routine(const PlacedNest& placed, Resources& resources) {
  if (placed.operation->inputs[0].dtype == float64)
    return std::make_unique<FourierRoutine<double>>(placed, resources);
  return std::make_unique<FourierRoutine<float>>(placed, resources);
}

}  // namespace weft::cpu
