// The code that docs/cpp.md quotes.
#include <gmock/gmock.h>

#include <weft/weft.hpp>

#include "support/scratch_folder.hpp"

namespace weft::testing::manual {
namespace {

using ::testing::ElementsAre;

TEST(Manual, Arrays) {
  Tensor x = reshape(arange(6.0), {2, 3});
  Tensor centred = x - mean(x, {.axis = 0, .keepdims = true});
  Tensor scores = formula("s[i,j] := a[i,k] * a[j,k]", {{"a", centred}});
  std::vector<int64_t> best = argmax(scores, {.axis = -1}).to_vector<int64_t>();

  EXPECT_THAT(scores.to_vector<float>(), ElementsAre(6.75, -6.75, -6.75, 6.75));
  EXPECT_THAT(best, ElementsAre(0, 1));
}

TEST(Manual, Transformations) {
  const Tensor a = asarray({1.0f, 2.0f}), b = asarray({3.0f, 4.0f});

  auto f = [](const Tensor& a, const Tensor& b) { return sum(a * a * b); };
  auto [da, db] = grad(f, wrt<0, 1>)(a, b);
  auto [out, pull_back] = vjp(f, a, b);
  auto [value, tangent] = jvp(f, std::tuple{a, b}, std::tuple{ones_like(a), zeros_like(b)});
  Tensor per_row = vmap(grad(f), {.in_axes = {std::nullopt, 0}})(a, stack({b, 2 * b}));

  auto add_up = [](const Tensor& carry, const Tensor& item) { return std::tuple{carry + item, carry}; };
  auto [total, before] = scan(add_up, asarray(0.0), b, {.reverse = true});

  auto backward = [](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& slope) { return slope; };
  auto straight_through = custom_gradient([](const Tensor& x) { return round(x); }, backward);

  auto compiled = compile(grad(f));
  std::string text = compiled.explain({.stage = "graph"}, a, b);

  EXPECT_THAT(da.to_vector<float>(), ElementsAre(6, 16));
  EXPECT_THAT(db.to_vector<float>(), ElementsAre(1, 4));
  EXPECT_THAT(std::get<1>(pull_back(asarray(2.0))).to_vector<float>(), ElementsAre(2, 8));
  EXPECT_EQ(tangent.item<float>(), 22);
  EXPECT_THAT(per_row.to_vector<float>(), ElementsAre(6, 16, 12, 32));
  EXPECT_THAT(before.to_vector<float>(), ElementsAre(4, 0));
  EXPECT_EQ(grad(straight_through)(asarray(0.3)).item<float>(), 1);
  EXPECT_THAT(compiled(a, b).to_vector<float>(), ElementsAre(6, 16));
  EXPECT_THAT(text, ::testing::HasSubstr("float32"));
}

struct Net : nn::Module {
  nn::Linear first = add("first", nn::Linear(1, 16));
  nn::Sequential rest = add("rest", nn::Sequential{nn::GELU(), nn::Linear(16, 1, {.bias = false})});
  Tensor operator()(const Tensor& x) const { return rest(first(x)); }
};

TEST(Manual, Training) {
  const ScratchFolder folder;
  const std::string path = folder.path("weights.safetensors");
  const Tensor x = reshape(linspace(-1, 1, 100), {-1, 1}), y = x * x;
  random::seed(0);

  Net model;
  auto loss = [=](const Tensor& in, const Tensor& to) { return nn::functional::mse_loss(model(in), to); };
  optim::AdamW adam(model.parameters(), {.lr = optim::cosine(0.02, 400, {.warmup = 10})});

  auto [first_loss, gradients] = value_and_grad(loss, model.parameters())(x, y);
  adam.update(gradients);

  Trainer trainer(model, loss, adam, {.device = "cpu", .clip_grad_norm = 1.0});
  History history = trainer.fit(data::Loader({x, y}, {.batch_size = 25, .shuffle = true}), {.epochs = 100});
  save(path, model.state_dict());

  EXPECT_LT(history.loss.back(), first_loss.item<float>() / 20);
  EXPECT_EQ(load(path).at("rest.1.weight").shape(), Shape({1, 16}));
}

TEST(Manual, ARuleOfYourOwn) {
  const Variable weight(asarray({1.0F, 1.0F}));
  const optim::Rule rule{
      .name = "Signum",
      .init = [](const Tensor& parameter) { return TensorDict{{"mean", zeros_like(parameter)}}; },
      .update =
          [](const Tensor& parameter, const Tensor& gradient, TensorDict& state, const TensorDict& options) {
            const Tensor& beta = options.at("beta");
            state["mean"] = beta * state["mean"] + (1 - beta) * gradient;
            return parameter - options.at("lr") * sign(state["mean"]);
          }};
  const optim::Custom signum(rule, {weight}, {.lr = 0.25, .options = {{"beta", 0.75}}});
  signum.update({{weight}, {asarray({4.0F, -4.0F})}});
  signum.set_option("beta", 0.5);
  signum.update({{weight}, {asarray({-2.0F, 0.5F})}});
  EXPECT_EQ(signum.state_dict().at("state.0.mean").to_vector<float>(), (std::vector{-0.5F, -0.25F}));
  EXPECT_EQ(weight.value().to_vector<float>(), (std::vector{1.0F, 1.5F}));
}

}  // namespace
}  // namespace weft::testing::manual
