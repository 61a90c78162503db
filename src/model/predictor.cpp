#include "weft/predictor.hpp"

#include "core/check.hpp"
#include "model/model.hpp"
#include "tensor/state.hpp"

namespace weft {

struct Predictor::State : model::Model {
  using Model::Model;
};

Predictor Predictor::load(const std::string& path, const LoadOptions& options) {
  return Predictor(std::make_shared<const State>(path, options.device.value_or(default_device())));
}

const std::vector<std::string>& Predictor::classes() const { return state_->schema().classes; }

std::vector<std::string> Predictor::columns() const {
  std::vector<std::string> names;
  for (const model::Column& column : state_->schema().columns) names.push_back(column.name);
  return names;
}

Prediction Predictor::predict(const std::string& path) const { return state_->predict(state_->read(path)); }

Prediction Predictor::predict(const Tensor& x) const {
  if (x.ndim() == 0) fail<ShapeError>("predict: x needs a first axis of rows, but it is a scalar.");
  return state_->predict(state_->encode(model::ArrayData{.path = "predict", .x = detail::to_host(x)}));
}

Prediction Predictor::predict_table(const Columns& table) const {
  return state_->predict(state_->encode(io::make_table(table)));
}

}  // namespace weft
