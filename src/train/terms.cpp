#include "train/terms.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "tensor/trace.hpp"
#include "train/data_parallel.hpp"
#include "train/summands.hpp"
#include "weft/ops.hpp"
#include "weft/trainer.hpp"

namespace weft::detail {
namespace {

/// Each term costs a backward pass. Beyond this many, the means whose sizes are constants go by rows.
constexpr size_t most_sized_terms = 8;

/// The summands of the loss and of each metric.
using SummandsByName = std::map<std::string, std::vector<Summand>>;

/// Those of a trace on twice the rows. None if the loss takes no other number of rows.
SummandsByName summands_for_twice_the_rows(const Tensors& batch, const Measure& measure) {
  std::vector<TensorState> doubled = stand_ins_for(batch);
  const int64_t rows = batch_rows(batch);
  for (TensorState& part : doubled) {
    if (!part.type.shape.empty() && part.type.shape[0] == rows) part.type.shape[0] *= 2;
  }
  SummandsByName summands;
  try {
    trace("Trainer", doubled, [&](const Tensors& larger) {
      const LossRecord record(measure, larger);
      const LossReader reader(record);
      for (const auto& [name, value] : record.values) {
        if (reader.depends_on_batch(value)) reader.read(value, summands[name]);
      }
      return Tensors();
    });
  } catch (const std::exception&) {
    return {};
  }
  return summands;
}

/// What a mean divides by, from the constants that are halved for twice the rows. 0 if none is.
double size_from_factors(const Summand& summand, std::vector<double> doubled) {
  for (const double factor : summand.factors) {
    if (const auto same = std::ranges::find(doubled, factor); same != doubled.end()) doubled.erase(same);
  }
  double size = doubled.empty() ? 0 : 0.5;
  for (const double factor : doubled) size /= factor;
  return std::isfinite(size) ? size : 0;
}

/// How one summand combines over batches. With none of these, it goes by rows.
struct Weighting {
  bool is_sum = false;
  double size = 0;          // of a mean
  bool is_counted = false;  // a mean whose size is in the data
};

bool have_one_count(const Summand& a, const Summand& b) {
  const auto same = [](const Tensor& x, const Tensor& y) {
    return x.defined() == y.defined() && (!x.defined() || &x.state() == &y.state());
  };
  if (a.note == nullptr || b.note == nullptr) return a.note == b.note && same(a.divisor, b.divisor);
  return a.note == b.note ||
         (a.note->labels.defined() && same(a.note->labels, b.note->labels) &&
          same(a.note->class_weights, b.note->class_weights) && a.note->ignore_index == b.note->ignore_index);
}

/// The value as it would be if only the summands with that key were not zero. Undefined if it has none.
Tensor part_with_key(const Combination& whole, const std::vector<std::string>& keys, const std::string& key) {
  if (whole.operation == nullptr) return keys[whole.summand] == key ? whole.value : Tensor();
  Tensors parts = whole.operation->inputs, nothing = parts;
  bool has_any = whole.has_offset && key == rows_term;
  for (const Combination& operand : whole.operands) {
    const Tensor part = part_with_key(operand, keys, key);
    has_any = has_any || part.defined();
    nothing[operand.input] = zeros_for(operand.value);
    parts[operand.input] = part.defined() ? part : nothing[operand.input];
  }
  if (!has_any) return {};
  const auto combined = [&](const Tensors& inputs) {
    const ir::OperationPtr& operation = whole.operation->operation;
    const Placement placement = placement_of(whole.value);
    return operation == nullptr ? moved(inputs[0], placement)
                                : detail::apply(operation, inputs, placement)[0];
  };
  return whole.has_offset && key != rows_term ? combined(parts) - combined(nothing) : combined(parts);
}

class Splitter {
 public:
  Splitter(const LossRecord& record, const BatchInfo& info, int processes, const Measure& measure)
      : record_(record), reader_(record), info_(info), processes_(processes), measure_(measure) {}

  Terms split(const std::string& name, const Tensor& value) {
    if (!reader_.depends_on_batch(value)) return {{rows_term, {value}}};
    std::vector<Summand> summands;
    const Combination whole = reader_.read(value, summands);
    std::vector<Weighting> weightings;
    weightings.reserve(summands.size());
    for (size_t i = 0; i < summands.size(); ++i) weightings.push_back(weighting_of(name, summands, i));
    const auto sized = std::ranges::count_if(weightings, [](const Weighting& each) { return each.size > 0; });
    const bool uses_sizes = !info_.has_fixed_rows && static_cast<size_t>(sized) <= most_sized_terms;

    Terms terms;
    std::vector<std::string> keys;
    std::vector<size_t> counted;
    for (size_t i = 0; i < summands.size(); ++i) {
      const Summand& summand = summands[i];
      std::string key = fmt::format("mean{}", i);
      if (weightings[i].is_counted) {
        const auto twin =
            std::ranges::find_if(counted, [&](size_t k) { return have_one_count(summands[k], summand); });
        if (twin != counted.end()) {
          key = keys[*twin];
        } else {
          counted.push_back(i);
          const Tensor count = summand.note != nullptr ? summand.note->count() : summand.divisor;
          terms[key].count = astype(reshape(count, {}), float64);
        }
      } else if (weightings[i].size > 0 && uses_sizes) {
        terms[key].count = filled({float64, {}}, weightings[i].size, placement_of(value));
      } else {
        key = weightings[i].is_sum ? sum_term : rows_term;
        terms.try_emplace(key);
      }
      keys.push_back(std::move(key));
    }
    // What does not depend on the batch, such as a penalty on the weights, counts once.
    if (has_offset(whole)) terms.try_emplace(rows_term);
    for (auto& [key, term] : terms) term.value = terms.size() == 1 ? value : part_with_key(whole, keys, key);
    return terms;
  }

