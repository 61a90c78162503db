#include "io/json_table.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "core/check.hpp"
#include "io/file.hpp"

namespace weft::io {
namespace {

constexpr size_t max_json_depth = 8;
constexpr size_t max_json_name_bytes = 1000;

// Adds rows as the parser goes, so that no document is built, and numbers keep their text.
class RowCollector final : public nlohmann::json_sax<nlohmann::json> {
 public:
  RowCollector(Table& table, bool in_list) : table_(table), awaits_list_(in_list) {}

  bool null() override { return add(""); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override {
    std::string number = text;
    std::ranges::replace(number, ',', '.');  // the parser spells it for the locale
    return add(std::move(number));
  }
  bool string(string_t& value) override { return add(std::move(value), true); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool key(string_t& name) override {
    levels_.back().key = trim(name);
    return true;
  }

  bool start_object(size_t /*size*/) override {
    return enter(levels_.empty() ? "" : next_name() + '.', false);
  }
  bool start_array(size_t /*size*/) override {
    return std::exchange(awaits_list_, false) || enter(next_name() + '.', true);
  }
  bool end_object() override {
    levels_.pop_back();
    if (levels_.empty()) end_row();
    return true;
  }
  bool end_array() override {
    if (!levels_.empty()) levels_.pop_back();
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    const size_t start = message.find(" - ");
    refuse(fmt::format(
        "it is not valid JSON ({:.100}). A table in JSON has one whole object on each line, or is "
        "one list of objects; the file may be truncated",
        printable(message.substr(start == std::string_view::npos ? 0 : start + 3))));
  }

 private:
  struct Level {
    std::string prefix, key;
    std::optional<size_t> position;  // in a list
  };
  struct Cell {
    size_t column;
    std::string text;
    bool quoted;
  };

  bool enter(std::string prefix, bool is_list) {
    if (levels_.size() == max_json_depth)
      refuse(fmt::format("it is nested more than {} deep", max_json_depth));
    levels_.push_back({std::move(prefix), "", is_list ? std::optional<size_t>(0) : std::nullopt});
    return true;
  }

  std::string next_name() {
    if (levels_.empty()) refuse(R"(it is no object. Write each row as {"name": value, ...})");
    Level& level = levels_.back();
    std::string name = level.prefix + (level.position ? std::to_string((*level.position)++) : level.key);
    if (name.size() > max_json_name_bytes)
      refuse(fmt::format("a name is over the limit of {} bytes", max_json_name_bytes));
    return name;
  }

  bool add(std::string text, bool quoted = false) {
    const auto [entry, added] = columns_.try_emplace(next_name(), columns_.size());
    if (added) {
      if (columns_.size() > max_columns) refuse(fmt::format("a table may have {} columns", max_columns));
      table_.fields.push_back(entry->second);
      table_.names.push_back(entry->first);
      last_rows_.push_back(SIZE_MAX);
    }
    if (std::exchange(last_rows_[entry->second], table_.size()) == table_.size())
      refuse(fmt::format("it has the key {} twice", quote(entry->first)));
    cells_.push_back({entry->second, std::move(text), quoted});
    return true;
  }

  void end_row() {
    if ((table_.size() + 1) * columns_.size() > max_json_cells)
      refuse(fmt::format("its rows times its keys are over the limit of {} cells", max_json_cells));
    std::ranges::sort(cells_, {}, &Cell::column);
    size_t filled = 0;
    for (const Cell& cell : cells_) {
      while (filled++ < cell.column) table_.records.add_cell("");
      table_.records.add_cell(cell.text, cell.quoted);
    }
    cells_.clear();
    table_.rows.push_back(table_.records.size());
    table_.records.end_row();
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    damaged(table_.path, fmt::format("row {}: {}.", table_.records.size() + 1, cause));
  }

  Table& table_;
  bool awaits_list_;
  std::vector<Level> levels_;
  std::vector<Cell> cells_;  // of this row
  std::unordered_map<std::string, size_t> columns_;
  std::vector<size_t> last_rows_;  // the last in which each column had a value
};

// Python writes a missing number as a bare NaN, which is not JSON. An empty text of the same length is.
void blank_nans(std::string& text) {
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && text[at] == 'N' && text.compare(at, 3, "NaN") == 0) {
      text.replace(at, 3, "\"\" ");
      at += 2;
    }
  }
}

bool starts_with_marks(std::string_view text, std::string_view marks) {
  for (const char mark : marks) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with(mark)) return false;
    text.remove_prefix(1);
  }
  return true;
}

}  // namespace

bool is_json_table(std::string_view path, std::string_view text) {
  if (has_extension(path, ".gz")) path.remove_suffix(3);
  return has_extension(path, ".jsonl") || has_extension(path, ".ndjson") || has_extension(path, ".json") ||
         starts_with_marks(text, "{\"") || starts_with_marks(text, "[{\"");
}

void read_json_table(std::string text, Table& table) {
  blank_nans(text);
  const bool is_list = starts_with_marks(text, "[");
  RowCollector collector(table, is_list);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line =
        is_list ? rest : std::string_view(rest.begin(), std::ranges::find_if(rest, is_line_end));
    rest.remove_prefix(line.size());
    if (rest.starts_with('\r')) rest.remove_prefix(1);
    if (rest.starts_with('\n')) rest.remove_prefix(1);
    // The parser would take a NUL for the end, and lose what follows.
    if (trim(line).find('\0') != std::string_view::npos)
      damaged(table.path,
              fmt::format("row {}: it has a NUL byte, so the file is damaged.", table.records.size() + 1));
    if (trim(line).empty()) {
      table.records.end_row();
    } else {
      nlohmann::json::sax_parse(trim(line), &collector);
    }
  }
  if (table.names.empty()) damaged(table.path, "the file is empty.");
}

}  // namespace weft::io
