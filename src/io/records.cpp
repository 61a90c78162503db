#include "io/records.hpp"

#include <algorithm>
#include <map>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/text.hpp"

namespace weft::io {
namespace {

constexpr size_t delimiter_sample_rows = 200;

class Splitter {
 public:
  Splitter(std::string_view text, char separator) : rest_(text) { records.separator = separator; }

  /// Stops early at a fault, which `problem` then describes.
  void split(size_t max_rows) {
    while (!rest_.empty() && records.size() < max_rows && problem.empty()) take_row();
  }

  Records records;
  std::string problem;

 private:
  bool ends_cell(char letter) const {
    return letter == records.separator || is_line_end(letter) || (letter == '\t' && is_spaced());
  }
  bool is_spaced() const { return records.separator == ' '; }

  void skip_spaces() {
    while (take(' ') || (is_spaced() && take('\t'))) continue;
  }

  bool take_separator() {
    if (!is_spaced()) return take(records.separator);
    skip_spaces();
    return !rest_.empty() && !is_line_end(rest_[0]);
  }

  bool take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take_plain() {
    const std::string_view cell(rest_.begin(),
                                std::ranges::find_if(rest_, [&](char c) { return ends_cell(c); }));
    rest_.remove_prefix(cell.size());
    return cell;
  }

  void take_quoted() {
    std::string cell;
    while (true) {
      const size_t close = rest_.find('"');
      if (close == std::string_view::npos) {
        return report("a quote opens here and never closes. The file may be truncated");
      }
      cell += rest_.substr(0, close);
      rest_.remove_prefix(close + 1);
      if (!take('"')) break;
      cell += '"';
    }
    if (const std::string_view after = trim(take_plain()); !after.empty()) {
      return report(
          fmt::format("{} follows the closing quote. Write a quote inside quotes as \"\"", quote(after)));
    }
    std::erase(cell, '\r');
    records.add_cell(cell, true);
  }

  void take_row() {
    column_ = 0;
    if (is_spaced() && rest_.starts_with("# ")) take('#');  // numpy.savetxt puts it before the names
    do {
      if (++column_ > max_columns) return report(fmt::format("a table may have {} columns", max_columns));
      skip_spaces();
      if (take('"')) {
        take_quoted();
      } else {
        records.add_cell(take_plain());
      }
      if (!problem.empty()) return;
    } while (take_separator());
    if (rest_.starts_with("\r\r\n")) take('\r');  // CRLF that Windows has translated again
    take('\r');
    take('\n');
    records.end_row();
  }

  void report(std::string_view cause) {
    problem = fmt::format("row {}, column {}: {}.", records.size() + 1, column_, cause);
  }

  std::string_view rest_;
  size_t column_ = 0;
};

// How many of the first rows this separator cuts into the same number of cells, two or more.
size_t agreement(std::string_view text, char separator) {
  Splitter splitter(text, separator);
  splitter.split(delimiter_sample_rows);
  std::map<size_t, size_t> rows_by_width;
  size_t most = 0;
  for (size_t row = 0; row < splitter.records.size(); ++row) {
    if (const size_t width = splitter.records.width(row); width > 1)
      most = std::max(most, ++rows_by_width[width]);
  }
  return most;
}

bool has_lone_name(std::string_view text, const std::function<bool(std::string_view)>& is_name) {
  Splitter splitter(text, ',');
  splitter.split(delimiter_sample_rows);
  for (size_t row = 0; row < splitter.records.size(); ++row) {
    if (splitter.records.width(row) == 1 && is_name(splitter.records.cell(row, 0))) return true;
  }
  return false;
}

char find_separator(std::string_view text, const std::function<bool(std::string_view)>& is_name) {
  // Excel's own hint.
  if (text.size() > 5 && text.starts_with("sep=") && (text[5] == '\r' || text[5] == '\n')) return text[4];
  // The comma comes last and so loses ties: beside another separator, it is a decimal mark.
  char best = ',';
  size_t most = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    if (const size_t rows = agreement(text, separator); rows > most) {
      most = rows;
      best = separator;
    }
  }
  // Cells have spaces of their own, so these separate only where nothing else comes close.
  return agreement(text, ' ') > 2 * most && !has_lone_name(text, is_name) ? ' ' : best;
}

bool looks_like_formula(std::string_view text) {
  if (text.size() < 2) return false;
  if (text[0] == '=') return true;
  return (text[0] == '+' || text[0] == '-' || text[0] == '@') &&
         text.find_first_of("(|!") != std::string_view::npos;
}

}  // namespace

std::string_view Records::cell(size_t row, size_t column) const {
  if (column >= width(row)) return {};
  const size_t at = row_starts_[row] + column;
  return std::string_view(text_).substr(cell_starts_[at], cell_starts_[at + 1] - cell_starts_[at]);
}

size_t Records::filled(size_t row) const {
  size_t count = 0;
  for (size_t column = 0; column < width(row); ++column) count += cell(row, column).empty() ? 0 : 1;
  return count;
}

bool Records::same(size_t row, size_t other) const {
  const auto length = [&](size_t at) {
    return cell_starts_[row_starts_[at + 1]] - cell_starts_[row_starts_[at]];
  };
  if (length(row) != length(other)) return false;
  // This takes time for the cells of the shorter, not for the many empty ones that a header may have.
  size_t shared = 0;
  for (size_t column = 0; column < std::min(width(row), width(other)); ++column) {
    if (cell(row, column) != cell(other, column)) return false;
    shared += cell(row, column).size();
  }
  return shared == length(row);
}

void Records::add_cell(std::string_view text, bool quoted) {
  quoted_.push_back(quoted);
  text_ += trim(text);
  if (text_.size() > UINT32_MAX) fail<ValueError>("a table may hold at most 4 GiB of text.");
  cell_starts_.push_back(text_.size());
}

Records split_records(const std::string& path, std::string_view text,
                      const std::function<bool(std::string_view)>& is_name) {
  Splitter splitter(text, find_separator(text, is_name));
  splitter.split(SIZE_MAX);
  if (!splitter.problem.empty()) damaged(path, splitter.problem);
  return std::move(splitter.records);
}

std::string csv_cell(std::string_view text) {
  std::string cell = looks_like_formula(text) ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",;\t\"\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

}  // namespace weft::io
