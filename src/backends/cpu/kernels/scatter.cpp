#include "backends/cpu/kernels/scatter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>

#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/row_kernels.hpp"

namespace weft::cpu {
namespace {

using BandKernel = void (*)(const Band&);

/// Calls `visit(update, row)` for those that land in the band, in order.
template <class Visit>
void for_updates(const Band& band, const Visit& visit) {
  const auto [rows, count, first, last] = std::tuple(band.rows, band.count, band.first, band.last);
  for (int64_t i = 0; i < count; ++i) {
    if (rows[i] >= first && rows[i] < last) visit(i, rows[i]);
  }
}

void clear(const Band& band) {
  const int64_t bytes = band.width * itemsize(band.dtype);
  if (band.clears) std::fill(band.output + band.first * bytes, band.output + band.last * bytes, std::byte{0});
}

void add_real_rows(const Band& band) {
  clear(band);
  add_floating_rows(band);
}

template <class T>
void add_integer_rows(const Band& band) {
  clear(band);
  for_updates(band,
              [output = reinterpret_cast<T*>(band.output), updates = reinterpret_cast<const T*>(band.updates),
               width = band.width](int64_t update, int64_t row) {
                for (int64_t j = 0; j < width; ++j) output[row * width + j] += updates[update * width + j];
              });
}

void add_narrow_rows(const Band& band) {
  const DType dtype = band.dtype, wide = compute_type(dtype);
  const ir::Op op = dtype == bool_ ? ir::Op::bit_or : ir::Op::add;
  clear(band);
  for_updates(band, [&](int64_t update, int64_t row) {
    for (int64_t to = row * band.width, from = update * band.width; to < (row + 1) * band.width;
         ++to, ++from) {
      store(band.output, dtype, to,
            ir::evaluate(op, wide, wide, load(band.output, dtype, to), load(band.updates, dtype, from)));
    }
  });
}

template <int64_t Bytes>
void set_rows(const Band& band) {
  const int64_t bytes = Bytes > 0 ? Bytes : band.width * itemsize(band.dtype);
  for_updates(band, [&, output = band.output, updates = band.updates](int64_t update, int64_t row) {
    std::memcpy(output + row * bytes, updates + update * bytes, bytes);
  });
}

BandKernel row_adder(DType dtype) {
  switch (dtype) {
    case float32:
    case float64: return add_real_rows;
    case int32: return add_integer_rows<uint32_t>;
    case int64: return add_integer_rows<uint64_t>;
    default: return add_narrow_rows;
  }
}

// A row's updates are summed before they meet it, or small ones would vanish beside a large element.
void add_totals(const Band& band) {
  const BandKernel add = row_adder(band.dtype);
  if (band.count <= 1) return add(band);
  const int bits = std::bit_width(static_cast<uint64_t>(band.count)) + 1;
  const int64_t places = int64_t{1} << bits, numbers = places + 2 * band.count;
  auto* const table = reinterpret_cast<int64_t*>(
      scratch_memory(Scratch::own, numbers * 8 + band.count * band.width * itemsize(band.dtype)));
  int64_t *const groups = table + places, *const rows = groups + band.count;
  std::fill(table, rows, -1);
  int64_t distinct = 0, landed = 0;
  for_updates(band, [&](int64_t update, int64_t row) {
    auto place = static_cast<int64_t>(row * 0x9e3779b97f4a7c15 >> (64 - bits));
    while (table[place] >= 0 && rows[table[place]] != row) place = (place + 1) & (places - 1);
    if (table[place] < 0) rows[table[place] = distinct++] = row;
    groups[update] = table[place];
    ++landed;
  });
  if (distinct == landed) return add(band);
  auto* const totals = reinterpret_cast<std::byte*>(table + numbers);
  add({groups, band.updates, totals, band.dtype, band.count, band.width, 0, distinct, true});
  add({rows, totals, band.output, band.dtype, distinct, band.width, band.first, band.last, false});
}

template <class T, bool Largest>
void find_winners(const Band& band) {
  auto* output = reinterpret_cast<int64_t*>(band.output);
  const auto* values = reinterpret_cast<const T*>(band.updates);
  const int64_t width = band.width;
  std::fill(output + band.first * width, output + band.last * width, -1);
  for_updates(band, [&](int64_t update, int64_t row) {
    int64_t* winners = output + row * width;
    if (winners[0] < 0) return std::fill(winners, winners + width, update);
    for (int64_t j = 0; j < width; ++j) {
      const T later = values[update * width + j], earlier = values[winners[j] * width + j];
      // Arithmetic, since a branch here cannot be predicted.
      const int64_t holds =
          int64_t{std::isnan(earlier)} | int64_t{Largest ? later <= earlier : later >= earlier};
      winners[j] = update + holds * (winners[j] - update);
    }
  });
}

template <bool Largest>
BandKernel winner_finder(DType dtype) {
  switch (dtype) {
    case float32: return find_winners<float, Largest>;
    case float64: return find_winners<double, Largest>;
    case int32: return find_winners<int32_t, Largest>;
    case int64: return find_winners<int64_t, Largest>;
    default: return nullptr;
  }
}

// Each thread owns a band of the output's rows and goes through all the updates in order.
class Scatter final : public Routine {
 public:
  /// `inputs` are the rows, the updates, and any sources and factors.
  Scatter(const char* name, BandKernel kernel, const ir::Operation& operation,
          std::span<const Operand> inputs, Operand output, Resources& resources)
      : name_(name), kernel_(kernel), inputs_(inputs.begin(), inputs.end()), output_(output) {
    const std::span types = std::span(operation.inputs).last(inputs.size());
    const auto* gathered = operation.call_to<ir::calls::GatheredSum>();
    whole_ = {.dtype = types[1].dtype,
              .count = types[0].size(),
              .width = operation.outputs[0].shape[1],
              .last = operation.outputs[0].shape[0],
              .clears = types.size() == operation.inputs.size(),
              .parts = types.size() > 3 ? types[3].size() / types[0].size() : 1,
              .zero_hides = gathered != nullptr && gathered->zero_hides};
    const auto moved = static_cast<double>((whole_.count + (whole_.clears ? whole_.last : 0)) * whole_.width);
    parts_ = whole_.width < 16 ? 1 : resources.plan_parts(moved * resources.target.costs.copy);
  }

