#include "io/arrange.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/header.hpp"
#include "io/numbers.hpp"
#include "io/totals.hpp"

namespace weft::io {
namespace {

// An empty row, Excel's hint at the separator, or the fence around a table copied from Markdown.
bool is_decoration(const Records& records, size_t row) {
  const size_t filled = records.filled(row);
  const std::string_view first = records.cell(row, 0);
  return filled == 0 || (filled == 1 && (first.starts_with("```") || (row == 0 && first == "sep=")));
}

// Whether a row without values still has its cells. In a table of one column, a blank line does.
bool has_cells(const Records& records, size_t row, size_t width) {
  return records.filled(row) == 0 && records.width(row) >= width;
}

// A spreadsheet leaves several empty rows below its data, and an editor blank lines.
size_t end_of_data(const Table& table, size_t last_filled, size_t width, Notes& notes) {
  const Records& records = table.records;
  size_t count = 0, end = last_filled + 1;
  for (size_t row = end; row < records.size(); ++row) {
    if (!has_cells(records, row, width) || (width == 1 && !records.is_quoted(row, 0))) continue;
    ++count;
    end = row + 1;
  }
  if (width == 1 || count < 2) return end;
  notes.push_back(fmt::format("{}: the {} empty rows at its end were left out.", table.path, count));
  return last_filled + 1;
}

void choose_rows(Table& table, std::span<const size_t> filled, const TableStart& start,
                 const TableOptions& options, Notes& notes) {
  const Records& records = table.records;
  const size_t top = filled[start.at];
  size_t width = records.width(top);
  while (records.cell(top, width - 1).empty()) --width;
  const size_t end =
      options.keeps_empty_rows ? end_of_data(table, filled.back(), width, notes) : records.size();
  // A lone column of text may well hold its own name.
  const bool may_repeat = table.has_names && (width > 1 || !options.keeps_empty_rows ||
                                              parse_number(records.cell(filled.back(), 0)));
  size_t repeats = 0;
  for (size_t row = table.has_names ? top + 1 : top; row < end; ++row) {
    if (may_repeat && records.same(row, top)) {
      ++repeats;
    } else if (!is_decoration(records, row) || (options.keeps_empty_rows && has_cells(records, row, width))) {
      table.rows.push_back(row);
    }
  }
  if (table.rows.empty())
    damaged(table.path, fmt::format("no rows of data follow the names in row {}.", top + 1));
  if (repeats > 0) {
    notes.push_back(fmt::format("{}: {} of its rows repeated the names in row {}, and were left out.",
                                table.path, repeats, top + 1));
  }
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

std::string numbered_name(size_t field) { return fmt::format("column {}", field + 1); }

void number_columns(Table& table, const std::optional<Numbering>& earlier) {
  size_t width = table.records.width(table.rows[0]);
  const std::vector<bool> used = fields_in_use(table, width);
  while (width > (earlier ? earlier->columns : 1) && !used[width - 1]) --width;
  const bool lacks_target = earlier && width + 1 == earlier->columns;
  if (earlier && !lacks_target && width != earlier->columns) {
    damaged(table.path,
            fmt::format("it has {} columns without names, but needs the {} of the training data, with "
                        "or without the target.",
                        width, earlier->columns));
  }
  for (size_t field = 0; field < width; ++field) {
    table.names.push_back(numbered_name(lacks_target && field >= earlier->target ? field + 1 : field));
    table.fields.push_back(field);
  }
}

// The first `unnamed` fields have no cell in the header.
void name_columns(Table& table, size_t header, size_t unnamed) {
  const std::vector<bool> used = fields_in_use(table, table.records.width(header) + unnamed);
  std::set<std::string> taken;
  for (size_t field = 0; field < used.size(); ++field) {
    std::string name(field < unnamed ? "" : table.records.cell(header, field - unnamed));
    if (name.empty()) {
      if (!used[field]) continue;
      name = numbered_name(field);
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

void check_widths(const Table& table, size_t header, std::span<const size_t> rows) {
  const size_t needed = table.fields.back() + 1;
  const char* verb = table.has_names ? "names" : "has";
  for (const size_t row : rows) {
    const size_t width = table.records.width(row);
    if (width < needed && table.records.filled(row) > 0) {
      const size_t column = std::ranges::lower_bound(table.fields, width) - table.fields.begin();
      damaged(table.path, fmt::format("row {}, column {}: the row ends after {} of the {} cells that row {} "
                                      "{}. Complete or remove it; the file may be truncated.",
                                      row + 1, quote(table.names[column]), width, needed, header + 1, verb));
    }
    for (size_t field = needed; field < width; ++field) {
      if (table.records.cell(row, field).empty()) continue;
      damaged(table.path, fmt::format("row {}, column {}: the row has {} cells, but row {} {} {}. Put "
                                      "quotes around a cell that holds {}.",
                                      row + 1, field + 1, width, header + 1, verb, needed,
                                      quote({&table.records.separator, 1})));
    }
  }
}

}  // namespace

void arrange(Table& table, const TableOptions& options, Notes& notes) {
  const Records& records = table.records;
  std::vector<size_t> filled;
  for (size_t row = 0; row < records.size(); ++row) {
    if (!is_decoration(records, row)) filled.push_back(row);
  }
  if (filled.empty()) damaged(table.path, "the file is empty.");

  const TableStart start =
      find_start(table.path, records, std::span(filled).first(std::min(filled.size(), sample_rows)), options);
  const size_t top = filled[start.at];
  table.has_names = start.kind != TableStart::Kind::data;
  const auto note = [&](const std::string& text) { notes.push_back(table.path + ": " + text); };
  if (start.at > 0) {
    note(fmt::format("the {} in row {}; the rows above it were left out.",
                     table.has_names ? "column names are" : "data starts", top + 1));
  }
  choose_rows(table, filled, start, options, notes);
  if (table.has_names) {
    const bool has_labels = start.kind == TableStart::Kind::names_but_first;
    if (has_labels)
      note("the rows have one cell more than the names, so the first was taken for a row's label.");
    name_columns(table, top, has_labels ? 1 : 0);
  } else {
    if (!options.numbering)
      note(R"(it has no row of names, so its columns are "column 1", "column 2" and so on.)");
    number_columns(table, options.numbering);
  }
  // A row of totals may be short. The others are checked first, since adding them up visits every column.
  check_widths(table, top, std::span(table.rows).first(table.size() - 1));
  table.decimal_mark = find_decimal_mark(table);
  drop_totals(table, options.drops_any_total, notes);
  check_widths(table, top, std::span(table.rows).last(1));
}

}  // namespace weft::io
