// From the columns of a table to the inputs of a network.
#pragma once

#include <array>
#include <span>

#include "io/dates.hpp"
#include "io/numbers.hpp"
#include "model/scaling.hpp"
#include "weft/tensor.hpp"

namespace weft::model {

enum class Role : uint8_t { ignore, number, category, date };

std::string_view name_of(Role role);
std::optional<Role> role_named(std::string_view name);

/// In seconds.
inline constexpr std::array date_periods{365.2425 * 86400, 7 * 86400.0, 86400.0};

/// A number is one feature, and a category one for each value. A date is the time itself, and the sine and
/// cosine of its place in the year, the week and the day.
struct Column {
  std::string name;
  Role role = Role::number;
  io::NumberStyle style;
  io::DateOrder order = io::DateOrder::unknown;
  std::vector<std::string> categories;
  std::vector<Scale> scales;     // one a feature
  std::optional<Scale> missing;  // of one more input, a flag, if some training rows had no value

  size_t features() const;
  /// What the network gets from it.
  size_t inputs() const { return scales.size() + (missing ? 1 : 0); }
  /// Whether a stored row has the category's position, or -1, in place of its flags. See lookup.hpp.
  bool is_looked_up() const;
};

/// From so few missing values among so many rows, a network would only learn those rows by heart.
constexpr bool is_rare(size_t missing, size_t rows) { return missing < 20 && 20 * missing < rows; }

/// Learns the categories and the scaling from the given rows alone.
Column fit_column(const io::Table& table, size_t column, Role role, std::span<const size_t> rows,
                  io::Notes& notes);

/// For free text: a column without categories, which tells only whether a row has a value.
Column fit_presence(const io::Table& table, size_t column, std::span<const size_t> rows);

/// The stored rows, float32 on the CPU, with columns matched by name. A missing value or an unknown category
/// becomes the training rows' mean. Notes name what is unlike the training data.
Tensor encode_table(const std::vector<Column>& columns, const io::Table& table, std::span<const size_t> rows,
                    io::Notes& notes);

/// `io::read_numbers`, refusing a number that is too large to scale.
std::vector<double> read_scalable(const io::Table& table, size_t column, io::NumberStyle& style,
                                  std::string_view advice);

/// 0 to count - 1.
std::vector<size_t> all_rows(size_t count);

/// An unplaced float32 tensor on the CPU whose elements the caller fills in through `elements`.
Tensor new_features(const std::string& source, int64_t rows, int64_t features, float*& elements);

}  // namespace weft::model
