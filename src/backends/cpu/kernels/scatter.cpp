#include "backends/cpu/kernels/scatter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>

#include "backends/cpu/run/threads.hpp"

namespace weft::cpu {
namespace {

/// All the updates, and the rows of the output that one thread owns.
struct Band {
  const int64_t* rows;
  const std::byte* updates;
  std::byte* output;
  DType dtype;  // of the updates
  int64_t count, width, first, last;
  bool clears;  // otherwise the output holds the matrix to update

  /// Calls `visit(update, row)` for those that land here, in order.
  template <class Visit>
  void for_updates(const Visit& visit) const {
    const auto [own, n, low, high] = std::tuple(rows, count, first, last);
    for (int64_t i = 0; i < n; ++i) {
      if (own[i] >= low && own[i] < high) visit(i, own[i]);
    }
  }
  void clear() const {
    if (!clears) return;
    std::fill(output + first * width * itemsize(dtype), output + last * width * itemsize(dtype),
              std::byte{0});
  }
};
using BandKernel = void (*)(const Band&);

/// As many whole groups as there are. Compilers vectorise a fixed length.
template <int Group, class T>
void add_groups(T*& out, const T*& in, int64_t& left) {
  for (; left >= Group; left -= Group, out += Group, in += Group) {
    T sums[Group];
    for (int i = 0; i < Group; ++i) sums[i] = out[i] + in[i];
    std::memcpy(out, sums, sizeof(sums));
  }
}

template <class T>
void add_rows(const Band& band) {
  band.clear();
  band.for_updates(
      [output = band.output, updates = band.updates, width = band.width](int64_t update, int64_t row) {
        T* out = reinterpret_cast<T*>(output) + row * width;
        const T* in = reinterpret_cast<const T*>(updates) + update * width;
        int64_t left = width;
        add_groups<8>(out, in, left);
        add_groups<4>(out, in, left);
        for (int64_t i = 0; i < left; ++i) out[i] += in[i];
      });
}

void add_narrow_rows(const Band& band) {
  const DType dtype = band.dtype, wide = compute_type(dtype);
  const ir::Op op = dtype == bool_ ? ir::Op::bit_or : ir::Op::add;
  band.clear();
  band.for_updates([&](int64_t update, int64_t row) {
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
  band.for_updates([&, output = band.output, updates = band.updates](int64_t update, int64_t row) {
    std::memcpy(output + row * bytes, updates + update * bytes, bytes);
  });
}

BandKernel row_adder(DType dtype) {
  switch (dtype) {
    case float32: return add_rows<float>;
    case float64: return add_rows<double>;
    case int32: return add_rows<uint32_t>;
    case int64: return add_rows<uint64_t>;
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
  band.for_updates([&](int64_t update, int64_t row) {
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
  band.for_updates([&](int64_t update, int64_t row) {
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
  Scatter(const char* name, BandKernel kernel, const ir::Operation& operation,
          std::span<const Operand> inputs, Operand output, Resources& resources)
      : name_(name),
        kernel_(kernel),
        rows_(inputs[0]),
        updates_(inputs[1]),
        output_(output),
        clears_(operation.inputs.size() == 2),
        dtype_(operation.inputs.back().dtype),
        count_(operation.inputs.back().shape[0]),
        height_(operation.outputs[0].shape[0]),
        width_(operation.outputs[0].shape[1]),
        parts_(width_ < 16
                   ? 1
                   : resources.plan_parts(static_cast<double>((count_ + (clears_ ? height_ : 0)) * width_) *
                                          resources.target.costs.copy)) {}

  void run(Table table) const override {
    const int64_t* rows = rows_.as<int64_t>(table);
    const std::byte* updates = updates_.as<std::byte>(table);
    std::byte* output = output_.as<std::byte>(table);
    if (parts_ == 1) return kernel_({rows, updates, output, dtype_, count_, width_, 0, height_, clears_});
    run_parts(parts_, [&](int part) {
      kernel_({rows, updates, output, dtype_, count_, width_, part_start(height_, parts_, part),
               part_start(height_, parts_, part + 1), clears_});
    });
  }

  std::string describe() const override { return fmt::format("{}: {} thread(s)", name_, parts_); }

 private:
  const char* name_;
  BandKernel kernel_;
  Operand rows_, updates_, output_;
  bool clears_;
  DType dtype_;
  int64_t count_, height_, width_;
  int parts_;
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
