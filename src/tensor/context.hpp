// A thread's stack of traces and tapes, which gives operations and Variables their meaning.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tensor/state.hpp"

namespace weft::detail {

/// A host-side value that shapes a trace, such as a module's `training` flag. A compiled function that
/// read it traces again when it has changed. A copy is the same Setting.
class Setting {
 public:
  explicit Setting(int64_t value = 0) : value_(std::make_shared<std::atomic<int64_t>>(value)) {}
  int64_t get() const;
  void set(int64_t value) const { *value_ = value; }
  /// Reads without telling the trace.
  int64_t peek() const { return *value_; }
  bool is(const Setting& other) const { return value_ == other.value_; }

 private:
  std::shared_ptr<std::atomic<int64_t>> value_;
};

class Tape;
class Trace;

/// One entry of the stack: a trace or a tape.
struct Frame {
  Trace* trace = nullptr;
  Tape* tape = nullptr;
};

/// A function as a Graph, with everything that it took from outside made explicit.
/// The graph's inputs are the arguments, then `captures`, then the values of `reads`.
/// Its outputs are the results, then the new values of `writes`.
struct Traced {
  ir::Graph graph;
  Tensors captures;             // concrete, or of an enclosing trace
  std::vector<Variable> reads;  // includes every Variable in `writes`
  std::vector<Variable> writes;
  std::vector<std::pair<Setting, int64_t>> settings;
  std::vector<TensorState> results;  // their types and placements
  std::optional<Device> device;      // where it must run, if anything in it is placed
};

/// Calls `function` on stand-ins with the types and placements of `arguments`. No Variable changes.
Traced trace(std::string_view transform, const std::vector<TensorState>& arguments,
             const std::function<Tensors(const Tensors&)>& function);

/// The device that the graph should run on.
Device device_of(const Traced& traced);

bool is_tracing();
/// Whether operations are being traced or noted on a tape.
bool is_transforming();
/// Whether a gradient is being taken in reverse mode, however far out.
bool is_differentiating();
/// Whether a gradient that is being taken around this code can reach the tensor.
bool is_on_tape(const Tensor& tensor);
/// Which element of the enclosing vmaps is being traced, as an int64 scalar; null outside them.
const Tensor* current_lane();

/// While it lives, this thread's operations run at once and unrecorded, as outside any transformation.
class EagerScope {
 public:
  EagerScope();
  EagerScope(const EagerScope&) = delete;
  EagerScope& operator=(const EagerScope&) = delete;
  ~EagerScope();

 private:
  std::vector<Frame> saved_;
};

/// Values and their tangents. An undefined tangent is zero.
struct Duals {
  Tensors values, tangents;
};

/// The operations that depend on some watched tensors, with their real or traced values. A forward tape keeps
/// none of them: it gives each result its tangent at once.
class Tape {
 public:
  struct Entry {
    ir::OperationPtr operation;  // null for a move between devices, or a new name for the same values
    Tensors inputs;
    Tensors outputs;
    ir::Origin origin;
  };

  /// All that a function does, whether or not it depends on what is watched.
  struct Log {
    std::vector<Entry> entries;
    std::vector<Variable> used;                         // read or assigned, in the order of their first use
    std::vector<std::pair<Variable, Tensor>> assigned;  // with their values before
    std::unordered_set<const VariableState*> is_used, is_assigned;
  };

  Tape() = default;
  explicit Tape(Log& log) : log_(&log) {}
  /// Applies an operation, which is null as in an Entry, and gives tensors that nothing else holds. It runs
  /// outside the forward tape that calls it.
  using Push = Duals (*)(const ir::OperationPtr& operation, const Duals& inputs, Placement placement,
                         bool weak);
  explicit Tape(Push push);

  /// A new name for `tensor`. Only uses of that name are noted.
  Tensor watch(const Tensor& tensor);
  /// The same on a forward tape.
  Tensor watch(const Tensor& tensor, const Tensor& tangent) const;
  /// The same for reads of a Variable while recording, up to its next assignment.
  Tensor watch(const Variable& variable);
  /// While recording, reads and assignments of the Variable go to `value` instead.
  void substitute(const Variable& variable, const Tensor& value) { substitutes_[&variable.state()] = value; }

  /// Notes what `function` does on this thread.
  void record(const std::function<void()>& function);

  bool watches_any() const { return !watched_.empty(); }
  bool depends(const Tensor& tensor) const {
    return push_ != nullptr ? find_tangent(tensor) != nullptr : dependent_.contains(&tensor.state());
  }
  /// Whether it depends on what is watched by some way other than through stop_gradient.
  bool takes_gradient(const Tensor& tensor) const {
    return push_ != nullptr ? tangent_of(tensor).defined()
                            : depends(tensor) && !stopped_.contains(&tensor.state());
  }
  /// On a forward tape.
  Tensor tangent_of(const Tensor& tensor) const;
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  friend class Context;
  const Tensor* find_tangent(const Tensor& tensor) const;

  Push push_ = nullptr;
  uint64_t number_ = 0;
  Log* log_ = nullptr;
  std::vector<Entry> entries_;
  Tensors watched_;
  std::unordered_set<const TensorState*> dependent_;
  std::unordered_set<const TensorState*> stopped_;
  std::unordered_map<const VariableState*, Tensor> variables_;
  std::unordered_map<const VariableState*, Tensor> substitutes_;
};

}  // namespace weft::detail
