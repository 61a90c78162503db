#include "train/summands.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::detail {
namespace {

using ir::ExprId;
using ir::Op;

/// A value that is used twice is read twice, so this bounds the work.
constexpr size_t most_summands = 1 << 14;

const ir::Nest* nest_of(const Tape::Entry* entry) {
  return entry != nullptr && entry->operation != nullptr ? entry->operation->nest() : nullptr;
}

double product_of(const std::vector<double>& factors) {
  return std::accumulate(factors.begin(), factors.end(), 1.0, std::multiplies<>());
}

std::vector<double> concatenated(std::vector<double> factors, const std::vector<double>& more) {
  factors.insert(factors.end(), more.begin(), more.end());
  return factors;
}

/// Whether it gives its argument, but for the sign and rounding.
bool passes_on(const ir::Nest& nest, ExprId id) {
  const ir::Instruction& step = nest.code[id];
  if (step.op != Op::cast) return step.op >= Op::round_float16 && step.op <= Op::neg;
  return is_floating(step.dtype) || (step.dtype != bool_ && !is_floating(nest.code[step.args[0]].dtype));
}

ExprId without_casts(const ir::Nest& nest, ExprId id) {
  while (nest.code[id].op != Op::neg && passes_on(nest, id)) id = nest.code[id].args[0];
  return id;
}

}  // namespace

class LossReader::NestReader {
 public:
  NestReader(const LossReader& loss, const Tape::Entry& entry)
      : loss_(loss), inputs_(entry.inputs), nest_(*nest_of(&entry)), depends_(nest_.code.size()) {
    for (ExprId id = 0; id < std::ssize(nest_.code); ++id) {
      if (nest_.code[id].op == Op::read) depends_[id] = loss.depends_on_batch(input_at(id));
      ir::for_each_argument(nest_, id,
                            [&](ExprId argument) { depends_[id] = depends_[id] || depends_[argument]; });
    }
  }

  void follow(ExprId id, Path path, Paths& paths) const {
    const ir::Instruction& step = nest_.code[id];
    const auto [a, b, c] = step.args;
    const auto scaled = [&](ExprId next, double factor) {
      path.factors.push_back(factor);
      follow(next, path, paths);
    };
    if (!depends_[id]) {
      paths.has_offset = paths.has_offset || step.op != Op::constant || gain(id) != 0;
    } else if (passes_on(nest_, id)) {
      follow(a, path, paths);
    } else if (step.op == Op::add || step.op == Op::sub || (step.op == Op::select && !depends_[a])) {
      follow(b, path, paths);
      follow(step.op == Op::select ? c : a, path, paths);
    } else if ((step.op == Op::mul || step.op == Op::scale) && depends_[a] != depends_[b]) {
      depends_[a] ? scaled(a, gain(b)) : scaled(b, gain(a));
    } else if (step.op == Op::div && !depends_[b]) {
      scaled(a, 1 / gain(b));
    } else if (is_sum(id)) {
      path.size *= size_of(id);
      follow(a, path, paths);
    } else {
      bool is_plain_read = step.op == Op::read;
      ir::for_each_argument(nest_, id,
                            [&](ExprId index) { is_plain_read = is_plain_read && !depends_[index]; });
      if (is_plain_read) path.input = nest_.read_at(id).input;
      paths.all.push_back(std::move(path));
    }
  }

  /// Of two things that are added it follows one, since they should grow alike.
  double gain(ExprId id) const {
    const ir::Instruction& step = nest_.code[id];
    const auto [a, b, c] = step.args;
    const auto either = [&](ExprId first, ExprId second) {
      return gain(depends_[first] || !depends_[second] ? first : second);
    };
    if (passes_on(nest_, id)) return gain(a);
    if (is_sum(id)) return size_of(id) * gain(a);
    switch (step.op) {
      case Op::constant:
        return std::abs(is_floating(step.dtype) ? step.number().real
                                                : static_cast<double>(step.number().integer));
      case Op::read: return loss_.gain_of(input_at(id));
      case Op::add:
      case Op::sub: return depends_[id] ? either(a, b) : gain(a) + gain(b);
      case Op::select: return depends_[b] || depends_[c] ? either(b, c) : std::max(gain(b), gain(c));
      case Op::max: return depends_[id] ? either(a, b) : std::max(gain(a), gain(b));
      case Op::mul:
      case Op::scale: return a == b ? std::pow(gain(a), 2) : gain(a) * gain(b);
      case Op::div: return gain(a) / gain(b);
      default: return 1;
    }
  }

