// What a loss is the sum or the mean of, where its operations do not show it. A Trainer needs this to combine
// the losses of several batches into that of all their rows.
#pragma once

#include <functional>
#include <vector>

#include "weft/tensor.hpp"

namespace weft::detail {

struct LossNote {
  Tensor loss;
  int64_t size = 0;  // how many terms it adds up; 0 if the caller stated the count
  bool is_mean = true;
  /// Computes what a mean divides by, unless that is always `size`.
  std::function<Tensor()> count;
  /// For a mean over labels, all that its count depends on.
  Tensor labels, class_weights;
  int64_t ignore_index = 0;
};

/// While it lives, it collects the notes of this thread's losses.
class LossListener {
 public:
  explicit LossListener(std::vector<LossNote>& notes);
  LossListener(const LossListener&) = delete;
  LossListener& operator=(const LossListener&) = delete;
  ~LossListener();

  static bool is_listening();

 private:
  friend Tensor noted(LossNote note);
  std::vector<LossNote>& notes_;
  const LossListener* outer_;
  int64_t traces_;  // that were open when it was made
};

/// Gives the loss, for the caller to return. The tensors inside a transformation do not outlast it, so there
/// a note with a count becomes a call that `states_count`. That gives the first of its inputs: the loss, the
/// count, and the labels if all of them count unless they are negative.
[[nodiscard]] Tensor noted(LossNote note);
/// For a mean over the labels that are not ignored, each with the weight of its class if there are weights.
[[nodiscard]] Tensor noted_over_labels(const Tensor& loss, const Tensor& labels, const Tensor& class_weights,
                                       int64_t ignore_index);

}  // namespace weft::detail
