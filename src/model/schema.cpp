#include "model/schema.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/json.hpp"

namespace weft::model {

using nlohmann::json;

static void to_json(json& object, const Scale& scale) {
  object = {scale.mean, scale.deviation};
  if (scale.range) object.insert(object.end(), {scale.range->low, scale.range->high, scale.range->typical});
}

static void from_json(const json& object, Scale& scale) {
  scale = {object.at(0), object.at(1)};
  if (object.size() > 2) scale.range = Range{object.at(2), object.at(3), object.at(4)};
}

static void to_json(json& object, const Column& column) {
  object = {{"name", column.name}, {"role", name_of(column.role)}, {"scales", column.scales}};
  if (!column.categories.empty()) object["categories"] = column.categories;
  if (column.missing) object["missing"] = *column.missing;
  if (column.style.unit) object["unit"] = *column.style.unit;
  if (column.style.decimal_mark != 0) object["decimal_comma"] = column.style.decimal_mark == ',';
  if (column.order != io::DateOrder::unknown) object["day_first"] = column.order == io::DateOrder::day_first;
}

static void from_json(const json& object, Column& column) {
  object.at("name").get_to(column.name);
  object.at("scales").get_to(column.scales);
  column.role = role_named(object.at("role").get<std::string>()).value_or(Role::ignore);
  if (object.contains("categories")) object["categories"].get_to(column.categories);
  if (object.contains("missing")) column.missing = object["missing"].get<Scale>();
  if (object.contains("unit")) column.style.unit = object["unit"].get<std::string>();
  if (object.contains("decimal_comma")) column.style.decimal_mark = object["decimal_comma"] ? ',' : '.';
  if (object.contains("day_first")) {
    column.order = object["day_first"] ? io::DateOrder::day_first : io::DateOrder::month_first;
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Schema, layers, columns, encoding, row_shape, row_scales, takes_images,
                                   classes, target_scales)

namespace {

constexpr const char* format_name = "weft-model";
constexpr const char* format_version = "2";

void migrate_from_1(json& schema) {
  schema["encoding"] = io::western_encoding;  // what any table was read as, unless it was Unicode
  schema["takes_images"] = false;
}

bool is_image_shape(const Shape& shape) { return shape.size() == 2 || (shape.size() == 3 && shape[2] == 3); }

bool is_consistent(const Schema& schema) {
  const auto is_whole = [](const Column& column) {
    return column.role != Role::ignore && column.scales.size() == column.features();
  };
  const int64_t scales = std::ssize(schema.row_scales);
  return std::ranges::all_of(schema.columns, is_whole) && schema.inputs() > 0 &&
         (schema.takes_table() || scales == 1 || scales == schema.inputs()) &&
         (!schema.takes_images || (!schema.takes_table() && is_image_shape(schema.row_shape))) &&
         (!schema.numbering || (schema.numbering->target < schema.numbering->columns &&
                                schema.numbering->columns <= io::max_columns)) &&
         schema.classes.empty() != schema.target_scales.empty();
}

}  // namespace

int64_t Schema::inputs() const {
  if (!takes_table()) return element_count(row_shape);
  int64_t count = 0;
  for (const Column& column : columns) count += static_cast<int64_t>(column.inputs());
  return count;
}

io::TableOptions Schema::table_options() const {
  io::TableOptions options{.encoding = {.earlier = encoding}, .numbering = numbering};
  for (const Column& column : columns) options.loose_names.insert(io::loose_name(column.name));
  return options;
}

io::Metadata to_metadata(const Schema& schema) {
  json description = schema;
  if (schema.numbering) description["numbering"] = {schema.numbering->columns, schema.numbering->target};
  return {{"format", format_name}, {"version", format_version}, {"schema", description.dump()}};
}

Schema read_schema(const std::string& path, const io::Metadata& metadata) {
  const auto entry = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  if (entry("format") != format_name) io::damaged(path, "it is not a model that `weft train --out` saved.");
  if (entry("version") != format_version && entry("version") != "1") {
    io::damaged(
        path,
        fmt::format("the model has format version {}, but this weft reads up to version {}. Update weft.",
                    io::quote(entry("version")), format_version));
  }
  try {
    json description = io::parse_json(path, "the model's description", entry("schema"));
    if (entry("version") == "1") migrate_from_1(description);
    auto schema = description.get<Schema>();
    if (const auto found = description.find("numbering"); found != description.end())
      schema.numbering = io::Numbering{found->at(0), found->at(1)};
    if (!is_consistent(schema)) io::damaged(path, "the model's description contradicts itself.");
    return schema;
  } catch (const json::exception& error) {
    io::damaged(path, fmt::format("the model's description is damaged: {:.200}.", error.what()));
  }
}

}  // namespace weft::model
