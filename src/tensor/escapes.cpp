#include "tensor/escapes.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/check.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {
namespace {

thread_local size_t frames_around_backward = 0;
// How often a backward function has read a value that stop_gradient hid from a derivative.
thread_local int64_t hidden_reads = 0;

std::vector<const Tape*>& tapes_stated_by_hand() {
  thread_local std::vector<const Tape*> tapes;
  return tapes;
}

template <class Test>
bool on_any_tape(size_t outer_frames, const Test& test) {
  const auto passes = [&](const Frame& frame) {
    return frame.tape != nullptr && test(*frame.tape) &&
           std::ranges::count(tapes_stated_by_hand(), frame.tape) == 0;
  };
  const std::span<const Frame> frames = Context::frames();
  return std::ranges::any_of(frames.first(std::min(outer_frames, frames.size())), passes);
}

bool is_followed(const Tensor& tensor, size_t outer_frames) {
  return on_any_tape(outer_frames, [&](const Tape& tape) { return tape.takes_gradient(tensor); });
}

}  // namespace

InsideBackward::InsideBackward() : saved_(std::exchange(frames_around_backward, Context::frames().size())) {}
InsideBackward::~InsideBackward() { frames_around_backward = saved_; }

StatedByHand::StatedByHand(const Tape& tape) { tapes_stated_by_hand().push_back(&tape); }
StatedByHand::~StatedByHand() { tapes_stated_by_hand().pop_back(); }

Tensors followed_through(const Tensors& cotangents, const std::function<Tensors()>& backward) {
  const int64_t reads_before = hidden_reads;
  Tensors gradients = backward();
  const auto is_cut_off = [&](const Tape& tape) {
    const auto is_on_it = [&](const Tensor& flow) { return flow.defined() && tape.takes_gradient(flow); };
    const auto is_hidden = [&](const Tensor& flow) {
      return flow.defined() && !is_on_it(flow) && (tape.depends(flow) || hidden_reads > reads_before);
    };
    return std::ranges::any_of(cotangents, is_on_it) && std::ranges::any_of(gradients, is_hidden);
  };
  if (!on_any_tape(Context::frames().size(), is_cut_off)) return gradients;
  fail<ValueError>(
      "custom_gradient: jvp and higher derivatives differentiate backward, but a gradient that it gave was "
      "computed behind stop_gradient or outside weft, and would count as zero. Compute it from the cotangent "
      "with weft's functions, or give that part a custom_gradient of its own. For a zero, give no gradient.");
}

void check_read(const Tensor& tensor) {
  if (frames_around_backward == 0 || is_traced(tensor)) return;
  if (!is_followed(tensor, frames_around_backward)) {
    if (on_any_tape(frames_around_backward, [&](const Tape& tape) { return tape.depends(tensor); }))
      ++hidden_reads;
    return;
  }
  fail<ValueError>(
      "custom_gradient: backward read the values of a {} tensor, but jvp and higher derivatives "
      "differentiate "
      "backward and cannot follow it outside weft. Compute that part with weft's functions, or give it a "
      "custom_gradient of its own. Only to look at the values, read stop_gradient(x).",
      to_string(type_of(tensor)));
}

void check_conversion(std::string_view library, const Tensor& tensor) {
  check_read(tensor);
  if (is_traced(tensor) || !is_followed(tensor, Context::frames().size())) return;
  fail<ValueError>(
      "{} was given a {} tensor whose derivative is being taken, and would lose it. Use weft's function "
      "instead, or wrap the call in custom_gradient. If no derivative is wanted there, pass "
      "stop_gradient(x), or ask for the value with item().",
      library, to_string(type_of(tensor)));
}

}  // namespace weft::detail