 private:
  const Tensor& input_at(ExprId id) const { return inputs_[nest_.read_at(id).input]; }
  bool is_sum(ExprId id) const {
    return nest_.code[id].op == Op::reduce && nest_.reduction_at(id).combine == Op::add;
  }
  double size_of(ExprId id) const {
    double size = 1;
    for (const int loop : nest_.reduction_at(id).loops) size *= static_cast<double>(nest_.extents[loop]);
    return size;
  }

  const LossReader& loss_;
  const Tensors& inputs_;
  const ir::Nest& nest_;
  std::vector<bool> depends_;  // on the batch
};

LossReader::LossReader(const LossRecord& record) : record_(record) {
  for (const Tensor& part : record.batch) {
    if (part.ndim() > 0) dependent_.insert(&part.state());
  }
  for (const LossNote& note : record.notes) {
    notes_[&note.loss.state()] = &note;
    if (note.size == 0) dependent_.insert(&note.loss.state());
  }
  for (const Tape::Entry& entry : record.log.entries) {
    const bool depends =
        std::ranges::any_of(entry.inputs, [&](const Tensor& x) { return depends_on_batch(x); });
    const bool joins = std::ranges::all_of(
        entry.inputs, [&](const Tensor& x) { return is_total(x) || !depends_on_batch(x); });
    for (const Tensor& output : entry.outputs) {
      producers_[&output.state()] = &entry;
      if (depends) dependent_.insert(&output.state());
      if (depends && joins) joined_totals_.insert(&output.state());
      // In order, so that a deep network needs no deep recursion.
      gain_of(output);
    }
  }
}

const Tape::Entry* LossReader::producer(const Tensor& tensor) const {
  const auto found = producers_.find(&tensor.state());
  return found == producers_.end() ? nullptr : found->second;
}

/// Whether it has no rows left.
bool LossReader::is_total(const Tensor& tensor) const {
  return tensor.ndim() == 0 || joined_totals_.contains(&tensor.state());
}

LossReader::Paths LossReader::paths_of(const Tape::Entry& entry) const {
  if (entry.operation == nullptr) return {{Path{.input = 0}}};
  if (nest_of(&entry) == nullptr || entry.outputs.size() != 1) return {{Path()}};
  Paths paths;
  NestReader(*this, entry).follow(nest_of(&entry)->results[0], {}, paths);
  if (paths.all.empty()) paths.all.emplace_back();
  return paths;
}

double LossReader::gain_of(const Tensor& tensor) const {
  if (const auto known = gains_.find(&tensor.state()); known != gains_.end()) return known->second;
  const Tape::Entry* entry = producer(tensor);
  double gain = 1;
  if (const auto noted = notes_.find(&tensor.state()); noted != notes_.end()) {
    if (!noted->second->is_mean) gain = static_cast<double>(noted->second->size);
  } else if (nest_of(entry) != nullptr) {
    gain = NestReader(*this, *entry).gain(nest_of(entry)->results[0]);
  } else if (entry != nullptr && entry->operation == nullptr) {
    gain = gain_of(entry->inputs[0]);
  } else if (!is_traced(tensor) && tensor.ndim() == 0 && tensor.device() == Device()) {
    gain = std::abs(tensor.to_vector<double>()[0]);
  }
  // Only the constants that change with the rows matter, so one that cannot be compared counts as 1.
  return gains_[&tensor.state()] = gain > 1e-100 && gain < 1e100 ? gain : 1;
}

