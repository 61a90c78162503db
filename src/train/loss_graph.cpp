#include "train/loss_graph.hpp"

#include <algorithm>
#include <ranges>

#include "core/check.hpp"
#include "ir/merge_rule.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {
namespace {

using Stage = Facts::Stage;

int64_t reduced_elements(const ir::Nest& nest) {
  int64_t count = 0;
  for (const ir::Reduction& reduction : nest.reductions) {
    int64_t own = 1;
    for (const int loop : reduction.loops) own *= nest.extents[loop];
    count += own;
  }
  return count;
}

bool takes_gradient(const Tensor& tensor) {
  return std::ranges::any_of(Context::frames(), [&](const Frame& frame) {
    return frame.tape != nullptr && frame.tape->takes_gradient(tensor);
  });
}

}  // namespace

LossGraph::LossGraph(const LossRecord& record) : record_(record) {
  for (const Tensor& part : record.batch)
    (part.ndim() > 0 ? facts_of(part).depends : facts_of(part).reads_scalar) = true;
  for (const LossNote& note : record.notes) facts_of(note.loss).note = &note;
  for (const Tape::Entry& entry : record.log.entries) add(entry, false);
  facts_of(record.values.at("loss")).is_in_loss = true;
  for (const Tape::Entry* entry : std::views::reverse(entries_)) {
    if (std::ranges::none_of(entry->outputs, [&](const Tensor& x) { return facts_of(x).is_in_loss; }))
      continue;
    for (const Tensor& input : entry->inputs) facts_of(input).is_in_loss = true;
  }
  classify(nullptr);
}

const Facts& LossGraph::operator[](const Tensor& tensor) const {
  static const Facts outside;
  const auto found = facts_.find(&tensor.state());
  return found == facts_.end() ? outside : found->second;
}

void LossGraph::add(const Tape::Entry& entry, bool is_in_loop) {
  if (entry.operation != nullptr && entry.operation->loop() != nullptr) return open_loop(entry);
  const ir::Call* call = entry.operation != nullptr ? entry.operation->call() : nullptr;
  if (call == nullptr) return link(entry);
  const Tensor& first = entry.outputs[0];
  if (call->rules != nullptr && call->rules->states_count) {
    const Tensor labels = entry.inputs.size() > 2 ? entry.inputs[2] : Tensor();
    facts_of(first).note =
        &inner_notes_.emplace_back(LossNote{.loss = first,
                                            .size = labels.defined() ? labels.size() : 0,
                                            .count = [count = entry.inputs[1]] { return count; },
                                            .labels = labels,
                                            .ignore_index = -1});
  }
  const bool is_custom = call->rules != nullptr && call->rules->arguments.has_value();
  // A user's function may hold anything, and one of weft's a loss, perhaps under vmap.
  const bool may_hold_loss = is_custom || (call->rules != nullptr && !call->rules->vjp) || first.ndim() <= 1;
  if (!may_hold_loss || facts_of(first).note != nullptr) return link(entry);
  const Tensors inner = open(*call->definition, entry.inputs, placement_of(first), is_in_loop);
  for (size_t i = 0; i < inner.size(); ++i) {
    rename(inner[i], entry.outputs[i]);
    facts_of(entry.outputs[i]).wrapped = &entry;
    facts_of(entry.outputs[i]).wrapper = is_custom ? Facts::Wrapper::custom_gradient : Facts::Wrapper::call;
  }
}

void LossGraph::link(const Tape::Entry& entry) {
  entries_.push_back(&entry);
  // A tape takes all of a loop's results for trained, a count too.
  const ir::Nest* nest = nest_of(&entry);
  const bool is_trained = (nest == nullptr || nest->code[nest->results[0]].op != ir::Op::stop_gradient) &&
                          std::ranges::any_of(entry.inputs, [&](const Tensor& x) {
                            return (*this)[x].producer != nullptr ? (*this)[x].is_trained : takes_gradient(x);
                          });
  for (const Tensor& output : entry.outputs) {
    Facts& own = facts_of(output);
    own.producer = &entry;
    own.is_trained = is_trained && is_floating(output.dtype());
    own.depends = own.note != nullptr && own.note->size == 0;
    for (const Tensor& input : entry.inputs) {
      if ((*this)[input].depends) own.depth = std::max(own.depth, (*this)[input].depth + 1);
      own.depends |= (*this)[input].depends;
      own.reads_scalar |= (*this)[input].reads_scalar;
    }
  }
}

