// A recorded loss as a graph, with its transformations opened, and what each value has to do with the rows.
#pragma once

#include <deque>
#include <unordered_map>

#include "train/terms.hpp"

namespace weft::detail {

/// Of one value.
struct Facts {
  enum class Stage : uint8_t {
    rows,      // it has the rows, or some of them
    reduced,   // its operation reduces the rows
    combined,  // it is a function of such reductions
  };
  /// What gave the value. Its producer is then a new name for a value inside that.
  enum class Wrapper : uint8_t { none, call, custom_gradient, loop };

  const Tape::Entry* producer = nullptr;
  const Tape::Entry* wrapped = nullptr;  // the wrapper's own entry
  const LossNote* note = nullptr;
  Tensor twin;  // the same value in a trace on twice the rows

  bool depends = false;        // on the batch's rows
  bool reads_scalar = false;   // of the batch, which has no rows
  bool is_trained = false;     // a gradient can flow back from it
  bool is_in_loss = false;     // and not only in a metric
  bool is_total = false;       // it has no rows left
  bool compares_rows = false;  // through pairs of them, or a total that they meet again
  Stage stage = Stage::rows;
  int64_t depth = 0;  // the most operations between it and the rows

  Wrapper wrapper = Wrapper::none;
  bool is_inner = false, is_in_loop = false;  // it was made up for a value inside a wrapper
  int64_t steps = 0;                          // of the loop that gave it
  bool adds_steps = false, steps_are_rows = false;
};

/// A loop is opened for two steps, which shows what kind of value it gives, but not the value.
class LossGraph {
 public:
  explicit LossGraph(const LossRecord& record);

  const Facts& operator[](const Tensor& tensor) const;
  /// Producers come before their consumers.
  const std::vector<const Tape::Entry*>& entries() const { return entries_; }
  /// The position of the batch's tensor whose elements these are, perhaps sliced or reshaped.
  std::optional<size_t> source_in_batch(const Tensor& tensor) const;
  /// The value as a tensor of the current trace. One inside a call is computed again.
  Tensor real(const Tensor& tensor);

  /// One trace does not tell the rows from any other axis. `doubled` is of a trace on twice as many.
  void compare_with(LossGraph& doubled);

 private:
  Facts& facts_of(const Tensor& tensor) { return facts_[&tensor.state()]; }
  void add(const Tape::Entry& entry, bool is_in_loop);
  void link(const Tape::Entry& entry);
  void rename(const Tensor& from, const Tensor& to);
  Tensor made_up(const Type& type, Placement placement, bool is_in_loop);
  Tensors open(const ir::Graph& graph, const Tensors& inputs, Placement placement, bool is_in_loop);
  void open_loop(const Tape::Entry& entry);
  bool adds_to(const Tensor& sum, const Tensor& earlier) const;
  bool reduces_rows(const Tensor& value, const LossGraph* doubled) const;
  bool is_unrolled(const Tensor& value, const LossGraph* doubled) const;
  void classify(const LossGraph* doubled);

  const LossRecord& record_;
  std::unordered_map<const TensorState*, Facts> facts_;
  std::vector<const Tape::Entry*> entries_;
  std::deque<Tape::Entry> inner_entries_;
  std::deque<LossNote> inner_notes_;
  std::unordered_map<const TensorState*, Tensor> computed_;
};

inline const ir::Nest* nest_of(const Tape::Entry* entry) {
  return entry != nullptr && entry->operation != nullptr ? entry->operation->nest() : nullptr;
}

}  // namespace weft::detail
