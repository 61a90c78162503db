#include "backends/cpu/kernels/calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "backends/cpu/kernels/convolution/convolve.hpp"
#include "backends/cpu/kernels/row_calls.hpp"
#include "backends/cpu/kernels/scatter.hpp"
#include "backends/cpu/run/threads.hpp"
#include "core/check.hpp"
#include "core/overloaded.hpp"

namespace weft::cpu {
namespace {

/// Bits whose unsigned order is the order of the values, with the zeros equal and NaN greatest.
template <class Bits, class T>
Bits ordered_bits(T value) {
  constexpr Bits top = Bits{1} << (8 * sizeof(Bits) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~Bits{0};
    const auto bits = std::bit_cast<Bits>(value);
    return value < 0 ? ~bits : (value > 0 ? bits | top : top);
  } else {
    return static_cast<Bits>(value) ^ top;
  }
}

/// A key and its position share a word of the output, so the sort needs no other memory.
void sort_narrow(const std::byte* keys, DType dtype, uint64_t* order, int64_t n, bool descending) {
  for (int64_t i = 0; i < n; ++i) {
    const Number key = load(keys, dtype, i);
    const uint32_t bits = is_floating(dtype) ? ordered_bits<uint32_t>(static_cast<float>(key.real))
                                             : ordered_bits<uint32_t>(key.integer);
    order[i] = uint64_t{descending ? ~bits : bits} << 32 | i;
  }
  std::sort(order, order + n);
  for (int64_t i = 0; i < n; ++i) order[i] &= UINT32_MAX;
}

template <class T>
void sort_wide(const std::byte* bytes, uint64_t* order, int64_t n, bool descending) {
  const auto* keys = reinterpret_cast<const T*>(bytes);
  std::iota(order, order + n, 0);
  std::sort(order, order + n, [&](uint64_t i, uint64_t j) {
    const auto a = ordered_bits<uint64_t>(keys[i]);
    const auto b = ordered_bits<uint64_t>(keys[j]);
    return a == b ? i < j : (a < b) != descending;
  });
}

/// How many neighbouring columns a running sum takes at once.
constexpr int64_t band = 64;

/// Down `width` columns of `n` rows that lie `stride` elements apart. float32 is summed in float64.
template <class T, class Sum>
void sum_columns(const std::byte* from, std::byte* to, int64_t n, int64_t stride, int64_t width) {
  const auto* in = reinterpret_cast<const T*>(from);
  auto* out = reinterpret_cast<T*>(to);
  if (width == 1) {
    Sum sum = 0;
    for (int64_t i = 0; i < n; ++i) out[i * stride] = static_cast<T>(sum += in[i * stride]);
    return;
  }
  std::array<Sum, band> sums{};
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < width; ++j) out[i * stride + j] = static_cast<T>(sums[j] += in[i * stride + j]);
  }
}

auto column_summer(DType dtype) {
  switch (dtype) {
    case float32: return sum_columns<float, double>;
    case float64: return sum_columns<double, double>;
    case int64: return sum_columns<uint64_t, uint64_t>;
    case int32: return sum_columns<uint32_t, uint32_t>;
    default: return sum_columns<uint8_t, uint8_t>;
  }
}

/// Independent pieces of work, dealt out to threads.
class Pieces final : public Routine {
 public:
  using Piece = std::function<void(const std::byte* input, std::byte* output, int64_t piece)>;

  Pieces(std::string name, Operand input, Operand output, int64_t count, int parts, Piece piece)
      : name_(std::move(name)),
        input_(input),
        output_(output),
        count_(count),
        parts_(static_cast<int>(std::clamp<int64_t>(count, 1, parts))),
        piece_(std::move(piece)) {}

  void run(Table table) const override {
    const auto* input = input_.as<std::byte>(table);
    auto* output = output_.as<std::byte>(table);
    run_parts(parts_, [&](int part) {
      const int64_t last = part_start(count_, parts_, part + 1);
      for (int64_t i = part_start(count_, parts_, part); i < last; ++i) piece_(input, output, i);
    });
  }
  std::string describe() const override { return fmt::format("{}: {} thread(s)", name_, parts_); }

 private:
  std::string name_;
  Operand input_, output_;
  int64_t count_;
  int parts_;
  Piece piece_;
};

