#include "checkpoint.hpp"

#include <nlohmann/json.hpp>

#include "core/check.hpp"
#include "io/json.hpp"
#include "io/stream.hpp"
#include "io/tensors.hpp"
#include "model/lookup.hpp"
#include "tensor/state.hpp"
#include "train/checkpoint.hpp"
#include "weft/indexing.hpp"

namespace weft::cli {
namespace {

using nlohmann::json;

// Calls `visit` on each argument that a run keeps to its end.
template <class Arguments, class Visit>
void for_each_setting(Arguments& arguments, const Visit& visit) {
  visit("model", arguments.model);
  visit("holdout", arguments.holdout);
  visit("batch-size", arguments.batch_size);
  visit("lr", arguments.lr);
  visit("optimizer", arguments.optimizer);
  visit("seed", arguments.seed);
}

}  // namespace

SavedRun resume_run(TrainArguments& arguments) {
  const std::string& path = *arguments.out;
  io::Archive archive = io::read_safetensors(path);
  const model::Schema schema = model::read_schema(path, archive.metadata);
  const bool is_format_1 = archive.metadata["version"] == "1";
  try {
    const json record = io::parse_json(path, "the record of its training", archive.metadata["run"]);
    for_each_setting(arguments, [&]<class T>(const char* name, std::optional<T>& value) {
      if (!record.contains(name)) return;
      if (value && *value != record[name].get<T>()) {
        fail<UsageError>(
            "{} was trained with --{} {}, so it cannot go on with {}. Leave out --{}, or --resume.", path,
            name, record[name].dump(), json(*value).dump(), name);
      }
      value = record[name].get<T>();
    });
    if (!arguments.target && record.contains("target"))
      arguments.target = record["target"].get<std::string>();
    if (arguments.columns.empty()) record.at("columns").get_to(arguments.columns);
    if (!arguments.epochs) arguments.epochs = record.at("epochs").get<int64_t>();
    return {io::to_tensors(archive.arrays),
            {record.at("train_loss"), record.at("test_loss")},
            record.at("data_checksum"),
            is_format_1,
            SavedReading{schema, record.value("drops_any_total", is_format_1)}};
  } catch (const json::exception& error) {
    io::damaged(path, fmt::format("the record of its training is damaged: {:.200}.", error.what()));
  }
}

uint32_t checksum_of(const Dataset& dataset, bool with_all_flags) {
  uint32_t checksum = 0;
  const auto add = [&](const Tensor& tensor) {
    const std::shared_ptr<Buffer> buffer = detail::buffer_on(tensor, Device());
    checksum = io::update_checksum(checksum,
                                   io::as_text(std::span(buffer->data(), detail::type_of(tensor).bytes())));
  };
  if (with_all_flags && dataset.schema.looks_up()) {
    const auto expand = model::expander(dataset.schema.columns);
    const int64_t step = ceil_div(int64_t{1} << 20, dataset.schema.inputs());
    for (int64_t row = 0; row < dataset.train.rows(); row += step)
      add(expand(dataset.train.x(slice(row, row + step))));
  } else {
    add(dataset.train.x);
  }
  add(dataset.train.y);
  return checksum;
}

void save_run(const TrainArguments& arguments, const model::Schema& schema, const SavedRun& run,
              const TensorDict& state) {
  json record{{"epochs", *arguments.epochs},
              {"columns", arguments.columns},
              {"train_loss", run.losses.train},
              {"test_loss", run.losses.test},
              {"data_checksum", run.data_checksum}};
  if (run.reading && run.reading->drops_any_total) record["drops_any_total"] = true;
  if (arguments.target) record["target"] = *arguments.target;
  for_each_setting(arguments, [&](const char* name, const auto& value) {
    if (value) record[name] = *value;
  });
  io::Archive archive{io::to_arrays(state), model::to_metadata(schema)};
  archive.metadata["run"] = record.dump();
  for (const auto& [name, array] : archive.arrays) {
    if (name.starts_with("model.")) detail::check_worth_saving(*arguments.out, name, array);
  }
  io::add_checksum(archive);
  io::write_safetensors(*arguments.out, archive);
}

}  // namespace weft::cli
