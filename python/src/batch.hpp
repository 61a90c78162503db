// Batches as trees. weft/_batches.py takes them apart and puts them together.
#pragma once

#include "convert.hpp"
#include "weft/batch.hpp"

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

}  // namespace weft::python
