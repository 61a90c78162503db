// vjp and jvp.
#include "weft/derivatives.hpp"

#include "core/check.hpp"
#include "ops/backward.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"

namespace weft::detail {
namespace {

struct Recording {
  Tape tape;
  Tensors primals;
  Tensors outputs;
};

std::shared_ptr<const Recording> record(std::string_view transform, const FlatFunction& function,
                                        const Tensors& primals) {
  auto recording = std::make_shared<Recording>();
  for (const Tensor& primal : primals) {
    if (!is_floating(primal.dtype())) {
      fail<TypeError>(
          "{}: a derivative can only be taken by floating tensors, but primal {} is {}. Convert it with "
          "astype(), or let the function capture it.",
          transform, recording->primals.size(), to_string(type_of(primal)));
    }
    recording->primals.push_back(recording->tape.watch(primal));
  }
  recording->tape.record([&] { recording->outputs = with_widths(function(recording->primals), primals); });
  return recording;
}

}  // namespace

Linearised vjp(const FlatFunction& function, const Tensors& primals) {
  const std::shared_ptr<const Recording> recording = record("vjp", function, primals);
  const auto pull_back = [recording](const Tensors& cotangents) {
    const auto& [tape, watched, outputs] = *recording;
    const Cotangents given = as_given(checked_flows({"vjp", "cotangent", "result"}, cotangents, outputs));
    return as_wide_as_met(tape, backward(tape, outputs, given, watched), watched);
  };
  return {recording->outputs, pull_back};
}

// The backward pass is linear in its cotangents, and its transpose is the forward derivative. So every
// rule is stated once. Compiling removes the pass on zeros, which only serves to be recorded.
Tangents jvp(const FlatFunction& function, const Tensors& primals, const Tensors& tangents) {
  const Tensors directions = checked_flows({"jvp", "tangent", "primal"}, tangents, primals);
  const std::shared_ptr<const Recording> forward = record("jvp", function, primals);
  Tape tape;
  Tensors zeros;
  for (const Tensor& output : forward->outputs) {
    zeros.push_back(is_floating(output.dtype()) ? tape.watch(zeros_for(output)) : zeros_for(output));
  }
  // These zeros stand for any cotangent, so they must not make NaN of an infinite slope.
  Cotangents unreached;
  for (const Tensor& zero : zeros) unreached.push_back(by_its_zeros(zero));
  Tensors gradients;
  tape.record([&] { gradients = backward(forward->tape, forward->outputs, unreached, forward->primals); });
  Tensors slopes = transposed(tape, gradients, as_given(directions), zeros);
  for (size_t i = 0; i < slopes.size(); ++i) {
    if (forward->outputs[i].state().weak) slopes[i] = weakened(slopes[i]);
  }
  return {forward->outputs, slopes};
}

}  // namespace weft::detail
