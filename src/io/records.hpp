// Delimited text as rows of cells, before anything is known about names or types.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::io {

inline constexpr size_t max_columns = 100'000;

/// Every row, the empty ones too, so that a position plus one is the row's number in a spreadsheet.
class Records {
 public:
  size_t size() const { return row_starts_.size() - 1; }
  size_t width(size_t row) const { return row_starts_[row + 1] - row_starts_[row]; }
  /// Empty past the end of the row.
  std::string_view cell(size_t row, size_t column) const;
  bool is_quoted(size_t row, size_t column) const {
    return column < width(row) && quoted_[row_starts_[row] + column];
  }
  /// Whether two rows have the same cells, apart from empty ones at the end.
  bool same(size_t row, size_t other) const;
  /// The number of cells that are not empty.
  size_t filled(size_t row) const;

  /// Trims the text.
  void add_cell(std::string_view text, bool quoted = false);
  void end_row() { row_starts_.push_back(cell_starts_.size() - 1); }

  char separator = ',';  // a space stands for any run of spaces and tabs

 private:
  std::string text_;
  std::vector<uint32_t> cell_starts_{0};
  std::vector<uint32_t> row_starts_{0};
  std::vector<bool> quoted_;
};

/// Finds the separator (a comma, a semicolon, a tab, a bar or spaces) and undoes the quoting. Spaces separate
/// nothing if `is_name` holds for one of the first lines as a whole.
Records split_records(const std::string& path, std::string_view text,
                      const std::function<bool(std::string_view)>& is_name);

/// A cell for a comma-separated file. Text that a spreadsheet would run as a formula gets a leading '.
std::string csv_cell(std::string_view text);

}  // namespace weft::io
