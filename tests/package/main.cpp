// A user's program that uses every public header. tests/surface records the exact declarations.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <numbers>
#include <weft/axes.hpp>
#include <weft/batch.hpp>
#include <weft/cache.hpp>
#include <weft/compile.hpp>
#include <weft/complex.hpp>
#include <weft/control.hpp>
#include <weft/creation.hpp>
#include <weft/data.hpp>
#include <weft/derivatives.hpp>
#include <weft/device.hpp>
#include <weft/distributed.hpp>
#include <weft/dtype.hpp>
#include <weft/elementwise.hpp>
#include <weft/error.hpp>
#include <weft/fft.hpp>
#include <weft/formula.hpp>
#include <weft/frozen.hpp>
#include <weft/grad.hpp>
#include <weft/indexing.hpp>
#include <weft/io.hpp>
#include <weft/lbfgs.hpp>
#include <weft/linalg.hpp>
#include <weft/loops.hpp>
#include <weft/manipulation.hpp>
#include <weft/math_mode.hpp>
#include <weft/matmul.hpp>
#include <weft/memory.hpp>
#include <weft/methods.hpp>
#include <weft/nn.hpp>
#include <weft/nn/activations.hpp>
#include <weft/nn/applying.hpp>
#include <weft/nn/attention.hpp>
#include <weft/nn/bilinear.hpp>
#include <weft/nn/convolution.hpp>
#include <weft/nn/embedding.hpp>
#include <weft/nn/functional.hpp>
#include <weft/nn/init.hpp>
#include <weft/nn/layers.hpp>
#include <weft/nn/losses.hpp>
#include <weft/nn/module.hpp>
#include <weft/nn/normalization.hpp>
#include <weft/nn/patches.hpp>
#include <weft/nn/pooling.hpp>
#include <weft/nn/recurrent.hpp>
#include <weft/nn/spatial.hpp>
#include <weft/nn/transformer.hpp>
#include <weft/nn/weight_norm.hpp>
#include <weft/numerics.hpp>
#include <weft/onnx.hpp>
#include <weft/ops.hpp>
#include <weft/optim.hpp>
#include <weft/predictor.hpp>
#include <weft/profile.hpp>
#include <weft/random.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>
#include <weft/special.hpp>
#include <weft/tensor.hpp>
#include <weft/trainer.hpp>
#include <weft/tree.hpp>
#include <weft/weft.hpp>

using namespace weft;
namespace F = nn::functional;

// weft must leave this name free.
const nn::Sequential model{nn::Linear(1, 8), nn::GELU(), [](const Tensor& x) { return sin(x); },
                           nn::Linear(8, 1)};

namespace {

int failures = 0;

#define CHECK(...) check(__VA_ARGS__, #__VA_ARGS__)
void check(bool holds, const char* text) {
  if (holds) return;
  std::cerr << "failed: " << text << '\n';
  ++failures;
}

bool is(const Tensor& x, const std::vector<double>& values) {
  return std::ranges::equal(x.to_vector<double>(), values,
                            [](double a, double b) { return std::abs(a - b) < 1e-5; });
}

template <class Kind, class Function>
bool raises(const Function& function) {
  static_assert(std::is_base_of_v<Error, Kind>);
  try {
    function();
  } catch (const Kind&) {
    return true;
  }
  return false;
}

void use_arrays() {
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  const Tensor x = asarray(std::span(values), {2, 3});
  CHECK(x.shape() == Shape{2, 3} && x.dtype() == float32 && x.to("cpu").device() == devices()[0]);
  CHECK(is(sum(x, {.axis = 1}), {6, 15}) && sum(x, {.axis = {0, 1}, .keepdims = true}).item<float>() == 21);
  CHECK(is(x(1, slice(0, 2)), {4, 5}) && is(x(all, 0), {1, 4}) && is(take(x(0), asarray({2})), {3}));
  CHECK(is(x.at(0).set(0)(all, 2), {0, 6}) && is(x.at(0).add(1)(all, 2), {4, 6}));
  CHECK(is(permute_dims(x, {1, 0})(0), {1, 4}) && is(concat({x, x})(all, 0), {1, 4, 1, 4}));
  CHECK(is(where(x > 4, x, 0)(1), {0, 5, 6}) && is(sort(-x(0)), {-3, -2, -1}));
  CHECK(is(matmul(x, ones({3})), {6, 15}) && is(pad(asarray({1}), {{1, 0}}), {0, 1}));
  CHECK(is(one_hot(asarray({1}), 2), {0, 1}) && is(logsumexp(erf(zeros({2}))), {std::numbers::ln2}));
  CHECK(raises<ShapeError>([&] { reshape(x, {4}); }));

  CHECK(is(formula("y[i] := g * A[i,k]", {{"A", x}, {"g", 2.0}}), {12, 30}) &&
        is(einsum("ij->i", x), {6, 15}));
  CHECK(!Formula("y[i] := A[i,k]").explain({{"A", x}}).empty());

  random::seed(1);
  const Tensor state = random::state().value(), first = random::normal({2});
  random::state().assign(state);
  CHECK(is(random::normal({2}), first.to_vector<double>()));
  CHECK(is(sort(random::permutation(3)), {0, 1, 2}) && is(random::integers({1}, 3, 4), {3}));
  CHECK(all(random::uniform({4}, {.low = 1, .high = 2}) >= 1).item<bool>());
  CHECK(is(random::categorical(asarray({-1e9, 0.0})), {1}));
}

void use_transformations() {
  const Tensor x = asarray(3.0), row = asarray({1.0, 2.0});
  const auto cube = [](const Tensor& v) { return v * v * v; };
  const auto product = [](const Tensor& a, const Tensor& b) { return a * stop_gradient(a) * b; };
  CHECK(is(grad(grad(cube))(x), {18}) && is(std::get<0>(grad(product, wrt<0, 1>)(x, 2.0)), {6}));
  CHECK(is(std::get<1>(jvp(cube, x, x)), {81}) && is(std::get<0>(std::get<1>(vjp(cube, x))(x)), {81}));
  CHECK(is(vmap(grad(recompute(cube)), {.in_axes = 0, .out_axes = 0})(row), {3, 12}));
  const auto doubled = [](const auto& /*inputs*/, const Tensor& /*output*/, const Tensor& g) {
    return 2 * g;
  };
  CHECK(is(grad(custom_gradient(cube, doubled))(x), {2}));
  const auto step = [](const Tensor& carry, const Tensor& v) { return std::tuple(carry + v, carry); };
  CHECK(is(std::get<1>(scan(step, x, row)), {3, 4}));

  const Variable total(asarray(0.0));
  const auto g = compile([=](const TensorDict& named) { total.assign(total + named.at("x")); });
  const TensorDict named{{"x", x}};
  g.prepare(named);
  g(named);
  CHECK(is(total, {3}) && g.compilations() == 1 && !g.explain({.stage = "graph"}, named).empty());
  g.release();
}

struct Net : nn::Module {
  nn::Linear first = add("first", nn::Linear(1, 4));
  nn::Parameter gain = add("gain", nn::Parameter(ones({4})));
  Tensor operator()(const Tensor& x) const { return F::relu(first(x)) * gain; }
};

void use_modules() {
  const Net net;
  const Net copy = net.clone();
  nn::init::ones_(net.first.weight());
  copy.load_state_dict(net.state_dict(), {.strict = true});
  copy.to("cpu", {.dtype = float64});
  copy.eval();
  CHECK(is(copy.first.weight(), {1, 1, 1, 1}) && net.gain.dtype() == float32 && net.training());
  CHECK(net.named_parameters().size() == 3 && net.modules().size() == 2);
  CHECK(is(nn::functional_call(net, {{"gain", zeros({4})}}, ones({1, 1})), {0, 0, 0, 0}));

  const nn::Sequential images{nn::Conv2d(1, 2, nn::Sizes{3, 3}, {.padding = "same"}), nn::BatchNorm2d(2),
                              nn::SiLU(), nn::MaxPool2d(2), nn::Flatten()};
  CHECK(images(ones({2, 1, 4, 4})).shape() == Shape{2, 8});
  const Tensor words =
      nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 8})(nn::Embedding(5, 4)(asarray({{1, 2}})));
  CHECK(std::get<0>(nn::LSTM(4, 3)(words)).shape() == Shape{1, 2, 3});
  CHECK(is(nn::L1Loss({.reduction = "sum"})(ones({2}), zeros({2})), {2}));
}

