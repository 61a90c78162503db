// A model that has been checked, and is ready to run with any weights.
#pragma once

#include "onnx/format/model.hpp"

namespace weft::onnx {

class Program {
 public:
  struct Weight {
    std::string name;  // in the file
    std::string path;  // in the module, with dots between the names of its members
    DType dtype;
    bool is_trained;
  };

  /// `source` names the model in messages. The weights' first values go to `values`.
  Program(Model model, const std::string& source, Tensors& values);

  const std::vector<Port>& inputs() const { return model_.graph.inputs; }
  const std::vector<Port>& outputs() const { return model_.graph.outputs; }
  const std::vector<Weight>& weights() const { return weights_; }
  const std::map<std::string, std::string>& metadata() const { return model_.metadata; }

  /// In weft's own operations, so that every transformation sees them.
  Tensors run(const Tensors& inputs, const Tensors& weights) const;

 private:
  Model model_;  // its initializers are only the constants
  std::vector<Weight> weights_;
  std::vector<Names> dying_;  // for each node, the values that are not used after it
};

/// Replaces each call of one of the model's own functions by its body.
void inline_functions(Model& model, const std::string& source);

}  // namespace weft::onnx
