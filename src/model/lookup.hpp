// A category of many values is stored as one position, not as a flag for each. These bring such rows into a
// network whose weights are those for the flags.
#pragma once

#include "model/columns.hpp"
#include "weft/nn/layers.hpp"

namespace weft::model {

/// From stored rows to the network's inputs, with every flag.
nn::Sequential::Item::Function expander(const std::vector<Column>& columns);

/// What `layer` gives for the expanded rows. It looks up the weights of the flags that are set.
nn::Sequential::Item::Function with_lookup(const nn::Linear& layer, const std::vector<Column>& columns);

}  // namespace weft::model
