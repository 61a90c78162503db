// Optimisers, with PyTorch's arguments and defaults.
#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "weft/grad.hpp"
#include "weft/tensor.hpp"

namespace weft {

namespace detail {
struct OptimizerState;
}

namespace optim {

/// From the number of updates so far, an int64 scalar, to a rate.
using Schedule = std::function<Tensor(const Tensor& updates)>;

/// A number or a schedule.
struct LearningRate {
  LearningRate(double rate) : number(rate) {}
  template <class Function>
    requires std::is_invocable_r_v<Tensor, const Function&, const Tensor&>
  LearningRate(Function function) : schedule(std::move(function)) {}

  double number = 0;
  Schedule schedule;
};

struct CosineOptions {
  int64_t warmup = 0;
  double end = 0;
};
/// Rises in a line from 0 to `peak` over the warm-up, then falls along a cosine to `end`, which it reaches
/// after `steps` updates in all and keeps.
Schedule cosine(double peak, int64_t steps, const CosineOptions& options = {});

struct StepOptions {
  double gamma = 0.1;
};
/// Starts at `lr`, and is multiplied by gamma after every `step_size` updates.
Schedule step(double lr, int64_t step_size, const StepOptions& options = {});
/// Starts at `lr`, and is multiplied by gamma after every update.
Schedule exponential(double lr, double gamma);

struct LinearOptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};
/// `lr` times a factor that moves in a line over `total_iters` updates, and then stays.
Schedule linear(double lr, const LinearOptions& options = {});

struct OneCycleOptions {
  double pct_start = 0.3;               ///< the share of the steps that rise
  std::string anneal_strategy = "cos";  ///< or "linear"
  double div_factor = 25;
  double final_div_factor = 1e4;
};
/// Rises from max_lr / div_factor to `max_lr`, then falls to the first rate over final_div_factor and stays.
Schedule one_cycle(double max_lr, int64_t total_steps, const OneCycleOptions& options = {});

/// The gradients, scaled so that their joint Euclidean norm is at most `max_norm`, and the norm before.
std::tuple<Gradients, Tensor> clip_grad_norm(const Gradients& gradients, double max_norm);
/// The gradients, with each element limited to [-clip_value, clip_value].
Gradients clip_grad_value(const Gradients& gradients, double clip_value);

/// A list of Parameters or other Variables.
struct Parameters {
  Parameters(std::initializer_list<Variable> list) : variables(list) {}
  template <std::derived_from<Variable> V>
  Parameters(const std::vector<V>& list) : variables(list.begin(), list.end()) {}

  std::vector<Variable> variables;
};

/// Parameters with options of their own.
template <class Options>
struct Group {
  Parameters params;
  Options options;
};

/// The value of one option. A pair or an array, such as `betas`, is a vector.
struct Option : std::variant<bool, int64_t, double, std::string, std::vector<double>> {
  using variant::variant;
  Option(std::initializer_list<double> numbers) : variant(std::vector<double>(numbers)) {}
};

/// A shared handle: a copy is the same optimiser. Its state follows the parameters' device and type, and is
/// float32 for half types.
class Optimizer {
 public:
  /// Takes one step. `gradients` has one for each of the parameters, and may have others.
  void update(const Gradients& gradients) const;

  /// Differentiates `loss(args...)`, updates, and returns the loss.
  template <class Function, class... Args>
  Tensor minimize(Function loss, const Args&... args) const {
    auto [value, gradients] = value_and_grad(std::move(loss), parameters())(args...);
    update(gradients);
    return value;
  }

  /// Of all groups, in order.
  const std::vector<Variable>& parameters() const;
  size_t group_count() const;

  /// The rate of a group's next update. Waits for the device.
  double lr(size_t group = 0) const;
  /// For every group, or for one. A number takes effect in a compiled step without recompiling.
  void set_lr(const LearningRate& rate) const;
  void set_lr(const LearningRate& rate, size_t group) const;

  /// An option by its name in the optimiser's struct of options, such as "weight_decay".
  Option option(std::string_view name, size_t group = 0) const;
  /// For every group, or for one. A compiled step follows. It compiles again only for an option that is not
  /// a real number, or for a momentum that leaves or becomes 0.
  void set_option(std::string_view name, const Option& value) const;
  void set_option(std::string_view name, const Option& value, size_t group) const;

  /// A snapshot: "step", "param_groups.0.lr", "state.0.exp_avg" and so on.
  TensorDict state_dict() const;
  /// After an error, nothing has changed.
  void load_state_dict(const TensorDict& state) const;

  /// For weft's own use.
  detail::OptimizerState& state() const { return *state_; }