void LossGraph::rename(const Tensor& from, const Tensor& to) {
  link(inner_entries_.emplace_back(Tape::Entry{nullptr, {from}, {to}}));
}

Tensor LossGraph::made_up(const Type& type, Placement placement, bool is_in_loop) {
  Tensor tensor = make_tensor({type, placement});
  facts_of(tensor) = {.is_inner = true, .is_in_loop = is_in_loop};
  return tensor;
}

Tensors LossGraph::open(const ir::Graph& graph, const Tensors& inputs, Placement placement, bool is_in_loop) {
  return ir::interpret<Tensor>(
      graph, inputs, [&](const ir::OperationPtr& operation, const Tensors& arguments) {
        Tensors outputs;
        for (const Type& type : operation->outputs) outputs.push_back(made_up(type, placement, is_in_loop));
        add(inner_entries_.emplace_back(Tape::Entry{operation, arguments, outputs}), is_in_loop);
        return outputs;
      });
}

void LossGraph::open_loop(const Tape::Entry& entry) {
  const ir::Loop& loop = *entry.operation->loop();
  const Placement placement = placement_of(entry.outputs[0]);
  Tensors inputs = entry.inputs;
  for (int i = loop.carries; i < loop.carries + loop.sliced_inputs; ++i) {
    inputs[i] = made_up(loop.body->values[loop.body->inputs[i]], placement, true);
    rename(entry.inputs[i], inputs[i]);
  }
  std::copy_n(open(*loop.body, inputs, placement, true).begin(), loop.carries, inputs.begin());
  const Tensors second = open(*loop.body, inputs, placement, true);
  for (int i = 0; i < std::ssize(second); ++i) {
    rename(second[i], entry.outputs[i]);
    Facts& own = facts_of(entry.outputs[i]);
    own.wrapped = &entry;
    own.wrapper = Facts::Wrapper::loop;
    own.steps = loop.length;
    own.adds_steps = i < loop.carries && !loop.is_dynamic && adds_to(second[i], inputs[i]);
  }
}

bool LossGraph::adds_to(const Tensor& sum, const Tensor& earlier) const {
  if (&sum.state() == &earlier.state()) return true;
  const Tape::Entry* entry = (*this)[sum].producer;
  if (entry == nullptr || !(*this)[sum].is_in_loop) return false;
  if (entry->operation == nullptr) return adds_to(entry->inputs[0], earlier);
  const ir::Nest* nest = nest_of(entry);
  const auto is_added = [&](const auto& self, ir::ExprId id) -> bool {
    const auto& [op, dtype, args, payload] = nest->code[id];
    if (op == ir::Op::read) return adds_to(entry->inputs[nest->read_at(id).input], earlier);
    if (op == ir::Op::add) return self(self, args[0]) || self(self, args[1]);
    return (op == ir::Op::sub || op == ir::Op::cast) && self(self, args[0]);
  };
  return nest != nullptr && is_added(is_added, nest->results[0]);
}

bool LossGraph::reduces_rows(const Tensor& value, const LossGraph* doubled) const {
  const Facts& own = (*this)[value];
  if (own.producer->operation == nullptr) return false;
  const ir::Nest* nest = nest_of(own.producer);
  if (!own.twin.defined()) return value.ndim() == 0 && (nest == nullptr || !nest->reductions.empty());
  const Tape::Entry* twin = (*doubled)[own.twin].producer;
  if (twin == nullptr || twin->operation == nullptr) return false;
  if (nest == nullptr || nest_of(twin) == nullptr)
    return own.producer->operation->inputs != twin->operation->inputs;
  return reduced_elements(*nest) != reduced_elements(*nest_of(twin));
}

/// Whether it is a step of a loop in the user's code that joins the rows one by one.
bool LossGraph::is_unrolled(const Tensor& value, const LossGraph* doubled) const {
  const Facts& own = (*this)[value];
  if (!own.twin.defined() || (*doubled)[own.twin].depth <= own.depth) return false;
  return std::ranges::count_if((*doubled)[own.twin].producer->inputs,
                               [&](const Tensor& x) { return (*doubled)[x].depends; }) > 1;
}