  void run(Table table) const override {
    Band all = whole_;
    all.rows = inputs_[0].as<int64_t>(table);
    all.updates = inputs_[1].as<std::byte>(table);
    all.output = output_.as<std::byte>(table);
    if (inputs_.size() > 2) all.sources = inputs_[2].as<int64_t>(table);
    if (inputs_.size() > 3) all.factors = inputs_[3].as<std::byte>(table);
    if (parts_ == 1) return kernel_(all);
    run_parts(parts_, [&](int part) {
      Band own = all;
      own.first = part_start(all.last, parts_, part);
      own.last = part_start(all.last, parts_, part + 1);
      kernel_(own);
    });
  }

  std::string describe() const override { return fmt::format("{}: {} thread(s)", name_, parts_); }

 private:
  const char* name_;
  BandKernel kernel_;
  std::vector<Operand> inputs_;
  Operand output_;
  Band whole_{};  // without its addresses
  int parts_ = 1;
};

}  // namespace

RoutinePtr scatter_add(const ir::Operation& operation, std::span<const Operand> inputs, Operand output,
                       Resources& resources) {
  return std::make_unique<Scatter>("scatter-add", row_adder(operation.outputs[0].dtype), operation, inputs,
                                   output, resources);
}

RoutinePtr update_rows(const PlacedNest& placed, Resources& resources) {
  const ir::Operation& operation = *placed.operation;
  const Type& matrix = operation.outputs[0];
  const int64_t bytes = matrix.shape[1] * itemsize(matrix.dtype);
  const BandKernel setter = bytes == 4 ? set_rows<4> : bytes == 8 ? set_rows<8> : set_rows<0>;
  const BandKernel kernel = operation.call_to<ir::calls::UpdateRows>()->adds ? add_totals : setter;
  return std::make_unique<Scatter>("rows in place", kernel, operation, std::span(placed.inputs).subspan(1),
                                   placed.outputs[0], resources);
}

bool bids_for_row_winners(const ir::Operation& operation) {
  return operation.call_to<ir::calls::ScatterExtremes>() != nullptr &&
         winner_finder<true>(operation.inputs[1].dtype) != nullptr;
}

RoutinePtr row_winners(const PlacedNest& placed, Resources& resources) {
  const ir::Operation& operation = *placed.operation;
  const auto finder =
      operation.call_to<ir::calls::ScatterExtremes>()->largest ? winner_finder<true> : winner_finder<false>;
  return std::make_unique<Scatter>("row_winners", finder(operation.inputs[1].dtype), operation, placed.inputs,
                                   placed.outputs[0], resources);
}

}  // namespace weft::cpu
