#include "train/splitter.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "tensor/trace.hpp"
#include "train/data_parallel.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

/// A count with more than this added to it is no longer the weight of its mean.
constexpr double largest_guard = 1e-3;

/// What a mean divides by, from the constants that are halved for twice the rows. 0 if none is.
double size_from_factors(const Summand& summand, std::vector<double> doubled) {
  for (const double factor : summand.factors) {
    if (const auto same = std::ranges::find(doubled, factor); same != doubled.end()) doubled.erase(same);
  }
  double size = doubled.empty() ? 0 : 0.5;
  for (const double factor : doubled) size /= factor;
  return std::isfinite(size) ? size : 0;
}

bool grows_by(double factor, const Summand& summand, const Summand& doubled) {
  return std::abs(doubled.gain / summand.gain - factor) < 1e-4;
}

}  // namespace

struct Splitter::Doubled {
  Doubled(const Measure& measure, const Tensors& batch) : record(measure, batch), graph(record) {}
  LossRecord record;
  LossGraph graph;
  std::optional<LossReader> reader;
};

Splitter::Splitter(const LossRecord& record, const BatchInfo& info, int processes, const Measure& measure)
    : record_(record),
      info_(info),
      processes_(processes),
      measure_(measure),
      graph_(record),
      reader_(graph_) {}
Splitter::~Splitter() = default;

void Splitter::trace_twice_the_rows() {
  tried_doubling_ = true;
  std::vector<TensorState> larger = stand_ins_for(record_.batch);
  const int64_t rows = batch_rows(record_.batch);
  for (TensorState& part : larger) {
    if (!part.type.shape.empty() && part.type.shape[0] == rows) part.type.shape[0] *= 2;
  }
  try {
    trace("Trainer", larger, [&](const Tensors& batch) {
      doubled_ = std::make_unique<Doubled>(measure_, batch);
      return Tensors();
    });
  } catch (const std::exception&) {
    doubled_.reset();
    return;
  }
  graph_.compare_with(doubled_->graph);
  reader_.emplace(graph_);
  doubled_->reader.emplace(doubled_->graph);
}

bool Splitter::ignores_row_count(const Tensor& value) const {
  const Facts& own = graph_[value];
  if (!own.twin.defined() || own.producer->operation == nullptr) return true;
  const Tape::Entry* twin = doubled_->graph[own.twin].producer;
  if (twin == nullptr || twin->operation == nullptr ||
      !ir::same_operation(*own.producer->operation, *twin->operation))
    return false;
  return std::ranges::equal(own.producer->inputs, twin->inputs, [&](const Tensor& a, const Tensor& b) {
    return graph_[a].depends || reader_->linear().gain_of(a) == doubled_->reader->linear().gain_of(b);
  });
}

/// Whether one trace shows what it is.
bool Splitter::is_evident(const Summand& summand, Use use) const {
  if (graph_[summand.value].is_in_loop) return false;
  if (summand.note != nullptr && summand.note->is_mean) return true;
  const auto rows = static_cast<double>(batch_rows(record_.batch));
  const auto follows_rows = [&](double number) { return std::fmod(number, rows) == 0; };
  return (use == Use::report || (tried_doubling_ && doubled_ == nullptr)) && processes_ == 1 && rows > 1 &&
         !summand.count && summand.is_plain_mean && follows_rows(summand.size) &&
         !follows_rows(summand.gain) && std::ranges::none_of(summand.factors, follows_rows);
}

Weighting Splitter::weighting_of_noted(const Summand& summand) {
  const LossNote& note = *summand.note;
  if (!note.count) return {.size = summand.size};
  const bool counts_labels = note.labels.defined() && !note.class_weights.defined() && note.ignore_index < 0;
  const std::optional<size_t> source = counts_labels ? graph_.source_in_batch(note.labels) : std::nullopt;
  if (source && *source < 63 && (info_.not_negative >> *source & 1) != 0) return {.size = summand.size};
  const Facts& facts = graph_[summand.value];
  if (!facts.is_in_loop && (summand.value.size() == 1 || note.count().size() == 1))
    return {.count = [this, &note] { return graph_.real(note.count()); }};
  if (source) return {.size = summand.size, .ignores_labels = any(record_.batch[*source] < 0)};
  return {.obstacle = "made of means inside a scan or a vmap that each have a count of their own"};
}

bool Splitter::serves_as_count(const Summand& summand, const Summand* doubled, Use use) {
  if (!summand.count || (doubled != nullptr && !grows_by(1, summand, *doubled))) return false;
  const Count& count = *summand.count;
  if (count.total.size() != 1 || graph_[count.total].is_in_loop || graph_[summand.value].is_in_loop)
    return false;
  if (use == Use::gradients) return count.offset <= largest_guard && !graph_[count.total].is_trained;
  const bool is_exact = count.offset == 0 && !count.is_guarded;
  const Facts& facts = graph_[summand.value];
  if (use == Use::report || facts.stage != Facts::Stage::combined) return true;
  return facts.compares_rows ? facts.is_in_loss : is_exact;
}

