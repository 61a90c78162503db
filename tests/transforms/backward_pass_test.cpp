// recompute and custom_gradient.
#include "transforms/support.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Recompute);
WEFT_DEVICE_SUITE(CustomGradient);

// Eight blocks of eight layers.
auto deep_gradient(const std::vector<Variable>& weights, bool recomputes) {
  return grad(
      [=](Tensor x) {
        for (size_t first = 0; first < weights.size(); first += 8) {
          const auto block = [&](Tensor v) {
            for (size_t i = first; i < first + 8; ++i) v = tanh(matmul(v, weights[i]));
            return v;
          };
          x = recomputes ? recompute(block)(x) : block(x);
        }
        return sum(x * x);
      },
      weights);
}

TEST_P(Recompute, LowersThePlannedMemoryAndKeepsTheGradient) {
  random::seed(6);
  std::vector<Variable> weights;
  for (int i = 0; i < 64; ++i) weights.emplace_back(noise({8, 8}) * 0.4);
  const auto plain = compile(deep_gradient(weights, false));
  const auto frugal = compile(deep_gradient(weights, true));
  const Tensor large = noise({4096, 8});
  EXPECT_LT(2 * arena_bytes(frugal.explain(large)), arena_bytes(plain.explain(large)));
  const Tensor x = noise({4, 8});
  const Gradients expected = deep_gradient(weights, false)(x);
  for (const Gradients& actual : {frugal(x), deep_gradient(weights, true)(x)}) {
    for (size_t i = 0; i < weights.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-9));
  }
}

TEST_P(Recompute, IsNotNeededForLayersWithoutAGradient) {
  random::seed(7);
  const Tensor weight = noise({8, 8}) * 0.4, x = noise({4099, 8});
  const auto deep = [&](Tensor v) {
    for (int i = 0; i < 40; ++i) v = tanh(matmul(v, weight)) + v;
    return sum(v, {.axis = 0});
  };
  const auto compiled = compile(deep);
  EXPECT_LT(arena_bytes(compiled.explain(x)), 6 * x.size() * itemsize(x.dtype()));
  EXPECT_TRUE(close(compiled(x), deep(x), 1e-7));
}

TEST_P(Recompute, DrawsTheSameAgainAndAssignsOnce) {
  const Variable calls(asarray(0));
  const auto f = recompute([&](const Tensor& x) {
    calls.assign(calls + 1);
    return nn::functional::dropout(x);
  });
  const auto difference = [&] {
    const auto [y, pull_back] = vjp(f, ones({64}));
    return stack({max(abs(y - std::get<0>(pull_back(ones({64}))))), min(y), max(y)});
  };
  EXPECT_TRUE(gives(difference, {0, 0, 2}));
  EXPECT_TRUE(close(calls, {2}));
}

Tensor scale_gradient(const Tensor& x, const Tensor& factor) {
  return custom_gradient(
      [](const Tensor& v) { return v; },
      [=](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& g) { return g * factor; })(x);
}

TEST_P(CustomGradient, HoldsUnderEveryTransformation) {
  const Unary f = [](const Tensor& x) { return scale_gradient(x, asarray(3.0)); };
  const Unary total = [&](const Tensor& x) { return sum(vmap(f)(x)); };
  const auto repeated = [&](const Tensor& x) {
    const auto step = [&](const Tensor& v, std::tuple<> none) { return std::tuple{f(v), none}; };
    return std::get<0>(scan(step, x, std::tuple<>(), {.length = 2}));
  };
  EXPECT_TRUE(gives([&] { return f(asarray(2.0)); }, {2}));
  EXPECT_TRUE(gives([&] { return grad(f)(2.0); }, {3}));
  EXPECT_TRUE(gives([&] { return std::get<1>(jvp(f, asarray(2.0), asarray(5.0))); }, {15}));
  EXPECT_TRUE(gives([&] { return grad(total)(ones({2})); }, {3, 3}));
  EXPECT_TRUE(gives([&] { return vmap(grad(f))(ones({2})); }, {3, 3}));
  EXPECT_TRUE(gives([&] { return grad(recompute(f))(2.0); }, {3}));
  EXPECT_TRUE(gives([&] { return grad(repeated)(2.0); }, {9}));
}

Tensor opaque_exp(const Tensor& x) {
  return custom_gradient([](const Tensor& v) { return stop_gradient(exp(v)); },
                         [](const auto& inputs, const Tensor& /*output*/, const Tensor& g) {
                           return g * opaque_exp(std::get<0>(inputs));
                         })(x);
}

TEST_P(CustomGradient, GivesHigherDerivativesThroughItsOutputOrItself) {
  const Unary by_output =
      custom_gradient([](const Tensor& v) { return stop_gradient(exp(2 * v)); },
                      [](const auto& /*inputs*/, const Tensor& y, const Tensor& g) { return 2 * y * g; });
  EXPECT_TRUE(gives([&] { return grad(grad(grad(by_output)))(0.0); }, {8}));
  EXPECT_TRUE(gives([&] { return grad(grad(grad(opaque_exp)))(1.0); }, {std::exp(1.0)}));
}

