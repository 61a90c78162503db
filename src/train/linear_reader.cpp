#include "train/linear_reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/host_values.hpp"

namespace weft::detail {
namespace {

using ir::ExprId;
using ir::Op;

/// Whether it gives its argument, but for the sign and rounding.
bool passes_on(const ir::Nest& nest, ExprId id) {
  const ir::Instruction& step = nest.code[id];
  if (step.op != Op::cast) return step.op >= Op::round_float16 && step.op <= Op::neg;
  return is_floating(step.dtype) || (step.dtype != bool_ && !is_floating(nest.code[step.args[0]].dtype));
}

}  // namespace

double product_of(const std::vector<double>& factors) {
  return std::accumulate(factors.begin(), factors.end(), 1.0, std::multiplies<>());
}

ExprId without_casts(const ir::Nest& nest, ExprId id) {
  while (nest.code[id].op != Op::neg && passes_on(nest, id)) id = nest.code[id].args[0];
  return id;
}

class LinearReader::NestReader {
 public:
  NestReader(const LinearReader& loss, const Tape::Entry& entry)
      : loss_(loss),
        inputs_(entry.inputs),
        nest_(*nest_of(&entry)),
        depends_(nest_.code.size()),
        reduces_(depends_) {
    for (ExprId id = 0; id < std::ssize(nest_.code); ++id) {
      if (nest_.code[id].op == Op::read) depends_[id] = loss.graph_[input_at(id)].depends;
      ir::for_each_argument(nest_, id, [&](ExprId argument) {
        depends_[id] = depends_[id] || depends_[argument];
        reduces_[id] = reduces_[id] || reduces_[argument];
      });
      if (nest_.code[id].op == Op::reduce) reduces_[id] = depends_[id];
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
      paths.offset += constant(id).value_or(std::numeric_limits<double>::infinity());
      paths.offset_gain += product_of(path.factors) * path.size * constant(id).value_or(gain(id));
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
      path.ends_in_reduction = reduces_[id] && path.size == 1;
      paths.all.push_back(std::move(path));
    }
  }

