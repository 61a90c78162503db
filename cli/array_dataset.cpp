#include <algorithm>
#include <map>
#include <set>

#include "core/check.hpp"
#include "core/number.hpp"
#include "dataset.hpp"
#include "holdout.hpp"
#include "io/file.hpp"
#include "model/sources.hpp"
#include "roles.hpp"

namespace weft::cli {
namespace {

using model::ArrayData;
using model::Role;

std::optional<Role> asked_role(const TrainArguments& arguments) {
  if (arguments.target.value_or("y") != "y")
    fail<UsageError>("the target of arrays is always y; leave out --target.");
  std::optional<Role> asked;
  for (const std::string& text : arguments.columns) {
    const auto [name, role] = parse_override(text);
    if (name != "y" || (role != Role::number && role != Role::category)) {
      fail<UsageError>("for arrays, --column takes only y=number or y=category, not {}.", io::quote(text));
    }
    asked = role;
  }
  return asked;
}

// astype(str) makes "nan" of a missing label.
bool is_missing_label(const std::string& label) { return label.empty() || label == "nan"; }

// One spelling of each, sorted. Systems differ in how they store accents.
std::vector<std::string> distinct_labels(const ArrayData& data) {
  std::map<std::string, std::string> spellings;
  for (const std::string& label : data.labels) {
    if (!is_missing_label(label)) spellings.try_emplace(io::plain_form(label), label);
  }
  std::vector<std::string> labels;
  for (const auto& [key, label] : spellings) labels.push_back(label);
  return labels;
}

// Each label's position among the classes, or NaN.
Targets read_labels(const ArrayData& data, const std::vector<std::string>& classes) {
  std::map<std::string, double> positions;
  for (size_t i = 0; i < classes.size(); ++i) positions[io::plain_form(classes[i])] = static_cast<double>(i);
  Targets targets;
  for (const std::string& label : data.labels) {
    const auto found = positions.find(io::plain_form(label));
    if (found == positions.end() && !is_missing_label(label)) {
      io::damaged(data.path, fmt::format("{} is not a class of the training data.", io::quote(label)));
    }
    targets.values.push_back(found == positions.end() ? NAN : found->second);
  }
  return targets;
}

Targets read_values(const ArrayData& data, const std::vector<std::string>& labels) {
  if (!data.y) return read_labels(data, labels);
  Targets targets{.values = std::vector<double>(data.y->type.size())};
  targets.outputs = targets.values.size() / data.size();
  convert_elements(data.y->bytes.data(), data.y->type.dtype, targets.values.data(), float64,
                   data.y->type.size());
  for (size_t i = 0; i < targets.values.size(); ++i) {
    if (std::abs(targets.values[i]) > model::max_magnitude) {
      io::damaged(data.path, fmt::format("y[{}] holds {}, which is over the limit of {}.",
                                         i / targets.outputs, targets.values[i], model::max_magnitude));
    }
  }
  return targets;
}

// Turns rows with a single 1 among zeros into its position, if all rows are like that.
bool collapse_one_hot(Targets& targets) {
  const auto width = static_cast<int64_t>(targets.outputs);
  std::vector<double> positions;
  for (auto row = targets.values.begin(); row != targets.values.end(); row += width) {
    const auto one = std::find(row, row + width, 1.0);
    if (width == 1 || one == row + width || std::count(row, row + width, 0.0) != width - 1) return false;
    positions.push_back(static_cast<double>(one - row));
  }
  targets = {.values = std::move(positions)};
  return true;
}

std::vector<size_t> rows_with_target(const ArrayData& data, const Targets& targets, io::Notes& notes) {
  std::vector<size_t> rows;
  for (size_t row = 0; row < data.size(); ++row) {
    const auto values = std::span(targets.values).subspan(row * targets.outputs, targets.outputs);
    if (std::ranges::none_of(values, [](double value) { return std::isnan(value); })) rows.push_back(row);
  }
  if (rows.empty()) io::damaged(data.path, "y is NaN in every row.");
  if (rows.size() < data.size()) {
    notes.push_back(
        fmt::format("{}: dropped {} of its rows, where y is NaN.", data.path, data.size() - rows.size()));
  }
  return rows;
}

// The values that name classes, sorted; none for a regression.
std::vector<double> find_classes(const ArrayData& data, const Targets& targets, std::span<const size_t> rows,
                                 std::optional<Role> role) {
  if (targets.outputs > 1 && role == Role::category) {
    io::damaged(data.path,
                fmt::format("y has the shape {}, but classes need one label a row, or one-hot rows.",
                            shape_text(data.y->type.shape)));
  }
  if (targets.outputs > 1 || role == Role::number) return {};
  std::set<double> distinct;
  for (const size_t row : rows) distinct.insert(targets.values[row]);
  if (role) return {distinct.begin(), distinct.end()};
  const bool whole = std::ranges::all_of(distinct, [](double value) { return value == std::floor(value); });
  // Integers that run from 0 without a gap are labels, however many there are.
  const bool numbered = !is_floating(data.y->type.dtype) && 2 * distinct.size() <= rows.size() &&
                        *distinct.begin() == 0 &&
                        *distinct.rbegin() + 1 == static_cast<double>(distinct.size());
  if (!numbered && !(whole && are_few_labels(distinct.size(), rows.size()))) return {};
  return {distinct.begin(), distinct.end()};
}

void assign_labels(const ArrayData& data, Targets& targets, std::span<const size_t> rows,
                   const std::vector<double>& classes) {
  if (classes.empty()) return;
  targets.labels.resize(data.size());
  for (const size_t row : rows) {
    const auto found = std::ranges::lower_bound(classes, targets.values[row]);
    if (found == classes.end() || *found != targets.values[row]) {
      io::damaged(data.path, fmt::format("y[{}] is {}, which is not a class of the training data.", row,
                                         targets.values[row]));
    }
    targets.labels[row] = found - classes.begin();
  }
}

}  // namespace

Dataset load_arrays(const TrainArguments& arguments, io::Notes& notes) {
  std::optional<Role> role = asked_role(arguments);
  std::optional<std::string> test_path = arguments.test;
  if (test_path && !model::holds_arrays(*test_path))
    fail<UsageError>("the data is arrays, so --test must be too.");
  if (!test_path && !arguments.holdout && model::has_both_parts(arguments.data)) test_path = arguments.data;

  const ArrayData data = model::read_arrays(arguments.data, {}, notes);
  if (!data.y && role == Role::number) fail<UsageError>("the targets are text, so they cannot be y=number.");
  const std::vector<std::string> labels = distinct_labels(data);
  Targets targets = read_values(data, labels);
  if (!data.y || (role != Role::number && collapse_one_hot(targets))) role = Role::category;
  const std::vector<size_t> rows = rows_with_target(data, targets, notes);
  const std::vector<double> classes = find_classes(data, targets, rows, role);
  assign_labels(data, targets, rows, classes);
  const Split split = hold_out(rows, targets.labels,
                               test_path ? 0 : arguments.holdout.value_or(default_holdout), *arguments.seed);

  Dataset dataset{.rows = std::ssize(rows)};
  model::Schema& schema = dataset.schema;
  for (const double value : classes)
    schema.classes.push_back(data.y ? fmt::format("{}", value) : labels[static_cast<size_t>(value)]);
  fit_target(data.path, targets, split.train, schema);
  schema.row_shape = data.row_shape();
  schema.takes_images = !data.files.empty();
  schema.row_scales = model::fit_scales(data, split.train);
  dataset.columns = {
      {"x", "number", "each row has the shape " + shape_text(schema.row_shape)},
      {"y", "target", classes.empty() ? "numbers" : fmt::format("{} classes", classes.size())}};

  const auto encode = [&](const ArrayData& source, const Targets& answers, std::span<const size_t> chosen) {
    return Examples{model::encode_arrays(schema.row_shape, schema.row_scales, source, chosen),
                    encode_targets(answers, chosen, schema)};
  };
  dataset.train = encode(data, targets, split.train);
  if (test_path) {
    const ArrayData other = model::read_arrays(
        *test_path,
        {.preferred = model::Part::test, .image_shape = schema.takes_images ? schema.row_shape : Shape()},
        notes);
    if (other.y.has_value() != data.y.has_value()) {
      io::damaged(other.path, fmt::format("its targets are {}, but those of the training data are not.",
                                          other.y ? "numbers" : "text"));
    }
    Targets answers = read_values(other, labels);
    if (schema.classifies()) collapse_one_hot(answers);
    if (answers.outputs != targets.outputs) {
      io::damaged(other.path, fmt::format("y has the shape {}, but in the training data it has {}.",
                                          shape_text(other.y->type.shape), shape_text(data.y->type.shape)));
    }
    const std::vector<size_t> chosen = rows_with_target(other, answers, notes);
    assign_labels(other, answers, chosen, classes);
    dataset.test = encode(other, answers, chosen);
    model::note_unlike(schema.row_scales, other, notes);
  } else if (!split.test.empty()) {
    dataset.test = encode(data, targets, split.test);
  }
  return dataset;
}

}  // namespace weft::cli
