// data.Loader.
#include <nanobind/stl/optional.h>
#include "bind.hpp"
#include "interchange.hpp"
#include "weft/data.hpp"

namespace weft::python {
namespace {

Tensors to_loader_arrays(nb::handle arrays) {
  const bool are_several = PyTuple_Check(arrays.ptr()) || PyList_Check(arrays.ptr());
  Tensors tensors;
  for (const nb::handle array : are_several ? nb::tuple(arrays) : nb::make_tuple(arrays)) {
    const std::optional<Tensor> mapped = share_memmap(array);
    tensors.push_back(mapped ? *mapped : to_tensor(array));
  }
  return tensors;
}

}  // namespace

void bind_loader(nb::module_& core) {
  using Self = const data::Loader&;
  nb::class_<data::Pass>(core, "Pass")
      .def("__iter__", [](nb::handle_t<data::Pass> self) { return self; })
      .def("__next__", [](const data::Pass& self) -> nb::typed<nb::tuple, Tensor, nb::ellipsis> {
        std::optional<Tensors> batch = self();
        if (!batch) throw nb::stop_iteration();
        return to_tuple(*std::move(batch));
      });
  nb::class_<data::Loader>(core, "Loader", "Cuts arrays into batches along their first axis.")
      .def(
          "__init__",
          [](data::Loader* self, nb::handle arrays, Raw<int64_t> batch_size, bool shuffle, bool drop_last,
             OptionalInt seed) {
            new (self)
                data::Loader(to_loader_arrays(arrays),
                             {argument<int64_t>("batch_size", batch_size.object), shuffle, drop_last, seed});
          },
          "arrays"_a, "batch_size"_a = 1, "shuffle"_a = false, "drop_last"_a = false, "seed"_a = nb::none(),
          "Takes one array or a tuple of them. Each epoch of a shuffled Loader has another order. A "
          "numpy.memmap stays in its file.")
      .def("__len__", &data::Loader::size)
      .def("__iter__", &data::Loader::pass)
      .def_prop_ro(
          "arrays",
          [](Self self) -> nb::typed<nb::tuple, Tensor, nb::ellipsis> { return to_tuple(self.arrays()); })
      .def_prop_ro("batch_size", [](Self self) { return self.options().batch_size; });
}

}  // namespace weft::python