  std::optional<double> constant(ExprId id) const {
    const ir::Instruction& step = nest_.code[id];
    if (passes_on(nest_, id)) return constant(step.args[0]);
    if (step.op == Op::read) return loss_.found_for(input_at(id)).constant;
    if (step.op != Op::constant) return std::nullopt;
    return std::abs(is_floating(step.dtype) ? step.number().real
                                            : static_cast<double>(step.number().integer));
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
      case Op::constant: return constant(id).value_or(1);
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

  Tensor divisor(ExprId id) const {
    const ir::Instruction& step = nest_.code[id];
    const auto [a, b, c] = step.args;
    if (!depends_[id]) return {};
    if (passes_on(nest_, id) || is_sum(id)) return divisor(a);
    switch (step.op) {
      case Op::read: return loss_.divisor_of(input_at(id));
      case Op::mul:
      case Op::scale: return is_free_of_totals(b) ? divisor(a) : is_free_of_totals(a) ? divisor(b) : Tensor();
      case Op::select: return constant(c) == 0.0 ? divisor(b) : constant(b) == 0.0 ? divisor(c) : Tensor();
      case Op::div: break;
      default: return {};
    }
    if (is_free_of_totals(b)) return divisor(a);
    const ExprId above = without_casts(nest_, a), below = without_casts(nest_, b);
    if (nest_.code[above].op != Op::read || nest_.code[below].op != Op::read || !depends_[above]) return {};
    const Tensor& numerator = input_at(above);
    const bool is_ratio =
        is_free_of_totals(above) || (loss_.is_additive(numerator) && !loss_.divisor_of(numerator).defined());
    return is_ratio && loss_.graph_[input_at(below)].is_total ? input_at(below) : Tensor();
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
  bool is_free_of_totals(ExprId id) const {
    if (!depends_[id]) return true;
    if (nest_.code[id].op == Op::read) return !loss_.graph_[input_at(id)].is_total && !divisor(id).defined();
    bool is_free = true;
    ir::for_each_argument(nest_, id,
                          [&](ExprId argument) { is_free = is_free && is_free_of_totals(argument); });
    return is_free;
  }

  const LinearReader& loss_;
  const Tensors& inputs_;
  const ir::Nest& nest_;
  std::vector<bool> depends_;  // on the batch
  std::vector<bool> reduces_;  // something that does
};

// In order, so that a deep network needs no deep recursion.
LinearReader::LinearReader(const LossGraph& graph) : graph_(graph) {
  for (const Tape::Entry* entry : graph.entries()) {
    for (const Tensor& output : entry->outputs) found_[&output.state()] = read(output);
  }
}

Paths LinearReader::paths_of(const Tensor& value) const {
  const Facts& facts = graph_[value];
  const Tape::Entry& entry = *facts.producer;
  if (facts.steps_are_rows) return {{Path{.size = facts.adds_steps ? static_cast<double>(facts.steps) : 1}}};
  if (entry.operation == nullptr) return {{Path{.input = 0}}};
  if (entry.operation->scatter() != nullptr)
    return {{Path{.size = static_cast<double>(entry.inputs[0].size())}}};
  if (nest_of(&entry) == nullptr || entry.outputs.size() != 1) return {{Path{.ends_in_reduction = true}}};
  Paths paths;
  NestReader(*this, entry).follow(nest_of(&entry)->results[0], {}, paths);
  if (paths.all.empty()) paths.all.emplace_back();
  return paths;
}

LinearReader::Found LinearReader::read(const Tensor& value) const {
  const Facts& facts = graph_[value];
  const Tape::Entry& entry = *facts.producer;
  Found found;
  if (facts.note != nullptr) {
    if (!facts.note->is_mean) found.gain = static_cast<double>(facts.note->size);
    found.is_additive = !facts.note->count;
    return found;
  }
  if (const ir::Nest* nest = nest_of(&entry); nest != nullptr && entry.outputs.size() == 1) {
    const NestReader reader(*this, entry);
    found = {reader.gain(nest->results[0]), reader.constant(nest->results[0]),
             reader.divisor(nest->results[0])};
  } else if (entry.operation == nullptr) {
    found = found_for(entry.inputs[0]);
    if (facts.adds_steps) found.gain *= static_cast<double>(facts.steps);
    if (facts.wrapper == Facts::Wrapper::loop) found = {found.gain};
  } else if (entry.operation->scatter() != nullptr) {
    found.gain = static_cast<double>(entry.inputs[0].size()) * gain_of(entry.inputs[1]);
  } else if (entry.operation->call_to<ir::calls::RunningSum>() != nullptr) {
    found.gain =
        static_cast<double>(value.shape()[1]) * gain_of(entry.inputs[0]);  // that of its last element
  }
  if (!facts.depends && value.ndim() > 0) {
    const ir::Nest* nest = nest_of(&entry);
    const auto is_index = [](const ir::Instruction& step) { return step.op == Op::index; };
    found.is_uniform =
        std::ranges::all_of(entry.inputs,
                            [&](const Tensor& x) { return x.ndim() == 0 || found_for(x).is_uniform; }) &&
        (nest == nullptr || !nest->reads.empty() || std::ranges::none_of(nest->code, is_index));
    // A table may be computed in one trace and come from a cache in the other.
    if (!found.is_uniform) found.gain = 1;
  }
  // Only the constants that change with the rows matter, so one that cannot be compared counts as 1.
  if (!(found.gain > 1e-100 && found.gain < 1e100)) found.gain = 1;
  if (facts.depends && facts.is_total) {
    const Paths paths = paths_of(value);
    found.is_additive =
        facts.stage == Facts::Stage::combined
            ? paths.offset == 0 && std::ranges::all_of(paths.all,
                                                       [&](const Path& path) {
                                                         return path.input >= 0 &&
                                                                is_additive(entry.inputs[path.input]);
                                                       })
            : std::ranges::none_of(paths.all, &Path::ends_in_reduction);
  }
  return found;
}

LinearReader::Found LinearReader::found_for(const Tensor& value) const {
  if (const auto known = found_.find(&value.state()); known != found_.end()) return known->second;
  const std::optional<double> number = plain_value(value);
  if (!number) return {};
  const double magnitude = std::abs(*number);
  return {magnitude > 1e-100 && magnitude < 1e100 ? magnitude : 1, magnitude};
}

double LinearReader::gain_of(const Tensor& value) const { return found_for(value).gain; }
Tensor LinearReader::divisor_of(const Tensor& value) const { return found_for(value).divisor; }
bool LinearReader::is_additive(const Tensor& value) const { return found_for(value).is_additive; }

}  // namespace weft::detail
