// `weft predict`.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "commands.hpp"
#include "core/check.hpp"
#include "io/file.hpp"
#include "model/model.hpp"
#include "outputs.hpp"

namespace weft::cli {
namespace {

std::string header_line(const model::Schema& schema, const io::Table& table) {
  std::string line;
  std::set<std::string> taken;
  const auto add = [&](std::string name) {
    while (!taken.insert(name).second) name.insert(0, "input_");
    line += io::csv_cell(name) + ',';
  };
  add("prediction");
  for (const std::string& label : schema.classes) add("probability_" + label);
  for (size_t output = 1; output < schema.target_scales.size(); ++output)
    add(fmt::format("prediction_{}", output));
  for (const std::string& name : table.names) add(name);
  line.back() = '\n';
  return line;
}

// Enough digits to resolve a millionth of the target's spread, however far from zero it lies.
int significant_digits(const model::Scale& scale) {
  if (scale.deviation == 0) return 15;
  return std::min(17, 7 + static_cast<int>(std::log10(1 + std::abs(scale.mean) / scale.deviation)));
}

void add_results(const model::Model& model, std::span<const float> results, std::string& text) {
  const model::Schema& schema = model.schema();
  if (schema.classifies()) text += io::csv_cell(model.label_of(results)) + ',';
  for (size_t i = 0; i < results.size(); ++i) {
    const double value = schema.classifies() ? results[i] : schema.target_scales[i].undo(results[i]);
    const int digits = schema.classifies() ? 7 : significant_digits(schema.target_scales[i]);
    fmt::format_to(std::back_inserter(text), "{:.{}g},", value, digits);
  }
}

}  // namespace

void execute(const PredictArguments& arguments, const Console& console) {
  // One pass over the data is over before a GPU has started.
  const model::Model model(arguments.model, arguments.device == "auto" ? Device() : Device(arguments.device));
  check_outputs(arguments, model.schema());
  // Bad data shows here, before anything is written.
  const model::Inputs inputs = model.read(arguments.data, arguments.encoding.value_or(""));
  for (const std::string& warning : inputs.warnings)
    console.err << "warning: " << io::printable(warning) << '\n';

  std::optional<io::OutputFile> file;
  if (arguments.out) file.emplace(*arguments.out);
  std::string text = header_line(model.schema(), inputs.table);
  const auto flush = [&] {
    if (file) {
      file->write(text);
    } else if (!(console.out << text)) {
      fail<IoError>("the result could not be written to standard output.");
    }
    text.clear();
  };
  size_t row = 0;
  model.run(inputs.rows, [&](std::span<const float> results) {
    constexpr size_t flushed_bytes = 1 << 18;
    add_results(model, results, text);
    for (size_t column = 0; column < inputs.table.names.size(); ++column)
      text += io::csv_cell(inputs.table.cell(row, column)) + ',';
    text.back() = '\n';
    ++row;
    if (text.size() >= flushed_bytes) flush();
  });
  flush();
  if (file) file->commit();
}

}  // namespace weft::cli
