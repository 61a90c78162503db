#include "io/table.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/header.hpp"
#include "io/numbers.hpp"

namespace weft::io {
namespace {

constexpr size_t sample_rows = 400;

// An empty row, Excel's hint at the separator, or the fence around a table copied from Markdown.
bool is_decoration(const Records& records, size_t row) {
  const size_t filled = records.filled(row);
  const std::string_view first = records.cell(row, 0);
  return filled == 0 || (filled == 1 && (first.starts_with("```") || (row == 0 && first == "sep=")));
}

// Without the empty cells at its end.
size_t filled_width(const Records& records, size_t row) {
  size_t width = records.width(row);
  while (width > 0 && records.cell(row, width - 1).empty()) --width;
  return width;
}

// These two take time for the cells that a row has, not for the many that a header may have.
bool repeats_header(const Records& records, size_t row, size_t header, size_t header_width) {
  if (filled_width(records, row) != header_width) return false;
  for (size_t field = 0; field < header_width; ++field) {
    if (records.cell(row, field) != records.cell(header, field)) return false;
  }
  return true;
}

std::vector<bool> fields_in_use(const Table& table, size_t width) {
  std::vector<bool> used(width);
  for (const size_t row : table.rows) {
    for (size_t field = 0; field < std::min(width, table.records.width(row)); ++field) {
      if (!table.records.cell(row, field).empty()) used[field] = true;
    }
  }
  return used;
}

void name_columns(Table& table, size_t header) {
  const std::vector<bool> used = fields_in_use(table, table.records.width(header));
  std::set<std::string> taken;
  for (size_t field = 0; field < used.size(); ++field) {
    std::string name(table.records.cell(header, field));
    if (name.empty()) {
      if (!used[field]) continue;
      name = fmt::format("column {}", field + 1);
    }
    if (!taken.insert(name).second) {
      damaged(table.path,
              fmt::format("row {}, column {}: the name {} is used twice. Give each column its own.",
                          header + 1, field + 1, quote(name)));
    }
    table.names.push_back(std::move(name));
    table.fields.push_back(field);
  }
}

void drop_totals(Table& table, Notes& notes) {
  static constexpr std::array<std::string_view, 5> words{"total", "totals", "grandtotal", "subtotal", "sum"};
  const size_t last = table.size() - 1;
  size_t column = 0;
  while (column + 1 < table.names.size() && table.cell(last, column).empty()) ++column;
  const std::string_view label = table.cell(last, column);
  if (last == 0 || std::ranges::find(words, loose_name(label)) == words.end()) return;
  for (size_t row = 0; row < last; ++row) {
    if (table.cell(row, column) == label) return;
  }
  notes.push_back(fmt::format("{}: {}: {} marks a row of totals, which was left out.", table.path,
                              table.place(last, column), quote(label)));
  table.rows.pop_back();
}

void check_widths(const Table& table, size_t header) {
  const size_t needed = table.fields.back() + 1;
  for (const size_t row : table.rows) {
    const size_t width = table.records.width(row);
    if (width < needed) {
      const size_t column = std::ranges::lower_bound(table.fields, width) - table.fields.begin();
      damaged(table.path, fmt::format("row {}, column {}: the row ends after {} of the {} cells that row {} "
                                      "names. Complete or remove it; the file may be truncated.",
                                      row + 1, quote(table.names[column]), width, needed, header + 1));
    }
    for (size_t field = needed; field < width; ++field) {
      if (table.records.cell(row, field).empty()) continue;
      damaged(table.path, fmt::format("row {}, column {}: the row has {} cells, but row {} names {}. Put "
                                      "quotes around a cell that holds {}.",
                                      row + 1, field + 1, width, header + 1, needed,
                                      quote({&table.records.separator, 1})));
    }
  }
}

char find_decimal_mark(const Table& table) {
  char found = 0;
  for (size_t row = 0; row < std::min(table.size(), sample_rows); ++row) {
    for (size_t column = 0; column < table.names.size(); ++column) {
      const char mark = evident_decimal_mark(table.cell(row, column));
      if (mark != 0 && found != 0 && mark != found) return 0;
      if (mark != 0) found = mark;
    }
  }
  return found;
}

}  // namespace

std::string loose_name(std::string_view name) {
  std::string loose = fold_case(plain_form(name));
  std::erase_if(loose,
                [](char letter) { return is_ascii(letter) && !is_letter(letter) && !is_digit(letter); });
  return loose;
}

bool is_missing(std::string_view cell) {
  static constexpr std::array<std::string_view, 12> marks{"",    "NA",  "N/A",  "n/a",  "#N/A", "<NA>",
                                                          "NaN", "nan", "null", "NULL", "\\N",  "?"};
  return cell.size() <= 4 && std::ranges::find(marks, cell) != marks.end();
}

std::optional<size_t> Table::find(std::string_view name) const {
  if (const auto exact = std::ranges::find(names, name); exact != names.end()) return exact - names.begin();
  const std::string wanted = loose_name(name);
  std::optional<size_t> found;
  for (size_t column = 0; column < names.size(); ++column) {
    if (wanted.empty() || loose_name(names[column]) != wanted) continue;
    if (found) return std::nullopt;
    found = column;
  }
  return found;
}

size_t Table::column(std::string_view name) const {
  if (const std::optional<size_t> found = find(name)) return *found;
  constexpr size_t most_listed = 30;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), most_listed); ++i)
    list += (i > 0 ? ", " : "") + quote(names[i]);
  damaged(path, fmt::format("there is no column {}. The columns are {}{}.", quote(name), list,
                            names.size() > most_listed ? " and more" : ""));
}

