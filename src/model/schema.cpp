#include "model/schema.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/json.hpp"

namespace weft::model {

using nlohmann::json;

static void to_json(json& object, const Scale& scale) { object = {scale.mean, scale.deviation}; }
static void from_json(const json& object, Scale& scale) { scale = {object.at(0), object.at(1)}; }

static void to_json(json& object, const Column& column) {
  object = {{"name", column.name}, {"role", name_of(column.role)}, {"scales", column.scales}};
  if (!column.categories.empty()) object["categories"] = column.categories;
  if (column.style.unit) object["unit"] = *column.style.unit;
  if (column.style.decimal_mark != 0) object["decimal_comma"] = column.style.decimal_mark == ',';
  if (column.order != io::DateOrder::unknown) object["day_first"] = column.order == io::DateOrder::day_first;
}

static void from_json(const json& object, Column& column) {
  object.at("name").get_to(column.name);
  object.at("scales").get_to(column.scales);
  column.role = role_named(object.at("role").get<std::string>()).value_or(Role::ignore);
  if (object.contains("categories")) object["categories"].get_to(column.categories);
  if (object.contains("unit")) column.style.unit = object["unit"].get<std::string>();
  if (object.contains("decimal_comma")) column.style.decimal_mark = object["decimal_comma"] ? ',' : '.';
  if (object.contains("day_first")) {
    column.order = object["day_first"] ? io::DateOrder::day_first : io::DateOrder::month_first;
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Schema, layers, columns, row_shape, row_scales, classes, target_scales)

namespace {

constexpr const char* format_name = "weft-model";
constexpr const char* format_version = "1";

bool is_consistent(const Schema& schema) {
  const auto is_whole = [](const Column& column) {
    return column.role != Role::ignore && column.scales.size() == column.features();
  };
  const int64_t scales = std::ssize(schema.row_scales);
  return std::ranges::all_of(schema.columns, is_whole) && schema.inputs() > 0 &&
         (schema.takes_table() || scales == 1 || scales == schema.inputs()) &&
         schema.classes.empty() != schema.target_scales.empty();
}

}  // namespace

int64_t Schema::inputs() const {
  if (!takes_table()) return element_count(row_shape);
  int64_t count = 0;
  for (const Column& column : columns) count += std::ssize(column.scales);
  return count;
}

io::Metadata to_metadata(const Schema& schema) {
  return {{"format", format_name}, {"version", format_version}, {"schema", json(schema).dump()}};
}

Schema read_schema(const std::string& path, const io::Metadata& metadata) {
  const auto entry = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  if (entry("format") != format_name) io::damaged(path, "it is not a model that `weft train --out` saved.");
  if (entry("version") != format_version) {
    io::damaged(path,
                fmt::format("the model has format version {}, but this weft reads version {}. Update weft.",
                            io::quote(entry("version")), format_version));
  }
  try {
    auto schema = io::parse_json(path, "the model's description", entry("schema")).get<Schema>();
    if (!is_consistent(schema)) io::damaged(path, "the model's description contradicts itself.");
    return schema;
  } catch (const json::exception& error) {
    io::damaged(path, fmt::format("the model's description is damaged: {:.200}.", error.what()));
  }
}

}  // namespace weft::model
