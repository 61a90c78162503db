#include "model/columns.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>

#include "core/check.hpp"
#include "io/file.hpp"
#include "model/categories.hpp"
#include "tensor/state.hpp"

namespace weft::model {
namespace {

constexpr std::array<std::string_view, 4> role_names{"ignore", "number", "category", "date"};
constexpr size_t max_categories = 10'000;
// A few flags cost less than looking up, since they join the first layer's product.
constexpr size_t max_stored_flags = 16;

struct Values {
  std::vector<double> numbers;  // the number itself, a category's position, or seconds; NaN without one
  std::vector<double> missing;  // 1 or 0, and NaN for an unknown category
};

Values read_values(Column& column, const io::Table& table, size_t at, std::string_view advice) {
  Values values;
  if (column.role == Role::category) {
    for (const int64_t code : read_categories(table, at, column.categories)) {
      const bool is_unknown = code == unknown_category && !column.categories.empty();
      values.numbers.push_back(code < 0 ? NAN : static_cast<double>(code));
      values.missing.push_back(is_unknown ? NAN : code == missing_category ? 1.0 : 0.0);
    }
    return values;
  }
  values.numbers = column.role == Role::number ? read_scalable(table, at, column.style, advice)
                                               : io::read_dates(table, at, column.order, advice);
  for (const double number : values.numbers) values.missing.push_back(std::isnan(number) ? 1 : 0);
  return values;
}

double feature_of(const Column& column, double value, size_t feature) {
  if (std::isnan(value)) return value;
  if (column.role == Role::category) return value == static_cast<double>(feature) ? 1 : 0;
  if (feature == 0) return value;
  const double period = date_periods.at((feature - 1) / 2);
  const double angle = 2 * std::numbers::pi * (value / period - std::floor(value / period));
  return feature % 2 == 1 ? std::sin(angle) : std::cos(angle);
}

Moments moments_of(const Column& column, const std::vector<double>& numbers, std::span<const size_t> rows,
                   size_t feature) {
  Moments moments;
  for (const size_t row : rows) moments.add(feature_of(column, numbers[row], feature));
  return moments;
}

// Flags and sines are of a good size already; dividing would blow up the rare and the nearly constant.
Scale centring(double mean, bool varies) { return {mean, varies ? 1.0 : 0.0}; }

void fit_scales(Column& column, const Values& values, std::span<const size_t> rows) {
  std::vector<double> counts(column.categories.size());
  double present = 0, missing = 0;
  for (const size_t row : rows) {
    missing += values.missing[row] == 1 ? 1 : 0;
    if (std::isnan(values.numbers[row])) continue;
    present += 1;
    if (column.role == Role::category) counts[static_cast<size_t>(values.numbers[row])] += 1;
  }
  for (const double count : counts) column.scales.push_back(centring(count / present, count < present));
  for (size_t feature = counts.size(); feature < column.features(); ++feature) {
    const Scale scale = moments_of(column, values.numbers, rows, feature).scale();
    column.scales.push_back(feature == 0 ? scale : centring(scale.mean, scale.deviation > 1e-6));
  }
  const auto total = static_cast<double>(rows.size());
  const bool varies =
      std::ranges::any_of(column.scales, [](const Scale& scale) { return scale.deviation != 0; });
  if (missing > 0 && !(varies && is_rare(static_cast<size_t>(missing), rows.size())))
    column.missing = centring(missing / total, missing < total);
}

void note_unlike(const Column& column, const Values& values, const io::Table& table, size_t at,
                 std::span<const size_t> rows, io::Notes& notes) {
  const auto note = [&](const std::string& what) {
    notes.push_back(fmt::format("{}: column {} {}", table.path, io::quote(table.names[at]), what));
  };
  const auto is_unknown = [&](size_t row) { return std::isnan(values.missing[row]); };
  if (const auto first = std::ranges::find_if(rows, is_unknown); first != rows.end()) {
    notes.push_back(
        fmt::format("{}: {}: the category {} was not seen in training, so it counts as an average "
                    "one. Rows with an unseen category there: {}.",
                    table.path, table.place(*first, at), io::quote(table.cell(*first, at)),
                    std::ranges::count_if(rows, is_unknown)));
  }
  // A few rows may be empty by chance, in a column that often was.
  const double chance = std::pow(column.missing ? column.missing->mean : 0, rows.size());
  if (chance < 0.05 && std::ranges::all_of(rows, [&](size_t row) { return values.missing[row] == 1; }))
    note("is empty in every row, so the predictions may be wrong.");
  if (column.role == Role::category) return;
  const Moments given = moments_of(column, values.numbers, rows, 0);
  if (!is_far(column.scales[0], given)) return;
  note(column.role == Role::number ? describe_far(column.scales[0], given)
                                   : "has dates far from the training range. The predictions may be wrong.");
}

size_t slots_of(const Column& column) {
  return column.inputs() - (column.is_looked_up() ? column.scales.size() - 1 : 0);
}

// `start` is the column's place in the first stored row, and the next is `stride` further.
void store_column(const Column& column, const Values& values, const io::Table& table, size_t at,
                  std::span<const size_t> rows, float* start, int64_t stride) {
  const bool is_looked_up = column.is_looked_up();
  for (size_t i = 0; i < rows.size(); ++i) {
    float* slot = start + i * stride;
    const double number = values.numbers[rows[i]];
    if (is_looked_up) *slot++ = std::isnan(number) ? -1 : static_cast<float>(number);
    for (size_t feature = 0; !is_looked_up && feature < column.scales.size(); ++feature) {
      *slot = column.scales[feature].apply(feature_of(column, number, feature));
      if (!std::isfinite(*slot++)) table.reject(rows[i], at, "is too far from the training data.");
    }
    if (column.missing) *slot = column.missing->apply(values.missing[rows[i]]);
  }
}

}  // namespace

std::string_view name_of(Role role) { return role_names.at(static_cast<size_t>(role)); }

std::optional<Role> role_named(std::string_view name) {
  const auto found = std::ranges::find(role_names, name);
  if (found == role_names.end()) return std::nullopt;
  return static_cast<Role>(found - role_names.begin());
}

size_t Column::features() const {
  if (role == Role::category) return categories.size();
  return role == Role::date ? 1 + 2 * date_periods.size() : 1;
}

bool Column::is_looked_up() const {
  return role == Role::category && scales.size() > max_stored_flags &&
         std::ranges::all_of(scales, [](const Scale& scale) { return scale.deviation == 1; });
}

Column fit_column(const io::Table& table, size_t at, Role role, std::span<const size_t> rows,
                  io::Notes& notes) {
  Column column{.name = table.names[at], .role = role};
  if (role == Role::category) column.categories = find_categories(table, at, rows, max_categories, notes);
  const std::string advice = fmt::format(", or pass --column {}", io::quote(column.name + "=category"));
  fit_scales(column, read_values(column, table, at, advice), rows);
  return column;
}

Column fit_presence(const io::Table& table, size_t at, std::span<const size_t> rows) {
  Column column{.name = table.names[at], .role = Role::category};
  fit_scales(column, read_values(column, table, at, ""), rows);
  return column;
}

Tensor encode_table(const std::vector<Column>& columns, const io::Table& table, std::span<const size_t> rows,
                    io::Notes& notes) {
  int64_t width = 0;
  std::vector<size_t> positions;
  for (const Column& column : columns) {
    width += static_cast<int64_t>(slots_of(column));
    positions.push_back(table.column(column.name));
    if (std::ranges::count(positions, positions.back()) > 1) {
      io::damaged(table.path,
                  fmt::format("column {} could stand for more than one of the model's columns. Name "
                              "them as in training.",
                              io::quote(table.names[positions.back()])));
    }
  }
  float* start = nullptr;
  Tensor features = new_features(table.path, std::ssize(rows), width, start);
  for (size_t i = 0, offset = 0; i < columns.size() && !rows.empty(); offset += slots_of(columns[i++])) {
    Column column = columns[i];
    const Values values = read_values(column, table, positions[i], "");
    note_unlike(column, values, table, positions[i], rows, notes);
    store_column(column, values, table, positions[i], rows, start + offset, width);
  }
  return features;
}

std::vector<double> read_scalable(const io::Table& table, size_t column, io::NumberStyle& style,
                                  std::string_view advice) {
  std::vector<double> values = io::read_numbers(table, column, style, advice);
  for (size_t row = 0; row < values.size(); ++row) {
    if (std::abs(values[row]) > max_magnitude) {
      table.reject(row, column,
                   fmt::format("is over the limit of {}. Correct or empty the cell.", max_magnitude));
    }
  }
  return values;
}

std::vector<size_t> all_rows(size_t count) {
  std::vector<size_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Tensor new_features(const std::string& source, int64_t rows, int64_t features, float*& elements) {
  const Type type{float32, {rows, features}};
  io::check_fits_memory(source, type.bytes(), fmt::format("{} rows of {} features", rows, features));
  Tensor tensor = detail::allocate_tensor(type, {});
  elements = reinterpret_cast<float*>(tensor.state().buffer->data());
  return tensor;
}

}  // namespace weft::model