/// Whether it is a sum over the batch, perhaps added to others or kept away from zero.
bool LossReader::comes_from_sum(const Tensor& tensor) const {
  const Tape::Entry* entry = producer(tensor);
  if (entry == nullptr || tensor.size() != 1 || !depends_on_batch(tensor)) return false;
  if (const auto noted = notes_.find(&tensor.state()); noted != notes_.end()) return !noted->second->is_mean;
  Tensors operands;
  std::ranges::copy_if(entry->inputs, std::back_inserter(operands), [&](const Tensor& x) {
    return depends_on_batch(x) && (x.dtype() != bool_ || !is_total(x));
  });
  const Path path = paths_of(*entry).all[0];
  if (!std::ranges::all_of(operands, [&](const Tensor& x) { return is_total(x); }))
    return product_of(path.factors) == 1 && (path.size > 1 || path.input >= 0);
  const ir::Nest* nest = nest_of(entry);
  const Op last = nest == nullptr ? Op::read : nest->code[without_casts(*nest, nest->results[0])].op;
  return (path.input >= 0 || last == Op::max || last == Op::min || last == Op::select) && !operands.empty() &&
         std::ranges::all_of(operands, [&](const Tensor& x) { return comes_from_sum(x); });
}

Tensor LossReader::divisor_of(const Tape::Entry& entry) const {
  const ir::Nest* nest = nest_of(&entry);
  if (nest == nullptr) return {};
  const ir::Instruction& step = nest->code[without_casts(*nest, nest->results[0])];
  if (step.op != Op::div) return {};
  const ExprId above = without_casts(*nest, step.args[0]), below = without_casts(*nest, step.args[1]);
  if (nest->code[above].op != Op::read || nest->code[below].op != Op::read) return {};
  const Tensor& divisor = entry.inputs[nest->read_at(below).input];
  const bool is_ratio = depends_on_batch(entry.inputs[nest->read_at(above).input]) && comes_from_sum(divisor);
  return is_ratio ? divisor : Tensor();
}

Summand LossReader::summand_of(const Tensor& value, std::vector<double> factors) const {
  Summand summand{.gain = product_of(factors) * gain_of(value)};
  const bool is_bare = product_of(factors) == 1;
  const Tape::Entry* entry = producer(value);
  if (const auto noted = notes_.find(&value.state()); noted != notes_.end()) {
    summand.note = noted->second;
    summand.size = static_cast<double>(summand.note->size);
    summand.is_plain_mean = summand.note->is_mean;
    summand.is_plain_sum = is_bare && !summand.is_plain_mean;
  } else if (entry != nullptr) {
    const Path path = paths_of(*entry).all[0];
    const ir::Nest* below = path.input < 0 ? nullptr : nest_of(producer(entry->inputs[path.input]));
    const bool is_plain = path.size > 1 && (below == nullptr || below->reductions.empty());
    summand.divisor = divisor_of(*entry);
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
  const Tape::Entry* entry = notes_.contains(&value.state()) ? nullptr : producer(value);
  const Paths paths = entry != nullptr ? paths_of(*entry) : Paths();
  const auto leads_to_total = [&](const Path& path) {
    return path.input >= 0 && is_total(entry->inputs[path.input]);
  };
  if (entry == nullptr || summands.size() >= most_summands ||
      !std::ranges::all_of(paths.all, leads_to_total)) {
    combination.summand = summands.size();
    summands.push_back(summand_of(value, factors));
    return combination;
  }
  combination.operation = entry;
  combination.has_offset = paths.has_offset;
  for (int input = 0; input < std::ssize(entry->inputs); ++input) {
    const auto path = std::ranges::find(paths.all, input, &Path::input);
    if (path == paths.all.end()) continue;
    combination.operands.push_back(
        expand(entry->inputs[input], concatenated(factors, path->factors), summands));
    combination.operands.back().input = input;
  }
  return combination;
}

Combination LossReader::read(const Tensor& value, std::vector<Summand>& summands) const {
  return expand(value, {}, summands);
}

std::optional<size_t> LossReader::source_in_batch(const Tensor& tensor) const {
  for (size_t i = 0; i < record_.batch.size(); ++i) {
    if (&record_.batch[i].state() == &tensor.state()) return i;
  }
  const Tape::Entry* entry = producer(tensor);
  if (entry != nullptr && entry->operation == nullptr) return source_in_batch(entry->inputs[0]);
  const ir::Nest* nest = nest_of(entry);
  if (nest == nullptr) return std::nullopt;
  ExprId result = nest->results[0];
  if (nest->code[result].op == Op::cast && nest->code[result].dtype == int64)
    result = nest->code[result].args[0];
  if (nest->code[result].op != Op::read) return std::nullopt;
  return source_in_batch(entry->inputs[nest->read_at(result).input]);
}

}  // namespace weft::detail