std::string Table::place(size_t row, size_t column) const {
  return fmt::format("row {}, column {}", rows[row] + 1, quote(names[column]));
}

void Table::reject(size_t row, size_t column, std::string_view cause) const {
  damaged(path, fmt::format("{}: {} {}", place(row, column), quote(cell(row, column)), cause));
}

Table read_table(const std::string& path, Notes& notes) {
  Table table{.path = path};
  table.records = split_records(path, decode_text(path, InputFile(path).read_all(max_table_bytes), notes));
  const Records& records = table.records;
  std::vector<size_t> rows;
  for (size_t row = 0; row < records.size(); ++row) {
    if (!is_decoration(records, row)) rows.push_back(row);
  }
  if (rows.empty()) damaged(path, "the file is empty.");

  const size_t at = find_header(path, records, std::span(rows).first(std::min(rows.size(), sample_rows)));
  const size_t header = rows[at];
  if (at > 0) {
    notes.push_back(fmt::format("{}: the column names are in row {}; the rows above it were left out.", path,
                                header + 1));
  }
  const size_t header_width = filled_width(records, header);
  for (const size_t row : std::span(rows).subspan(at + 1)) {
    if (!repeats_header(records, row, header, header_width)) table.rows.push_back(row);
  }
  if (table.rows.empty())
    damaged(path, fmt::format("no rows of data follow the names in row {}.", header + 1));
  name_columns(table, header);
  drop_totals(table, notes);
  check_widths(table, header);
  table.decimal_mark = find_decimal_mark(table);
  return table;
}

Table make_table(const std::map<std::string, std::vector<std::string>>& columns) {
  if (columns.empty()) fail<ValueError>("the table has no columns.");
  Table table{.path = "the table"};
  const size_t rows = columns.begin()->second.size();
  for (const auto& [name, cells] : columns) {
    if (cells.size() != rows) {
      fail<ValueError>("column {} has {} cells, but column {} has {}.", quote(name), cells.size(),
                       quote(columns.begin()->first), rows);
    }
    table.fields.push_back(table.names.size());
    table.names.push_back(name);
  }
  for (size_t row = 0; row < rows; ++row) {
    for (const auto& column : columns) table.records.add_cell(column.second[row]);
    table.records.end_row();
    table.rows.push_back(row);
  }
  table.decimal_mark = find_decimal_mark(table);
  return table;
}

}  // namespace weft::io
