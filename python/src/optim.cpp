// The library's side of optimisers and schedules.
#include "optim.hpp"

#include <nanobind/stl/optional.h>

#include "bind.hpp"
#include "tree.hpp"
#include "weft/lbfgs.hpp"

namespace weft::python {
namespace {

using Settings = nb::typed<nb::dict, nb::str, nb::any>;

optim::LearningRate to_rate(nb::handle rate, nb::list& kept) {
  if (PyCallable_Check(rate.ptr()) == 0) return argument<double>("lr", rate);
  kept.append(rate);
  return [rate](const Tensor& updates) {
    const Locked scope;
    const nb::object result = call_back(rate, nb::make_tuple(Tensor(updates)));
    return to_tensor(result, if_scalar(result) ? OptionalType(float64) : std::nullopt);
  };
}

template <class T>
T setting(nb::handle group, const char* name) {
  return argument<T>(name, group[name]);
}

/// The value for an option that is now `like`.
optim::Option to_option(const char* name, nb::handle value, const optim::Option& like) {
  const auto convert = [&]<class T>(const T& /*like*/) -> optim::Option {
    if constexpr (std::is_same_v<T, std::vector<double>>) {
      T numbers;
      for (const nb::handle item : value) numbers.push_back(argument<double>(name, item));
      return numbers;
    } else {
      return argument<T>(name, value);
    }
  };
  return std::visit(convert, static_cast<const optim::Option::variant&>(like));
}

nb::object from_option(const optim::Option& option) {
  const nb::object value = std::visit([](const auto& held) { return nb::cast(held); },
                                      static_cast<const optim::Option::variant&>(option));
  return nb::isinstance<nb::list>(value) ? nb::tuple(value) : value;
}

void bind_schedules(nb::module_& core) {
  struct Bound {
    optim::Schedule schedule;
  };
  nb::class_<Bound> bound(core, "Schedule");
  bound.def("__call__", [](const Bound& self, Raw<Tensor> given) {
    const Tensor updates = given.get();
    return unlocked([&] { return self.schedule(updates); });
  });
  const auto maker = [&](const char* name, auto function) { bound.def_static(name, wrap(name, +function)); };
  maker("cosine", [](double peak, int64_t steps, int64_t warmup, double end) {
    return Bound{optim::cosine(peak, steps, {warmup, end})};
  });
  maker("step", [](double lr, int64_t size, double gamma) { return Bound{optim::step(lr, size, {gamma})}; });
  maker("exponential", [](double lr, double gamma) { return Bound{optim::exponential(lr, gamma)}; });
  maker("linear", [](double lr, double start, double end, int64_t steps) {
    return Bound{optim::linear(lr, {start, end, steps})};
  });
  maker("one_cycle",
        [](double peak, int64_t steps, double share, const std::string& strategy, double first, double last) {
          return Bound{optim::one_cycle(peak, steps, {share, strategy, first, last})};
        });
}

void bind_lbfgs(nb::module_& core) {
  const auto options_in = [](nb::handle given) {
    return optim::LBFGSOptions{setting<double>(given, "lr"),
                               setting<int64_t>(given, "max_iter"),
                               setting<OptionalInt>(given, "max_eval"),
                               setting<double>(given, "tolerance_grad"),
                               setting<double>(given, "tolerance_change"),
                               setting<int64_t>(given, "history_size"),
                               setting<std::optional<std::string>>(given, "line_search_fn")};
  };
  nb::class_<optim::LBFGS>(core, "LBFGS")
      .def_static("create",
                  [=](nb::handle params, const Settings& options) {
                    return optim::LBFGS(argument<std::vector<Variable>>("LBFGS", params),
                                        options_in(options));
                  })
      .def("set_options",
           [=](const optim::LBFGS& self, const Settings& options) { self.set_options(options_in(options)); })
      .def("step", [](const optim::LBFGS& self, nb::handle evaluate) {
        const auto checked = [evaluate] {
          const Locked scope;
          const nb::object both = call_back(evaluate, nb::tuple());
          if (!nb::isinstance<nb::tuple>(both) || nb::len(both) != 2 ||
              !nb::isinstance<BoundGradients>(both[1])) {
            unexpected("(loss, Gradients), as value_and_grad gives", both);
          }
          return std::tuple(to_tensor(both[0]), nb::cast<const BoundGradients&>(both[1]).gradients);
        };
        return unlocked([&] { return self.step(checked); });
      });
}

/// Each group is a dict of "params" and every option.
template <class Optimizer, class Options>
BoundOptimizer make(const nb::typed<nb::list, Settings>& settings) {
  nb::list kept;
  std::vector<optim::Group<Options>> groups;
  for (const nb::handle group : settings) {
    auto options = flat::read_options<Options>(
        [&](const char* name, const optim::Option& like) { return to_option(name, group[name], like); });
    options.lr = to_rate(group["lr"], kept);
    groups.push_back({setting<std::vector<Variable>>(group, "params"), std::move(options)});
  }
  return {Optimizer(groups), kept};
}

BoundOptimizer make_custom(Raw<std::string> name, nb::handle init, const nb::callable& update,
                           const nb::typed<nb::list, Settings>& settings) {
  nb::list kept;
  kept.append(update);
  optim::Rule rule{argument<std::string>("Rule", name.object)};
  if (!init.is_none()) {
    rule.init = [init](const Tensor& parameter) {
      return argument<TensorDict>("Rule.init", call_back(init, nb::make_tuple(Tensor(parameter))));
    };
  }
  rule.update = [update = nb::handle(update)](const Tensor& parameter, const Tensor& gradient,
                                              TensorDict& state, const TensorDict& options) {
    const Locked scope;
    const nb::dict entries = to_dict(state);
    const nb::object next =
        call_back(update, nb::make_tuple(Tensor(parameter), Tensor(gradient), entries, to_dict(options)));
    if (if_tensor(next) == nullptr) unexpected("a rule's update to return the new parameter", next);
    state = argument<TensorDict>("Rule.update", entries);
    return *if_tensor(next);
  };
  std::vector<optim::Group<optim::CustomOptions>> groups;
  for (const nb::handle group : settings) {
    optim::CustomOptions options{to_rate(group["lr"], kept)};
    for (const auto [key, value] : nb::borrow<nb::dict>(group)) {
      const auto option = from<std::string>(key);
      if (option == "params" || option == "lr") continue;
      const optim::Option like =
          is_list_or_tuple(value) ? optim::Option(std::vector<double>()) : optim::Option(0.0);
      options.options.emplace(option, to_option(option.c_str(), value, like));
    }
    groups.push_back({setting<std::vector<Variable>>(group, "params"), std::move(options)});
  }
  return {optim::Custom(rule, groups), kept};
}

}  // namespace

void bind_optim(nb::module_& core) {
  using Self = BoundOptimizer&;
  nb::class_<BoundOptimizer>(core, "Optimizer", collects_kept<BoundOptimizer>())
      .def_static("SGD", make<optim::SGD, optim::SGDOptions>)
      .def_static("Adam", make<optim::Adam, optim::AdamOptions>)
      .def_static("AdamW", make<optim::AdamW, optim::AdamWOptions>)
      .def_static("Adamax", make<optim::Adamax, optim::AdamaxOptions>)
      .def_static("NAdam", make<optim::NAdam, optim::NAdamOptions>)
      .def_static("RAdam", make<optim::RAdam, optim::RAdamOptions>)
      .def_static("RMSprop", make<optim::RMSprop, optim::RMSpropOptions>)
      .def_static("Adagrad", make<optim::Adagrad, optim::AdagradOptions>)
      .def_static("Adadelta", make<optim::Adadelta, optim::AdadeltaOptions>)
      .def_static("AdaBelief", make<optim::AdaBelief, optim::AdaBeliefOptions>)
      .def_static("Rprop", make<optim::Rprop, optim::RpropOptions>)
      .def_static("Lion", make<optim::Lion, optim::LionOptions>)
      .def_static("Muon", make<optim::Muon, optim::MuonOptions>)
      .def_static("Custom", make_custom, "name"_a, "init"_a.none(), "update"_a, "groups"_a)
      .def("update",
           [](Self self, const BoundGradients& given) {
             const Watching watching(self.watches, self.kept);
             unlocked([&] { self.optimizer.update(given.gradients); });
           })
      .def("lr", [](Self self, size_t group) { return unlocked([&] { return self.optimizer.lr(group); }); })
      .def("set_lr", [](Self self, nb::handle rate,
                        size_t group) { self.optimizer.set_lr(to_rate(rate, self.kept), group); })
      .def("option", [](Self self, const std::string& name,
                        size_t group) { return from_option(self.optimizer.option(name, group)); })
      .def(
          "set_option",
          [](Self self, const std::string& name, nb::handle value, OptionalInt group) {
            const optim::Option option = to_option(name.c_str(), value, self.optimizer.option(name));
            group ? self.optimizer.set_option(name, option, *group) : self.optimizer.set_option(name, option);
          },
          "name"_a, "value"_a.none(), "group"_a.none())
      .def("state_dict", [](Self self) { return to_dict(self.optimizer.state_dict()); })
      .def("load_state_dict",
           [](Self self, Raw<TensorDict> state) { self.optimizer.load_state_dict(state.get()); });

  bind_schedules(core);
  bind_lbfgs(core);
  core.def(
      "clip_grad_norm",
      [](const BoundGradients& given, double max_norm) {
        auto [gradients, norm] = unlocked([&] { return optim::clip_grad_norm(given.gradients, max_norm); });
        return nb::make_tuple(BoundGradients{std::move(gradients), given.variables}, std::move(norm));
      },
      "grads"_a, "max_norm"_a,
      nb::sig("def clip_grad_norm(grads: Gradients, max_norm: float) -> tuple[Gradients, Tensor]"),
      "The gradients, scaled so that their joint norm is at most max_norm, and the norm before.");
  core.def(
      "clip_grad_value",
      [](const BoundGradients& given, double limit) {
        return BoundGradients{unlocked([&] { return optim::clip_grad_value(given.gradients, limit); }),
                              given.variables};
      },
      "grads"_a, "clip_value"_a, "The gradients, with each element limited to [-clip_value, clip_value].");
}

}  // namespace weft::python
