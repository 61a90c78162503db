#include "io/header.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "core/check.hpp"
#include "io/dates.hpp"
#include "io/file.hpp"
#include "io/likeness.hpp"
#include "io/numbers.hpp"

namespace weft::io {
namespace {

constexpr size_t max_preamble_rows = 100;

bool is_value(std::string_view cell) { return is_date(cell) || parse_number(cell).has_value(); }

// What the later half of the rows, which is data in any usual file, says about the columns.
class Layout {
 public:
  Layout(const Records& records, std::span<const size_t> rows) : records_(records) {
    const auto body = rows.subspan(rows.size() / 2);
    std::vector<size_t> widths;
    for (const size_t row : body) widths.push_back(records.width(row));
    std::ranges::sort(widths);
    width_ = widths[(widths.size() - 1) / 2];
    for (size_t column = 0; column < width_; ++column) {
      size_t filled = 0, present = 0, values = 0;
      for (const size_t row : body) {
        const std::string_view cell = records.cell(row, column);
        filled += cell.empty() ? 0 : 1;
        present += is_missing_number(cell) ? 0 : 1;
        values += is_value(cell) ? 1 : 0;
      }
      if (filled > 0) used_.push_back(column);
      if (2 * values > present) typed_.push_back(column);
    }
  }

  size_t width() const { return width_; }
  std::span<const size_t> typed() const { return typed_; }
  size_t used_width() const { return used_.empty() ? 0 : used_.back() + 1; }

  size_t filled(size_t row) const {
    return std::ranges::count_if(used_, [&](size_t column) { return !records_.cell(row, column).empty(); });
  }
  bool mostly_filled(size_t row) const { return 2 * filled(row) > used_.size(); }

  /// pandas and R leave the column of row labels without a name.
  bool could_name_all(size_t row) const {
    const size_t unnamed = used_.size() > 1 && records_.cell(row, used_[0]).empty() ? 1 : 0;
    return filled(row) + unnamed == used_.size();
  }

  /// Every column of numbers or dates holds one, or nothing.
  bool looks_like_data(size_t row) const {
    const auto [values, words] = count(row);
    return values > 0 && words == 0 && records_.width(row) >= width_;
  }
  /// Most columns of numbers or dates hold text, and none holds a value.
  bool looks_like_names(size_t row) const {
    const auto [values, words] = count(row);
    return values == 0 && 2 * words > typed_.size();
  }
  size_t words(size_t row) const { return count(row).second; }

  /// Names such as 0, 1, 2 or 2019, 2020, 2021.
  bool counts_upward(size_t row) const {
    std::optional<double> previous;
    for (const size_t column : typed_) {
      const std::string_view cell = records_.cell(row, column);
      if (cell.empty() && !previous) continue;
      const std::optional<Quantity> number = parse_number(cell);
      if (!number || !std::ranges::all_of(cell, is_digit)) return false;
      if (previous && number->value != *previous + 1) return false;
      previous = number->value;
    }
    return typed_.size() >= 3;
  }

 private:
  std::pair<size_t, size_t> count(size_t row) const {
    size_t values = 0, words = 0;
    for (const size_t column : typed_) {
      const std::string_view cell = records_.cell(row, column);
      if (!is_missing_number(cell)) ++(is_value(cell) ? values : words);
    }
    return {values, words};
  }

