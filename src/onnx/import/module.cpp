// from_onnx, and the module that it gives.
#include "core/check.hpp"
#include "io/text.hpp"
#include "onnx/import/program.hpp"
#include "tensor/apply.hpp"
#include "tensor/context.hpp"
#include "weft/onnx.hpp"

namespace weft {
namespace {

std::vector<OnnxPort> public_ports(const std::vector<onnx::Port>& ports) {
  std::vector<OnnxPort> found;
  for (const auto& [name, dtype, shape] : ports) {
    found.push_back({name, dtype});
    if (!shape) continue;
    Shape& sizes = found.back().shape.emplace();
    for (const onnx::Dimension& each : *shape) sizes.push_back(each.size);
  }
  return found;
}

}  // namespace

OnnxModule::OnnxModule(std::shared_ptr<const onnx::Program> program, const Tensors& weights)
    : Module("OnnxModule"), program_(std::move(program)) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const onnx::Program::Weight& weight = program_->weights()[i];
    Module owner = *this;
    std::string name = weight.path;
    for (size_t dot = 0; (dot = name.find('.')) != std::string::npos; name.erase(0, dot + 1)) {
      const std::optional<Module> child = owner.find_module(name.substr(0, dot));
      owner = child ? *child : owner.add(name.substr(0, dot), Module("Module"));
    }
    weights_.push_back(weight.is_trained ? Variable(owner.add(name, nn::Parameter(weights[i])))
                                         : owner.add(name, Variable(weights[i])));
  }
}

Tensors OnnxModule::operator()(const Tensors& inputs) const {
  return program_->run(inputs, {weights_.begin(), weights_.end()});
}

TensorDict OnnxModule::operator()(const TensorDict& inputs) const {
  Tensors ordered;
  for (const onnx::Port& port : program_->inputs()) {
    const auto found = inputs.find(port.name);
    if (found == inputs.end()) fail<TypeError>("the model's input {} is missing.", io::quote(port.name));
    ordered.push_back(found->second);
  }
  if (ordered.size() != inputs.size())
    fail<TypeError>("the model takes {} input(s), but was given {}.", ordered.size(), inputs.size());
  const Tensors results = (*this)(ordered);
  TensorDict named;
  for (size_t i = 0; i < results.size(); ++i) named[program_->outputs()[i].name] = results[i];
  return named;
}

std::vector<OnnxPort> OnnxModule::inputs() const { return public_ports(program_->inputs()); }
std::vector<OnnxPort> OnnxModule::outputs() const { return public_ports(program_->outputs()); }
const std::map<std::string, std::string>& OnnxModule::metadata() const { return program_->metadata(); }

std::vector<std::string> detail::weight_names(const onnx::Program& program) {
  std::vector<std::string> names;
  for (const onnx::Program::Weight& weight : program.weights()) names.push_back(weight.path);
  return names;
}

Tensors detail::run_onnx(const onnx::Program& program, const Tensors& inputs, const Tensors& weights) {
  return program.run(inputs, weights);
}

OnnxModule from_onnx(const std::string& path, const FromOnnxOptions& options) {
  const detail::EagerScope now;
  Tensors weights;
  auto program = std::make_shared<const onnx::Program>(onnx::read_model(path), path, weights);
  for (Tensor& weight : weights) weight = detail::moved(weight, detail::placement_for(options.device));
  return OnnxModule(std::move(program), weights);
}

}  // namespace weft
