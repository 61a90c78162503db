// `weft export`.
#include <fmt/format.h>

#include "commands.hpp"
#include "io/text.hpp"
#include "model/function.hpp"
#include "outputs.hpp"

namespace weft::cli {
namespace {

std::string port_text(const OnnxPort& port) {
  std::string text = fmt::format("{}: {} (rows", port.name, to_string(port.dtype.value_or(float32)));
  for (const int64_t size : port.shape.value_or(Shape())) {
    if (size >= 0) text += fmt::format(", {}", size);
  }
  return text + ")\n";
}

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t most = 8;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most); ++i)
    text += fmt::format("{}{} = {}", i == 0 ? "" : ", ", i, io::quote(names[i]));
  return names.size() > most
             ? fmt::format("{}, and {} more in the file's metadata", text, names.size() - most)
             : text;
}

std::string meaning_of(const model::Column& column) {
  if (column.role == model::Role::number) return "a number";
  if (column.role == model::Role::date) return "seconds since 1970";
  return column.categories.empty() ? "0 if it has a value" : listed(column.categories);
}

}  // namespace

void execute(const ExportArguments& arguments, const Console& console) {
  const model::Model model(arguments.model, Device());
  check_outputs(arguments);
  const model::Function function(model);
  function.export_onnx(arguments.out);
  const model::Schema& schema = model.schema();
  console.out << port_text(function.input);
  for (size_t i = 0; i < schema.columns.size(); ++i)
    console.out << fmt::format("  column {}, {}: {}\n", i, io::quote(schema.columns[i].name),
                               meaning_of(schema.columns[i]));
  console.out << port_text(function.output);
  if (schema.classifies()) console.out << "  " << listed(schema.classes) << '\n';
}

}  // namespace weft::cli
