// Compiled functions. A call that finds its program runs no Python code.
#include "weft/compile.hpp"

#include "bind.hpp"
#include "tree.hpp"
#include "watching.hpp"

namespace weft::python {
namespace {

using detail::ProgramCache;
using Form = std::shared_ptr<nb::object>;

template <class... Args>
nb::object on_edits(const char* function, const Args&... args) {
  return call_back(import_module("weft._state._edits").attr(function), nb::make_tuple(args...));
}

struct CompiledFunction {
  explicit CompiledFunction(nb::handle callable) : function(callable) {
    kept.append(callable);
    kept.append(constants.known);
  }

  nb::handle function;
  nb::list kept;
  Constants constants;
  Watches watches{kept};
  ProgramCache programs;
};

/// One call's arguments, as the library takes them.
class BoundCall {
 public:
  BoundCall(CompiledFunction& compiled, const nb::args& args, const nb::kwargs& kwargs)
      : function_(compiled.function),
        args_(args),
        kwargs_(kwargs),
        watching_(compiled.watches, function_, args, kwargs) {
    call_.inputs.reserve(args.size());
    call_.fixed.reserve(args.size() + 8);
    flatten(args, call_.inputs, &call_.fixed, &compiled.constants);
    if (kwargs.size() > 0) flatten(kwargs, call_.inputs, &call_.fixed, &compiled.constants);
    for (size_t i = 0; compiled.constants.has_objects && i < call_.fixed.size(); ++i) {
      if (call_.fixed[i] < -1)
        call_.objects.insert(call_.objects.end(),
                             {static_cast<int64_t>(i), std::exchange(call_.fixed[i], -2)});
    }
    call_.function = [this](const Tensors& inputs) { return trace(inputs); };
  }
  BoundCall(const BoundCall&) = delete;
  BoundCall& operator=(const BoundCall&) = delete;

  operator const ProgramCache::Call&() const { return call_; }

 private:
  ProgramCache::Result trace(const Tensors& inputs) const {
    const Locked scope;
    const nb::object both = with_leaves(nb::make_tuple(args_, kwargs_), inputs);
    const nb::object before = on_edits("snapshot", both);
    const nb::object returned = call_back(function_, nb::tuple(both[0]), both[1]);
    const nb::object output = nb::make_tuple(returned, on_edits("since", before));
    ProgramCache::Result result{.structure = std::make_shared<const std::any>(share(form_of(output)))};
    flatten(output, result.tensors);
    return result;
  }

  nb::handle function_, args_, kwargs_;
  Watching watching_;
  ProgramCache::Call call_;
};

nb::object run(CompiledFunction& self, const nb::args& args, const nb::kwargs& kwargs) {
  const BoundCall call(self, args, kwargs);
  const ProgramCache::Result result = unlocked([&] { return self.programs.run(call); });
  const nb::handle form = *std::any_cast<const Form&>(*result.structure);
  if (Py_SIZE(PyTuple_GET_ITEM(form.ptr(), 1)) == 0)
    return with_leaves(PyTuple_GET_ITEM(form.ptr(), 0), result.tensors);
  const nb::object output = with_leaves(form, result.tensors);
  on_edits("apply", nb::object(output[1]), nb::make_tuple(args, kwargs));
  return output[0];
}

}  // namespace

void bind_compile(nb::module_& core) {
  nb::class_<CompiledFunction>(core, "Compiled", collects_kept<CompiledFunction>())
      .def(nb::init<nb::handle>(), "function"_a)
      .def("__call__", run,
           nb::sig("def __call__(self, *args: typing.Any, **kwargs: typing.Any) -> typing.Any"))
      .def(
          "prepare",
          [](CompiledFunction& self, const nb::args& args, const nb::kwargs& kwargs) {
            const BoundCall call(self, args, kwargs);
            unlocked([&] { self.programs.prepare(call); });
          },
          nb::sig("def prepare(self, *args: object, **kwargs: object) -> None"),
          "Compiles for these arguments now. Changes no Variable.")
      .def(
          "explain",
          [](CompiledFunction& self, const nb::args& args, const std::string& stage,
             const nb::kwargs& kwargs) {
            const BoundCall call(self, args, kwargs);
            return unlocked([&] { return self.programs.explain(call, stage); });
          },
          "args"_a, "stage"_a = "plan", "kwargs"_a,
          nb::sig("def explain(self, *args: object, stage: str = 'plan', **kwargs: object) -> str"),
          "The program as text for reading. The stage is 'graph', a pass, 'plan', 'kernel' or 'source'.")
      .def_prop_ro(
          "compilations", [](const CompiledFunction& self) { return self.programs.compilations(); },
          "How many programs it has built.")
      .def(
          "release",
          [](CompiledFunction& self) {
            self.constants.known.clear();
            self.watches.clear();
            unlocked([&] { self.programs.release(); });
          },
          "Frees its programs and their buffers.");
}

}  // namespace weft::python
