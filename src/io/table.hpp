// A table of text cells with named columns, found in a file of text as people save it.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "io/encoding.hpp"
#include "io/records.hpp"

namespace weft::io {

inline constexpr int64_t max_table_bytes = int64_t{1} << 30;
/// The first rows, from which a table's layout is judged.
inline constexpr size_t sample_rows = 400;

struct Table {
  std::string path;
  std::vector<std::string> names;
  Records records;
  std::vector<size_t> fields;  // of each column, in a record
  std::vector<size_t> rows;    // the records that hold data
  char decimal_mark = 0;       // if the first rows leave no doubt
  bool quotes_all = false;     // numbers too, so that quotes say nothing about a cell
  bool has_names = true;       // or else they are "column 1" and so on
  std::string encoding;        // empty for Unicode

  size_t size() const { return rows.size(); }
  std::string_view cell(size_t row, size_t column) const { return records.cell(rows[row], fields[column]); }
  bool is_quoted(size_t row, size_t column) const {
    return !quotes_all && records.is_quoted(rows[row], fields[column]);
  }

  /// The column of exactly that name, or else the only one that differs just in case and punctuation.
  std::optional<size_t> find(std::string_view name) const;
  /// The same, with a ValueError that lists the columns.
  size_t column(std::string_view name) const;

  /// `row 3, column "mass"`, with the row's number in the file.
  std::string place(size_t row, size_t column) const;
  /// A ValueError that gives the file, the place and the cell, followed by `cause`.
  [[noreturn]] void reject(size_t row, size_t column, std::string_view cause) const;
};

/// The columns of a table that had no names. Another like it may lack the target.
struct Numbering {
  size_t columns = 0;
  size_t target = 0;
};

/// What is known before a table is read.
struct TableOptions {
  EncodingHints encoding;
  std::set<std::string> loose_names;  // of columns that it should have
  std::optional<Numbering> numbering;
  bool keeps_empty_rows = false;  // those that have their cells, and are not mere blank lines
  bool drops_any_total = false;   // a last row named so, even if it is no sum

  bool expects(std::string_view name) const;
  /// Whether a column is asked for as "column 5".
  bool expects_numbers() const;
};

/// From delimited text or JSON, gzipped or not. Leaves out a title, empty rows, repeated headers and a last
/// row of totals. There is at least one row.
Table read_table(const std::string& path, Notes& notes, const TableOptions& options = {});

Table make_table(const std::map<std::string, std::vector<std::string>>& columns);

/// The one that the first rows show, or 0.
char find_decimal_mark(const Table& table);

/// A name without its letter case, spaces and punctuation.
std::string loose_name(std::string_view name);

/// Whether a cell says that there is no value: empty, "NA", "null" and the like.
bool is_missing(std::string_view cell);

}  // namespace weft::io
