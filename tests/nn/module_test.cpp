#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;

WEFT_DEVICE_SUITE(Modules);

struct Net : nn::Module {
  nn::Sequential body =
      add("body", nn::Sequential{nn::Linear(2, 3), nn::ReLU(), nn::Linear(3, 1, {.bias = false})});
  nn::Parameter gain = add("gain", nn::Parameter(asarray(2.0)));
  Variable calls = add("calls", Variable(asarray(0)));

  Tensor operator()(const Tensor& x) const {
    calls.assign(calls + 1);
    return gain * body(x);
  }
};

template <class Items>
std::vector<std::string> names(const Items& items) {
  std::vector<std::string> found;
  for (const auto& [name, item] : items) found.push_back(name);
  return found;
}

TEST_P(Modules, MembersHavePyTorchsNamesAndOrder) {
  const Net net;
  EXPECT_THAT(names(net.named_parameters()),
              ElementsAre("gain", "body.0.weight", "body.0.bias", "body.2.weight"));
  EXPECT_THAT(names(net.named_buffers()), ElementsAre("calls"));
  EXPECT_THAT(names(net.named_modules()), ElementsAre("", "body", "body.0", "body.1", "body.2"));
  EXPECT_EQ(net.state_dict().size(), 5);
  EXPECT_EQ(to_string(net),
            "Net(\n  (body): Sequential(\n    (0): Linear(in_features=2, out_features=3, bias=true)\n"
            "    (1): ReLU()\n    (2): Linear(in_features=3, out_features=1, bias=false)\n  )\n)");
}

TEST_P(Modules, LinearStartsUniformWithinOneOverTheRootOfItsInputs) {
  const Tensor weight = nn::Linear(100, 50).weight();
  EXPECT_EQ(weight.shape(), (Shape{50, 100}));
  EXPECT_NEAR(max(abs(weight)).item<double>(), 0.0995, 0.00051);
  EXPECT_NEAR(mean(weight).item<double>(), 0, 0.004);
}

TEST_P(Modules, ACopyIsTheSameModuleAndACloneIsAnother) {
  const Net net;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the copy is what is tested
  const Net same = net;
  const Net twin = net.clone();
  const Tensor x = asarray({{1.0, -2.0}, {3.0, 1.0}});
  const Tensor before = net(x);
  EXPECT_TRUE(same.is(net));
  EXPECT_TRUE(close(twin.calls, {0.0}));
  for (const nn::Parameter& parameter : same.parameters()) parameter.assign(zeros_like(parameter));
  net.eval();
  EXPECT_TRUE(close(net(x), {0, 0}));
  EXPECT_TRUE(close(twin(x), before));
  EXPECT_TRUE(twin.body.training());
  EXPECT_TRUE(twin.gain.is(twin.parameters()[0]));
  for (const nn::Parameter& parameter : twin.body.parameters()) parameter.assign(ones_like(parameter));
  EXPECT_TRUE(close(twin(x), {0, 30}));
}

TEST_P(Modules, ASharedParameterIsListedOnceAndStaysShared) {
  const nn::Linear first(2, 2), second(2, 2);
  second.add("weight", first.weight());
  const nn::Sequential net{first, second};
  EXPECT_THAT(names(net.named_parameters()), ElementsAre("0.weight", "0.bias", "1.bias"));
  EXPECT_EQ(net.clone().parameters().size(), 3);
  TensorDict state = net.state_dict();
  EXPECT_EQ(state.erase("1.weight"), 1);
  state["0.weight"] = eye(2);
  net.load_state_dict(state);
  EXPECT_TRUE(close(second.weight(), eye(2)));
}

TEST_P(Modules, AStateThatDoesNotFitChangesNothing) {
  const nn::Linear layer(2, 1);
  const TensorDict before = layer.state_dict();
  const Tensor bias = asarray({7.0}, {.dtype = float64});
  EXPECT_TRUE(raises<ShapeError>([&] { layer.load_state_dict({{"bias", bias}, {"weight", zeros({2, 1})}}); },
                                 {"weight", "(1, 2)", "(2, 1)"}));
  EXPECT_TRUE(raises<ValueError>([&] { layer.load_state_dict({{"bias", bias}, {"wait", bias}}); },
                                 {"weight", "wait"}));
  EXPECT_TRUE(close(*layer.bias(), before.at("bias")));
  const auto [missing, unexpected] =
      layer.load_state_dict({{"bias", bias}, {"wait", bias}}, {.strict = false});
  EXPECT_EQ(missing, std::vector<std::string>{"weight"});
  EXPECT_EQ(unexpected, std::vector<std::string>{"wait"});
  EXPECT_TRUE(close(*layer.bias(), asarray({7.0})));
  EXPECT_FALSE(close(before.at("bias"), {7.0}));
}

