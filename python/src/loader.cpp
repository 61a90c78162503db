// data.Loader.
#include <nanobind/stl/optional.h>

#include "batch.hpp"
#include "bind.hpp"
#include "interchange.hpp"
#include "weft/data.hpp"

namespace weft::python {
namespace {

data::Loader make_loader(nb::handle arrays, const data::LoaderOptions& options) {
  const SplitBatch split = split_batch(arrays);
  std::vector<std::variant<Tensor, data::Ragged>> tensors;
  for (const nb::handle array : split.arrays) {
    if (nb::isinstance<data::Ragged>(array)) {
      tensors.emplace_back(nb::cast<const data::Ragged&>(array));
      continue;
    }
    const std::optional<Tensor> mapped = share_memmap(array);
    tensors.emplace_back(mapped ? *mapped : to_tensor(array));
  }
  data::Loader loader = data::Loader::padding(tensors, options);
  loader.set_form(split.form);

  return loader;
}

struct LoaderPass {
  detail::BatchPass next;
};

}  // namespace

void bind_loader(nb::module_& core) {
  using Self = const data::Loader&;
  nb::class_<LoaderPass>(core, "Pass")
      .def("__iter__", [](nb::handle_t<LoaderPass> self) { return self; })
      .def("__next__", [](const LoaderPass& self) -> nb::typed<nb::object, nb::any> {
        const std::optional<detail::Batch> batch = self.next();
        if (!batch) throw nb::stop_iteration();
        nb::tuple arguments = to_arguments(*batch);
        // As it was given, where that is one argument to a loss too.
        if (batch->form && arguments.size() == 1 && !is_list_or_tuple(arguments[0]))
          return nb::object(arguments[0]);
        return arguments;
      });
  nb::class_<data::Ragged>(core, "Ragged")
      .def("__init__",
           [](data::Ragged* self, nb::handle values, std::vector<int64_t> lengths, double padding) {
             new (self) data::Ragged(to_tensor(values), std::move(lengths), padding);
           })
      .def("mask", &data::Ragged::mask,
           "Rows of bools of the same lengths, true in a batch wherever it is not padding.")
      .def("lengths", &data::Ragged::lengths, "The length of each row, as int64.");
  nb::class_<data::Loader>(core, "Loader", "Cuts arrays into batches along their first axis.")
      .def(
          "__init__",
          [](data::Loader* self, nb::handle arrays, Raw<int64_t> batch_size, bool shuffle, bool drop_last,
             OptionalInt seed, bool group_by_length) {
            new (self) data::Loader(make_loader(arrays, {argument<int64_t>("batch_size", batch_size.object),
                                                         shuffle, drop_last, seed, group_by_length}));
          },
          "arrays"_a, "batch_size"_a = 1, "shuffle"_a = false, "drop_last"_a = false, "seed"_a = nb::none(),
          nb::kw_only(), "group_by_length"_a = false,
          "Takes one array, or a tuple, a dict or another tree of them, whose form its batches have. Each "
          "epoch of a shuffled Loader has another order. A "
          "numpy.memmap stays in its file. A Ragged is padded to the longest row of each batch, and with "
          "`group_by_length` a batch takes rows of similar lengths.")
      .def("__len__", &data::Loader::size)
      .def("__iter__", [](Self self) { return LoaderPass{data::Batches(self).open()}; })
      .def_prop_ro(
          "arrays",
          [](Self self) -> nb::typed<nb::tuple, Tensor, nb::ellipsis> { return to_tuple(self.arrays()); })
      .def_prop_ro("batch_size", [](Self self) { return self.options().batch_size; });
}

}  // namespace weft::python
