// The passes for large networks, on a stand-in for a GPU whose library wants other layouts. The reference
// evaluator runs the graph before and after.
#include <gtest/gtest.h>

#include <numeric>

#include "backends/cuda/cublas/gemm.hpp"
#include "backends/gpu/passes/pipeline.hpp"
#include "compiler/passes/rewrite.hpp"
#include "compiler/random_program.hpp"
#include "ir/print.hpp"
#include "ir/traffic.hpp"
#include "support/devices.hpp"
#include "tensor/call.hpp"
#include "weft/grad.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace layouts {

namespace F = nn::functional;
using Function = std::function<Tensors(const Tensors&)>;

// Stands for any call that a library has. No random program makes one.
using Library = ir::calls::Recurrence;

template <class Kind>
compiler::Bidder with_library(const compiler::LayoutConstraint& constraint) {
  compiler::Bidder bidder;
  bidder.has_kernel = [](const ir::Operation& operation) {
    return operation.call() != nullptr && std::holds_alternative<Kind>(operation.call()->main_kind());
  };
  bidder.wants_layouts = [=](const ir::Operation& operation) {
    return std::vector(operation.inputs.size() + operation.outputs.size(), constraint);
  };
  return bidder;
}

compiler::Bidder channels_last() { return with_library<ir::calls::Convolution>({.order = {0, 2, 3, 1}}); }

ir::Graph optimised(const ir::Graph& graph, const compiler::Bidder& bidder) {
  return compiler::optimise(graph, gpu::pipeline({.processors = 132, .shared_bytes = 227 << 10}, bidder));
}

ir::Graph traced(const Function& function, const std::vector<Shape>& shapes, DType dtype = float32) {
  std::vector<detail::TensorState> arguments;
  for (const Shape& shape : shapes) arguments.push_back({.type = {dtype, shape}});
  return detail::trace("layouts", arguments, function).graph;
}

void expect_same_results(const ir::Graph& before, const ir::Graph& after) {
  std::vector<HostArray> inputs;
  for (const ir::ValueId input : before.inputs)
    inputs.push_back(detail::to_host(noise(before.values[input].shape, input, before.values[input].dtype)));
  const std::vector<HostArray> expected = ir::evaluate(before, inputs);
  const std::vector<HostArray> actual = ir::evaluate(after, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto tensor = [&](const HostArray& array) {
      return detail::from_host(array.bytes.data(), before.values[before.outputs[i]], {});
    };
    ASSERT_TRUE(close(tensor(actual[i]), tensor(expected[i]), 2e-4)) << i << "\n" << to_string(after);
  }
}

// The inputs are the images, three filters and the parameters of the norms.
Tensors residual_gradients(const Tensors& inputs) {
  return grad([&](const Tensors& w) {
    const auto norm = [&](const Tensor& x) {
      return F::batch_norm(x, {}, {}, {.weight = w[3], .bias = w[4], .training = true});
    };
    const Tensor stem = F::max_pool2d(F::relu(norm(F::conv2d(inputs[0], w[0], {.stride = 2, .padding = 1}))),
                                      3, {.stride = 2, .padding = 1});
    const Tensor inner = F::relu(norm(F::conv2d(stem, w[1], {.padding = 1})));
    const Tensor joined = F::relu(norm(F::conv2d(inner, w[2], {.padding = 1})) + stem);
    return mean(sin(reshape(F::adaptive_avg_pool2d(joined, 1), {inputs[0].shape()[0], -1})));
  })(Tensors(inputs.begin() + 1, inputs.end()));
}

std::vector<Shape> residual_shapes(int64_t batch, int64_t side, int64_t width) {
  return {{batch, 3, side, side}, {width, 3, 3, 3}, {width, width, 3, 3},
          {width, width, 3, 3},   {width},          {width}};
}

TEST(Layouts, ChannelsLastGivesTheSameGradients) {
  for (const auto& [batch, side, width] : {std::tuple(2, 12, 4), {1, 9, 3}, {3, 4, 1}}) {
    const ir::Graph graph = traced(residual_gradients, residual_shapes(batch, side, width));
    expect_same_results(graph, optimised(graph, channels_last()));
  }
}

TEST(Layouts, AResidualNetworkIsChannelsLastThroughout) {
  const ir::Graph graph =
      optimised(traced(residual_gradients, residual_shapes(32, 224, 64)), channels_last());

  int streamed = 0;
  for (const ir::Node& node : graph.nodes) {
    const ir::ExprId read = ir::streamed_read(*node.operation);
    if (read == ir::no_expr || node.inputs[0] == graph.inputs[0]) continue;
    const ir::Nest& nest = *node.operation->nest();
    ++streamed;
    EXPECT_EQ(strided_address(nest, nest.read_at(read)).strides[nest.rank - 1], 1) << to_string(graph);
  }
  // Four for each norm, six for the pooling, and four around the sum and the mean.
  EXPECT_LE(streamed, 22) << to_string(graph);
}

