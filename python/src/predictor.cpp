// Models that `weft train` saved.
#include "weft/predictor.hpp"
#include <nanobind/stl/optional.h>
#include <cmath>
#include "bind.hpp"
#include "path.hpp"

namespace weft::python {
namespace {

Predictor::Columns to_columns(nb::handle table) {
  Predictor::Columns columns;
  for (const nb::handle column : table.attr("items")()) {
    const nb::object values = column[1];
    if (PyUnicode_Check(values.ptr())) unexpected("a list of cells for each column", values);
    std::vector<std::string>& cells = columns[from<std::string>(nb::str(column[0]))];
    for (const nb::handle cell : values) {
      const bool is_missing =
          cell.is_none() || (!PyLong_Check(cell.ptr()) && std::isnan(if_scalar(cell).value_or(0).real()));
      cells.push_back(is_missing ? "" : from<std::string>(nb::str(cell)));
    }
  }
  return columns;
}

Prediction predict(const Predictor& self, nb::handle data) {
  if (PyUnicode_Check(data.ptr()) || PyBytes_Check(data.ptr()) || nb::hasattr(data, "__fspath__")) {
    const Path path = from<Path>(data);
    return unlocked([&] { return self.predict(path.bytes); });
  }
  if (nb::hasattr(data, "items")) {
    const Predictor::Columns table = to_columns(data);
    return unlocked([&] { return self.predict_table(table); });
  }
  const Tensor x = argument<Tensor>("predict", data);
  return unlocked([&] { return self.predict(x); });
}

OptionalTensor if_defined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

}  // namespace

void bind_predictor(nb::module_& core) {
  nb::class_<Prediction>(core, "Prediction", "One entry for each row of the data.")
      .def_ro("labels", &Prediction::labels,
              "A classifier's likeliest class, spelled as in the training data.")
      .def_prop_ro(
          "probabilities", [](const Prediction& self) { return if_defined(self.probabilities); },
          "A classifier's probabilities: (rows, classes).")
      .def_prop_ro(
          "values", [](const Prediction& self) { return if_defined(self.values); },
          "A regression's result in the target's units: (rows, outputs).")
      .def_ro("warnings", &Prediction::warnings, "What was assumed or left out, such as an unseen category.");
  nb::class_<Predictor>(core, "Predictor", "Runs a model that `weft train` saved.")
      .def_static("load",
                  wrap(
                      "load", +[](const Path& path,
                                  OptionalDevice device) { return Predictor::load(path.bytes, {device}); }),
                  "path"_a, "device"_a = nb::none(), "Reads the model, with its scaling and categories.")
      .def_prop_ro("classes", &Predictor::classes,
                   "In the order of the probabilities. Empty for a regression.")
      .def_prop_ro("columns", &Predictor::columns, "The columns that a table must have.")
      .def("predict", predict, "data"_a,
           "Takes a path, unscaled rows as an array, or a table: a dict of columns or a data frame.");
}

}  // namespace weft::python
