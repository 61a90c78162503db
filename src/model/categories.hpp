// The distinct values of a column of text.
#pragma once

#include <span>

#include "io/table.hpp"

namespace weft::model {

/// Equal for spellings of one value: "Dream", "dream" and "Dream.", or "12" and "12.0". The case of one or
/// two letters is kept, since "a" and "A", or "mW" and "MW", often differ.
std::string category_key(std::string_view text);

/// Which cells of a column of text hold no value. "NA" may be one: Namibia, or North America.
class MissingCells {
 public:
  /// It is a value where it is in quotes, or among codes like it.
  MissingCells(const io::Table& table, size_t column);
  /// It is a value if it is one of the `categories`.
  MissingCells(const io::Table& table, size_t column, const std::vector<std::string>& categories);

  bool contains(size_t row) const;

 private:
  const io::Table& table_;
  size_t column_;
  bool has_quoted_;  // then a bare NA is missing, as R writes them
  bool is_value_;
};

/// The commonest spelling of each value in these rows, sorted, numbers by size. Of more than `limit` values,
/// the commonest are kept. Notes say what was merged or left out.
std::vector<std::string> find_categories(const io::Table& table, size_t column, std::span<const size_t> rows,
                                         size_t limit, io::Notes& notes);

inline constexpr int64_t missing_category = -1;
inline constexpr int64_t unknown_category = -2;

/// Each row's position in `categories`, or one of the two marks above.
std::vector<int64_t> read_categories(const io::Table& table, size_t column,
                                     const std::vector<std::string>& categories);

}  // namespace weft::model
