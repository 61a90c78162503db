#include "backends/cpu/kernels/calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "backends/cpu/kernels/convolution/convolve.hpp"
#include "backends/cpu/kernels/fourier.hpp"
#include "backends/cpu/kernels/row_calls.hpp"
#include "backends/cpu/kernels/scatter.hpp"
#include "backends/cpu/kernels/sort.hpp"
#include "backends/cpu/lapack/kernels.hpp"
#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/row_kernels.hpp"
#include "core/check.hpp"
#include "core/overloaded.hpp"
#include "ir/matrices.hpp"

namespace weft::cpu {
namespace {

/// How many lines that lie apart a running sum takes at once.
constexpr int64_t few_lines = 4;

/// Down `Count` lines that start `spacing` apart, in `n` steps of `stride`. The sums stay in registers, and
/// hide each other's latency.
template <int Count, class T, class Sum>
void sum_lines(const T* in, T* out, int64_t n, int64_t stride, int64_t spacing) {
  std::array<Sum, Count> sums{};
  for (int64_t i = 0; i < n; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Count; ++j) {
      const int64_t at = i * stride + j * spacing;
      out[at] = static_cast<T>(sums[j] += in[at]);
    }
  }
}

/// The same for up to a band of lines, which are neighbours if there are many. float32 is summed in float64.
template <class T, class Sum>
void sum_columns(const std::byte* from, std::byte* to, int64_t n, int64_t stride, int64_t count,
                 int64_t spacing) {
  const auto* in = reinterpret_cast<const T*>(from);
  auto* out = reinterpret_cast<T*>(to);
  constexpr std::array<decltype(&sum_lines<1, T, Sum>), few_lines> few{
      sum_lines<1, T, Sum>, sum_lines<2, T, Sum>, sum_lines<3, T, Sum>, sum_lines<4, T, Sum>};
  if (count <= few_lines) return few[count - 1](in, out, n, stride, spacing);
  if constexpr (std::is_floating_point_v<T>)
    return sum_floating_columns(sizeof(T) == 4 ? float32 : float64, from, to, n, stride, count);
  std::array<Sum, most_running_columns> sums{};
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < count; ++j) out[i * stride + j] = static_cast<T>(sums[j] += in[i * stride + j]);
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

/// Sorts each row of (rows, n), a few at a time if they are short.
Pieces::Piece row_sort(const Type& type, ir::calls::Sort sort) {
  return [dtype = type.dtype, rows = type.shape[0], n = type.shape[1], sort](
             const std::byte* input, std::byte* output, int64_t piece) {
    const int64_t size = itemsize(dtype), together = rows_sorted_together(n), row = piece * together;
    sort_rows(input + row * n * size, dtype, std::min(together, rows - row), n, sort,
              output + row * n * (sort.gives_values ? size : 8));
  };
}

/// Sums along the middle axis of (outer, n, inner), a band of columns at a time.
Pieces::Piece band_sum(const Type& type, int64_t band, bool reverse) {
  return [dtype = type.dtype, n = type.shape[1], inner = type.shape[2], band, reverse](
             const std::byte* input, std::byte* output, int64_t piece) {
    const int64_t bands = ceil_div(inner, band);
    const int64_t column = piece % bands * band;
    const int64_t first = ((piece / bands * n + (reverse ? n - 1 : 0)) * inner + column) * itemsize(dtype);
    column_summer(dtype)(input + first, output + first, n, reverse ? -inner : inner,
                         std::min(band, inner - column), 1);
  };
}

/// Sums along the rows of (rows, n, 1), a few at a time.
Pieces::Piece row_sum(const Type& type, bool reverse) {
  return [dtype = type.dtype, rows = type.shape[0], n = type.shape[1], reverse](
             const std::byte* input, std::byte* output, int64_t piece) {
    const int64_t row = piece * few_lines, first = (row * n + (reverse ? n - 1 : 0)) * itemsize(dtype);
    column_summer(dtype)(input + first, output + first, n, reverse ? -1 : 1, std::min(few_lines, rows - row),
                         n);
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
      Overloaded{
          [&](const ir::calls::Convolution&) { return bids_for_convolution(operation); },
          [&](const ir::calls::Pooling&) { return by_rows(); },
          [&](const ir::calls::Softmax&) { return by_rows(); },
          [](const ir::calls::UpdateRows&) { return true; },
          [](const ir::calls::GatheredSum&) { return true; },
          [](const ir::calls::RadixPass&) { return false; }, [](const ir::calls::PairSums&) { return false; },
          [&](const ir::calls::Sort&) { return operation.inputs[0].shape[1] <= UINT32_MAX; },
          [&](const ir::calls::RunningSum&) { return !is_half(operation.inputs[0].dtype); },
          [&](const ir::calls::ScatterExtremes&) { return bids_for_row_winners(operation); },
          [&](const ir::calls::Factorisation&) { return lapack::bids_for(operation); },
          [&](const ir::calls::TriangularSolve&) { return lapack::bids_for(operation); },
          [](const ir::calls::Fourier& kind) { return bids_for_fourier(kind); },
          [](const ir::calls::Attention&) { return false; },
          [](const ir::calls::Recurrence&) { return false; },
          [](const ir::calls::Collective&) { return false; },
          [](const ir::calls::WithEpilogue&) { return false; }, [](const ir::calls::Tiles&) { return false; },
          [](const ir::calls::Labelled&) { return false; }},
      operation.call()->kind);
}

RoutinePtr named_call(const PlacedNest& placed, Resources& resources) {
  const ir::Operation& operation = *placed.operation;
  if (bids_for_convolution(operation)) return convolve(placed, resources);
  if (operation.call_to<ir::calls::UpdateRows>() != nullptr) return update_rows(placed, resources);
  if (operation.call_to<ir::calls::GatheredSum>() != nullptr)
    return scatter_add(operation, placed.inputs, placed.outputs[0], resources);
  if (bids_for_row_winners(operation)) return row_winners(placed, resources);
  if (ir::matrices_of(operation)) return lapack::make_routine(placed, resources);
  if (operation.call_to<ir::calls::Fourier>() != nullptr) return fourier_routine(placed, resources);
  const Operand input = placed.inputs[0], output = placed.outputs[0];
  const std::string name = operation.call()->name();
  const Type& type = operation.inputs[0];
  const Costs& costs = resources.target.costs;
  const auto size = static_cast<double>(type.size());
  if (const auto* sort = operation.call_to<ir::calls::Sort>()) {
    return std::make_unique<Pieces>(name, input, output,
                                    ceil_div(type.shape[0], rows_sorted_together(type.shape[1])),
                                    resources.plan_parts(costs.sort * size), row_sort(type, *sort));
  }
  const auto* sum = operation.call_to<ir::calls::RunningSum>();
  expect(sum != nullptr, "the CPU runs only the calls that it bids for");
  const int parts = resources.plan_parts(costs.running_sum * size);
  if (type.shape[2] == 1 && type.shape[0] >= few_lines * parts) {
    return std::make_unique<Pieces>(name, input, output, ceil_div(type.shape[0], few_lines), parts,
                                    row_sum(type, sum->reverse));
  }
  // As wide as leaves each thread some, since memory is quickest in long runs.
  const int64_t band =
      std::min(round_up(ceil_div(type.shape[2], ceil_div(parts, type.shape[0])), 64), most_running_columns);
  return std::make_unique<Pieces>(name, input, output, type.shape[0] * ceil_div(type.shape[2], band), parts,
                                  band_sum(type, band, sum->reverse));
}

}  // namespace weft::cpu
