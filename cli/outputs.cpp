#include "outputs.hpp"

#include <algorithm>
#include <filesystem>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/formats.hpp"
#include "model/sources.hpp"
#include "plot.hpp"

namespace weft::cli {
namespace {

// Also for files that do not exist yet.
bool same_place(const std::string& first, const std::string& second) {
  const auto resolved = [](const std::string& path) {
    std::error_code error;
    const std::filesystem::path full =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
    return error ? path : full.string();
  };
  return first == second || (!io::exists(first) && resolved(first) == resolved(second));
}

void check_spares(const std::string& path, const std::vector<std::optional<std::string>>& inputs) {
  for (const std::optional<std::string>& input : inputs) {
    if (input && (same_place(*input, path) || model::is_part_of(*input, path))) {
      fail<UsageError>("writing \"{}\" would replace a file that this command needs. Choose another name.",
                       path);
    }
  }
  io::check_writable(path);
}

// A table of the user's own may begin with a column "prediction" too, so more than that must fit.
bool holds_predictions(const std::string& path, const model::Schema& schema) {
  constexpr int64_t longest_header = int64_t{4} << 20;
  const io::InputFile file(path);
  const io::Bytes bytes = file.read(0, std::min(file.size(), longest_header), "its start");
  const std::string_view header = io::as_text(bytes).substr(0, io::as_text(bytes).find('\n'));
  for (const std::string_view start :
       {"prediction,probability_", "prediction,\"probability_", "prediction,prediction_1"}) {
    if (header.starts_with(start)) return true;
  }
  if (header == "prediction") return true;
  if (!header.starts_with("prediction,") || !schema.takes_table() ||
      io::utf8_prefix(header) < header.size()) {
    return false;
  }
  const std::string names = io::loose_name(header);
  return std::ranges::all_of(schema.columns, [&](const model::Column& column) {
    return names.find(io::loose_name(column.name)) != std::string::npos;
  });
}

}  // namespace

bool holds_something(const std::string& path) { return !io::file_start(path).empty(); }

void check_outputs(const TrainArguments& arguments) {
  if (const std::optional<std::string>& path = arguments.out) {
    check_spares(*path, {arguments.data, arguments.test});
    if (!arguments.overwrite && !arguments.resume && holds_something(*path)) {
      fail<UsageError>(
          "\"{}\" exists. Pass {}--overwrite to replace it, or choose another name.", *path,
          io::starts_safetensors(io::file_start(*path)) ? "--resume to go on training it or " : "");
    }
    try {
      io::check_safetensors_name(*path);
    } catch (const ValueError& error) {
      throw UsageError(error.what());
    }
  }
  if (const std::optional<std::string>& path = arguments.plot) {
    check_spares(*path, {arguments.data, arguments.test, arguments.out});
    if (!arguments.overwrite && holds_something(*path) && !is_loss_plot(io::file_start(*path))) {
      fail<UsageError>(
          "\"{}\" exists, and is no earlier plot. Pass --overwrite to replace it, or choose another name.",
          *path);
    }
  }
}

void check_outputs(const ExportArguments& arguments) {
  const std::string& path = arguments.out;
  check_spares(path, {arguments.model});
  if (!arguments.overwrite && holds_something(path))
    fail<UsageError>("\"{}\" exists. Pass --overwrite to replace it, or choose another name.", path);
}

void check_outputs(const PredictArguments& arguments, const model::Schema& schema) {
  if (!arguments.out) return;
  const std::string& path = *arguments.out;
  check_spares(path, {arguments.model, arguments.data});
  if (!arguments.overwrite && holds_something(path) && !holds_predictions(path, schema)) {
    fail<UsageError>(
        "\"{}\" exists, and does not hold earlier predictions. Pass --overwrite to replace it, or choose "
        "another name.",
        path);
  }
}

}  // namespace weft::cli