void use_optimisers() {
  const nn::Parameter w(asarray(3.0));
  const auto loss = [=] { return square(w); };
  const optim::SGD sgd({w}, {.lr = optim::cosine(0.5, 10, {.warmup = 0, .end = 0})});
  const auto [value, grads] = value_and_grad(loss, sgd.parameters())();
  const auto [clipped, norm] = optim::clip_grad_norm(grads, 2);
  sgd.update(clipped);
  CHECK(is(value, {9}) && is(grads[w], {6}) && is(grads[0], {6}) && is(norm, {6}) && is(w, {2}));
  sgd.set_lr(0.25);
  sgd.load_state_dict(sgd.state_dict());
  CHECK(is(sgd.minimize(loss), {4}) && is(w, {1}));
  optim::LBFGS({w}).minimize(loss);
  CHECK(is(w, {0}));
}

void use_training(const std::string& file) {
  const Tensor x = reshape(linspace(0, 1, 100), {-1, 1}), y = sin(2 * std::numbers::pi * x);
  const auto loss = [](const Tensor& in, const Tensor& target) { return F::mse_loss(model(in), target); };
  const Trainer trainer(model, loss, optim::Adam(model.parameters(), {.lr = 1e-2}), {.device = "cpu"});
  const data::Loader loader({x, y}, {.batch_size = 50, .shuffle = true});
  trainer.prepare(x, y);
  const auto first = trainer.step(x, y).item<double>();
  const History history = trainer.fit(loader, {.epochs = 20, .validation = loader});
  CHECK(history.loss.size() == 20 && history.validation_loss.back() < first);
  trainer.save(file);
  trainer.load(file);
  CHECK(trainer.evaluate(loader).at("loss") < first && trainer.compilations() > 0 &&
        trainer.device() == "cpu");
  CHECK(distributed::rank() == 0 && distributed::size() == 1);

  save(file, {{"y", asarray({1, 2})}});
  CHECK(is(load(file).at("y"), {1, 2}) && raises<ValueError>([&] { Predictor::load(file); }));
}

void use_controls() {
  set_math_mode("pedantic");
  {
    const auto scope = math_mode("fast");
    CHECK(current_math_mode() == MathMode::fast);
  }
  CHECK(to_string(current_math_mode()) == "pedantic" && raises<ValueError>([] { set_math_mode("quick"); }));
  set_math_mode("default");

  memory::reset_peak("cpu");
  auto timed = profile();
  const Tensor x = exp(ones({1000}));
  synchronize();
  CHECK(!timed.kernels().empty() && memory::stats("cpu").peak >= 4000 && cache::stats().misses == 0);
  const auto scope = detect_nan();
  CHECK(raises<NanError>([&] { log(-x); }));
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test
int main() {
  set_default_device("cpu");
  use_arrays();
  use_transformations();
  use_modules();
  use_optimisers();
  const std::string file = "outside.safetensors";
  use_training(file);
  std::filesystem::remove(file);
  use_controls();
  return failures == 0 ? 0 : 1;
}
