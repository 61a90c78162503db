// Batches as trees. weft/_batches.py takes them apart and puts them together.
#pragma once

#include "convert.hpp"
#include "weft/data.hpp"

namespace weft::python {

/// A batch whose arrays are not converted yet.
struct SplitBatch {
  nb::tuple arrays;
  detail::FormPointer form;
};

/// A tuple or a list holds the arguments of the loss, and anything else is its one argument.
SplitBatch split_batch(nb::handle batch);
detail::Batch to_batch(nb::handle batch);

nb::tuple to_arguments(const detail::Batch& batch);

/// The library may keep a pass between calls, so its iterable and its iterator are held in `open_pass`, where
/// the garbage collector sees them.
data::Batches to_batches(nb::handle batches, nb::handle open_pass);

}  // namespace weft::python