  const Records& records_;
  size_t width_ = 0;
  std::vector<size_t> used_;
  std::vector<size_t> typed_;
};

// Whether the first cells are labels that R gave the rows, and not the result of a stray comma in each.
bool start_with_labels(const Records& records, std::span<const size_t> rows) {
  const auto all = [&](const auto& holds) { return std::ranges::all_of(rows, holds); };
  std::set<std::string_view> labels;
  if (!all([&](size_t row) {
        return !records.cell(row, 0).empty() && labels.insert(records.cell(row, 0)).second;
      }))
    return false;
  if (all([&](size_t row) { return records.is_quoted(row, 0); })) return true;
  const auto is_count = [&](size_t row, size_t column) {
    return std::ranges::all_of(records.cell(row, column), is_digit);
  };
  for (size_t column = 1; records.separator == ',' && column < records.filled(rows[0]); ++column) {
    if (all([&](size_t row) { return is_count(row, column - 1) && is_count(row, column); })) return false;
  }
  return all([&](size_t row) { return is_count(row, 0) || !is_value(records.cell(row, 0)); });
}

// A row of names that is one cell short of every row below it.
bool names_all_but_first(const Records& records, const Layout& layout, std::span<const size_t> rows) {
  const size_t width = records.width(rows[0]), names = records.filled(rows[0]);
  const auto below = rows.subspan(1);
  if (width + 1 != layout.width() || names + 1 != layout.used_width() ||
      records.cell(rows[0], names - 1).empty())
    return false;
  if (names == 1 && !records.is_quoted(rows[0], 0)) return false;  // a title
  if (!std::ranges::all_of(below, [&](size_t row) { return records.width(row) == width + 1; })) return false;
  // A title may be one cell short too, but then names follow it.
  const bool above_data = records.cell(below[0], 0) == "1" || layout.looks_like_data(below[0]) ||
                          likeness_of(records, below, layout.typed()) == Likeness::data ||
                          (layout.typed().empty() && names > 1 && records.is_quoted(rows[0], names - 1));
  return above_data && start_with_labels(records, below);
}

// The row of names, or else the first row of data.
size_t find_first_row(const std::string& path, const Records& records, const Layout& layout,
                      std::span<const size_t> rows) {
  const size_t last = std::min(rows.size() - 1, max_preamble_rows);
  const auto repeats_next = [&](size_t at) {
    return records.cell(rows[at], 1) == records.cell(rows[at + 1], 1) &&
           records.cell(rows[at], 0) == records.cell(rows[at + 1], 0);
  };
  for (size_t at = 0; at <= last; ++at) {
    const size_t row = rows[at];
    if (layout.looks_like_data(row)) {
      // Data right below a partly filled row makes that row the header, with some names missing.
      const bool below_names = at > 0 && layout.mostly_filled(rows[at - 1]);
      if (at < last && layout.looks_like_names(rows[at + 1])) continue;  // details of the export
      if (below_names) return at - 1;
      if (at > 0 && !layout.mostly_filled(row) && !layout.counts_upward(row)) continue;
      return at;
    }
    if (!layout.could_name_all(row)) continue;
    if (at == last || !layout.looks_like_names(rows[at + 1]) || repeats_next(at)) return at;
    // In a narrow table, details of the export look like names too. An empty row sets them apart.
    size_t next = at + 1;
    while (next < last && rows[next] == rows[next - 1] + 1 && !layout.looks_like_data(rows[next])) ++next;
    if (rows[next] > rows[next - 1] + 1 && layout.looks_like_names(rows[next])) {
      at = next - 1;
      continue;
    }
    if (layout.words(rows[at + 1]) == 1) return at;  // one bad cell, which its column will report
    damaged(path, fmt::format("rows {} and {} both look like column names or units. Keep one row of names.",
                              row + 1, rows[at + 1] + 1));
  }
  return 0;
}

bool has_expected_name(const Records& records, size_t row, const TableOptions& options) {
  for (size_t column = 0; column < records.width(row); ++column) {
    if (options.expects(records.cell(row, column))) return true;
  }
  return false;
}

}  // namespace

TableStart find_start(const std::string& path, const Records& records, std::span<const size_t> rows,
                      const TableOptions& options) {
  using Kind = TableStart::Kind;
  if (options.numbering && !has_expected_name(records, rows[0], options)) {
    size_t at = 0;
    while (at + 1 < rows.size() && 2 * records.width(rows[at]) < options.numbering->columns) ++at;  // a title
    return {at, Kind::data};
  }
  if (rows.size() == 1) return {};
  const Layout layout(records, rows);
  for (size_t at = 0; at + 1 < std::min(rows.size(), max_preamble_rows); ++at) {
    if (!names_all_but_first(records, layout, rows.subspan(at))) continue;
    if (has_expected_name(records, rows[at], options) || !has_expected_name(records, rows[at + 1], options))
      return {at, Kind::names_but_first};
  }
  size_t at = find_first_row(path, records, layout, rows);
  const size_t row = rows[at];
  const bool has_values = layout.looks_like_data(row) && !layout.counts_upward(row);
  if (!has_values && has_expected_name(records, row, options)) return {at};
  Likeness likeness = likeness_of(records, rows.subspan(at), layout.typed());
  if (has_values && likeness == Likeness::names) likeness = Likeness::doubtful;
  if (likeness == Likeness::names || (likeness == Likeness::doubtful && layout.counts_upward(row)))
    return {at};
  if (likeness == Likeness::doubtful && !options.expects_numbers()) {
    damaged(
        path,
        fmt::format("row {} {}. Put a row of column names above the data, or give the target by its "
                    "number, as in --target \"column {}\"{}.",
                    row + 1,
                    has_values ? "holds data, and no row above it names every column"
                               : "could be data or the column names",
                    layout.width(), has_values ? "" : ". If it does hold the names, give one with --target"));
  }
  // Rows with an empty cell were passed over as names.
  while (at > 0 && records.width(rows[at - 1]) == records.width(row) && layout.mostly_filled(rows[at - 1]))
    --at;
  return {at, Kind::data};
}

}  // namespace weft::io
