#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/cudnn/engines.hpp"
#include "backends/cuda/cudnn/restate.hpp"
#include "backends/cuda/cudnn/suppliers.hpp"
#include "ir/depthwise.hpp"

namespace weft::cuda::dnn {
namespace {

constexpr const char* folded_candidate = "taps as channels";
constexpr const char* stencil_candidate = "stencil";

class ConvolutionSupplier final : public Supplier {
 public:
  ConvolutionSupplier(std::shared_ptr<LazySession> session, Supplier& products)
      : session_(std::move(session)), products_(products) {}

  // Below this our kernels take some tens of microseconds, fuse with their neighbours and load no library.
  bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) override {
    const std::optional<Convolution> c = as_convolution(operation);
    return c && (is_large(*c, numerics) || needs_channels_last(operation, *c, numerics)) &&
           session_->get() != nullptr;
  }

  std::vector<compiler::LayoutConstraint> layout_constraints(const ir::Operation& operation,
                                                             const compiler::Numerics& numerics) override {
    if (!convolution_of(operation).uses_tensor_cores(numerics)) return {};
    return {3, {.order = channels_last(ir::layout_of(operation, 0).shape.size())}};
  }

  std::string title(const Job& job) override {
    return fmt::format("{}, {}", to_string(convolution_of(*job.operation)), session_->get()->name);
  }

  std::vector<std::string> candidates(const Job& job) override {
    const Convolution c = convolution_of(*job.operation);
    if (!is_large(c, job.numerics)) return {stencil_candidate};
    std::vector<std::string> names =
        engines_for(*session_->get(), job, [&](Graph& graph) { add_convolution(graph, c); }, {.most = 8});
    if (const std::optional<Job> product = product_for(c, job)) {
      std::ranges::copy_if(products_.candidates(*product), std::back_inserter(names),
                           [](const std::string& name) { return name != generated_candidate; });
    }
    if (c.uses_tensor_cores(job.numerics) && with_taps_as_channels(c, *job.operation))
      names.emplace_back(folded_candidate);
    if (!job.eager && ir::is_depthwise(*job.operation->call_to<ir::calls::Convolution>())) {
      names.emplace_back(stencil_candidate);
      return names;
    }
    // Tensor cores are no use to a group of one channel.
    const bool is_fair = !c.uses_tensor_cores(job.numerics) || c.layouts[1].shape[1] == 1;
    // The library leaves most of the card idle on a long sum with few results, as a narrow layer's gradient
    // is.
    const bool has_few_results =
        !c.uses_tensor_cores(job.numerics) && job.operation->outputs[0].size() <= 1 << 16;
    if (!job.eager && is_fair && (c.multiplications() < 1 << 29 || has_few_results))
      names.emplace_back(generated_candidate);
    return names;
  }

  std::optional<ir::Graph> restated(const Job& job, const std::string& name) override {
    const Convolution c = convolution_of(*job.operation);
    if (name == stencil_candidate)
      return ir::depthwise_graph(*job.operation->call_to<ir::calls::Convolution>(), c.dtype,
                                 !job.operation->call()->layouts.empty());
    return name == folded_candidate ? with_taps_as_channels(c, *job.operation) : std::nullopt;
  }

  std::optional<Routine> prepare(const Job& job, const std::string& name) override {
    const Convolution c = convolution_of(*job.operation);
    if (name.starts_with("cudnn"))
      return prepare_engine(
          *session_->get(), job, [&](Graph& graph) { add_convolution(graph, c); }, name, title(job));
    const std::optional<Job> product = product_for(c, job);
    return product ? products_.prepare(*product, name) : std::nullopt;
  }

 private:
  static bool is_large(const Convolution& c, const compiler::Numerics& numerics) {
    return c.multiplications() >= (c.uses_tensor_cores(numerics) ? 1 << 26 : 1 << 27);
  }

  // Only then can a depthwise gradient skip the taps that a stride passes over.
  static bool needs_channels_last(const ir::Operation& operation, const Convolution& c,
                                  const compiler::Numerics& numerics) {
    const auto& call = *operation.call_to<ir::calls::Convolution>();
    return ir::is_depthwise(call) && call.result == ir::calls::Convolution::Result::input &&
           std::ranges::max(c.strides) > 1 && c.uses_tensor_cores(numerics) &&
           operation.outputs[0].size() >= 1 << 19;
  }

  static Convolution convolution_of(const ir::Operation& operation) {
    return as_convolution(operation).value_or(Convolution{});
  }

  std::optional<Job> product_for(const Convolution& c, const Job& job) const {
    const std::optional<Job> product = as_product(c, job);
    return product && products_.bids(*product->operation, job.numerics) ? product : std::nullopt;
  }

  std::shared_ptr<LazySession> session_;
  Supplier& products_;
};

}  // namespace

std::unique_ptr<Supplier> make_convolution_supplier(std::shared_ptr<LazySession> session,
                                                    Supplier& products) {
  return std::make_unique<ConvolutionSupplier>(std::move(session), products);
}

}  // namespace weft::cuda::dnn
