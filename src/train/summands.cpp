#include "train/summands.hpp"

#include <algorithm>
#include <cmath>

namespace weft::detail {
namespace {

/// A value that is used twice is read twice, so this bounds the work.
constexpr size_t most_summands = 1 << 14;

std::vector<double> concatenated(std::vector<double> factors, const std::vector<double>& more) {
  factors.insert(factors.end(), more.begin(), more.end());
  return factors;
}

}  // namespace

/// If it is a sum or a mean over the batch, perhaps added to others or kept away from zero.
std::optional<Count> LossReader::count_in(const Tensor& tensor) const {
  const Facts& facts = graph_[tensor];
  if (facts.producer == nullptr || !facts.depends || !facts.is_total) return std::nullopt;
  if (facts.note != nullptr) return facts.note->is_mean ? std::nullopt : std::optional(Count{tensor});
  const Paths paths = linear_.paths_of(tensor);
  const Path& path = paths.all[0];
  Tensors operands;
  std::ranges::copy_if(facts.producer->inputs, std::back_inserter(operands), [&](const Tensor& x) {
    return graph_[x].depends && (x.dtype() != bool_ || !graph_[x].is_total);
  });
  if (facts.steps_are_rows ||
      !std::ranges::all_of(operands, [&](const Tensor& x) { return graph_[x].is_total; })) {
    const bool is_sum =
        !path.ends_in_reduction && (path.size > 1 || path.input >= 0 || facts.stage == Facts::Stage::reduced);
    return is_sum ? std::optional(Count{tensor, 1 / product_of(path.factors)}) : std::nullopt;
  }

  Count count{tensor, 1, paths.offset};
  for (const Tensor& operand : operands) {
    const std::optional<Count> inner = count_in(operand);
    if (!inner) return std::nullopt;
    if (operands.size() == 1) count.scale = inner->scale / product_of(path.factors);
    if (operands.size() == 1 && path.input < 0) count.total = inner->total;
    count.offset += inner->offset;
    count.is_guarded |= inner->is_guarded;
  }
  if (operands.empty() || path.input >= 0) return operands.empty() ? std::nullopt : std::optional(count);
  const ir::Nest* nest = nest_of(facts.producer);
  if (nest == nullptr) return std::nullopt;
  const ir::Op last = nest->code[without_casts(*nest, nest->results[0])].op;
  count.is_guarded = last == ir::Op::max || last == ir::Op::min || last == ir::Op::select;
  return count.is_guarded ? std::optional(count) : std::nullopt;
}

Summand LossReader::summand_of(const Tensor& value, std::vector<double> factors) const {
  const Facts& facts = graph_[value];
  Summand summand{.value = value, .note = facts.note, .gain = product_of(factors) * linear_.gain_of(value)};
  const bool is_bare = product_of(factors) == 1;
  if (facts.note != nullptr) {
    summand.size = static_cast<double>(facts.note->size);
    summand.is_plain_mean = facts.note->is_mean;
    summand.is_plain_sum = is_bare && !summand.is_plain_mean;
  } else if (facts.producer != nullptr) {
    const Path path = linear_.paths_of(value).all[0];
    const ir::Nest* below =
        path.input < 0 ? nullptr : nest_of(graph_[facts.producer->inputs[path.input]].producer);
    const bool is_plain = path.size > 1 && (below == nullptr || below->reductions.empty());
    if (const Tensor divisor = linear_.divisor_of(value); divisor.defined())
      summand.count = count_in(divisor);
    summand.is_linear = facts.stage == Facts::Stage::rows || linear_.is_additive(value);
    summand.size = path.size;
    summand.is_plain_mean = is_plain && std::abs(path.size * product_of(path.factors) - 1) < 1e-6;
    summand.is_plain_sum = is_plain && is_bare && product_of(path.factors) == 1;
    factors = concatenated(std::move(factors), path.factors);
  }
  summand.factors = std::move(factors);
  return summand;
}

Combination LossReader::expand(const Tensor& value, const std::vector<double>& factors,
                               std::vector<Summand>& summands) const {
  Combination combination{value};
  const Tape::Entry* entry = graph_[value].note != nullptr ? nullptr : graph_[value].producer;
  const Paths paths = entry != nullptr ? linear_.paths_of(value) : Paths();
  const auto leads_to_total = [&](const Path& path) {
    return path.input >= 0 && graph_[entry->inputs[path.input]].is_total;
  };
  if (entry == nullptr || summands.size() >= most_summands ||
      !std::ranges::all_of(paths.all, leads_to_total)) {
    combination.summand = summands.size();
    summands.push_back(summand_of(value, factors));
    return combination;
  }
  combination.operation = entry;
  combination.has_offset = paths.offset != 0;
  combination.offset_gain = product_of(factors) * paths.offset_gain;
  for (int input = 0; input < std::ssize(entry->inputs); ++input) {
    const auto path = std::ranges::find(paths.all, input, &Path::input);
    if (path == paths.all.end()) continue;
    combination.operands.push_back(
        expand(entry->inputs[input], concatenated(factors, path->factors), summands));
    combination.operands.back().input = input;
    combination.offset_gain += combination.operands.back().offset_gain;
  }
  return combination;
}

Combination LossReader::read(const Tensor& value, std::vector<Summand>& summands) const {
  return expand(value, {}, summands);
}

}  // namespace weft::detail