Weighting Splitter::weighting_of(const Summand& summand, const Summand* doubled, Use use) {
  const Facts& facts = graph_[summand.value];
  if (summand.note != nullptr && summand.note->is_mean) return weighting_of_noted(summand);
  if (serves_as_count(summand, doubled, use)) {
    const auto count = [this, own = *summand.count] {
      return astype(graph_.real(own.total), float64) * own.scale;
    };
    return {.count = count};
  }
  if (!summand.is_linear) {
    // Such a loss is defined by its batch. Nobody wants that of a metric.
    if (facts.compares_rows && facts.is_in_loss) return {};
    if (facts.compares_rows)
      return {.obstacle = "a statistic that compares rows with each other, such as a variance"};
    if (facts.stage == Facts::Stage::reduced)
      return {.obstacle = "reduced over the rows, but not to a sum or a mean", .has_arguments = true};
    return {.obstacle = "a nonlinear function of sums or means over the rows", .has_arguments = true};
  }
  if (is_evident(summand, use)) return {.size = summand.size};
  // A sum of one element does not show, and another process may have no more.
  if (doubled == nullptr) return {.is_sum = summand.is_plain_sum && info_.rows >= int64_t{2} * processes_};
  if (grows_by(2, summand, *doubled)) return {.is_sum = true};
  if (!facts.compares_rows && summand.size < doubled->size && doubled->size < 2 * summand.size)
    return {.obstacle = "reduced over the rows together with elements that belong to no row"};
  if (grows_by(1, summand, *doubled)) return {.size = size_from_factors(summand, doubled->factors)};
  // A term that is multiplied by 0 does not show how it grows, and counts for nothing.
  if (summand.gain == 0 || (facts.compares_rows && facts.is_in_loss)) return {};
  return {.obstacle = "a total that grows with the rows neither as a sum nor as a mean does"};
}

/// Of all the summands, where a loop in the user's code makes some for each row. They then have no twins.
Weighting Splitter::weighting_of_unrolled(const std::vector<Summand>& summands,
                                          const std::vector<Summand>& doubled) {
  const auto total_gain = [](const std::vector<Summand>& all) {
    Summand total{.gain = 0};
    for (const Summand& each : all) total.gain += each.gain;
    return total;
  };
  const auto is_plain = [&](const Summand& each) {
    if (each.note == nullptr || !each.note->is_mean) return each.is_linear && !each.count;
    const Weighting own = weighting_of_noted(each);
    return own.size > 0 && !own.ignores_labels.defined();
  };
  // What is of one row may be any function of it.
  if (doubled.size() == 2 * summands.size() || std::ranges::all_of(summands, is_plain)) {
    if (grows_by(2, total_gain(summands), total_gain(doubled))) return {.is_sum = true};
    if (grows_by(1, total_gain(summands), total_gain(doubled))) return {};
  }
  return {.obstacle = "made in a loop over the rows, and is neither one sum nor one mean of them"};
}

Split Splitter::split(const Tensor& value, Use use) {
  if (!graph_[value].depends) return {{{rows_term, {value}}}};
  std::vector<Summand> summands, doubled;
  Combination whole = reader_->read(value, summands);
  // An offset is counted once, so it must be the same for any rows, unless the batch defines the loss.
  const auto checks_offset = [&] {
    return use != Use::report && whole.offset_gain > 0 &&
           std::ranges::none_of(summands, [&](const Summand& each) {
             return graph_[each.value].compares_rows && graph_[each.value].is_in_loss;
           });
  };
  const auto is_known = [&](const Summand& each) { return is_evident(each, use); };
  const bool may_be_unrolled = std::ssize(summands) >= batch_rows(record_.batch);
  if (!tried_doubling_ && (checks_offset() || may_be_unrolled || !std::ranges::all_of(summands, is_known))) {
    trace_twice_the_rows();
    summands.clear();
    whole = reader_->read(value, summands);
  }
  if (const Tensor& twin = graph_[value].twin; twin.defined() && doubled_->graph[twin].depends) {
    const double change = std::abs(doubled_->reader->read(twin, doubled).offset_gain - whole.offset_gain);
    if (checks_offset() && change > 1e-6 + 1e-4 * whole.offset_gain)
      return {.obstacle = "made with a term that depends on the number of rows but not on their values"};
  }

  std::vector<Weighting> weightings;
  Split result{.has_arguments = true};
  std::optional<Weighting> unrolled;
  if (doubled.size() > summands.size()) unrolled = weighting_of_unrolled(summands, doubled);
  for (size_t i = 0; i < summands.size(); ++i) {
    Weighting& own = weightings.emplace_back(
        unrolled ? *unrolled
                 : weighting_of(summands[i], doubled.size() == summands.size() ? &doubled[i] : nullptr, use));
    if (use == Use::report) continue;
    if (own.ignores_labels.defined())
      result.ignores_labels = result.ignores_labels.defined()
                                  ? logical_or(result.ignores_labels, own.ignores_labels)
                                  : own.ignores_labels;
    if (own.obstacle.empty() || !result.has_arguments) continue;
    result.obstacle = own.obstacle;
    result.has_arguments = own.has_arguments;
  }
  if (!result.obstacle.empty()) return result;
  if (std::optional<Terms> terms = gather_terms(graph_, std::move(whole), summands, weightings, info_, use)) {
    result.terms = std::move(*terms);
    return result;
  }
  return {.obstacle = "made of terms with different weights inside a scan or a custom_gradient"};
}

}  // namespace weft::detail
