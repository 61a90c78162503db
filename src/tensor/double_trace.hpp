// Tracing a function twice, to learn whether one program can stand for all its calls.
#pragma once

#include <map>
#include <optional>

#include "tensor/watching.hpp"

namespace weft::detail {

/// The first trace may leave tensors behind, such as a table that the function caches. Those that do not
/// depend on the arguments are given their values, as if that call had been eager.
class DoubleTrace {
 public:
  explicit DoubleTrace(const TraceFunction& attempt) : attempt_(attempt) {}

  /// Makes the first trace, and then the second.
  void run();
  /// Whether both compute the same.
  bool agree() const;
  /// Whether a trace used a tensor that an earlier one had left without values.
  bool met_leftover() const { return met_leftover_; }
  /// Gives the last trace.
  Traced finish();

  /// What traces tell this thread's DoubleTrace, if it has one.
  static void note_stand_in(const std::shared_ptr<TensorState>& state);
  static void note_end(uint64_t id, const Traced& traced);
  /// For a stand-in whose trace has ended: whether it has its values now.
  static bool revive(const Tensor& tensor);

 private:
  bool give_values(const Tensor& tensor);
  Tensor computed(const Traced& traced, ir::ValueId value, Placement placement);

  const TraceFunction& attempt_;
  std::optional<Traced> second_;
  bool is_first_ = true;
  std::vector<int64_t> left_;  // the values of the first trace's settings when it had ended
  // Of the first trace, and of those that were made inside it. Its own id is the lowest.
  std::map<uint64_t, Traced> firsts_;
  std::vector<std::weak_ptr<TensorState>> stand_ins_;
  std::map<std::pair<uint64_t, ir::ValueId>, Tensor> revived_;
  bool met_leftover_ = false;
};

}  // namespace weft::detail
