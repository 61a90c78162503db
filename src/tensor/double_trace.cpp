#include "tensor/double_trace.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "tensor/apply.hpp"

namespace weft::detail {
namespace {

thread_local DoubleTrace* double_trace = nullptr;

/// Where each value of a trace comes from.
class Sources {
 public:
  explicit Sources(const Traced& traced)
      : traced_(traced), nodes_(traced.graph.values.size()), places_(nodes_.size()) {
    for (size_t i = 0; i < traced.graph.inputs.size(); ++i) places_[traced.graph.inputs[i]] = i;
    for (const ir::Node& node : traced.graph.nodes) {
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        nodes_[node.outputs[i]] = &node;
        places_[node.outputs[i]] = i;
      }
    }
  }

  /// Null for an input.
  const ir::Node* node(ir::ValueId value) const { return nodes_[value]; }
  /// Among the node's outputs, or the graph's inputs.
  size_t place(ir::ValueId value) const { return places_[value]; }

  const Variable* variable(ir::ValueId value) const {
    return !node(value) && place(value) >= first_read() ? &traced_.reads[place(value) - first_read()]
                                                        : nullptr;
  }

  /// A capture, or a Variable's present value. Undefined for anything else.
  Tensor known(ir::ValueId value) const {
    if (const Variable* read = variable(value)) return read->value();
    const size_t first_capture = first_read() - traced_.captures.size();
    return !node(value) && place(value) >= first_capture ? traced_.captures[place(value) - first_capture]
                                                         : Tensor();
  }

 private:
  size_t first_read() const { return traced_.graph.inputs.size() - traced_.reads.size(); }

  const Traced& traced_;
  std::vector<const ir::Node*> nodes_;
  std::vector<size_t> places_;
};

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.state().buffer == b.state().buffer || to_host(a).bytes == to_host(b).bytes;
}

}  // namespace

void DoubleTrace::run() {
  struct Scope {
    DoubleTrace* outer;
    ~Scope() { double_trace = outer; }
  } const scope{std::exchange(double_trace, this)};
  Traced traced = attempt_();
  if (std::exchange(is_first_, false)) {
    for (const auto& [setting, value] : traced.settings) left_.push_back(setting.peek());
    return;
  }
  // A function that changes a mode and changes it back depends on the mode that it leaves.
  const auto& earlier = firsts_.begin()->second.settings;
  for (size_t i = 0; i < std::min(earlier.size(), traced.settings.size()); ++i) {
    auto& [setting, value] = traced.settings[i];
    if (setting.is(earlier[i].first) && value == earlier[i].second && setting.peek() == left_[i])
      value = left_[i];
  }
  second_ = std::move(traced);
}

bool DoubleTrace::agree() const {
  const EagerScope eager;
  const uint64_t id = firsts_.begin()->first;
  const Traced &a = firsts_.at(id), &b = second_.value();
  const auto same_variable = [](const Variable& x, const Variable& y) { return x.is(y); };
  if (a.results.size() != b.results.size() || !std::ranges::equal(a.writes, b.writes, same_variable))
    return false;

  const Sources of_a(a), of_b(b);
  std::set<std::pair<ir::ValueId, ir::ValueId>> seen;
  std::vector<std::pair<ir::ValueId, ir::ValueId>> pending;
  const auto compare = [&](const ir::ValueIds& xs, const ir::ValueIds& ys) {
    for (size_t i = 0; i < xs.size(); ++i) {
      if (seen.emplace(xs[i], ys[i]).second) pending.emplace_back(xs[i], ys[i]);
    }
  };
  compare(a.graph.outputs, b.graph.outputs);
  while (!pending.empty()) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    if (a.graph.values[x] != b.graph.values[y]) return false;
    if (const Tensor given = of_b.known(y); given.defined()) {
      const Tensor earlier = revived_.contains({id, x}) ? revived_.at({id, x}) : of_a.known(x);
      if (!earlier.defined() || !same_elements(earlier, given)) return false;
      continue;
    }
    const ir::Node *first = of_a.node(x), *second = of_b.node(y);
    if (of_a.place(x) != of_b.place(y) || (first == nullptr) != (second == nullptr)) return false;
    if (first == nullptr) continue;
    if (!same_operation(*first->operation, *second->operation)) return false;
    compare(first->inputs, second->inputs);
  }
  return true;
}

Traced DoubleTrace::finish() {
  if (!second_) return std::move(firsts_.begin()->second);
  // What only a custom gradient's rules or an inner trace hold, the function itself did not keep.
  std::map<const TensorState*, int64_t> captured;
  for (auto& [id, traced] : firsts_) {
    for (ir::Node& node : traced.graph.nodes) node.operation = without_rules(node.operation);
    for (const Tensor& capture : traced.captures) ++captured[&capture.state()];
  }
  for (const std::weak_ptr<TensorState>& stand_in : stand_ins_) {
    const auto state = stand_in.lock();
    if (state && !state->buffer && state.use_count() > 1 + captured[state.get()]) give_values(Tensor(state));
  }
  return std::move(*second_);
}

/// The value, computed now. Undefined if it depends on an argument.
Tensor DoubleTrace::computed(const Traced& traced, ir::ValueId value, Placement placement) {
  const ir::Graph& whole = traced.graph;
  std::vector<bool> needed(whole.values.size());
  needed[value] = true;
  ir::Graph part{.values = whole.values, .outputs = {value}};
  for (const ir::Node& node : std::views::reverse(whole.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](ir::ValueId output) -> bool { return needed[output]; }))
      continue;
    for (const ir::ValueId input : node.inputs) needed[input] = true;
    part.nodes.push_back(node);
  }
  std::ranges::reverse(part.nodes);
  const Sources sources(traced);
  Tensors inputs;
  for (const ir::ValueId input : whole.inputs) {
    if (!needed[input]) continue;
    const Tensor& known = inputs.emplace_back(sources.known(input));
    if (!known.defined() || (is_traced(known) && !give_values(known))) return {};
    part.inputs.push_back(input);
  }
  return replay(part, inputs, placement)[0];
}

bool DoubleTrace::give_values(const Tensor& tensor) {
  const EagerScope eager;
  // Trace::stand_in makes a state that is not itself constant.
  auto& state = const_cast<TensorState&>(tensor.state());
  const std::pair key(state.trace, state.value);
  if (!revived_.contains(key)) {
    if (!firsts_.contains(state.trace)) return false;
    const Tensor values = computed(firsts_.at(state.trace), state.value, state.placement);
    if (!values.defined()) return false;
    revived_.emplace(key, values);
  }
  std::shared_ptr<Buffer> buffer = buffer_on(revived_.at(key), state.placement.device);
  state = {state.type, state.placement, state.weak, std::move(buffer)};
  return true;
}

void DoubleTrace::note_stand_in(const std::shared_ptr<TensorState>& state) {
  if (double_trace != nullptr && double_trace->is_first_) double_trace->stand_ins_.push_back(state);
}

void DoubleTrace::note_end(uint64_t id, const Traced& traced) {
  if (double_trace != nullptr && double_trace->is_first_) double_trace->firsts_.emplace(id, traced);
}

bool DoubleTrace::revive(const Tensor& tensor) {
  if (double_trace == nullptr) return false;
  if (double_trace->give_values(tensor)) return true;
  double_trace->met_leftover_ = true;
  return false;
}

}  // namespace weft::detail
