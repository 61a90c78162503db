// nn.init.
#include "weft/nn/init.hpp"
#include "layer.hpp"

namespace weft::python {

void bind_init(nb::module_& scope) {
  def(
      scope, "calculate_gain",
      [](const std::string& name, std::optional<double> param) {
        return nn::init::calculate_gain(name, param);
      },
      "nonlinearity"_a, "param"_a = nb::none(), "The factor that keeps the variance through a nonlinearity.");
  def(scope, "constant_", nn::init::constant_, "tensor"_a, "val"_a, "Assigns one value.");
  def(scope, "zeros_", nn::init::zeros_, "tensor"_a, "Assigns zeros.");
  def(scope, "ones_", nn::init::ones_, "tensor"_a, "Assigns ones.");
  def(scope, "eye_", nn::init::eye_, "tensor"_a, "Assigns the identity matrix.");
  def(
      scope, "uniform_",
      [](const Variable& tensor, double a, double b) { return nn::init::uniform_(tensor, {a, b}); },
      "tensor"_a, "a"_a = 0.0, "b"_a = 1.0, "Assigns uniform draws from [a, b).");
  def(
      scope, "normal_",
      [](const Variable& tensor, double mean, double std) { return nn::init::normal_(tensor, {mean, std}); },
      "tensor"_a, "mean"_a = 0.0, "std"_a = 1.0, "Assigns normal draws.");
  def(
      scope, "trunc_normal_",
      [](const Variable& tensor, double mean, double std, double a, double b) {
        return nn::init::trunc_normal_(tensor, {mean, std, a, b});
      },
      "tensor"_a, "mean"_a = 0.0, "std"_a = 1.0, "a"_a = -2.0, "b"_a = 2.0,
      "Assigns normal draws that lie in [a, b].");
  def(
      scope, "xavier_uniform_",
      [](const Variable& tensor, double gain) { return nn::init::xavier_uniform_(tensor, {gain}); },
      "tensor"_a, "gain"_a = 1.0,
      "Assigns uniform draws with the deviation gain * sqrt(2 / (fan_in + fan_out)).");
  def(
      scope, "xavier_normal_",
      [](const Variable& tensor, double gain) { return nn::init::xavier_normal_(tensor, {gain}); },
      "tensor"_a, "gain"_a = 1.0,
      "Assigns normal draws with the deviation gain * sqrt(2 / (fan_in + fan_out)).");
  def(
      scope, "kaiming_uniform_",
      [](const Variable& tensor, double a, const std::string& mode, const std::string& nonlinearity) {
        return nn::init::kaiming_uniform_(tensor, {a, mode, nonlinearity});
      },
      "tensor"_a, "a"_a = 0.0, "mode"_a = "fan_in", "nonlinearity"_a = "leaky_relu",
      "Assigns uniform draws with the deviation gain / sqrt(fan).");
  def(
      scope, "kaiming_normal_",
      [](const Variable& tensor, double a, const std::string& mode, const std::string& nonlinearity) {
        return nn::init::kaiming_normal_(tensor, {a, mode, nonlinearity});
      },
      "tensor"_a, "a"_a = 0.0, "mode"_a = "fan_in", "nonlinearity"_a = "leaky_relu",
      "Assigns normal draws with the deviation gain / sqrt(fan).");
  def(
      scope, "orthogonal_",
      [](const Variable& tensor, double gain) { return nn::init::orthogonal_(tensor, {gain}); }, "tensor"_a,
      "gain"_a = 1.0, "Assigns orthonormal rows, or columns if they are fewer, times the gain.");
}

}  // namespace weft::python