 private:
  static bool has_offset(const Combination& whole) {
    return whole.has_offset || std::ranges::any_of(whole.operands, has_offset);
  }

  bool counts_every_label(const LossNote& note) const {
    if (!note.labels.defined() || note.class_weights.defined() || note.ignore_index >= 0) return false;
    const std::optional<size_t> source = reader_.source_in_batch(note.labels);
    return source && *source < 63 && (info_.not_negative >> *source & 1) != 0;
  }

  Weighting weighting_of(const std::string& name, const std::vector<Summand>& summands, size_t position) {
    const Summand& summand = summands[position];
    if (summand.divisor.defined()) return {.is_counted = true};
    if (summand.note != nullptr && summand.note->is_mean) {
      if (summand.note->count && !counts_every_label(*summand.note)) return {.is_counted = true};
      return {.size = summand.size};
    }
    const auto rows = static_cast<double>(batch_rows(record_.batch));
    const auto follows_rows = [&](double number) { return std::fmod(number, rows) == 0; };
    if (processes_ == 1 && rows > 1 && summand.is_plain_mean && follows_rows(summand.size) &&
        std::ranges::none_of(summand.factors, follows_rows))
      return {.size = summand.size};

    if (!doubled_) doubled_ = summands_for_twice_the_rows(record_.batch, measure_);
    const std::vector<Summand>& doubled = (*doubled_)[name];
    if (doubled.size() != summands.size()) {
      // A sum of one element does not show, and another process may have no more.
      return {.is_sum = summand.is_plain_sum && info_.rows >= int64_t{2} * processes_};
    }
    const double growth = doubled[position].gain / summand.gain;
    if (std::abs(growth - 2) < 1e-4) return {.is_sum = true};
    if (std::abs(growth - 1) < 1e-4) return {.size = size_from_factors(summand, doubled[position].factors)};
    return {};
  }

  const LossRecord& record_;
  LossReader reader_;
  const BatchInfo& info_;
  int processes_;
  const Measure& measure_;
  std::optional<SummandsByName> doubled_;
};

}  // namespace

Tensor total_of(const Terms& terms) {
  Tensor total;
  for (const auto& [key, term] : terms) total = total.defined() ? total + term.value : term.value;
  return total;
}

Tensor times_count(const Tensor& value, const Tensor& count) {
  const Tensor factor = astype(count, value.dtype());
  return where(factor == 0, 0, value * factor);
}

Tensor over_count(const Tensor& total, const Tensor& count) {
  const Tensor divisor = astype(count, total.dtype());
  return total * where(divisor == 0, 0, 1 / divisor);
}

LossRecord::LossRecord(const Measure& measure, Tensors batch) : batch(std::move(batch)) {
  const LossListener listener(notes);
  Tape(log).record([&] { values = measure(this->batch); });
}

Measured unsplit(const TensorDict& values) {
  Measured measured;
  for (const auto& [name, value] : values) measured[name][rows_term].value = value;
  return measured;
}

Measured split_into_terms(const LossRecord& record, const BatchInfo& info, int processes,
                          const Measure& measure) {
  Splitter splitter(record, info, processes, measure);
  Measured measured;
  for (const auto& [name, value] : record.values) measured.emplace(name, splitter.split(name, value));
  return measured;
}

}  // namespace weft::detail

namespace weft {

Tensor weighted(const Tensor& loss, const Operand& count) {
  if (loss.size() != 1) {
    fail<ShapeError>("weighted: the loss must be a scalar, but it has shape {}. Reduce it to its mean.",
                     shape_text(loss.shape()));
  }
  if (!count.is_scalar() && count.tensor().size() != 1) {
    fail<ShapeError>("weighted: the count must be a scalar, but it has shape {}. For a mask, pass sum(mask).",
                     shape_text(count.tensor().shape()));
  }
  if (count.is_scalar() && !(count.scalar().real() >= 0 && std::isfinite(count.scalar().real())))
    fail<ValueError>("weighted: the count must be finite and not negative, but it is {}.",
                     count.scalar().real());
  if (!detail::LossListener::is_listening()) return loss;
  const detail::Placement placement = detail::placement_of(loss);
  // Another name, so that other uses of the loss keep their meaning.
  Tensor mean = detail::Context::rename(reshape(loss, {}), placement);
  const auto counted = [=] {
    return count.is_scalar() ? detail::filled({float64, {}}, count.scalar().real(), placement)
                             : count.tensor();
  };
  detail::note_loss({.loss = mean, .count = counted});
  return mean;
}

}  // namespace weft
