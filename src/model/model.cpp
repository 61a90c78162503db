#include "model/model.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/formats.hpp"
#include "io/tensors.hpp"
#include "model/images.hpp"
#include "model/network.hpp"
#include "model/sources.hpp"
#include "tensor/state.hpp"
#include "weft/indexing.hpp"
#include "weft/random.hpp"

namespace weft::model {
namespace {

constexpr int64_t most_rows_at_once = 4096, elements_at_once = 1 << 21;

nn::Sequential load_network(const std::string& path, const Schema& schema, const io::Arrays& arrays) {
  constexpr std::string_view prefix = "model.";
  TensorDict weights;
  int64_t count = 0;
  for (const auto& [name, array] : arrays) {
    if (!name.starts_with(prefix)) continue;
    weights[name.substr(prefix.size())] = io::to_tensor(array);
    count += array.type.size();
  }
  if (count != count_parameters(schema)) {
    io::damaged(path, "the model's weights do not match its layers.");
  }
  // Layers draw their first weights, which must not move the caller's random stream.
  const Tensor random_state = random::state().value();
  const nn::Sequential network = build_network(schema);
  random::state().assign(random_state.to(random::state().device()));
  network.load_state_dict(weights);
  return network;
}

}  // namespace

Model::Model(const std::string& path, Device device) : device_(device) {
  const io::Archive archive = io::read_safetensors(path);
  schema_ = read_schema(path, archive.metadata);
  network_ = load_network(path, schema_, archive.arrays);
  network_.to(device);
  network_.eval();
  rows_at_once_ = std::clamp<int64_t>(elements_at_once / widest_row(schema_), 1, most_rows_at_once);
}

void Model::check_input(const std::string& source, bool is_table) const {
  if (is_table == schema_.takes_table()) return;
  const char* needs = schema_.takes_table()  ? "a table, so it needs a table with the same columns"
                      : schema_.takes_images ? "images, so it needs a PNG or JPEG file, or a folder of them"
                                             : "arrays, so it needs an .npz, an .npy or IDX files";
  const io::Format* format = is_table ? io::recognise(io::file_start(source)) : nullptr;
  io::damaged(source, fmt::format("{}the model was trained on {}.",
                                  format ? fmt::format("it is {}, but ", format->name) : "", needs));
}

Inputs Model::read(const std::string& path, const std::string& encoding) const {
  io::Notes notes;
  const bool is_table = !holds_arrays(path);
  if (schema_.takes_images && (is_image_folder(path) || is_image_file(path))) {
    const ArrayData images = read_images(path, false, schema_.row_shape, notes);
    return encode(images, std::move(notes));
  }
  if (io::exists(path)) check_input(path, is_table);
  if (is_image_folder(path)) {
    io::damaged(path,
                "the folder has no IDX files, and the model was trained on arrays, not on PNG or JPEG "
                "files. Save the images as such arrays, or train on a folder of them.");
  }
  if (!is_table) {
    const ArrayData data = read_arrays(path, {.preferred = Part::test, .with_targets = false}, notes);
    return encode(data, std::move(notes));
  }
  io::TableOptions options = schema_.table_options();
  options.encoding.asked = encoding;
  options.keeps_empty_rows = true;
  io::Table table = io::read_table(path, notes, options);
  return encode(std::move(table), std::move(notes));
}

Inputs Model::encode(io::Table table, io::Notes notes) const {
  check_input(table.path, true);
  Tensor rows = encode_table(schema_.columns, table, all_rows(table.size()), notes);
  return {std::move(rows), std::move(table), std::move(notes)};
}

Inputs Model::encode(const ArrayData& data, io::Notes notes) const {
  check_input(data.path, false);
  Tensor rows = encode_arrays(schema_.row_shape, schema_.row_scales, data, all_rows(data.size()));
  note_unlike(schema_.row_scales, data, notes);
  return {std::move(rows), data.files.empty() ? io::Table() : io::make_table({{"file", data.files}}),
          std::move(notes)};
}

void Model::run(const Tensor& rows, const std::function<void(std::span<const float>)>& visit) const {
  const int64_t count = rows.shape()[0];
  const size_t width = schema_.outputs();
  for (int64_t start = 0; start < count; start += rows_at_once_) {
    const Tensor result = network_(rows(slice(start, std::min(count, start + rows_at_once_))).to(device_));
    const auto values = (schema_.classifies() ? nn::functional::softmax(result) : result).to_vector<float>();
    for (size_t at = 0; at < values.size(); at += width) visit(std::span(values).subspan(at, width));
  }
}

const std::string& Model::label_of(std::span<const float> probabilities) const {
  return schema_.classes[std::ranges::max_element(probabilities) - probabilities.begin()];
}

Prediction Model::predict(Inputs inputs) const {
  const Type type{schema_.classifies() ? float32 : float64, {inputs.rows.shape()[0], schema_.outputs()}};
  io::check_fits_memory("predict", type.bytes(), "the result");
  Prediction prediction{.warnings = std::move(inputs.warnings)};
  Tensor& result = schema_.classifies() ? prediction.probabilities : prediction.values;
  result = detail::allocate_tensor(type, detail::placement_for(Device()));
  auto* probability = reinterpret_cast<float*>(result.state().buffer->data());
  auto* value = reinterpret_cast<double*>(result.state().buffer->data());
  run(inputs.rows, [&](std::span<const float> row) {
    if (schema_.classifies()) {
      prediction.labels.push_back(label_of(row));
      probability = std::ranges::copy(row, probability).out;
    } else {
      for (size_t i = 0; i < row.size(); ++i) *value++ = schema_.target_scales[i].undo(row[i]);
    }
  });
  return prediction;
}

}  // namespace weft::model
