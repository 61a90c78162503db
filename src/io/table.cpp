#include "io/table.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/check.hpp"
#include "io/arrange.hpp"
#include "io/file.hpp"
#include "io/formats.hpp"
#include "io/json_table.hpp"
#include "io/numbers.hpp"
#include "io/stream.hpp"

namespace weft::io {
namespace {

bool quotes_numbers_and_all(const Table& table) {
  bool has_number = false;
  for (size_t row = 0; row < std::min(table.size(), sample_rows); ++row) {
    for (size_t column = 0; column < table.names.size(); ++column) {
      const std::string_view cell = table.cell(row, column);
      if (!cell.empty() && !table.is_quoted(row, column)) return false;
      has_number = has_number || parse_number(cell);
    }
  }
  return has_number;
}

Decoded read_text(const std::string& path, const EncodingHints& hints, Notes& notes) {
  const InputFile file(path);
  std::string bytes = file.read_all(max_table_bytes);
  if (bytes.starts_with("\x1f\x8b")) bytes = Stream::gunzip(file, bytes, max_table_bytes);
  refuse_recognised(path, bytes, "a table of text");
  if (starts_safetensors(bytes)) {
    damaged(path,
            "it is a safetensors file, not a table of text. A model comes before the data in `weft predict`, "
            "and arrays to train on go in an .npz.");
  }
  return decode_text(path, std::move(bytes), hints, notes);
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

bool TableOptions::expects(std::string_view name) const {
  const std::string loose = loose_name(name);
  return !loose.empty() && loose_names.contains(loose);
}

bool TableOptions::expects_numbers() const {
  return std::ranges::any_of(loose_names, [](std::string_view name) {
    return name.size() > 6 && name.starts_with("column") && std::ranges::all_of(name.substr(6), is_digit);
  });
}

Table read_table(const std::string& path, Notes& notes, const TableOptions& options) {
  auto [text, encoding] = read_text(path, options.encoding, notes);
  Table table{.path = path, .encoding = std::move(encoding)};
  if (is_json_table(path, text)) {
    read_json_table(std::move(text), table);
  } else {
    table.records = split_records(path, std::exchange(text, {}),
                                  [&](std::string_view line) { return options.expects(line); });
    arrange(table, options, notes);
  }
  table.decimal_mark = find_decimal_mark(table);
  table.quotes_all = quotes_numbers_and_all(table);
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
