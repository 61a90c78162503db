// Modules: trees of named parameters, buffers and other modules.
#pragma once

#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/tensor.hpp"

namespace weft {

namespace nn {
class Module;
}

namespace detail {

struct ModuleState;

/// A copy of a module's handle that still has its class, and so its overrides.
using TypedModule = std::function<const nn::Module&()>;

template <class M>
TypedModule typed_copy(const M& module) {
  return [module]() -> const nn::Module& { return module; };  // NOLINT(*-ref-from-parameter): it is a copy
}

/// Calls `copy`. Each Module or Variable that it copies gives a handle to a new, equal one; what was
/// shared stays shared among the copies.
void copy_deeply(const std::function<void()>& copy);

}  // namespace detail

namespace nn {

/// A Variable that is trained.
class Parameter : public Variable {
 public:
  explicit Parameter(const Tensor& value);
};

template <class T>
using Named = std::vector<std::pair<std::string, T>>;

struct LoadStateOptions {
  /// Whether a missing or an unknown name is an error. A wrong shape always is.
  bool strict = true;
};

/// What `load_state_dict` could not match.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys;     ///< the module's Variables that got no value
  std::vector<std::string> unexpected_keys;  ///< the state's names that the module lacks
};

struct ToOptions {
  /// For the floating Variables.
  std::optional<DType> dtype;
};

/// A module of the same type with its own Variables, including those that its members hold.
template <class M>
M clone(const M& module) {
  std::optional<M> copy;
  detail::copy_deeply([&] { copy.emplace(module); });
  return *copy;
}

/// A shared handle: a copy is the same module. Derive from it, `add` the members and write a call operator.
class Module {
 public:
  /// Converts to a deep copy: `Net copy = model.clone();`.
  struct Clone {
    template <std::derived_from<Module> M>
    operator M() const {
      return nn::clone(dynamic_cast<const M&>(source));
    }
    const Module& source;
  };

  Module();
  /// `kind` and `details` are for printing, as in "Linear(in_features=2, out_features=3)".
  explicit Module(std::string kind, std::string details = "");
  Module(const Module& other);
  Module& operator=(const Module& other) = default;
  virtual ~Module();

  /// Registers a module, a Parameter or (as a buffer) a Variable, and returns it. It takes the place of
  /// any member of that name.
  template <class Member>
  Member add(const std::string& name, const Member& member) const {
    if constexpr (std::derived_from<Member, Module>) {
      insert(name, member, detail::typed_copy(member));
    } else {
      insert(name, member);
    }
    return member;
  }
  /// Does nothing if there is no such member.
  void remove(std::string_view name) const;

  /// The direct member of that name, if it is of that kind.
  std::optional<Module> find_module(std::string_view name) const;
  std::optional<Parameter> find_parameter(std::string_view name) const;
  std::optional<Variable> find_buffer(std::string_view name) const;

  /// These go through the whole tree, in PyTorch's order. What is shared is listed once.
  std::vector<Parameter> parameters() const;
  Named<Parameter> named_parameters() const;
  Named<Variable> named_buffers() const;
  /// This module comes first, with an empty name.
  std::vector<Module> modules() const;
  Named<Module> named_modules() const;

  /// A snapshot of the parameters and buffers. A shared one appears under each of its names.
  TensorDict state_dict() const;
  /// Each value takes its Variable's type and device. After an error, nothing has changed.
  IncompatibleKeys load_state_dict(const TensorDict& state, const LoadStateOptions& options = {}) const;

  /// These set the whole tree's mode, also for functions that are already compiled, by calling each member's
  /// own `train`.
  virtual void train(bool mode = true) const;
  void eval() const { train(false); }
  bool training() const;

  /// Moves or converts the Variables in place. An optimiser's state follows them.
  void to(Device device, const ToOptions& options = {}) const;
  void to(DType dtype) const;

  Clone clone() const { return {*this}; }

  /// Whether both handles name one module.
  bool is(const Module& other) const { return state_ == other.state_; }

  /// For weft's own use.
  detail::ModuleState& state() const { return *state_; }

 private:
  void insert(const std::string& name, const Module& module, detail::TypedModule typed = {}) const;
  void insert(const std::string& name, const Parameter& parameter) const;
  void insert(const std::string& name, const Variable& buffer) const;

  std::shared_ptr<detail::ModuleState> state_;
};

/// The tree of modules, one a line.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& stream, const Module& module);

}  // namespace nn

namespace detail {

/// Calls `body` while, on this thread, the named Variables of `module` hold the values in `state`.
void with_state(const nn::Module& module, const TensorDict& state, const std::function<void()>& body);

}  // namespace detail

namespace nn {

/// `module(args...)` with some or all of its parameters and buffers replaced. The module does not change.
template <std::derived_from<Module> M, class... Args>
auto functional_call(const M& module, const TensorDict& state, const Args&... args) {
  std::optional<decltype(module(args...))> result;
  detail::with_state(module, state, [&] { result.emplace(module(args...)); });
  return std::move(*result);
}

}  // namespace nn
}  // namespace weft
