// The loss of each epoch as a picture.
#pragma once

#include <string>
#include <vector>

namespace weft::cli {

struct Losses {
  std::vector<double> train;
  std::vector<double> test;  // empty without test rows
};

/// An SVG document, with the loss on a logarithmic axis. The losses are finite, and there is at least one.
std::string loss_plot(const Losses& losses);

/// Whether a file that starts so is such a document.
bool is_loss_plot(std::string_view start);

}  // namespace weft::cli