/// Sorts each row of (rows, n).
Pieces::Piece row_sort(const Type& type, bool descending) {
  return [dtype = type.dtype, n = type.shape[1], descending](const std::byte* input, std::byte* output,
                                                             int64_t row) {
    const std::byte* keys = input + row * n * itemsize(dtype);
    uint64_t* order = reinterpret_cast<uint64_t*>(output) + row * n;
    if (itemsize(dtype) < 8) return sort_narrow(keys, dtype, order, n, descending);
    (dtype == float64 ? sort_wide<double> : sort_wide<int64_t>)(keys, order, n, descending);
  };
}

/// Sums along the middle axis of (outer, n, inner), a band of columns at a time.
Pieces::Piece band_sum(const Type& type, bool reverse) {
  return [dtype = type.dtype, n = type.shape[1], inner = type.shape[2], reverse](
             const std::byte* input, std::byte* output, int64_t piece) {
    const int64_t bands = ceil_div(inner, band);
    const int64_t column = piece % bands * band;
    const int64_t first = ((piece / bands * n + (reverse ? n - 1 : 0)) * inner + column) * itemsize(dtype);
    column_summer(dtype)(input + first, output + first, n, reverse ? -inner : inner,
                         std::min(band, inner - column));
  };
}

}  // namespace

std::optional<RowCall> row_call(const ir::Operation& operation) {
  // A smaller one gains more from being fused.
  constexpr int64_t least_elements = 1024;
  const auto is_single = [](const Type& type) { return type.dtype == float32; };
  if (operation.call() == nullptr || operation.inputs.empty() ||
      operation.inputs[0].size() < least_elements || !std::ranges::all_of(operation.inputs, is_single)) {
    return std::nullopt;
  }
  for (const auto kind : {softmax_call, max_pool_call, convolution_call}) {
    if (const std::optional<RowCall> found = kind(operation)) return found;
  }
  return std::nullopt;
}

bool bids_for(const ir::Operation& operation, const compiler::Numerics& /*numerics*/) {
  if (operation.call() == nullptr) return false;
  const auto by_rows = [&] { return row_call(operation).has_value(); };
  return std::visit(
      Overloaded{[&](const ir::calls::Convolution&) { return bids_for_convolution(operation); },
                 [&](const ir::calls::Pooling&) { return by_rows(); },
                 [&](const ir::calls::Softmax&) { return by_rows(); },
                 [](const ir::calls::UpdateRows&) { return true; },
                 [](const ir::calls::RadixPass&) { return false; },
                 [&](const ir::calls::Sort& sort) {
                   return !sort.gives_values && operation.inputs[0].shape[1] <= UINT32_MAX;
                 },
                 [&](const ir::calls::RunningSum&) { return !is_half(operation.inputs[0].dtype); },
                 [&](const ir::calls::ScatterExtremes&) { return bids_for_row_winners(operation); },
                 [](const ir::calls::Attention&) { return false; },
                 [](const ir::calls::Recurrence&) { return false; },
                 [](const ir::calls::Collective&) { return false; },
                 [](const ir::calls::WithEpilogue&) { return false; },
                 [](const ir::calls::Labelled&) { return false; }},
      operation.call()->kind);
}

RoutinePtr named_call(const PlacedNest& placed, Resources& resources) {
  const ir::Operation& operation = *placed.operation;
  if (bids_for_convolution(operation)) return convolve(placed, resources);
  if (operation.call_to<ir::calls::UpdateRows>() != nullptr) return update_rows(placed, resources);
  if (bids_for_row_winners(operation)) return row_winners(placed, resources);
  const Operand input = placed.inputs[0], output = placed.outputs[0];
  const std::string name = operation.call()->name();
  const Type& type = operation.inputs[0];
  const Costs& costs = resources.target.costs;
  const auto size = static_cast<double>(type.size());
  if (const auto* sort = operation.call_to<ir::calls::Sort>()) {
    return std::make_unique<Pieces>(name, input, output, type.shape[0],
                                    resources.plan_parts(costs.sort * size),
                                    row_sort(type, sort->descending));
  }
  const auto* sum = operation.call_to<ir::calls::RunningSum>();
  expect(sum != nullptr, "the CPU runs only the calls that it bids for");
  return std::make_unique<Pieces>(name, input, output, type.shape[0] * ceil_div(type.shape[2], band),
                                  resources.plan_parts(costs.running_sum * size),
                                  band_sum(type, sum->reverse));
}

}  // namespace weft::cpu
