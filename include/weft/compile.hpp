#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>

#include "weft/tree.hpp"

namespace weft {

namespace detail {

/// The programs of one compiled function, whatever its signature or language. A copy shares them.
class ProgramCache {
 public:
  struct Result {
    Tensors tensors;
    std::shared_ptr<const std::any> structure;  // whatever the caller needs to rebuild its tree
  };
  struct Call {
    Tensors inputs;
    std::vector<int64_t> fixed;  // all else about the arguments; a change traces again
    std::function<Result(const Tensors&)> function;
    std::vector<int64_t>
        objects;  // the addresses of objects among the arguments; others may share the program
  };

  ProgramCache();

  /// Runs the function `repeats` times on the same inputs and gives the last results. Inside another
  /// transformation it is simply called.
  Result run(const Call& call, int64_t repeats = 1) const;
  void prepare(const Call& call) const;
  std::string explain(const Call& call, std::string_view stage) const;
  int64_t compilations() const;
  void release() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

struct ExplainOptions {
  /// "graph" (as traced), a pass's name, "plan" (launches and memory), "kernel" or "source" (what runs).
  std::string stage = "plan";
};

/// What `compile` returns. A copy shares its programs.
template <class Function>
class Compiled {
 public:
  explicit Compiled(Function function) : function_(std::make_shared<Function>(std::move(function))) {}

  template <class... Args>
  auto operator()(const Args&... args) const {
    const std::tuple arguments = std::make_tuple(detail::as_tree(args)...);
    using Output = decltype(detail::call_on_tree(*function_, arguments));
    const detail::ProgramCache::Result result = programs_.run(bind(arguments));
    if constexpr (!std::is_same_v<Output, std::tuple<>>) {
      return detail::with_leaves(std::any_cast<const Output&>(*result.structure), result.tensors);
    }
  }

  /// Compiles for these arguments now. Changes no Variable.
  template <class... Args>
  void prepare(const Args&... args) const {
    programs_.prepare(bind(std::make_tuple(detail::as_tree(args)...)));
  }

  /// Text for reading, which is free to change: `g.explain(x, y)` or `g.explain({.stage = "source"}, x, y)`.
  template <class... Args>
  std::string explain(const ExplainOptions& options, const Args&... args) const {
    return programs_.explain(bind(std::make_tuple(detail::as_tree(args)...)), options.stage);
  }
  template <class... Args>
  std::string explain(const Args&... args) const {
    return explain(ExplainOptions{}, args...);
  }

  /// How many programs it has built.
  int64_t compilations() const { return programs_.compilations(); }
  /// Frees its programs and their buffers.
  void release() const { programs_.release(); }

 private:
  template <class Arguments>
  detail::ProgramCache::Call bind(const Arguments& arguments) const {
    detail::ProgramCache::Call call;
    call.fixed.push_back(reinterpret_cast<intptr_t>(&typeid(Arguments)));
    call.inputs = detail::leaves_of(arguments, &call.fixed);
    call.function = [this, &arguments](const Tensors& inputs) -> detail::ProgramCache::Result {
      auto output = detail::call_on_tree(*function_, detail::with_leaves(arguments, inputs));
      Tensors leaves = detail::leaves_of(output);
      return {std::move(leaves), std::make_shared<const std::any>(std::move(output))};
    };
    return call;
  }

  std::shared_ptr<Function> function_;
  detail::ProgramCache programs_;
};

/// Traces `function` on first use and runs it as one optimised program.
///
/// Tensors and floats are inputs (the function receives a float as a Tensor), and Variables that it reads
/// or assigns stay live. It traces again when a shape, type or device changes, or an integer, boolean or
/// string argument, or a module or an optimiser that it used. Other captured values are constants.
template <class Function>
Compiled<Function> compile(Function function) {
  return Compiled<Function>(std::move(function));
}

}  // namespace weft