TEST_P(CustomGradient, MayCloseOverAMappedValueInItsBackward) {
  const auto total = [](const Tensor& x) {
    return sum(vmap(scale_gradient, {.in_axes = {std::nullopt, 0}})(x, asarray({2.0, 5.0})));
  };
  EXPECT_TRUE(gives([&] { return grad(total)(1.0); }, {7}));
}

TEST_P(CustomGradient, DifferentiatesWhatTheFunctionClosesOver) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    return custom_gradient(
        [=](const Tensor& v) { return v * v * (w * w); },
        [](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& g) { return -g; })(x);
  };
  EXPECT_TRUE(gives([&] { return grad(f, wrt<0>)(3.0, 5.0); }, {-1}));
  EXPECT_TRUE(gives([&] { return grad(f, wrt<1>)(3.0, 5.0); }, {90}));
  EXPECT_TRUE(gives([&] { return grad(grad(f, wrt<1>), wrt<0>)(3.0, 5.0); }, {60}));
}

TEST_P(CustomGradient, SumsTheGradientsOfASharedInputUnderVmap) {
  const auto pair = custom_gradient(
      [](const Tensor& a, const Tensor& b, const Tensor& /*label*/) { return std::tuple{a * b, b * 1}; },
      [](const auto& /*inputs*/, const auto& /*output*/, const auto& g) {
        return std::tuple{Tensor(), std::get<0>(g) + 10 * std::get<1>(g), Tensor()};
      });
  const auto total = [&](const Tensor& b) {
    const auto [products, copies] = vmap(pair, {.in_axes = {0, std::nullopt, 0}})(ones({3}), b, arange(3));
    return sum(products) + copies(1);
  };
  EXPECT_TRUE(gives([&] { return grad(total)(1.0); }, {13}));
}

TEST_P(CustomGradient, SeesRealValuesOutsideTraces) {
  const auto outside = custom_gradient([](const Tensor& x) { return asarray(std::cbrt(x.item<double>())); },
                                       [](const auto& /*inputs*/, const Tensor& y, const Tensor& g) {
                                         return g / (3 * std::pow(y.item<double>(), 2));
                                       });
  EXPECT_TRUE(close(grad(outside)(8.0), {1.0 / 12}));
}

TEST_P(CustomGradient, RefusesToDifferentiateABackwardThatReadsValues) {
  const auto twice = custom_gradient([](const Tensor& x) { return 2 * x; },
                                     [](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& g) {
                                       return asarray(2 * g.item<double>());
                                     });
  EXPECT_TRUE(raises<ValueError>([&] { jvp(twice, ones({}), ones({})); }, {"custom_gradient", "jvp"}));
  EXPECT_TRUE(close(grad(twice)(1.0), {2}));
}

TEST_P(CustomGradient, LetsItsBackwardAssignAVariable) {
  const Variable seen(asarray(0.0));
  const auto spy = custom_gradient([](const Tensor& x) { return x; },
                                   [&](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& g) {
                                     seen.assign(seen + g);
                                     return g;
                                   });
  EXPECT_TRUE(gives([&] { return grad([&](const Tensor& x) { return 4 * spy(x); })(1.0); }, {4}));
  EXPECT_TRUE(close(seen, {8}));
}

TEST_P(CustomGradient, KeepsNothingOfItsBackwardAfterwards) {
  const auto token = std::make_shared<int>();
  {
    const auto f = custom_gradient(
        [](const Tensor& x) { return x; },
        [token](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& g) { return g; });
    grad(f)(ones({}));
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST_P(CustomGradient, ChecksWhatItsBackwardReturns) {
  const auto returning = [](const Tensors& gradients) {
    return grad(custom_gradient(
        [](const Tensor& x) { return sum(x); },
        [=](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& /*g*/) { return gradients; }));
  };
  const Tensor x = ones({2});
  EXPECT_TRUE(raises<ValueError>([&] { returning({x, x})(x); }, {"custom_gradient", "2 for 1"}));
  EXPECT_TRUE(
      raises<ShapeError>([&] { compile(returning({ones({3})}))(x); }, {"custom_gradient", "(2,)", "(3,)"}));
  EXPECT_TRUE(raises<TypeError>([&] { returning({doubles({1, 1})})(x); }, {"float32", "float64"}));
  const auto without_rule = [](const Tensor& v) {
    return sum(detail::custom_gradient(std::identity(), nullptr, {v})[0]);
  };
  EXPECT_TRUE(gives([&] { return without_rule(x); }, {2}));
  EXPECT_TRUE(raises<ValueError>([&] { grad(without_rule)(x); }, {"custom_gradient", "no backward"}));
}

}  // namespace
}  // namespace weft::testing
