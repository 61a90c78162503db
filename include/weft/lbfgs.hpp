// Limited-memory BFGS, for a smooth loss on all the data at once.
#pragma once

#include <optional>
#include <string>

#include "weft/optim.hpp"

namespace weft {

namespace detail {
struct LBFGSState;
}

namespace optim {

struct LBFGSOptions {
  double lr = 1;
  int64_t max_iter = 20;            ///< in one call
  std::optional<int64_t> max_eval;  ///< in one call; by default 1.25 * max_iter
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  int64_t history_size = 100;
  std::optional<std::string> line_search_fn;  ///< "strong_wolfe"; without one, steps have the length lr
};

/// It chooses its steps on the host, so it cannot run inside `compile` or a Trainer. A copy is the same
/// optimiser.
class LBFGS {
 public:
  using Evaluate = std::function<std::tuple<Tensor, Gradients>()>;

  explicit LBFGS(const Parameters& params, const LBFGSOptions& options = {});

  /// Takes up to max_iter steps, and returns the loss before them. `evaluate` gives the loss and its
  /// gradients at the parameters' current values, and may be compiled.
  Tensor step(const Evaluate& evaluate) const;

  /// `step`, for `loss(args...)`.
  template <class Function, class... Args>
  Tensor minimize(Function loss, const Args&... args) const {
    const auto both = value_and_grad(std::move(loss), parameters());
    return step([&] { return both(args...); });
  }

  const std::vector<Variable>& parameters() const;

  const LBFGSOptions& options() const;
  /// They hold from the next `step` on.
  void set_options(const LBFGSOptions& options) const;

 private:
  std::shared_ptr<detail::LBFGSState> state_;
};

}  // namespace optim
}  // namespace weft