TEST_P(Modules, CompiledFunctionsFollowReplacedMembersAndNewTypes) {
  const nn::Linear layer(1, 1, {.bias = false});
  const nn::Sequential net{layer};
  const auto forward = compile([=](const Tensor& x) { return net(x); });
  forward(ones({1}));
  layer.add("weight", nn::Parameter(asarray({-3.0}, {1, 1})));
  EXPECT_TRUE(close(forward(ones({1})), {-3.0}));
  net.append([](const Tensor& x) { return x * 2; });
  EXPECT_TRUE(close(forward(ones({1})), {-6.0}));
  net.replace(-1, nn::ReLU());
  net.to(float64);
  EXPECT_TRUE(close(forward(-ones({1}, {.dtype = float64})), asarray({3.0}, {.dtype = float64})));
}

TEST_P(Modules, FunctionalCallUsesOtherValuesAndLeavesTheModuleAlone) {
  const Net net;
  const Tensor x = asarray({{1.0, 2.0}});
  const auto with_gain = [&](const Tensor& gain) {
    const TensorDict state{{"gain", gain},
                           {"calls", asarray(5)},
                           {"body.0.weight", ones({3, 2})},
                           {"body.0.bias", ones({3})},
                           {"body.2.weight", ones({1, 3})}};
    return sum(nn::functional_call(net, state, x));
  };
  EXPECT_TRUE(gives([&] { return with_gain(asarray(0.5)); }, {6}));
  EXPECT_TRUE(gives([&] { return grad(with_gain)(asarray(0.5)); }, {12}));
  EXPECT_TRUE(close(net.gain, {2.0}));
  EXPECT_TRUE(close(net.calls, {0.0}));
  EXPECT_TRUE(raises<ValueError>([&] { nn::functional_call(net, {{"gian", x}}, x); }, {"gian"}));
}

TEST_P(Modules, FlattenJoinsAxes) {
  EXPECT_EQ(nn::Flatten()(zeros({0, 3, 4})).shape(), (Shape{0, 12}));
  EXPECT_EQ(nn::Flatten({0, -2})(zeros({2, 3, 4})).shape(), (Shape{6, 4}));
}

TEST_P(Modules, UnflattenSplitsAnAxis) {
  EXPECT_EQ(nn::Unflatten(1, {-1, 4})(zeros({0, 12, 5})).shape(), (Shape{0, 3, 4, 5}));
  EXPECT_TRUE(raises<ShapeError>([] { nn::Unflatten(1, {-1, 5})(zeros({5, 12})); }, {"(5, 12)", "(-1, 5)"}));
  EXPECT_TRUE(raises<ValueError>([] { nn::Unflatten(1, {-1, -1}); }, {"at most one -1"}));
}

TEST_P(Modules, MistakesNameTheLayerAndTheRemedy) {
  const nn::Sequential net{nn::ReLU(), nn::Linear(12, 2)};
  EXPECT_TRUE(raises<ShapeError>([&] { net(zeros({5, 3, 4})); },
                                 {"layer 1 (Linear): the input's last axis must have size 12, but its shape "
                                  "is (5, 3, 4). Put nn::Flatten()"}));
  EXPECT_TRUE(
      raises<TypeError>([&] { net(zeros({12}, {.dtype = float64})); }, {"layer 1", "float64", "float32"}));
  EXPECT_TRUE(raises<ValueError>([&] { net.add("a.b", nn::ReLU()); }, {"a.b", "dot"}));
  EXPECT_TRUE(raises<ValueError>([&] { net.append(net); }, {"holds the module"}));
  EXPECT_TRUE(raises<TypeError>([] { nn::Parameter(asarray({1})); }, {"Parameter", "int64"}));
}

}  // namespace
}  // namespace weft::testing
