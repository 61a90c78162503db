#include "nn/loss_notes.hpp"

#include <algorithm>
#include <utility>

#include "core/type.hpp"
#include "ops/closure.hpp"
#include "tensor/call.hpp"
#include "tensor/trace.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

thread_local const LossListener* loss_listener = nullptr;

int64_t open_traces() {
  return std::ranges::count_if(Context::frames(), [](const Frame& frame) { return frame.trace != nullptr; });
}

}  // namespace

LossListener::LossListener(std::vector<LossNote>& notes)
    : notes_(notes), outer_(std::exchange(loss_listener, this)), traces_(open_traces()) {}
LossListener::~LossListener() { loss_listener = outer_; }

bool LossListener::is_listening() { return loss_listener != nullptr; }

Tensor noted(LossNote note) {
  if (loss_listener == nullptr) return note.loss;
  if (open_traces() == loss_listener->traces_)
    return loss_listener->notes_.emplace_back(std::move(note)).loss;
  if (!note.count) return note.loss;
  Tensors inputs{note.loss, note.count()};
  if (note.labels.defined() && !note.class_weights.defined() && note.ignore_index < 0)
    inputs.push_back(note.labels);
  ir::Graph identity;
  for (const Tensor& input : inputs) identity.add_input(type_of(input));
  identity.outputs = {identity.inputs[0]};
  return apply_call({ir::calls::Labelled{"weighted"}, std::make_shared<const ir::Graph>(std::move(identity)),
                     std::make_shared<const ir::CallRules>(ir::CallRules{.states_count = true})},
                    inputs, placement_of(note.loss))[0];
}

Tensor noted_over_labels(const Tensor& loss, const Tensor& labels, const Tensor& class_weights,
                         int64_t ignore_index) {
  if (!LossListener::is_listening()) return loss;
  const auto count = [=] {
    const Tensor counts = labels != ignore_index;
    if (!class_weights.defined()) return sum(counts);
    // A label out of range is for the loss to report.
    const Tensor classes = minimum(maximum(astype(labels, int64), 0), class_weights.size() - 1);
    return sum(where(counts, take(astype(class_weights, compute_type(loss.dtype())), classes), 0));
  };
  return noted({loss, labels.size(), true, count, labels, class_weights, ignore_index});
}

}  // namespace weft::detail
