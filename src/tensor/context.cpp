#include "tensor/context.hpp"

#include <algorithm>
#include <ranges>

#include "core/check.hpp"
#include "tensor/double_trace.hpp"
#include "tensor/eager.hpp"
#include "tensor/naming.hpp"
#include "tensor/narrowing.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {
namespace {

class Pushed {
 public:
  explicit Pushed(Frame frame) { Context::frames().push_back(frame); }
  Pushed(const Pushed&) = delete;
  Pushed& operator=(const Pushed&) = delete;
  ~Pushed() { Context::frames().pop_back(); }
};

/// While it lives, the frames from that one on are off the stack.
class Lifted {
 public:
  explicit Lifted(size_t first)
      : lifted_(Context::frames().begin() + static_cast<ptrdiff_t>(first), Context::frames().end()) {
    Context::frames().resize(first);
  }
  Lifted(const Lifted&) = delete;
  Lifted& operator=(const Lifted&) = delete;
  ~Lifted() { Context::frames().insert(Context::frames().end(), lifted_.begin(), lifted_.end()); }

 private:
  std::vector<Frame> lifted_;
};

Trace* current_trace() {
  for (const Frame& frame : std::views::reverse(Context::frames())) {
    if (frame.trace != nullptr) return frame.trace;
  }
  return nullptr;
}

// A tape below a trace sees none of its operations, only what is later done with the traced graph.
auto current_tapes() {
  return std::views::reverse(Context::frames()) |
         std::views::take_while([](const Frame& frame) { return frame.tape != nullptr; });
}

// A Variable that was made while tracing is only a name for values of that trace.
bool is_outside(const Variable& variable, const Trace* trace) {
  if (trace == nullptr) return false;
  const std::lock_guard lock(variable.state().mutex);
  return variable.state().value.state().trace != trace->id();
}

bool stops_gradient(const ir::OperationPtr& operation) {
  const ir::Nest* nest = operation != nullptr ? operation->nest() : nullptr;
  return nest != nullptr && std::ranges::all_of(nest->results, [&](ir::ExprId result) {
           return nest->code[result].op == ir::Op::stop_gradient;
         });
}

}  // namespace

std::vector<Frame>& Context::frames() {
  thread_local std::vector<Frame> stack;
  return stack;
}

void Context::note(const ir::OperationPtr& operation, std::span<const Tensor> inputs, const Tensors& outputs,
                   size_t first_frame) {
  for (const Frame& frame : current_tapes() | std::views::take(frames().size() - first_frame)) {
    Tape& tape = *frame.tape;
    if (tape.log_ != nullptr)
      tape.log_->entries.push_back({operation, {inputs.begin(), inputs.end()}, outputs});
    if (std::ranges::none_of(inputs, [&](const Tensor& input) { return tape.depends(input); })) continue;
    const bool stopped = stops_gradient(operation) || std::ranges::none_of(inputs, [&](const Tensor& input) {
                           return tape.takes_gradient(input);
                         });
    bool any = false;
    for (const Tensor& output : outputs) {
      if (!is_floating(output.dtype())) continue;
      any = tape.dependent_.insert(&output.state()).second;
      if (stopped) tape.stopped_.insert(&output.state());
    }
    if (any)
      tape.entries_.push_back({operation, Tensors(inputs.begin(), inputs.end()), outputs, current_origin()});
  }
}

std::optional<Tensors> Context::pushed(const ir::OperationPtr& operation, std::span<const Tensor> inputs,
                                       Placement placement, bool weak) {
  size_t position = frames().size();
  for (const Frame& frame : current_tapes()) {
    --position;
    const Tape& tape = *frame.tape;
    if (tape.push_ == nullptr ||
        std::ranges::none_of(inputs, [&](const Tensor& input) { return tape.depends(input); }))
      continue;
    Duals duals{{inputs.begin(), inputs.end()}};
    for (const Tensor& input : inputs) duals.tangents.push_back(tape.tangent_of(input));
    {
      const Lifted outside(position);
      duals = tape.push_(operation, duals, placement, weak);
    }
    for (size_t i = 0; i < duals.values.size(); ++i) {
      if (is_floating(duals.values[i].dtype()))
        duals.values[i].state().tangents.emplace_back(tape.number_, duals.tangents[i]);
    }
    note(operation, inputs, duals.values, position + 1);
    return std::move(duals.values);
  }
  return std::nullopt;
}

Tensors Context::apply(const ir::OperationPtr& operation, std::span<const Tensor> inputs, Placement placement,
                       bool weak) {
  if (frames().empty()) return run_eagerly(operation, inputs, placement, weak);
  if (std::optional<Tensors> outputs = pushed(operation, inputs, placement, weak)) return std::move(*outputs);
  Trace* trace = current_trace();
  Tensors outputs = trace != nullptr ? trace->add(operation, inputs, placement, weak)
                                     : run_eagerly(operation, inputs, placement, weak);
  note(operation, inputs, outputs);
  InLoss::note_results(inputs, outputs);
  return outputs;
}

