// The forward recursion of Graves et al., "Connectionist temporal classification", as a scan over time. Its
// states are a target's labels with a blank before, between and after them.
#include <algorithm>
#include <limits>

#include "core/check.hpp"
#include "nn/loss.hpp"
#include "ops/arguments.hpp"
#include "weft/grad.hpp"
#include "weft/loops.hpp"
#include "weft/nn/losses.hpp"
#include "weft/ops.hpp"

namespace weft::nn::functional {
namespace {

/// Stands for log(0), whose gradients would be NaN.
constexpr double log_of_never = -1e30;

Tensor ctc_lengths(const char* name, const Tensor& given, int64_t batch, int64_t most) {
  detail::check_integer("ctc_loss", name, given);
  if (given.size() != batch || given.ndim() > 1) {
    fail<ShapeError>(
        "ctc_loss: {} must have shape ({},), but it has {}. Time comes first in log_probs: for (N, T, C), "
        "pass moveaxis(x, 0, 1).",
        name, batch, shape_text(given.shape()));
  }
  if (!detail::is_traced(given)) {
    for (const int64_t length : given.to_vector<int64_t>()) {
      if (length < 0 || length > most)
        fail<ValueError>("ctc_loss: {} must be from 0 to {}, but one is {}.", name, most, length);
    }
  }
  return reshape(astype(given, int64), {batch, 1});
}

/// One row for each target, padded with blanks. A negative label becomes one that is too large, and so an
/// error.
Tensor ctc_labels(const Tensor& targets, const Tensor& lengths, int64_t width, int64_t blank,
                  int64_t classes) {
  const Tensor is_used = arange(width) < lengths;
  Tensor rows = astype(targets, int64);
  if (targets.ndim() == 1)
    rows = rows(where(is_used, cumulative_sum(lengths, {.axis = 0}) - lengths + arange(width), 0));
  return where(is_used, where(rows < 0, classes, rows), blank);
}

Tensor shifted_states(const Tensor& states, int64_t by, Scalar fill) {
  return pad(states, {{0, 0}, {by, 0}}, {.constant_values = fill})(all, slice(0, states.shape()[1]));
}

/// The log-probability of having reached each state at the end of its sequence.
Tensor ctc_recursion(const Tensor& log_probs, const Tensor& states, const Tensor& lengths) {
  const Tensor may_skip = states != shifted_states(states, 2, -1);
  const auto advance = [&](const Tensor& before, const std::tuple<Tensor, Tensor>& now) {
    const auto& [emitted, time] = now;
    const Tensor next = shifted_states(before, 1, log_of_never);
    const Tensor skipped = where(may_skip, shifted_states(before, 2, log_of_never), log_of_never);
    const Tensor top = stop_gradient(maximum(before, maximum(next, skipped)));
    const Tensor reached = top + log(exp(before - top) + exp(next - top) + exp(skipped - top)) + emitted;
    return std::tuple(where(time < lengths, maximum(reached, log_of_never), before), std::tuple());
  };
  const Tensor emitted = take_along_axis(log_probs, states(newaxis));
  const Tensor start =
      where(arange(states.shape()[1]) == 0, zeros_like(states, {.dtype = log_probs.dtype()}), log_of_never);
  return std::get<0>(scan(advance, start, std::tuple(emitted, arange(log_probs.shape()[0]))));
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
  const detail::Reduction reduction = detail::parse_reduction("ctc_loss", options.reduction);
  detail::check_floating("ctc_loss", "log_probs", log_probs);
  detail::check_integer("ctc_loss", "the targets", targets);
  const bool is_batched = log_probs.ndim() == 3;
  const int64_t batch = is_batched ? log_probs.shape()[1] : 1;
  if ((!is_batched && log_probs.ndim() != 2) ||
      (targets.ndim() != 1 && (targets.ndim() != 2 || targets.shape()[0] != batch))) {
    fail<ShapeError>(
        "ctc_loss: log_probs must have shape (T, N, C) or (T, C), with time first, and the targets (N, S) or "
        "one axis, but they have {} and {}.",
        shape_text(log_probs.shape()), shape_text(targets.shape()));
  }
  const int64_t steps = log_probs.shape()[0], classes = log_probs.shape().back(),
                longest = targets.shape().back();
  if (options.blank < 0 || options.blank >= classes)
    fail<ValueError>("ctc_loss: blank must be one of the {} classes, but it is {}.", classes, options.blank);
  const Tensor durations = ctc_lengths("input_lengths", input_lengths, batch, steps);
  const Tensor lengths = ctc_lengths("target_lengths", target_lengths, batch, longest);

  // No alignment gives a target that is longer than its input.
  const int64_t width = targets.ndim() == 1 ? std::min(longest, steps) : longest;
  const Tensor labels = ctc_labels(targets, lengths, width, options.blank, classes);
  const Tensor pairs =
      reshape(stack({full_like(labels, options.blank), labels}, {.axis = -1}), {batch, 2 * width});
  const Tensor states = pad(pairs, {{0, 0}, {0, 1}}, {.constant_values = options.blank});
  const Tensor wide = reshape(astype(log_probs, compute_type(log_probs.dtype())), {steps, batch, classes});
  const Tensor reached = ctc_recursion(wide, states, durations);

  const Tensor past_end = 2 * lengths - arange(2 * width + 1);
  const Tensor ends = where(logical_or(past_end == 0, past_end == 1), reached, log_of_never);
  Tensor losses = -logsumexp(ends, {.axis = 1, .keepdims = true});
  losses = where(losses > -log_of_never / 2,
                 options.zero_infinity ? 0 : std::numeric_limits<double>::infinity(), losses);
  // Traced lengths cannot be checked beforehand.
  const Tensor is_wrong =
      logical_or(minimum(durations, lengths) < 0, logical_or(durations > steps, lengths > longest));
  losses = where(is_wrong, std::numeric_limits<double>::quiet_NaN(), losses);
  if (reduction == detail::Reduction::mean) losses /= astype(maximum(lengths, 1), losses.dtype());
  return detail::reduce_terms(reshape(losses, is_batched ? Shape{batch} : Shape{}), reduction);
}

}  // namespace weft::nn::functional
