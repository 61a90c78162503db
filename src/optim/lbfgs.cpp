// The parameters are handled as one float64 vector on their device. The line search is that of Nocedal and
// Wright, "Numerical Optimization", section 3.5.
#include "weft/lbfgs.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "optim/optimizer.hpp"
#include "tensor/pairs.hpp"
#include "weft/ops.hpp"

namespace weft {

struct detail::LBFGSState {
  /// A step, the change that it made to the gradient, and their dot product.
  struct Pair {
    Tensor step, change;
    double curvature;
  };

  std::vector<Variable> parameters;
  optim::LBFGSOptions options;
  std::deque<Pair> history;
  double scale = 1;  // of the inverse Hessian, apart from the history
  Tensor last_step, last_gradient;
};

namespace optim {
namespace {

using detail::LBFGSState;

double dot(const Tensor& a, const Tensor& b) { return vecdot(a, b).item<double>(); }
double largest(const Tensor& x) { return max(abs(x)).item<double>(); }

template <class Read>
Tensor flattened(const std::vector<Variable>& parameters, const Read& read) {
  Tensors parts;
  for (const Variable& parameter : parameters)
    parts.push_back(astype(reshape(detail::in_pairs(read(parameter)), {-1}), float64));
  return concat(parts);
}

void assign_all(const std::vector<Variable>& parameters, const Tensor& flat) {
  int64_t start = 0;
  for (const Variable& parameter : parameters) {
    const Type stored = stored_type(detail::type_of(parameter));
    const Tensor part = reshape(flat(slice(start, start + stored.size())), stored.shape);
    parameter.assign(detail::out_of_pairs(astype(part, stored.dtype), parameter));
    start += stored.size();
  }
}

void remember(LBFGSState& state, const Tensor& gradient) {
  const Tensor change = gradient - state.last_gradient;
  const double curvature = dot(state.last_step, change);
  if (!(curvature > 1e-10)) return;  // it would make the Hessian indefinite
  state.history.push_back({state.last_step, change, curvature});
  while (std::ssize(state.history) > state.options.history_size) state.history.pop_front();
  state.scale = curvature / dot(change, change);
}

/// Minus the gradient, times the estimate of the inverse Hessian.
Tensor direction_for(const LBFGSState& state, const Tensor& gradient) {
  Tensor direction = -gradient;
  Tensors shares;
  for (const auto& [step, change, curvature] : std::views::reverse(state.history)) {
    direction -= shares.emplace_back(vecdot(step, direction) / curvature) * change;
  }
  direction *= state.scale;
  for (const auto& [step, change, curvature] : state.history) {
    direction += (shares.back() - vecdot(change, direction) / curvature) * step;
    shares.pop_back();
  }
  return direction;
}

/// A point on the line of a step.
struct Point {
  double length, loss, slope;
  Tensor gradient;
};

/// The minimum of the cubic through two points, kept off the interval's ends; or else its middle.
double between(const Point& a, const Point& b) {
  const double width = b.length - a.length;
  const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
  const double share = 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return a.length + width * (std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.5);
}

/// A point that is lower than `start` and much less steep, or else the lowest that was found.
Point search_line(const Point& start, double length, const std::function<Point(double)>& probe) {
  constexpr double least_decrease = 1e-4, most_slope = 0.9;
  constexpr int most_probes = 25;
  Point low = start;
  std::optional<Point> high;  // a minimum lies between these
  for (int count = 0; count < most_probes; ++count) {
    const Point point = probe(length);
    if (point.loss <= start.loss + least_decrease * length * start.slope && point.loss < low.loss) {
      if (std::abs(point.slope) <= -most_slope * start.slope) return point;
      if (point.slope * (high ? high->length - low.length : 1) >= 0) high = low;
      low = point;
    } else {
      high = point;
    }
    length = high ? between(low, *high) : 4 * length;
  }
  return low;
}

}  // namespace

LBFGS::LBFGS(const Parameters& params, const LBFGSOptions& options) : state_(std::make_shared<LBFGSState>()) {
  set_options(options);
  const auto no_slots = [](const LBFGSOptions& /*unused*/) { return detail::UpdateRule{}; };
  state_->parameters =
      detail::make_optimizer<LBFGSOptions>("LBFGS", {{params, options}}, no_slots)->parameters;
}

const LBFGSOptions& LBFGS::options() const { return state_->options; }

void LBFGS::set_options(const LBFGSOptions& options) const {
  detail::check_not_negative("LBFGS", "lr", options.lr);
  detail::check_positive("LBFGS", "max_iter", static_cast<double>(options.max_iter));
  detail::check_positive("LBFGS", "history_size", static_cast<double>(options.history_size));
  if (options.line_search_fn && *options.line_search_fn != "strong_wolfe") {
    fail<ValueError>(R"(LBFGS: line_search_fn must be "strong_wolfe" or left out, but it is "{}".)",
                     *options.line_search_fn);
  }
  state_->options = options;
}

const std::vector<Variable>& LBFGS::parameters() const { return state_->parameters; }

Tensor LBFGS::step(const Evaluate& evaluate) const {
  if (detail::is_tracing()) {
    fail<ValueError>(
        "LBFGS: it cannot run inside compile. Compile the function that you give to step instead.");
  }
  LBFGSState& state = *state_;
  const LBFGSOptions& options = state.options;
  int64_t evaluations = 0;
  Tensor first_loss;
  const auto measure = [&]() -> Point {
    const auto both = evaluate();
    if (evaluations++ == 0) first_loss = std::get<0>(both);
    const auto gradient_of = [&](const Variable& parameter) { return std::get<1>(both)[parameter]; };
    return {0, std::get<0>(both).item<double>(), 0, flattened(state.parameters, gradient_of)};
  };

  Point here = measure();
  for (int64_t count = 1; largest(here.gradient) > options.tolerance_grad; ++count) {
    const bool is_first = !state.last_step.defined();
    if (!is_first) remember(state, here.gradient);
    const Tensor direction = direction_for(state, here.gradient);
    double length = options.lr * (is_first ? std::min(1.0, 1 / sum(abs(here.gradient)).item<double>()) : 1);
    here.length = 0;
    here.slope = dot(here.gradient, direction);
    state.last_gradient = here.gradient;
    state.last_step = length * direction;
    if (here.slope > -options.tolerance_change) break;

    const Tensor origin =
        flattened(state.parameters, [](const Variable& parameter) { return parameter.value(); });
    const auto probe = [&](double distance) {
      assign_all(state.parameters, origin + distance * direction);
      Point point = measure();
      point.length = distance;
      point.slope = dot(point.gradient, direction);
      return point;
    };
    const double loss_before = here.loss;
    if (options.line_search_fn) {
      here = search_line(here, length, probe);
      state.last_step = here.length * direction;
    }
    assign_all(state.parameters, origin + state.last_step);
    if (count == options.max_iter) break;
    if (!options.line_search_fn) here = measure();
    if (evaluations >= options.max_eval.value_or(options.max_iter * 5 / 4) ||
        largest(state.last_step) <= options.tolerance_change ||
        std::abs(here.loss - loss_before) < options.tolerance_change) {
      break;
    }
  }
  return first_loss;
}

}  // namespace optim
}  // namespace weft
