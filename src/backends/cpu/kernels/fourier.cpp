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
// by twiddles, and transformed again as rows.
template <class T>
class FourierRoutine final : public Routine {
 public:
  FourierRoutine(const PlacedNest& placed, Resources& resources)
      : input_(placed.inputs[0]),
        output_(placed.outputs[0]),
        kind_(*placed.operation->call_to<ir::calls::Fourier>()) {
    const int64_t n = kind_.length;
    const bool is_backward = kind_.form == Form::backward || kind_.form == Form::to_real;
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

  /// Of one signal, in the input or the output.
  int64_t reals_in(bool is_input) const {
    if (kind_.form == Form::forward || kind_.form == Form::backward) return 2 * kind_.length;
    return (kind_.form == Form::from_real) == is_input ? kind_.length : 2 * (kind_.length / 2 + 1);
  }

  void transform(T* in, T* out, int64_t count) const {
    const int64_t n = kind_.length, height = n / width_, room = round_up(2 * n * count, 16);
    const bool is_real = kind_.form == Form::from_real || kind_.form == Form::to_real;
    auto* whole = reinterpret_cast<T*>(
        scratch_memory(Scratch::own, 2 * room * static_cast<int64_t>(sizeof(T)) + columns_->scratch_bytes()));
    const auto bytes = [](T* numbers) { return reinterpret_cast<std::byte*>(numbers); };
    std::byte *from = bytes(is_real ? whole : in), *to = bytes(is_real ? whole : out);
    std::byte *turned = bytes(whole + room), *scratch = bytes(whole + 2 * room);
    for (int64_t i = 0; i < count && is_real; ++i) expand(in + i * reals_in(true), whole + 2 * n * i);
    if (width_ == 1) {
      columns_->run({from, 1, n}, {to, 1, n}, count, nullptr, scratch);
    } else {
      columns_->run({from, width_, 1}, {turned, 1, height}, width_,
                    reinterpret_cast<const std::byte*>(twiddles_.data()), scratch);
      rows_->run({turned, height, 1}, {to, height, 1}, height, nullptr, scratch);
    }
    for (int64_t i = 0; i < count && is_real; ++i) contract(whole + 2 * n * i, out + i * reals_in(false));
  }

  void expand(const T* in, T* whole) const {
    const int64_t n = kind_.length;
    if (kind_.form == Form::from_real) {
      for (int64_t i = 0; i < n; ++i) whole[2 * i] = in[i], whole[2 * i + 1] = 0;
      return;
    }
    std::memcpy(whole, in, reals_in(true) * sizeof(T));
    for (int64_t i = n / 2 + 1; i < n; ++i)
      whole[2 * i] = in[2 * (n - i)], whole[2 * i + 1] = -in[2 * (n - i) + 1];
  }

  void contract(const T* whole, T* out) const {
    if (kind_.form == Form::from_real) {
      std::memcpy(out, whole, reals_in(false) * sizeof(T));
      return;
    }
    for (int64_t i = 0, n = kind_.length; i < n; ++i) out[i] = whole[2 * i];
  }

  Operand input_, output_;
  ir::calls::Fourier kind_;
  int64_t signals_, width_ = 1, group_;
  std::unique_ptr<LineTransform> columns_, rows_;
  std::vector<T> twiddles_;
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
