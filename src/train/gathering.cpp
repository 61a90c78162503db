#include "train/gathering.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

/// Each term costs a backward pass. Beyond this many, the means whose sizes are constants go by rows.
constexpr int64_t most_sized_terms = 8;

bool have_one_count(const Summand& a, const Summand& b) {
  const auto same = [](const Tensor& x, const Tensor& y) {
    return x.defined() == y.defined() && (!x.defined() || &x.state() == &y.state());
  };
  if (a.count && b.count) return same(a.count->total, b.count->total);
  if (a.note == nullptr || b.note == nullptr) return false;
  return a.note == b.note ||
         (a.note->labels.defined() && same(a.note->labels, b.note->labels) &&
          same(a.note->class_weights, b.note->class_weights) && a.note->ignore_index == b.note->ignore_index);
}

bool has_offset(const Combination& whole) {
  return whole.has_offset || std::ranges::any_of(whole.operands, has_offset);
}

void collect_summands(const Combination& whole, std::vector<size_t>& found) {
  if (whole.operation == nullptr) found.push_back(whole.summand);
  for (const Combination& operand : whole.operands) collect_summands(operand, found);
}

/// The key of each summand's term.
std::vector<std::string> keys_of(const std::vector<Summand>& summands,
                                 const std::vector<Weighting>& weightings, bool has_fixed_rows) {
  const auto sized = std::ranges::count_if(weightings, [](const Weighting& each) { return each.size > 0; });
  const bool uses_sizes = !has_fixed_rows && sized <= most_sized_terms;
  std::vector<std::string> keys;
  for (size_t i = 0; i < summands.size(); ++i) {
    const Weighting& own = weightings[i];
    size_t first = own.count ? 0 : i;
    while (first < i && !(weightings[first].count && have_one_count(summands[first], summands[i]))) ++first;
    const bool has_count = own.count || (own.size > 0 && uses_sizes);
    keys.push_back(has_count ? fmt::format("mean{}", first) : own.is_sum ? sum_term : rows_term);
  }
  return keys;
}

struct Gatherer {
  /// Makes one summand of what a wrapper gives, where that is right. False if it must be, and is not.
  bool close_wrappers(Combination& whole) {
    const Facts::Wrapper wrapper = graph[whole.value].wrapper;
    if (whole.operation == nullptr) return true;
    std::vector<size_t> inner;
    if (wrapper != Facts::Wrapper::none) {
      collect_summands(whole, inner);
      const size_t first = inner[0];
      const bool is_closed = wrapper == Facts::Wrapper::loop ||
                             (wrapper == Facts::Wrapper::custom_gradient && use == Use::gradients);
      const auto is_alike = [&](size_t i) {
        const auto is_mean = [&](size_t k) { return !weightings[k].count && !weightings[k].is_sum; };
        return keys[i] == keys[first] || (is_closed && is_mean(i) && is_mean(first));
      };
      const bool is_one =
          std::ranges::all_of(inner, is_alike) && !(keys[first] == sum_term && has_offset(whole));
      if (is_one || (is_closed && use == Use::report)) {
        if (!is_one) keys[first] = rows_term;
        whole = {.value = whole.value, .summand = first, .input = whole.input};
        return true;
      }
      if (is_closed) return false;
    }
    return std::ranges::all_of(whole.operands, [&](Combination& operand) { return close_wrappers(operand); });
  }

  /// The value as it would be if only the summands with that key were not zero. Undefined if it has none.
  Tensor part_with_key(const Combination& whole, const std::string& key) {
    if (whole.operation == nullptr) return keys[whole.summand] == key ? graph.real(whole.value) : Tensor();
    Tensors parts = whole.operation->inputs;
    for (Tensor& part : parts) part = graph[part].depends ? zeros_for(part) : graph.real(part);
    const Tensors nothing = parts;
    bool has_any = whole.has_offset && key == rows_term;
    for (const Combination& operand : whole.operands) {
      const Tensor part = part_with_key(operand, key);
      has_any = has_any || part.defined();
      if (part.defined()) parts[operand.input] = part;
    }
    if (!has_any) return {};
    const auto combined = [&](const Tensors& inputs) {
      const ir::OperationPtr& operation = whole.operation->operation;
      const Placement placement = placement_of(whole.value);
      return operation == nullptr ? moved(with_shape(inputs[0], whole.value.shape()), placement)
                                  : detail::apply(operation, inputs, placement)[0];
    };
    return whole.has_offset && key != rows_term ? combined(parts) - combined(nothing) : combined(parts);
  }

  LossGraph& graph;
  const std::vector<Weighting>& weightings;
  Use use;
  std::vector<std::string> keys;
};

}  // namespace

std::optional<Terms> gather_terms(LossGraph& graph, Combination whole, const std::vector<Summand>& summands,
                                  const std::vector<Weighting>& weightings, const BatchInfo& info, Use use) {
  Gatherer gatherer{graph, weightings, use, keys_of(summands, weightings, info.has_fixed_rows)};
  if (!gatherer.close_wrappers(whole)) return std::nullopt;
  std::vector<size_t> left;
  collect_summands(whole, left);
  Terms terms;
  for (const size_t i : left) {
    const std::string& key = gatherer.keys[i];
    const auto [term, is_new] = terms.try_emplace(key);
    if (!is_new || key == rows_term || key == sum_term) continue;
    term->second.count = weightings[i].count
                             ? astype(reshape(weightings[i].count(), {}), float64)
                             : filled({float64, {}}, weightings[i].size, placement_of(whole.value));
  }
  // What does not depend on the batch, such as a penalty on the weights, counts once.
  if (has_offset(whole)) terms.try_emplace(rows_term);
  for (auto& [key, term] : terms)
    term.value = terms.size() == 1 ? graph.real(whole.value) : gatherer.part_with_key(whole, key);
  return terms;
}

}  // namespace weft::detail
