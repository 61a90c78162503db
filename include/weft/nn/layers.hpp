// The standard layers, with PyTorch's arguments, initialisation and parameter names.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <vector>

#include "weft/nn/functional.hpp"
#include "weft/nn/module.hpp"

namespace weft {

namespace detail {

/// Gives `clone` the layer's own type.
template <class Self>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): layers inherit its constructors
struct Layer : nn::Module {
  using Module::Module;
  Self clone() const { return nn::clone(static_cast<const Self&>(*this)); }
};

}  // namespace detail

namespace nn {

struct LinearOptions {
  bool bias = true;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

class Linear : public detail::Layer<Linear> {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  /// To tie weights, replace one: `second.add("weight", first.weight())`.
  Parameter weight() const;
  std::optional<Parameter> bias() const { return find_parameter("bias"); }
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

class LayerNorm : public detail::Layer<LayerNorm> {
 public:
  explicit LayerNorm(Shape normalized_shape, const LayerNormOptions& options = {});
  explicit LayerNorm(std::initializer_list<int64_t> normalized_shape, const LayerNormOptions& options = {})
      : LayerNorm(Shape(normalized_shape), options) {}
  explicit LayerNorm(int64_t features, const LayerNormOptions& options = {})
      : LayerNorm(Shape{features}, options) {}
  Tensor operator()(const Tensor& input) const;

  std::optional<Parameter> weight() const { return find_parameter("weight"); }
  std::optional<Parameter> bias() const { return find_parameter("bias"); }

 private:
  Shape normalized_shape_;
  double eps_;
};

struct DropoutOptions {
  double p = 0.5;
};

/// Does nothing in eval mode.
class Dropout : public detail::Layer<Dropout> {
 public:
  explicit Dropout(const DropoutOptions& options = {});
  explicit Dropout(double p) : Dropout(DropoutOptions{p}) {}
  Tensor operator()(const Tensor& input) const;

 private:
  double p_;
};

/// Drops whole channels. Does nothing in eval mode.
template <int Rank>
class ChannelDropout : public detail::Layer<ChannelDropout<Rank>> {
 public:
  explicit ChannelDropout(const DropoutOptions& options = {});
  explicit ChannelDropout(double p) : ChannelDropout(DropoutOptions{p}) {}
  Tensor operator()(const Tensor& input) const;

 private:
  double p_;
};
using Dropout1d = ChannelDropout<1>;
using Dropout2d = ChannelDropout<2>;
using Dropout3d = ChannelDropout<3>;

struct FlattenOptions {
  int64_t start_axis = 1;
  int64_t end_axis = -1;
};

/// Joins the axes from start to end, both included.
class Flatten : public detail::Layer<Flatten> {
 public:
  explicit Flatten(const FlattenOptions& options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  FlattenOptions options_;
};

/// Splits one axis into several. One of their sizes may be -1, for whatever is left.
class Unflatten : public detail::Layer<Unflatten> {
 public:
  Unflatten(int64_t axis, Shape unflattened_size);
  Tensor operator()(const Tensor& input) const;

 private:
  int64_t axis_;
  Shape sizes_;
};

/// Stands in for a layer that has been taken out, such as a network's head.
struct Identity : detail::Layer<Identity> {
  Identity() : Layer("Identity") {}
  Tensor operator()(const Tensor& input) const { return input; }
};

struct ReLU : detail::Layer<ReLU> {
  ReLU() : Layer("ReLU") {}
  Tensor operator()(const Tensor& input) const { return functional::relu(input); }
};

struct Sigmoid : detail::Layer<Sigmoid> {
  Sigmoid() : Layer("Sigmoid") {}
  Tensor operator()(const Tensor& input) const { return functional::sigmoid(input); }
};

struct Tanh : detail::Layer<Tanh> {
  Tanh() : Layer("Tanh") {}
  Tensor operator()(const Tensor& input) const;
};

class GELU : public detail::Layer<GELU> {
 public:
  explicit GELU(const functional::GeluOptions& options = {});
  Tensor operator()(const Tensor& input) const { return functional::gelu(input, options_); }

 private:
  functional::GeluOptions options_;
};

class Softmax : public detail::Layer<Softmax> {
 public:
  explicit Softmax(const functional::SoftmaxOptions& options = {});
  Tensor operator()(const Tensor& input) const { return functional::softmax(input, options_); }

 private:
  functional::SoftmaxOptions options_;
};

class LogSoftmax : public detail::Layer<LogSoftmax> {
 public:
  explicit LogSoftmax(const functional::SoftmaxOptions& options = {});
  Tensor operator()(const Tensor& input) const { return functional::log_softmax(input, options_); }

 private:
  functional::SoftmaxOptions options_;
};

/// Applies its layers in turn. Those that are modules become members named "0", "1" and so on.
class Sequential : public detail::Layer<Sequential> {
 public:
  /// A module or any other callable from Tensor to Tensor.
  struct Item {
    using Function = std::function<Tensor(const Tensor&)>;

    template <class Callable>
      requires std::is_invocable_r_v<Tensor, const Callable&, const Tensor&>
    Item(const Callable& callable) : function(callable) {
      if constexpr (std::is_base_of_v<Module, Callable>) {
        module.emplace(callable);
        typed = detail::typed_copy(callable);
      }
    }
    /// For a module that is called through something else.
    Item(const Module& owner, Function call) : function(std::move(call)), module(owner) {}
    template <std::derived_from<Module> M>
    Item(const M& owner, Function call) : Item(static_cast<const Module&>(owner), std::move(call)) {
      typed = detail::typed_copy(owner);
    }

    Function function;
    std::optional<Module> module;
    /// For weft's own use.
    detail::TypedModule typed;
  };

  Sequential() : Layer("Sequential") {}
  Sequential(std::initializer_list<Item> layers) : Sequential(std::vector<Item>(layers)) {}
  explicit Sequential(const std::vector<Item>& layers);
  Tensor operator()(const Tensor& input) const;

  int64_t size() const;
  void append(const Item& layer) const;
  /// A negative position counts from the end.
  Item at(int64_t position) const;
  void replace(int64_t position, const Item& layer) const;
};

}  // namespace nn
}  // namespace weft