Tensor Context::rename(const Tensor& tensor, Placement placement) {
  if (const std::optional<Tensors> outputs = pushed(nullptr, {&tensor, 1}, placement, false))
    return outputs->front();
  Trace* trace = current_trace();
  Tensor renamed;
  if (trace != nullptr) {
    renamed = trace->rename(tensor, placement);
  } else {
    // Apart, because GCC 12 unwinds wrongly from an exception in the middle of a braced temporary.
    std::shared_ptr<Buffer> buffer = buffer_on(tensor, placement.device);
    renamed = make_tensor({type_of(tensor), placement, tensor.state().weak, std::move(buffer)});
  }
  note(nullptr, {&tensor, 1}, {renamed});
  InLoss::note_results({&tensor, 1}, {&renamed, 1});
  return renamed;
}

Tensor Context::read(const Variable& variable) {
  for (const Frame& frame : current_tapes()) {
    Tape::Log* log = frame.tape->log_;
    if (log != nullptr && log->is_used.insert(&variable.state()).second) log->used.push_back(variable);
    const auto watched = frame.tape->variables_.find(&variable.state());
    if (watched != frame.tape->variables_.end()) return watched->second;
    const auto substitute = frame.tape->substitutes_.find(&variable.state());
    if (substitute != frame.tape->substitutes_.end()) return substitute->second;
  }
  if (Trace* trace = current_trace(); is_outside(variable, trace)) return trace->read(variable);
  const std::lock_guard lock(variable.state().mutex);
  return variable.state().value;
}

void Context::write(const Variable& variable, const Tensor& value) {
  for (const Frame& frame : current_tapes()) {
    frame.tape->variables_.erase(&variable.state());
    if (frame.tape->substitutes_.contains(&variable.state())) return frame.tape->substitute(variable, value);
  }
  Trace* trace = current_trace();
  for (const Frame& frame : current_tapes()) {
    Tape::Log* log = frame.tape->log_;
    if (log != nullptr && is_outside(variable, trace) && log->is_assigned.insert(&variable.state()).second)
      log->assigned.emplace_back(variable, read(variable));
  }
  if (is_outside(variable, trace)) return trace->write(variable, value);
  Tensor kept = trace != nullptr ? rename(value, placement_of(value)) : value;
  if (trace == nullptr) await_checks(kept);
  const std::lock_guard lock(variable.state().mutex);
  std::swap(variable.state().value, kept);
}

void check_alive(const Tensor& tensor) {
  const auto owns = [&](const Frame& frame) {
    return frame.trace != nullptr && frame.trace->id() == tensor.state().trace;
  };
  if (!is_traced(tensor) || std::ranges::any_of(Context::frames(), owns) || DoubleTrace::revive(tensor))
    return;
  fail<ValueError>(
      "a {} tensor that was made while a function was being traced was used after that ended, or on another "
      "thread. "
      "It has no values: return it from the function, or assign it to a Variable that was made outside.",
      to_string(type_of(tensor)));
}

int64_t Setting::get() const {
  const int64_t value = *value_;
  for (const Frame& frame : Context::frames()) {
    if (frame.trace != nullptr) frame.trace->note(*this, value);
  }
  return value;
}

Traced trace(std::string_view transform, const std::vector<TensorState>& arguments,
             const std::function<Tensors(const Tensors&)>& function) {
  Trace recorder(transform);
  const Pushed pushed({.trace = &recorder});
  Tensors stand_ins;
  for (const TensorState& argument : arguments) stand_ins.push_back(recorder.add_argument(argument));
  return recorder.finish(function(stand_ins));
}

bool is_tracing() { return current_trace() != nullptr; }
bool is_transforming() { return !Context::frames().empty(); }

bool is_differentiating() {
  return std::ranges::any_of(Context::frames(), [](const Frame& frame) {
    return frame.tape != nullptr && frame.tape->watches_any();
  });
}

bool is_on_tape(const Tensor& tensor) {
  return std::ranges::any_of(current_tapes(),
                             [&](const Frame& frame) { return frame.tape->depends(tensor); });
}

const Tensor* current_lane() {
  for (const Frame& frame : std::views::reverse(Context::frames())) {
    if (frame.trace != nullptr && frame.trace->lane().defined()) return &frame.trace->lane();
  }
  return nullptr;
}

EagerScope::EagerScope() { saved_.swap(Context::frames()); }
EagerScope::~EagerScope() { saved_.swap(Context::frames()); }

Tensor Tape::watch(const Tensor& tensor) {
  const Tensor& watched = watched_.emplace_back(Context::rename(tensor, placement_of(tensor)));
  dependent_.insert(&watched.state());
  return watched;
}

Tape::Tape(Push push) : push_(push) {
  static std::atomic<uint64_t> started;
  number_ = ++started;
}

Tensor Tape::watch(const Tensor& tensor, const Tensor& tangent) const {
  Tensor watched = Context::rename(tensor, placement_of(tensor));
  watched.state().tangents.emplace_back(number_, tangent);
  return watched;
}

const Tensor* Tape::find_tangent(const Tensor& tensor) const {
  for (const auto& [number, tangent] : tensor.state().tangents) {
    if (number == number_) return &tangent;
  }
  return nullptr;
}

Tensor Tape::tangent_of(const Tensor& tensor) const {
  const Tensor* tangent = find_tangent(tensor);
  return tangent != nullptr ? *tangent : Tensor();
}

Tensor Tape::watch(const Variable& variable) {
  const auto known = variables_.find(&variable.state());
  return known != variables_.end() ? known->second : variables_[&variable.state()] = watch(variable.value());
}

void Tape::record(const std::function<void()>& function) {
  const Pushed pushed({.tape = this});
  function();
}

}  // namespace weft::detail
