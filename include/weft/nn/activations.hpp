// More activations, as functions and as modules. At a kink, each has the slope that PyTorch gives it.
#pragma once

#include "weft/nn/applying.hpp"

namespace weft::nn {
namespace functional {

struct LeakyReluOptions {
  double negative_slope = 0.01;
};
Tensor leaky_relu(const Tensor& input, const LeakyReluOptions& options = {});
/// Like `leaky_relu`, with one slope or with one for each channel, which is axis 1.
Tensor prelu(const Tensor& input, const Tensor& weight);

struct EluOptions {
  double alpha = 1;
};
/// Below 0, alpha * (exp(x) - 1).
Tensor elu(const Tensor& input, const EluOptions& options = {});
/// Below 0, alpha * (exp(x / alpha) - 1).
Tensor celu(const Tensor& input, const EluOptions& options = {});
/// `elu`, scaled so that it keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& input);

/// x * sigmoid(x).
Tensor silu(const Tensor& input);
/// x * tanh(softplus(x)).
Tensor mish(const Tensor& input);
Tensor logsigmoid(const Tensor& input);
/// x / (1 + |x|).
Tensor softsign(const Tensor& input);
/// x - tanh(x).
Tensor tanhshrink(const Tensor& input);

struct HardtanhOptions {
  double min_val = -1;
  double max_val = 1;
};
Tensor hardtanh(const Tensor& input, const HardtanhOptions& options = {});
Tensor relu6(const Tensor& input);
/// relu6(x + 3) / 6.
Tensor hardsigmoid(const Tensor& input);
/// x * hardsigmoid(x).
Tensor hardswish(const Tensor& input);

struct ShrinkOptions {
  double lambd = 0.5;
};
/// Zero where |x| <= lambd, and x elsewhere.
Tensor hardshrink(const Tensor& input, const ShrinkOptions& options = {});
/// Moves x towards zero by at most lambd.
Tensor softshrink(const Tensor& input, const ShrinkOptions& options = {});

/// The first half along an axis, times the sigmoid of the second.
Tensor glu(const Tensor& input, const LastAxisOptions& options = {});
/// softmax(-x).
Tensor softmin(const Tensor& input, const LastAxisOptions& options = {});

struct AlphaDropoutOptions {
  double p = 0.5;
  bool training = false;
};
/// The dropout that goes with `selu`: it keeps a mean of 0 and a variance of 1.
Tensor alpha_dropout(const Tensor& input, const AlphaDropoutOptions& options = {});

}  // namespace functional

/// Does nothing in eval mode.
class AlphaDropout : public detail::Layer<AlphaDropout> {
 public:
  explicit AlphaDropout(const DropoutOptions& options = {});
  explicit AlphaDropout(double p) : AlphaDropout(DropoutOptions{p}) {}
  Tensor operator()(const Tensor& input) const { return functional::alpha_dropout(input, {p_, training()}); }

 private:
  double p_;
};

struct LeakyReLU : detail::Applying<LeakyReLU, functional::leaky_relu, functional::LeakyReluOptions> {
  explicit LeakyReLU(const functional::LeakyReluOptions& options = {})
      : Applying("LeakyReLU", detail::describe({{"negative_slope", options.negative_slope}}), options) {}
  explicit LeakyReLU(double negative_slope) : LeakyReLU(functional::LeakyReluOptions{negative_slope}) {}
};

struct ELU : detail::Applying<ELU, functional::elu, functional::EluOptions> {
  explicit ELU(const functional::EluOptions& options = {})
      : Applying("ELU", detail::describe({{"alpha", options.alpha}}), options) {}
};

struct CELU : detail::Applying<CELU, functional::celu, functional::EluOptions> {
  explicit CELU(const functional::EluOptions& options = {})
      : Applying("CELU", detail::describe({{"alpha", options.alpha}}), options) {}
};

struct SELU : detail::Applying<SELU, functional::selu> {
  SELU() : Applying("SELU", "") {}
};

struct SiLU : detail::Applying<SiLU, functional::silu> {
  SiLU() : Applying("SiLU", "") {}
};

struct Mish : detail::Applying<Mish, functional::mish> {
  Mish() : Applying("Mish", "") {}
};

struct LogSigmoid : detail::Applying<LogSigmoid, functional::logsigmoid> {
  LogSigmoid() : Applying("LogSigmoid", "") {}
};

struct Softsign : detail::Applying<Softsign, functional::softsign> {
  Softsign() : Applying("Softsign", "") {}
};

struct Tanhshrink : detail::Applying<Tanhshrink, functional::tanhshrink> {
  Tanhshrink() : Applying("Tanhshrink", "") {}
};

struct ReLU6 : detail::Applying<ReLU6, functional::relu6> {
  ReLU6() : Applying("ReLU6", "") {}
};

struct Hardsigmoid : detail::Applying<Hardsigmoid, functional::hardsigmoid> {
  Hardsigmoid() : Applying("Hardsigmoid", "") {}
};

struct Hardswish : detail::Applying<Hardswish, functional::hardswish> {
  Hardswish() : Applying("Hardswish", "") {}
};

struct Softplus : detail::Applying<Softplus, functional::softplus, functional::SoftplusOptions> {
  explicit Softplus(const functional::SoftplusOptions& options = {})
      : Applying("Softplus", detail::describe({{"beta", options.beta}}), options) {}
};

struct Hardtanh : detail::Applying<Hardtanh, functional::hardtanh, functional::HardtanhOptions> {
  explicit Hardtanh(const functional::HardtanhOptions& options = {})
      : Applying("Hardtanh", detail::describe({{"min_val", options.min_val}, {"max_val", options.max_val}}),
                 options) {}
};

struct Hardshrink : detail::Applying<Hardshrink, functional::hardshrink, functional::ShrinkOptions> {
  explicit Hardshrink(const functional::ShrinkOptions& options = {})
      : Applying("Hardshrink", detail::describe({{"lambd", options.lambd}}), options) {}
};

struct Softshrink : detail::Applying<Softshrink, functional::softshrink, functional::ShrinkOptions> {
  explicit Softshrink(const functional::ShrinkOptions& options = {})
      : Applying("Softshrink", detail::describe({{"lambd", options.lambd}}), options) {}
};

struct GLU : detail::Applying<GLU, functional::glu, LastAxisOptions> {
  explicit GLU(const LastAxisOptions& options = {})
      : Applying("GLU", detail::describe({{"axis", static_cast<double>(options.axis)}}), options) {}
};

struct Softmin : detail::Applying<Softmin, functional::softmin, LastAxisOptions> {
  explicit Softmin(const LastAxisOptions& options = {})
      : Applying("Softmin", detail::describe({{"axis", static_cast<double>(options.axis)}}), options) {}
};

struct PReLUOptions {
  int64_t num_parameters = 1;
  double init = 0.25;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

struct PReLU : detail::Layer<PReLU> {
  explicit PReLU(const PReLUOptions& options = {});
  Tensor operator()(const Tensor& input) const { return functional::prelu(input, weight()); }
  Parameter weight() const;
};

}  // namespace weft::nn
