// From the drafts for many sizes to one graph for all of them.
#pragma once

#include "onnx/export/draft.hpp"

namespace weft::onnx {

/// What a draft has that another of the same form need not.
struct Sample {
  Ints sizes;    // of the varying axes, as the caller numbers them
  Ints numbers;  // of all constants and shapes, in the order of the graph
};

/// Two drafts have the same text if they differ only in their Samples. `identities` tells the weights apart.
std::string form_of(const Draft& draft, const std::map<std::string, uint64_t>& identities, Sample& sample);

/// The draft with a formula for each constant that differs among the samples. `axis_names` go with their
/// sizes. Nothing if there is no such formula, and then `obstacle` describes the constant.
std::optional<Model> generalize(const Draft& draft, const std::vector<Sample>& samples,
                                const Names& axis_names, bool rounds_up, std::string& obstacle);

}  // namespace weft::onnx
