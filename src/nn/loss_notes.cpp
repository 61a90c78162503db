#include "nn/loss_notes.hpp"

#include <utility>

#include "core/type.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

thread_local std::vector<LossNote>* loss_notes = nullptr;

}  // namespace

LossListener::LossListener(std::vector<LossNote>& notes) : outer_(std::exchange(loss_notes, &notes)) {}
LossListener::~LossListener() { loss_notes = outer_; }

bool LossListener::is_listening() { return loss_notes != nullptr; }

void note_loss(LossNote note) {
  if (loss_notes != nullptr) loss_notes->push_back(std::move(note));
}

void note_mean_over_labels(const Tensor& loss, const Tensor& labels, const Tensor& class_weights,
                           int64_t ignore_index) {
  if (!LossListener::is_listening()) return;
  const auto count = [=] {
    const Tensor counts = labels != ignore_index;
    if (!class_weights.defined()) return sum(counts);
    // A label out of range is for the loss to report.
    const Tensor classes = minimum(maximum(astype(labels, int64), 0), class_weights.size() - 1);
    return sum(where(counts, take(astype(class_weights, compute_type(loss.dtype())), classes), 0));
  };
  note_loss({loss, labels.size(), true, count, labels, class_weights, ignore_index});
}

}  // namespace weft::detail
