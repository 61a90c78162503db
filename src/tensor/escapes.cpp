#include "tensor/escapes.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/check.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {
namespace {

thread_local size_t frames_around_backward = 0;

std::vector<const Tape*>& tapes_stated_by_hand() {
  thread_local std::vector<const Tape*> tapes;
  return tapes;
}

bool is_followed(const Tensor& tensor, size_t outer_frames) {
  const auto follows = [&](const Frame& frame) {
    return frame.tape != nullptr && frame.tape->takes_gradient(tensor) &&
           std::ranges::count(tapes_stated_by_hand(), frame.tape) == 0;
  };
  const std::span<const Frame> frames = Context::frames();
  return std::ranges::any_of(frames.first(std::min(outer_frames, frames.size())), follows);
}

}  // namespace

InsideBackward::InsideBackward() : saved_(std::exchange(frames_around_backward, Context::frames().size())) {}
InsideBackward::~InsideBackward() { frames_around_backward = saved_; }

StatedByHand::StatedByHand(const Tape& tape) { tapes_stated_by_hand().push_back(&tape); }
StatedByHand::~StatedByHand() { tapes_stated_by_hand().pop_back(); }

void check_read(const Tensor& tensor) {
  if (frames_around_backward == 0 || is_traced(tensor) || !is_followed(tensor, frames_around_backward))
    return;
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
      "stop_gradient(x).",
      library, to_string(type_of(tensor)));
}

}  // namespace weft::detail
