// Index notation.
#include "weft/formula.hpp"

#include "bind.hpp"

namespace weft::python {
namespace {

struct Keywords {
  explicit Keywords(const nb::kwargs& keywords) {
    std::vector<nb::handle> all;
    for (const auto& [key, value] : keywords) all.push_back(value);
    for (const auto& [key, value] : keywords) {
      std::string name = from<std::string>(key);
      if (PyCallable_Check(value.ptr()) != 0) {
        functions.emplace_back(std::move(name), [function = value](const Tensors& arguments) {
          const Locked scope;
          return to_tensor(call_back(function, to_tuple(arguments)));
        });
        continue;
      }
      const Operand operand = argument<Operand>(("formula: " + name).c_str(), value, all);
      operands.emplace_back(std::move(name), operand);
    }
  }

  NamedOperands operands;
  NamedFunctions functions;
};

template <class Result>
auto with_keywords(Result (Formula::*method)(const NamedOperands&, const NamedFunctions&) const) {
  return [method](const Formula& self, const nb::kwargs& keywords) {
    const Keywords given(keywords);
    return unlocked([&] { return (self.*method)(given.operands, given.functions); });
  };
}

}  // namespace

void bind_formula(nb::module_& core) {
  // The text is positional, so that an operand may have any name.
  core.def(
      "formula",
      [](Raw<std::string> given, const nb::kwargs& keywords) {
        const auto text = argument<std::string>("formula", given.object);
        const Keywords named(keywords);
        return unlocked([&] { return formula(text, named.operands, named.functions); });
      },
      nb::sig("def formula(text: str, /, **operands: weft._types.FormulaOperand) -> Tensor"),
      "Evaluates index notation, such as \"C[i,j] := A[i,k] * B[k,j]\". An index that is not on the left is "
      "summed.");

  core.def(
      "einsum",
      [](Raw<std::string> given, const nb::args& arguments) {
        const auto subscripts = argument<std::string>("einsum", given.object);
        const auto operands = argument<Tensors>("einsum", arguments);
        return unlocked([&] { return einsum(subscripts, operands); });
      },
      nb::sig("def einsum(subscripts: str, /, *operands: weft._types.TensorLike) -> Tensor"),
      "NumPy's einsum. Operands are contracted in the cheapest order.");

  nb::class_<Formula>(core, "Formula", "A parsed formula. Call it with its operands as keywords.")
      .def(
          "__init__",
          [](Formula* self, Raw<std::string> text) {
            new (self) Formula(argument<std::string>("Formula", text.object));
          },
          "text"_a)
      .def("__call__", with_keywords(&Formula::operator()),
           nb::sig("def __call__(self, /, **operands: weft._types.FormulaOperand) -> Tensor"))
      .def("explain", with_keywords(&Formula::explain),
           nb::sig("def explain(self, /, **operands: weft._types.FormulaOperand) -> str"),
           "The inferred ranges, the gradients as formulas, and the plans. Text for reading, free to change.")
      .def_prop_ro("text", &Formula::text)
      .def("__reduce__",
           [](const Formula& self) {
             return nb::make_tuple(nb::type<Formula>(), nb::make_tuple(self.text()));
           })
      .def("__repr__", [](const Formula& self) { return nb::str("weft.Formula({!r})").format(self.text()); });
}

}  // namespace weft::python
