#include "batch.hpp"

#include <algorithm>
#include <cstring>

#include "bind.hpp"

namespace weft::python {
namespace {

using HeldForm = std::shared_ptr<nb::object>;

nb::object on_batches(const char* function, const nb::tuple& arguments) {
  return call_back(nb::module_::import_("weft._batches").attr(function), arguments);
}

bool is_plain_array(nb::handle item) {
  return if_tensor(item) != nullptr || is_numpy_array(item) || PyFloat_Check(item.ptr());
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
  bool is_plain = true;
  for (const nb::handle item : arguments) is_plain = is_plain && is_plain_array(item);
  if (is_plain) return {arguments};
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

}  // namespace weft::python
