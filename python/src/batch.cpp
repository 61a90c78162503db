#include "batch.hpp"

#include <cstring>

#include "bind.hpp"

namespace weft::python {
namespace {

using HeldForm = std::shared_ptr<nb::object>;

nb::object on_batches(const char* function, const nb::tuple& arguments) {
  return call_back(import_module("weft._batches").attr(function), arguments);
}

/// Nothing unless each argument is a tensor, a NumPy array or a float, which is the usual case and needs no
/// Python code.
std::optional<Tensors> plain_tensors(nb::handle batch) {
  if (!is_list_or_tuple(batch)) return std::nullopt;
  Tensors tensors;
  tensors.reserve(Py_SIZE(batch.ptr()));
  for (Py_ssize_t i = 0; i < Py_SIZE(batch.ptr()); ++i) {
    const nb::handle item = item_of(batch.ptr(), i);
    if (const Tensor* tensor = if_tensor(item)) {
      tensors.push_back(*tensor);
    } else if (is_numpy_array(item) || PyFloat_Check(item.ptr())) {
      tensors.push_back(to_tensor(nb::borrow(item)));
    } else {
      return std::nullopt;
    }
  }
  return tensors;
}

Tensor batch_tensor(nb::handle array) {
  try {
    return to_tensor(array);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    throw TypeError("Trainer: " + nb::cast<std::string>(nb::str(error.value())) +
                    " A batch holds arrays, numbers, strings and None, in tuples, lists, mappings and "
                    "dataclasses.");
  }
}

}  // namespace

SplitBatch split_batch(nb::handle batch) {
  const nb::tuple arguments = is_list_or_tuple(batch) ? nb::tuple(batch) : nb::make_tuple(batch);
  const nb::object parts = on_batches("split", nb::make_tuple(arguments));
  const nb::tuple arrays(parts[0]);
  if (parts[1].is_none()) return {arrays};
  const auto text = from<std::string>(parts[2]);
  detail::BatchForm form{std::vector<int64_t>(text.size() / sizeof(int64_t) + 1),
                         {std::any(share(nb::object(parts[1])))}};
  std::memcpy(form.words.data(), text.data(), text.size());
  return {arrays, std::make_shared<const detail::BatchForm>(std::move(form))};
}

detail::Batch to_batch(nb::handle batch) {
  if (std::optional<Tensors> plain = plain_tensors(batch)) return {*std::move(plain)};
  SplitBatch split = split_batch(batch);
  Tensors tensors;
  tensors.reserve(split.arrays.size());
  for (const nb::handle array : split.arrays) tensors.push_back(batch_tensor(array));
  return {std::move(tensors), std::move(split.form)};
}

nb::tuple to_arguments(const detail::Batch& batch) {
  nb::tuple tensors = to_tuple(batch.tensors);
  if (!batch.form) return tensors;
  const nb::handle form = *std::any_cast<const HeldForm&>(batch.form->arguments[0]);
  return nb::tuple(on_batches("joined", nb::make_tuple(form, tensors)));
}

data::Batches to_batches(nb::handle batches, nb::handle open_pass) {
  if (batches.is_none()) return {};
  if (nb::isinstance<data::Loader>(batches)) return nb::cast<const data::Loader&>(batches);
  const auto start = [batches, open_pass]() -> detail::BatchPass {
    const Locked scope;
    open_pass["iterator"] = call_back(nb::builtins()["iter"], nb::make_tuple(batches));
    open_pass["iterable"] = batches;
    return [open_pass]() -> std::optional<detail::Batch> {
      const Locked inner;
      const nb::object batch =
          call_back(nb::builtins()["next"], nb::make_tuple(open_pass["iterator"], nb::ellipsis()));
      if (!batch.is(Py_Ellipsis)) return to_batch(batch);
      PyDict_Clear(open_pass.ptr());
      return std::nullopt;
    };
  };
  const nb::object length_hint = import_module("operator").attr("length_hint");
  const nb::object hint = nb::steal(PyObject_CallFunction(length_hint.ptr(), "Oi", batches.ptr(), -1));
  if (!hint.is_valid()) PyErr_Clear();
  const Py_ssize_t size = hint.is_valid() ? nb::cast<Py_ssize_t>(hint) : -1;
  data::Batches converted(size < 0 ? std::nullopt : OptionalInt(size), start);
  converted.source = {std::shared_ptr<const void>(std::shared_ptr<void>(), batches.ptr()),
                      PyIter_Check(batches.ptr()) != 0};
  return converted;
}

}  // namespace weft::python