void LossGraph::classify(const LossGraph* doubled) {
  for (const Tape::Entry* entry : entries_) {
    bool from_rows = false, from_totals = false, from_scalar = false, joins = true, compares = false;
    for (const Tensor& input : entry->inputs) {
      const Facts& given = (*this)[input];
      from_scalar |= !given.depends && given.reads_scalar;
      if (!given.depends) continue;
      (given.stage == Stage::rows ? from_rows : from_totals) = true;
      joins &= given.is_total;
      compares |= given.compares_rows;
    }
    for (const Tensor& output : entry->outputs) {
      Facts& own = facts_of(output);
      if (!own.depends) continue;
      const bool has_rows = own.twin.defined() && own.twin.size() != output.size();
      const bool adds_row = from_rows && !has_rows && is_unrolled(output, doubled);
      if (has_rows || own.steps_are_rows) {
        own.stage = !has_rows && own.adds_steps ? Stage::reduced : Stage::rows;
      } else if (from_rows) {
        own.stage = adds_row || reduces_rows(output, doubled) ? Stage::reduced : Stage::rows;
      } else {
        own.stage = from_scalar ? Stage::rows : Stage::combined;
      }
      own.is_total = own.stage != Stage::rows || output.ndim() == 0 || (joins && !has_rows);
      // Such as a variance or a logsumexp.
      const bool is_statistic = own.stage == Stage::reduced && entry->operation != nullptr &&
                                (entry->operation->call() != nullptr || has_rule(*entry->operation));
      const bool has_pairs = has_rows && own.twin.size() > 3 * output.size();
      own.compares_rows = own.note == nullptr && (compares || is_statistic || has_pairs ||
                                                  (from_totals && !adds_row && (from_rows || has_rows)));
    }
  }
}

void LossGraph::compare_with(LossGraph& doubled) {
  for (const auto& [name, value] : record_.values) {
    if (const auto found = doubled.record_.values.find(name); found != doubled.record_.values.end())
      facts_of(value).twin = found->second;
  }
  for (const Tape::Entry* entry : std::views::reverse(entries_)) {
    for (const Tensor& output : entry->outputs) {
      Facts& own = facts_of(output);
      if (!own.twin.defined()) continue;
      const Facts& twin = doubled[own.twin];
      own.steps_are_rows = own.steps > 0 && own.steps != twin.steps;
      if (twin.producer == nullptr || twin.producer->inputs.size() != entry->inputs.size()) continue;
      for (size_t i = 0; i < entry->inputs.size(); ++i)
        facts_of(entry->inputs[i]).twin = twin.producer->inputs[i];
    }
  }
  classify(&doubled);
  for (const auto& [state, own] : facts_) {
    if (!own.twin.defined()) continue;
    Facts& twin = doubled.facts_of(own.twin);
    std::tie(twin.stage, twin.is_total, twin.steps_are_rows) =
        std::tie(own.stage, own.is_total, own.steps_are_rows);
  }
}

std::optional<size_t> LossGraph::source_in_batch(const Tensor& tensor) const {
  for (size_t i = 0; i < record_.batch.size(); ++i) {
    if (&record_.batch[i].state() == &tensor.state()) return i;
  }
  const Tape::Entry* entry = (*this)[tensor].producer;
  if (entry != nullptr && entry->operation == nullptr) return source_in_batch(entry->inputs[0]);
  const ir::Nest* nest = nest_of(entry);
  if (nest == nullptr) return std::nullopt;
  ir::ExprId result = nest->results[0];
  if (nest->code[result].op == ir::Op::cast && nest->code[result].dtype == int64)
    result = nest->code[result].args[0];
  if (nest->code[result].op != ir::Op::read) return std::nullopt;
  return source_in_batch(entry->inputs[nest->read_at(result).input]);
}

Tensor LossGraph::real(const Tensor& tensor) {
  const Facts& own = (*this)[tensor];
  if (!own.is_inner) return tensor;
  expect(!own.is_in_loop, "a loop's inner values are not asked for");
  if (!computed_.contains(&tensor.state())) {
    const auto& [operation, inputs, outputs, origin] = own.wrapped != nullptr ? *own.wrapped : *own.producer;
    Tensors values;
    for (const Tensor& input : inputs) values.push_back(real(input));
    values = detail::apply(operation, values, placement_of(tensor));
    for (size_t i = 0; i < outputs.size(); ++i)
      computed_[&outputs[i].state()] = with_shape(values[i], outputs[i].shape());
  }
  return computed_.at(&tensor.state());
}

}  // namespace weft::detail
