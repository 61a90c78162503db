// export_onnx, and which of the varying axes go together.
#include <algorithm>
#include <numeric>

#include "core/check.hpp"
#include "io/file.hpp"
#include "onnx/export/probes.hpp"

namespace weft::onnx {
namespace {

/// At first, all varying axes of one size go together.
std::vector<Symbol> symbols_by_size(const detail::Exported& exported, const ExportOptions& options) {
  std::vector<Symbol> symbols;
  const auto size_of = [&](const InputAxis& each) {
    return exported.examples[each.input].shape()[each.axis];
  };
  for (const auto& [argument, axes] : options.varying) {
    if (argument < 0 || argument >= std::ssize(exported.counts) || exported.counts[argument] == 0)
      fail<ValueError>("export: varying names argument {}, but there is no such argument with a tensor.",
                       argument);
    const size_t first = std::reduce(exported.counts.begin(), exported.counts.begin() + argument);
    for (const int64_t given : axes) {
      bool is_there = false;
      for (size_t input = first; input < first + exported.counts[argument]; ++input) {
        const int64_t rank = exported.examples[input].ndim();
        if (given < -rank || given >= rank) continue;
        is_there = true;
        const InputAxis axis{input, given < 0 ? given + rank : given};
        auto same = std::ranges::find_if(
            symbols, [&](const Symbol& each) { return size_of(each[0]) == size_of(axis); });
        if (same == symbols.end()) same = symbols.emplace(same);
        if (std::ranges::count(*same, axis) == 0) same->push_back(axis);
      }
      if (!is_there)
        fail<ShapeError>("export: varying names axis {} of argument {}, which has no such axis.", given,
                         argument);
    }
  }
  return symbols;
}

/// Parts of a symbol to try by themselves: small ones first, and those that have one position in common.
std::vector<Symbol> parts_of(const Symbol& symbol) {
  constexpr size_t most_for_all_subsets = 6;
  std::vector<Symbol> parts;
  if (symbol.size() > most_for_all_subsets) {
    std::map<int64_t, Symbol> by_axis;
    for (const InputAxis& each : symbol) {
      parts.push_back({each});
      by_axis[each.axis].push_back(each);
    }
    for (const auto& [axis, part] : by_axis) {
      if (part.size() < symbol.size()) parts.push_back(part);
    }
    return parts;
  }
  for (uint32_t subset = 1; subset + 1 < 1U << symbol.size(); ++subset) {
    Symbol& part = parts.emplace_back();
    for (size_t i = 0; i < symbol.size(); ++i) {
      if ((subset >> i & 1) != 0) part.push_back(symbol[i]);
    }
  }
  std::ranges::stable_sort(parts, {}, &Symbol::size);
  return parts;
}

/// Splits off each part of a symbol whose size the function lets change alone, such as the length of a batch
/// that happens to have as many rows.
void separate(Prober& prober) {
  for (size_t i = 0; i < prober.symbols.size(); ++i) {
    const Symbol whole = prober.symbols[i];
    for (const Symbol& part : parts_of(whole)) {
      std::erase_if(prober.symbols[i],
                    [&](const InputAxis& each) { return std::ranges::count(part, each) > 0; });
      prober.symbols.push_back(part);
      // A size of 1 would broadcast.
      Ints sizes = prober.example_sizes();
      for (int64_t& size : sizes) size = std::max<int64_t>(size, 3);
      const auto takes = [&](int64_t size) {
        Ints changed = sizes;
        changed.back() = size;
        return !prober.refusal(changed);
      };
      if (std::ranges::any_of(Ints{2 * sizes.back(), sizes.back() + 1, sizes.back() - 1}, takes)) {
        --i;
        break;
      }
      prober.symbols.pop_back();
      prober.symbols[i] = whole;
    }
  }
  std::ranges::sort(prober.symbols);
}

}  // namespace
}  // namespace weft::onnx

namespace weft::detail {

void name_weights(const nn::Module& module, Exported& exported) {
  for (const auto& [name, parameter] : module.named_parameters())
    exported.trained.emplace_back(name, parameter);
  exported.fixed = module.named_buffers();
}

void export_onnx(const Exported& exported, const std::string& path, const ExportOptions& options) {
  if (is_transforming())
    fail<ValueError>("export: it cannot be called inside compile or another transformation.");
  io::check_writable(path);
  onnx::Prober prober(exported, options);
  prober.symbols = onnx::symbols_by_size(exported, options);
  // The function's error at its own example comes before any other.
  prober.probe(prober.example_sizes());
  onnx::separate(prober);
  onnx::Model model = onnx::model_for_all_sizes(prober);
  model.metadata = options.metadata;
  onnx::write_model(path, model, options.external_data);
}

}  // namespace weft::detail