 protected:
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<detail::OptimizerState> state_;
};

struct SGDOptions {
  LearningRate lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(const Parameters& params, const SGDOptions& options = {});
  explicit SGD(const std::vector<Group<SGDOptions>>& groups);
};

struct AdamOptions {
  LearningRate lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;  ///< whether to divide by the greatest mean square so far
};

class Adam : public Optimizer {
 public:
  explicit Adam(const Parameters& params, const AdamOptions& options = {});
  explicit Adam(const std::vector<Group<AdamOptions>>& groups);
};

struct AdamWOptions {
  LearningRate lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

/// Adam whose weight decay shrinks the parameters directly, not through the gradient.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const Parameters& params, const AdamWOptions& options = {});
  explicit AdamW(const std::vector<Group<AdamWOptions>>& groups);
};

struct AdamaxOptions {
  LearningRate lr = 2e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
};

/// Adam with a decaying maximum of |gradient| in place of the root mean square.
class Adamax : public Optimizer {
 public:
  explicit Adamax(const Parameters& params, const AdamaxOptions& options = {});
  explicit Adamax(const std::vector<Group<AdamaxOptions>>& groups);
};

struct NAdamOptions {
  LearningRate lr = 2e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum_decay = 4e-3;
  bool decoupled_weight_decay = false;
};

/// Adam with Nesterov momentum.
class NAdam : public Optimizer {
 public:
  explicit NAdam(const Parameters& params, const NAdamOptions& options = {});
  explicit NAdam(const std::vector<Group<NAdamOptions>>& groups);
};

struct RAdamOptions {
  LearningRate lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled_weight_decay = false;
};

/// Adam that trusts the mean square only as far as its estimate has settled.
class RAdam : public Optimizer {
 public:
  explicit RAdam(const Parameters& params, const RAdamOptions& options = {});
  explicit RAdam(const std::vector<Group<RAdamOptions>>& groups);
};

struct AdaBeliefOptions {
  LearningRate lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-16;
  double weight_decay = 0;
};

/// Adam with the gradient's variance in place of its mean square. Its weight decay is decoupled.
class AdaBelief : public Optimizer {
 public:
  explicit AdaBelief(const Parameters& params, const AdaBeliefOptions& options = {});
  explicit AdaBelief(const std::vector<Group<AdaBeliefOptions>>& groups);
};

struct RpropOptions {
  LearningRate lr = 1e-2;  ///< the size of the first step
  std::pair<double, double> etas = {0.5, 1.2};
  std::pair<double, double> step_sizes = {1e-6, 50};
};

/// Gives each element a step that grows while its gradient keeps its sign, and shrinks when that changes.
class Rprop : public Optimizer {
 public:
  explicit Rprop(const Parameters& params, const RpropOptions& options = {});
  explicit Rprop(const std::vector<Group<RpropOptions>>& groups);
};

struct RMSpropOptions {
  LearningRate lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

/// Divides each step by a running root mean square of the gradient.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const Parameters& params, const RMSpropOptions& options = {});
  explicit RMSprop(const std::vector<Group<RMSpropOptions>>& groups);
};

struct AdagradOptions {
  LearningRate lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// Divides each step by the root of the sum of all squared gradients.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const Parameters& params, const AdagradOptions& options = {});
  explicit Adagrad(const std::vector<Group<AdagradOptions>>& groups);
};

struct AdadeltaOptions {
  LearningRate lr = 1.0;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
};

/// Scales the gradient by the ratio of the recent steps' size to the recent gradients'.
class Adadelta : public Optimizer {
 public:
  explicit Adadelta(const Parameters& params, const AdadeltaOptions& options = {});
  explicit Adadelta(const std::vector<Group<AdadeltaOptions>>& groups);
};

struct LionOptions {
  LearningRate lr = 1e-4;
  std::pair<double, double> betas = {0.9, 0.99};
  double weight_decay = 0;
};

/// Steps by the sign of the momentum. Its weight decay is decoupled.
class Lion : public Optimizer {
 public:
  explicit Lion(const Parameters& params, const LionOptions& options = {});
  explicit Lion(const std::vector<Group<LionOptions>>& groups);
};

struct MuonOptions {
  LearningRate lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  std::string adjust_lr_fn = "original";  ///< or "match_rms_adamw"
};

/// Steps by the momentum, made nearly orthogonal. Every parameter must be a matrix.
class Muon : public Optimizer {
 public:
  explicit Muon(const Parameters& params, const MuonOptions& options = {});
  explicit Muon(const std::vector<Group<MuonOptions>>& groups);
};

/// How to update one parameter. Its tensors have the type that it is updated in, which is no half type.
struct Rule {
  /// What a checkpoint knows it by.
  std::string name;
  /// Gives a parameter's first state: tensors of any shapes, with the same names for all. It may be empty.
  std::function<TensorDict(const Tensor& parameter)> init;
  /// Replaces the entries of `state`, and returns the new parameter. `options` has "lr", "step", which is 1
  /// in the first update, and the optimiser's own.
  std::function<Tensor(const Tensor& parameter, const Tensor& gradient, TensorDict& state,
                       const TensorDict& options)>
      update;
};

struct CustomOptions {
  LearningRate lr = 1e-3;
  /// Each is a number, or several, which the rule gets as a vector.
  std::map<std::string, Option> options;
};

/// Updates by a rule of your own.
class Custom : public Optimizer {
 public:
  Custom(const Rule& rule, const Parameters& params, const CustomOptions& options = {});
  Custom(const Rule& rule, const std::vector<Group<CustomOptions>>& groups);
};

}  // namespace optim
}  // namespace weft
