#include "ir/calls.hpp"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <functional>

#include "core/hash.hpp"
#include "core/overloaded.hpp"

namespace weft::ir {
namespace {

// Every setting of a call but its label. Each binding names all the fields, so a new one cannot be forgotten.
struct CallSettings {
  template <class... Values>
  void add(const Values&... values) {
    (add_one(values), ...);
  }
  template <class Value>
  void add_one(const Value& value) {
    if constexpr (std::is_floating_point_v<Value>) {
      words.push_back(std::bit_cast<int64_t>(value));
    } else if constexpr (std::is_scalar_v<Value>) {
      words.push_back(static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<Value, calls::Window>) {
      const auto& [size, taps, stride, dilation, before, count] = value;
      add(size, taps, stride, dilation, before, count);
    } else {
      for (const typename Value::value_type& item : value) add_one(item);
    }
  }

  void operator()(const calls::Labelled& call) { add(call.settings); }
  void operator()(const calls::Convolution& call) {
    const auto& [batch, groups, inputs, outputs, windows, result] = call;
    add(result, batch, groups, inputs, outputs, windows);
  }
  void operator()(const calls::Pooling& call) {
    const auto& [statistic, axis, window, is_gradient] = call;
    add(statistic, axis, window, is_gradient);
  }
  void operator()(const calls::Softmax& call) {
    const auto& [form, first_axis, axes, is_gradient] = call;
    add(form, first_axis, axes, is_gradient);
  }
  void operator()(const calls::Attention& call) {
    const auto& [scale, dropout, is_causal, block, bands, result] = call;
    add(scale, dropout, is_causal, block, bands, result);
  }
  void operator()(const calls::Recurrence& call) {
    const auto& [cell, direction] = call;
    add(cell, direction);
  }
  void operator()(const calls::Sort& call) {
    const auto& [descending, gives_values] = call;
    add(descending, gives_values);
  }
  void operator()(const calls::RadixPass& call) {
    const auto& [step, low, high, tile] = call;
    add(step, low, high, tile);
  }
  void operator()(const calls::UpdateRows& call) {
    const auto& [adds, computes_entries] = call;
    add(adds, computes_entries);
  }
  void operator()(const calls::RunningSum& call) {
    const auto& [reverse, part, looks_back] = call;
    add(reverse, part, looks_back);
  }
  void operator()(const calls::PairSums& call) {
    const auto& [over_rows, held_rows, rows, columns] = call;
    add(held_rows, rows, columns, over_rows);
  }
  void operator()(const calls::GatheredSum& call) {
    const auto& [zero_hides] = call;
    add(zero_hides);
  }
  void operator()(const calls::ScatterExtremes& call) {
    const auto& [largest, height] = call;
    add(largest, height);
  }
  void operator()(const calls::Factorisation& call) {
    const auto& [method, is_complex, gives_vectors] = call;
    add(method, is_complex, gives_vectors);
  }
  void operator()(const calls::TriangularSolve& call) {
    const auto& [upper, adjoint, unit_diagonal, is_complex] = call;
    add(upper, adjoint, unit_diagonal, is_complex);
  }
  void operator()(const calls::Fourier& call) {
    const auto& [form, length] = call;
    add(form, length);
  }
  void operator()(const calls::Collective& call) {
    const auto& [bucket, pieces, is_start] = call;
    add(bucket, pieces, is_start);
  }
  void operator()(const calls::WithEpilogue& /*call*/) {}
  void operator()(const calls::Tiles& call) {
    const auto& [form, rows, columns, rounding] = call;
    add(form, rows, columns, rounding.value_or(float64));
  }

  std::vector<int64_t> words;
};

std::vector<int64_t> settings_of(const CallKind& kind) {
  CallSettings settings;
  std::visit(settings, kind);
  return std::move(settings.words);
}

std::string call_name(std::string name, bool is_gradient = false) {
  if (is_gradient) name += "_gradient";
  return name;
}

}  // namespace

std::string name_of(const CallKind& kind) {
  return std::visit(
      Overloaded{
          [](const calls::Labelled& call) { return call.label; },
          [](const calls::Convolution& call) {
            constexpr std::array names{"convolution", "convolution_input", "convolution_weight"};
            return call_name(names.at(static_cast<size_t>(call.result)),
                             call.result != calls::Convolution::Result::output);
          },
          [](const calls::Pooling& call) { return call_name("pool", call.is_gradient); },
          [](const calls::Softmax& call) {
            constexpr std::array names{"softmax", "masked_softmax", "log_softmax", "logsumexp_gradient"};
            return call_name(names.at(static_cast<size_t>(call.form)), call.is_gradient);
          },
          [](const calls::Attention& call) {
            return call_name("scaled_dot_product_attention", call.result != calls::Attention::Result::output);
          },
          [](const calls::Recurrence&) { return call_name("recurrent_layer"); },
          [](const calls::Sort& call) { return call_name(call.gives_values ? "sort" : "argsort"); },
          [](const calls::RadixPass& call) {
            return call_name(
                std::array{"radix_count", "radix_move", "radix_sort"}.at(static_cast<size_t>(call.step)));
          },
          [](const calls::UpdateRows& call) { return call_name(call.adds ? "add_to_rows" : "set_rows"); },
          [](const calls::RunningSum&) { return call_name("cumulative_sum"); },
          [](const calls::PairSums&) { return call_name("pair_sums"); },
          [](const calls::GatheredSum&) { return call_name("sum_gathered"); },
          [](const calls::ScatterExtremes&) { return call_name("row_winners"); },
          [](const calls::Factorisation& call) {
            return call_name(
                std::array{"cholesky", "lu", "qr", "eigh", "svd"}.at(static_cast<size_t>(call.method)));
          },
          [](const calls::TriangularSolve&) { return call_name("solve_triangular"); },
          [](const calls::Fourier& call) {
            return call_name(std::array{"fft", "ifft", "rfft", "irfft"}.at(static_cast<size_t>(call.form)));
          },
          [](const calls::Collective& call) {
            return call_name(call.is_start ? "all_reduce_start" : "all_reduce_finish");
          },
          [](const calls::Tiles& call) {
            return call_name(std::array{"tile_product", "streamed_pairs", "row_network"}.at(
                static_cast<size_t>(call.form)));
          },
          [](const calls::WithEpilogue&) { return call_name("with an epilogue"); }},
      kind);
}

std::string key_text(const CallKind& kind) {
  const bool is_label = std::holds_alternative<calls::Labelled>(kind);
  return fmt::format("{0}{1}{0} {2}", is_label ? "'" : "", name_of(kind), settings_of(kind));
}

uint64_t hash_of(const CallKind& kind) {
  Hasher hasher;
  hasher.add(kind.index());
  if (const auto* call = std::get_if<calls::Labelled>(&kind))
    hasher.add(std::hash<std::string>()(call->label));
  for (const int64_t word : settings_of(kind)) hasher.add(word);
  return hasher.value();
}

}  // namespace weft::ir
