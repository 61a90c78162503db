#include <algorithm>

#include "core/check.hpp"
#include "dataset.hpp"
#include "holdout.hpp"
#include "io/file.hpp"
#include "model/categories.hpp"
#include "model/sources.hpp"
#include "roles.hpp"

namespace weft::cli {
namespace {

using model::Role;

// The target of one table, and the rows that have one.
struct Labelled {
  Targets targets;
  std::vector<size_t> rows;
};

Labelled read_target(const io::Table& table, size_t column, Role role,
                     const std::vector<std::string>& classes, io::NumberStyle& style, io::Notes& notes) {
  Labelled result;
  auto& [labels, values, outputs] = result.targets;
  if (role == Role::category) {
    labels = model::read_categories(table, column, classes);
  } else {
    values = model::read_scalable(table, column, style, "");
  }
  for (size_t row = 0; row < table.size(); ++row) {
    if (role == Role::category && labels[row] == model::unknown_category) {
      table.reject(row, column, "is not a class of the training data. Correct or remove the row.");
    }
    if (role == Role::category ? labels[row] >= 0 : !std::isnan(values[row])) result.rows.push_back(row);
  }
  const std::string name = io::quote(table.names[column]);
  if (result.rows.empty())
    io::damaged(table.path, fmt::format("the target, column {}, has no values.", name));
  if (const size_t dropped = table.size() - result.rows.size(); dropped > 0) {
    notes.push_back(fmt::format("{}: dropped {} {} with no {}.", table.path, dropped,
                                dropped == 1 ? "row" : "rows", name));
  }
  return result;
}

// Among many rows, a class with just one is more often a slip than a class.
void note_lone_class(const io::Table& table, size_t column, const Labelled& labelled, size_t classes,
                     io::Notes& notes) {
  if (classes == 0 || labelled.rows.size() < 10 * classes) return;
  std::vector<size_t> counts(classes);
  for (const size_t row : labelled.rows) ++counts[labelled.targets.labels[row]];
  const auto lone = std::ranges::find_if(
      labelled.rows, [&](size_t row) { return counts[labelled.targets.labels[row]] == 1; });
  if (lone == labelled.rows.end()) return;
  notes.push_back(fmt::format("{}: {}: {} is a class with only this row. Check its spelling.", table.path,
                              table.place(*lone, column), io::quote(table.cell(*lone, column))));
}

std::string describe(const io::Table& table, size_t at, const model::Column& column,
                     const std::string& reason) {
  const model::MissingCells missing_cells(table, at, column.categories);
  size_t missing = 0;
  for (size_t row = 0; row < table.size(); ++row) {
    missing += (column.role == Role::category ? missing_cells.contains(row)
                                              : io::is_missing_number(table.cell(row, at)))
                   ? 1
                   : 0;
  }
  std::string remark = reason;
  const auto add = [&](const std::string& part) { remark += (remark.empty() ? "" : "; ") + part; };
  if (const size_t count = column.categories.size(); count > 0)
    add(fmt::format("{} value{}", count, count == 1 ? "" : "s"));
  if (missing > 0) add(fmt::format("{} missing", missing));
  return remark;
}

std::vector<ColumnReport> report_columns(const io::Table& table, size_t target,
                                         const std::vector<Choice>& choices, const model::Schema& schema) {
  std::vector<ColumnReport> reports;
  for (size_t at = 0; at < choices.size(); ++at)
    reports.push_back({table.names[at], std::string(model::name_of(choices[at].role)), choices[at].reason});
  for (const model::Column& column : schema.columns) {
    const size_t at = table.column(column.name);
    reports[at].remark = describe(table, at, column, choices[at].reason);
  }
  reports[target].role = "target";
  reports[target].remark =
      schema.classifies() ? fmt::format("{} classes", schema.classes.size()) : "a number";
  return reports;
}

std::vector<Choice> saved_roles(const io::Table& table, size_t target, const TrainArguments& arguments,
                                const model::Schema& schema) {
  std::vector<Choice> choices(table.names.size(), {Role::ignore, "as in the saved run"});
  for (const model::Column& column : schema.columns) choices[table.column(column.name)] = {column.role};
  if (choices[target].role != Role::ignore)
    io::damaged(table.path,
                fmt::format("the target, column {}, is one of its inputs.", io::quote(table.names[target])));
  choices[target] = {schema.classifies() ? Role::category : Role::number};
  for (const std::string& text : arguments.columns) {
    if (const auto [name, role] = parse_override(text); choices[table.column(name)].role != role)
      io::damaged(table.path, fmt::format("column {} had another role.", io::quote(name)));
  }
  return choices;
}

void fit_features(const io::Table& table, size_t target, const std::vector<Choice>& choices,
                  std::span<const size_t> rows, model::Schema& schema, io::Notes& notes) {
  for (size_t at = 0; at < choices.size(); ++at) {
    if (at == target || choices[at].role == Role::ignore) continue;
    schema.columns.push_back(choices[at].only_presence
                                 ? model::fit_presence(table, at, rows)
                                 : model::fit_column(table, at, choices[at].role, rows, notes));
  }
  if (schema.columns.empty() || schema.inputs() == 0) {
    io::damaged(table.path,
                "no column beside the target has values to learn from. To use one that looks like an "
                "identifier, pass --column NAME=number or NAME=category.");
  }
  // The order of a file's columns must not change the result.
  std::ranges::sort(schema.columns, {},
                    [](const auto& column) { return std::pair(io::loose_name(column.name), column.name); });
}

io::TableOptions options_for(const TrainArguments& arguments, io::TableOptions options) {
  options.encoding.asked = arguments.encoding.value_or("");
  if (arguments.target) options.loose_names.insert(io::loose_name(*arguments.target));
  return options;
}

Examples encode_rows(const model::Schema& schema, const io::Table& table, const Targets& targets,
                     std::span<const size_t> rows, io::Notes& notes) {
  if (rows.empty()) return {};
  return {model::encode_table(schema.columns, table, rows, notes), encode_targets(targets, rows, schema)};
}

// With a `saved` schema, nothing is chosen or fitted again.
Dataset prepare(const TrainArguments& arguments, const io::Table& table, size_t target,
                const model::Schema* saved, io::NumberStyle& target_style, io::Notes& notes) {
  const std::vector<Choice> choices = saved != nullptr ? saved_roles(table, target, arguments, *saved)
                                                       : choose_roles(table, target, arguments.columns);
  const Role role = choices[target].role;
  Dataset dataset{.schema = saved != nullptr ? *saved : model::Schema{.encoding = table.encoding}};
  model::Schema& schema = dataset.schema;
  if (saved == nullptr && role == Role::category)
    schema.classes = model::find_categories(table, target, model::all_rows(table.size()), SIZE_MAX, notes);
  const Labelled labelled = read_target(table, target, role, schema.classes, target_style, notes);
  note_lone_class(table, target, labelled, schema.classes.size(), notes);
  const Split split =
      hold_out(labelled.rows, labelled.targets.labels,
               arguments.test ? 0 : arguments.holdout.value_or(default_holdout), *arguments.seed);
  if (saved == nullptr) {
    if (!table.has_names) schema.numbering = io::Numbering{table.names.size(), target};
    fit_target(table.path, labelled.targets, split.train, schema);
    fit_features(table, target, choices, split.train, schema, notes);
  }
  dataset.columns = report_columns(table, target, choices, schema);
  dataset.rows = std::ssize(labelled.rows);
  dataset.train = encode_rows(schema, table, labelled.targets, split.train, notes);
  dataset.test = encode_rows(schema, table, labelled.targets, split.test, notes);
  return dataset;
}

}  // namespace

void refuse_other_rows(const TrainArguments& arguments, std::string_view cause) {
  fail<ValueError>(
      "{} was trained on other rows or columns than these. Give the same data and options, or start "
      "anew with --overwrite in place of --resume.{}{}",
      *arguments.out, cause.empty() ? "" : " What differs: ", cause);
}

Dataset load_table(const TrainArguments& arguments, const std::optional<SavedReading>& saved,
                   io::Notes& notes) {
  io::TableOptions options =
      options_for(arguments, saved ? saved->schema.table_options() : io::TableOptions());
  options.numbering.reset();  // it is found as it was the first time
  options.drops_any_total = saved && saved->drops_any_total;
  const io::Table table = io::read_table(arguments.data, notes, options);
  const size_t target = arguments.target ? table.column(*arguments.target) : table.names.size() - 1;
  if (!arguments.target) {
    notes.push_back(
        fmt::format("without --target, the last column, {}, is predicted.", io::quote(table.names[target])));
  }
  io::NumberStyle style;
  Dataset dataset;
  try {
    dataset = prepare(arguments, table, target, saved ? &saved->schema : nullptr, style, notes);
  } catch (const ValueError& error) {
    if (!saved) throw;
    refuse_other_rows(arguments, error.what());
  }
  if (!arguments.test) return dataset;

  if (model::holds_arrays(*arguments.test))
    fail<UsageError>("the data is a table, so --test must be one too.");
  const model::Schema& schema = dataset.schema;
  const io::Table other =
      io::read_table(*arguments.test, notes, options_for(arguments, schema.table_options()));
  const Labelled test =
      read_target(other, other.column(table.names[target]),
                  schema.classifies() ? Role::category : Role::number, schema.classes, style, notes);
  dataset.test = encode_rows(schema, other, test.targets, test.rows, notes);
  return dataset;
}

}  // namespace weft::cli
