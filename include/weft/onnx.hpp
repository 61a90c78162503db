// Functions to and from ONNX files.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/nn/module.hpp"
#include "weft/tree.hpp"

namespace weft {

namespace onnx {
class Program;
}

/// An input or an output, as far as the file describes it.
struct OnnxPort {
  std::string name;
  std::optional<DType> dtype;
  std::optional<Shape> shape;  ///< -1 where the size may vary
};

/// The graph of an ONNX file. Its floating weights are Parameters, under the file's names.
class OnnxModule : public nn::Module {
 public:
  /// For weft's own use.
  explicit OnnxModule(std::shared_ptr<const onnx::Program> program, const Tensors& weights);

  /// Takes and gives tensors in the file's order, or by name.
  Tensors operator()(const Tensors& inputs) const;
  TensorDict operator()(const TensorDict& inputs) const;
  /// The first output.
  template <std::convertible_to<Tensor>... More>
  Tensor operator()(const Tensor& input, const More&... more) const {
    return (*this)(Tensors{input, more...})[0];
  }

  std::vector<OnnxPort> inputs() const;
  std::vector<OnnxPort> outputs() const;
  const std::map<std::string, std::string>& metadata() const;

  /// For weft's own use.
  const std::shared_ptr<const onnx::Program>& program() const { return program_; }

 private:
  std::shared_ptr<const onnx::Program> program_;
  std::vector<Variable> weights_;
};

struct FromOnnxOptions {
  std::optional<Device> device;
};

/// One error lists every operator and type of the file that weft lacks.
OnnxModule from_onnx(const std::string& path, const FromOnnxOptions& options = {});

struct ExportOptions {
  /// For an argument's position, the axes whose sizes may differ from the example's: `{{0, {0, 1}}}`.
  std::map<int64_t, std::vector<int64_t>> varying;
  /// One for each tensor. By default they are "input", "input_1", ... and "output", "output_1", ...
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// Whether the weights go into a second file, whose name has ".data" added. By default they do from 1 GiB
  /// on.
  std::optional<bool> external_data;
  std::map<std::string, std::string> metadata;
};

namespace detail {

struct Exported {
  FlatFunction function;
  Tensors examples;
  std::vector<size_t> counts;  // of the tensors in each argument
  nn::Named<Variable> trained, fixed;
  /// Names the outputs where the options do not, once the function has run.
  std::function<std::vector<std::string>()> output_names;
  /// Sizes that the function may treat apart, such as the integers in its source.
  std::vector<int64_t> telling_sizes;
};

void export_onnx(const Exported& exported, const std::string& path, const ExportOptions& options);

/// For a binding, whose own module holds the weights. They come in the order of their names.
std::vector<std::string> weight_names(const onnx::Program& program);
Tensors run_onnx(const onnx::Program& program, const Tensors& inputs, const Tensors& weights);

/// The weights get the names that they have in the module.
void name_weights(const nn::Module& module, Exported& exported);

}  // namespace detail

/// Writes a function or a module as ONNX, with the values that its Variables have now. This is Python's
/// `export`, which is a keyword in C++. The function must assign no Variable and draw no random number.
template <class Function, class... Args>
void export_onnx(const Function& function, const std::string& path, const ExportOptions& options,
                 const Args&... examples) {
  detail::TreeCall call(function, std::make_tuple(detail::as_tree(examples)...));
  detail::Exported exported{
      std::ref(call), call.inputs(), {detail::leaves_of(detail::as_tree(examples)).size()...}};
  if constexpr (std::derived_from<Function, nn::Module>) detail::name_weights(function, exported);
  detail::export_onnx(exported, path, options);
}

template <class Function, class... Args>
void export_onnx(const Function& function, const std::string& path, const Args&... examples) {
  export_onnx(function, path, ExportOptions{}, examples...);
}

}  // namespace weft
