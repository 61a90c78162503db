#include "recipe.hpp"

#include <algorithm>

#include "model/network.hpp"
#include "weft/ops.hpp"

namespace weft::cli {
namespace {

// The rate halves by this step and goes on falling. It does not depend on --epochs, so a run that is
// extended with --resume equals one that was that long from the start.
constexpr double half_rate_step = 2000;

optim::Optimizer make_optimizer(const std::string& name, double lr, int64_t rows, const nn::Module& network) {
  const optim::Schedule rate = [lr](const Tensor& updates) {
    return lr / (1 + astype(updates, float32) / half_rate_step);
  };
  if (name == "sgd") return optim::SGD(network.parameters(), {.lr = rate, .momentum = 0.9});
  if (name == "adam") return optim::Adam(network.parameters(), {.lr = rate});
  // A network learns a small table by heart, noise included, unless its weights are held back.
  const double weight_decay = std::min(0.5, 250 / static_cast<double>(rows));
  return optim::AdamW(network.parameters(), {.lr = rate, .weight_decay = weight_decay});
}

Loss make_loss(const nn::Sequential& network, bool classifies) {
  if (!classifies) {
    return [network](const Tensor& x, const Tensor& y) { return nn::functional::mse_loss(network(x), y); };
  }
  return [network](const Tensor& x, const Tensor& y) -> Loss::Result {
    const Tensor logits = network(x);
    TensorDict metrics;
    // Only the test's accuracy is reported, so a training step does not pay for it.
    if (!network.training()) metrics["accuracy"] = mean(astype(argmax(logits, {.axis = 1}) == y, float32));
    return {nn::functional::cross_entropy(logits, y), metrics};
  };
}

}  // namespace

void fill_defaults(TrainArguments& arguments, const Dataset& dataset) {
  const int64_t rows = dataset.train.rows();
  const bool wide = dataset.schema.inputs() > 128;
  if (!arguments.model && model::holds_images(dataset.schema)) {
    arguments.model =
        "conv(16,3) batchnorm relu maxpool(2) conv(32,3) batchnorm relu maxpool(2) linear(128) relu "
        "dropout(0.2)";
  }
  if (!arguments.model)
    arguments.model = wide ? "linear(256) relu linear(128) relu" : "linear(64) gelu linear(64) gelu";
  if (!arguments.batch_size) arguments.batch_size = rows < 2'000 ? 32 : rows < 20'000 ? 64 : 128;
  if (!arguments.epochs) {
    constexpr int64_t enough_steps = 2000;
    arguments.epochs =
        std::clamp<int64_t>(ceil_div(enough_steps, ceil_div(rows, *arguments.batch_size)), 10, 200);
  }
  if (!arguments.optimizer) arguments.optimizer = "adamw";
  const double adaptive_rate = arguments.model->starts_with("conv") ? 0.002 : wide ? 0.001 : 0.003;
  if (!arguments.lr) arguments.lr = arguments.optimizer == "sgd" ? 0.02 : adaptive_rate;
}

Trainer make_trainer(const TrainArguments& arguments, const Dataset& dataset) {
  const model::Schema& schema = dataset.schema;
  const nn::Sequential network = model::build_network(schema);
  return {network,
          make_loss(network, schema.classifies()),
          make_optimizer(*arguments.optimizer, *arguments.lr, dataset.train.rows(), network),
          {.device = arguments.device, .distributed = true}};
}

}  // namespace weft::cli
