// The model string, such as "linear(64) gelu dropout(0.1)", and the network that it describes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/schema.hpp"
#include "weft/nn/layers.hpp"

namespace weft::model {

struct LayerSpec {
  std::string name;
  std::vector<double> arguments;
};

/// A ValueError that names the layer at fault.
std::vector<LayerSpec> parse_layers(std::string_view text);
/// One spelling for each list of layers.
std::string layers_text(const std::vector<LayerSpec>& layers);

/// Whether the rows look like images that are large enough for a few convolutions.
bool holds_images(const Schema& schema);

/// The elements of the network's state, without building it. A ValueError past the limit of 2^30, or if a
/// layer does not suit the rows that reach it.
int64_t count_parameters(const Schema& schema);

/// The most elements that one row has on its way through the network.
int64_t widest_row(const Schema& schema);

/// The schema's hidden layers and then a linear one, for stored rows, which are flat vectors.
nn::Sequential build_network(const Schema& schema);

}  // namespace weft::model
