#include "tensor/nan.hpp"

#include <algorithm>
#include <utility>

#include "core/check.hpp"
#include "tensor/apply.hpp"
#include "tensor/context.hpp"
#include "tensor/eager.hpp"
#include "tensor/naming.hpp"
#include "tensor/observers.hpp"

namespace weft {
namespace detail {
namespace {

thread_local int open_searches = 0;

// The search's own operations are neither searched nor profiled.
class Unobserved {
 public:
  Unobserved() : saved_(std::exchange(observers(), {})) { ++open_searches; }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() {
    --open_searches;
    observers() = std::move(saved_);
  }

 private:
  Observers saved_;
  EagerScope apart_;
};

bool has_nan(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || tensor.size() == 0) return false;
  TensorNest nest("detect_nan");
  const ir::Expr i = nest.loop(tensor.size());
  const ir::Expr element = nest.at(tensor, {i}, {.view = Shape{tensor.size()}});
  const Tensor found =
      nest.run({}, nest.reduce(ir::Op::max, {i}, cast(element != element, int32)), {int32, {}});
  return found.item<int>() != 0;
}

void raise_if_nan(const ir::Origin& origin, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const auto culprit = std::ranges::find_if(outputs, has_nan);
  if (culprit == outputs.end()) return;
  const std::string name = origin ? *origin : "an operation";
  const std::string result = to_string(type_of(*culprit));
  if (const auto given = std::ranges::find_if(inputs, has_nan); given != inputs.end()) {
    fail<NanError>(
        "detect_nan: \"{}\" passed on a NaN that its {} input already had. Check the data and the weights.",
        name, to_string(type_of(*given)));
  }
  fail<NanError>("detect_nan: \"{}\" made a NaN in its {} result, from inputs that had none.", name, result);
}

}  // namespace

bool is_detecting_nan() { return is_observed() && observers().nan_detectors > 0; }

bool is_seeking_nan() { return open_searches > 0 || is_detecting_nan(); }

void check_for_nan(const ir::Origin& origin, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs) {
  const Unobserved quiet;
  raise_if_nan(origin, inputs, outputs);
}

void search_for_nan(const ir::Graph& graph, std::span<const Tensor> inputs, Device device) {
  const Unobserved quiet;
  const ir::Node* node = graph.nodes.data();
  ir::interpret(graph, inputs, [&](const ir::OperationPtr& operation, const Tensors& arguments) {
    const ir::Origin origin = graph.origin_of((node++)->outputs[0]);
    // The other processes take no part in the search.
    Tensors outputs = operation->call_to<ir::calls::Collective>() != nullptr
                          ? replay(*operation->call()->definition, arguments, {device})
                          : run_eagerly(operation, arguments, {device}, false);
    raise_if_nan(origin, arguments, outputs);
    return outputs;
  });
}

}  // namespace detail

NanDetection::NanDetection() {
  detail::expect_observers();
  ++detail::observers().nan_detectors;
}

NanDetection::~NanDetection() { --detail::observers().nan_detectors; }

}  // namespace weft