Tensor library_call(const Tensor& x, const Tensor& y) {
  const auto define = [](const Tensors& both) { return Tensors{both[0] * cos(both[1])}; };
  return detail::call({Library{}, define}, {x, y})[0];
}

TEST(Layouts, ALibraryReadsViewsInPlace) {
  const auto heads = [](const Tensors& inputs) {
    const Tensor both = permute_dims(reshape(inputs[0], {2, 5, 2, 3, 8}), {2, 0, 3, 1, 4});
    return Tensors{tanh(reshape(permute_dims(library_call(both(0), both(1)), {0, 2, 1, 3}), {10, 24}))};
  };
  const ir::Graph graph = traced(heads, {{10, 48}});
  const ir::Graph after = optimised(graph, with_library<Library>({{0, 2, 1, 3}, true}));
  // Nothing is copied, and the tanh is the call's epilogue.
  EXPECT_EQ(after.nodes.size(), 1) << to_string(after);
  expect_same_results(graph, after);
}

// The weights are (inputs, outputs), so each product reads one transposed.
Tensors transformer_step(const Tensors& inputs) {
  const auto half = [](const Tensor& x) { return astype(x, bfloat16); };
  Tensors weights(inputs.begin() + 1, inputs.end());
  const Tensors gradients = grad([&](const Tensors& w) {
    const auto dense = [&](const Tensor& x, int i) {
      return F::linear(half(x), half(matrix_transpose(w[i])), half(w[i + 1]));
    };
    const Shape& shape = inputs[0].shape();
    Tensor x = inputs[0] * w[3];
    const Tensor packed =
        reshape(dense(F::layer_norm(x, {shape[2]}, {w[3], w[3]}), 0), {shape[0], shape[1], 3, -1, 64});
    const Tensors heads = unstack(permute_dims(packed, {2, 0, 3, 1, 4}));
    const Tensor attended =
        F::scaled_dot_product_attention(heads[0], heads[1], heads[2], {.is_causal = true});
    x = x + dense(reshape(moveaxis(attended, 1, 2), shape), 2);
    return mean(sin(F::gelu(dense(F::layer_norm(x, {shape[2]}, {w[3], w[3]}), 2), {"tanh"})));
  })(weights);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] -= 0.1 * gradients[i];
  return weights;
}

TEST(Layouts, EveryProductOfATransformerReachesTheLibrary) {
  compiler::Bidder bidder = with_library<ir::calls::Attention>({});
  bidder.has_kernel = [calls = bidder.has_kernel](const ir::Operation& operation) {
    return calls(operation) || cuda::as_large_gemm(operation, {});
  };
  bidder.wants_layouts = [](const ir::Operation& call) {
    std::vector<compiler::LayoutConstraint> constraints(call.inputs.size() + call.outputs.size());
    for (size_t i = 0; i < constraints.size(); ++i) {
      if (layout_of(call, i).shape.size() == 4) constraints[i] = {{0, 2, 1, 3}, true};
    }
    return constraints;
  };
  const ir::Graph graph =
      optimised(traced(transformer_step, {{32, 256, 384}, {384, 1152}, {1152}, {384, 384}, {384}}), bidder);
  const auto is_product = [&](const ir::Node& node) {
    return node.operation->nest() != nullptr && bidder.bids(*node.operation);
  };
  EXPECT_EQ(std::ranges::count_if(graph.nodes, is_product), 9) << to_string(graph);
  for (const ir::Node& node : graph.nodes) {
    const ir::Nest* nest = node.operation->nest();
    if (nest == nullptr || !nest->reductions.empty() || nest->rank == 0) continue;
    for (const ir::Read& read : nest->reads)
      EXPECT_LE(strided_address(*nest, read).strides[nest->rank - 1], 1) << to_string(graph);
  }
}

TEST(Layouts, RandomProgramsFollowAnyOrder) {
  for (uint32_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const auto function = [&](const Tensors& inputs) {
      Tensors given;
      for (const Tensor& input : inputs)
        given.push_back(input.size() > 1 ? library_call(input, flip(input)) : input);
      Tensors results = RandomProgram(seed, float64).run(given, 10);
      for (Tensor& result : results) {
        if (result.dtype() == float64 && result.size() > 1) result = library_call(result, result);
      }
      return results;
    };
    std::vector<Shape> shapes;
    for (const Tensor& input : RandomProgram(seed, float64).make_inputs()) shapes.push_back(input.shape());
    compiler::Bidder bidder = with_library<Library>({});
    bidder.wants_layouts = [&](const ir::Operation& operation) {
      std::mt19937 random(seed);
      std::vector<compiler::LayoutConstraint> constraints(3);
      for (auto& [order, takes_views] : constraints) {
        order.resize(operation.outputs[0].shape.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random);
        takes_views = seed % 2 == 0;
      }
      return constraints;
    };
    const ir::Graph graph = traced(function, shapes, float64);
    expect_same_results(graph, optimised(graph, bidder));
  }
}

}  // namespace layouts
}  // namespace weft::testing
