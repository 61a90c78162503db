#include "model/categories.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/check.hpp"
#include "io/numbers.hpp"

namespace weft::model {
namespace {

constexpr std::string_view doubtful_mark = "NA";

bool has_quoted_mark(const io::Table& table, size_t column) {
  for (size_t row = 0; row < table.size(); ++row) {
    if (table.cell(row, column) == doubtful_mark && table.is_quoted(row, column)) return true;
  }
  return false;
}

// Most values are a few capitals, and one is a code for sure, as LOW, HIGH, YES and NO are not.
bool is_among_codes(const io::Table& table, size_t column) {
  constexpr size_t most_values = 1000;
  std::unordered_set<std::string_view> values;
  for (size_t row = 0; row < table.size() && values.size() < most_values; ++row) {
    if (!io::is_missing(table.cell(row, column))) values.insert(table.cell(row, column));
  }
  size_t capitals = 0;
  bool has_code = false;
  for (const std::string_view value : values) {
    const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
    if (value.size() < 2 || value.size() > 5 || !std::ranges::all_of(value, is_capital)) continue;
    ++capitals;
    has_code |= (value.size() == 2 && value != "NO" && value != "OK") || value == "EMEA" || value == "APAC";
  }
  return has_code && 2 * capitals > values.size();
}

struct Spelling {
  std::string_view text;
  size_t first_row = 0;
  size_t count = 0;
};

// The commonest first; ties go to the one that came first.
std::vector<Spelling> count_spellings(const io::Table& table, size_t column, std::span<const size_t> rows) {
  std::vector<Spelling> spellings;
  std::unordered_map<std::string_view, size_t> positions;
  const MissingCells missing(table, column);
  for (const size_t row : rows) {
    const std::string_view cell = table.cell(row, column);
    if (missing.contains(row)) continue;
    const auto [entry, added] = positions.try_emplace(cell, spellings.size());
    if (added) spellings.push_back({cell, row});
    ++spellings[entry->second].count;
  }
  std::ranges::stable_sort(spellings, std::greater(), &Spelling::count);
  return spellings;
}

}  // namespace

MissingCells::MissingCells(const io::Table& table, size_t column)
    : table_(table),
      column_(column),
      has_quoted_(has_quoted_mark(table, column)),
      is_value_(has_quoted_ || is_among_codes(table, column)) {}

MissingCells::MissingCells(const io::Table& table, size_t column, const std::vector<std::string>& categories)
    : table_(table),
      column_(column),
      has_quoted_(has_quoted_mark(table, column)),
      is_value_(std::ranges::find(categories, doubtful_mark) != categories.end()) {}

bool MissingCells::contains(size_t row) const {
  const std::string_view cell = table_.cell(row, column_);
  if (is_value_ && cell == doubtful_mark) return has_quoted_ && !table_.is_quoted(row, column_);
  return io::is_missing(cell);
}

std::string category_key(std::string_view text) {
  std::string key = io::plain_form(text);
  if (const size_t mark = key.find_last_not_of('0');
      mark != std::string::npos && mark > 0 && mark + 1 < key.size()) {
    // Three zeros may be thousands.
    const bool whole = (key[mark] == '.' || key[mark] == ',') && key.size() - mark != 4;
    if (whole && key.find_first_not_of("-0123456789") == mark) key.resize(mark);
  }
  if (key.size() > 3 && key.ends_with('.') && io::is_letter(key[key.size() - 2])) key.pop_back();
  const auto characters = std::ranges::count_if(key, [](char byte) { return (byte & 0xc0) != 0x80; });
  std::string folded = io::fold_case(key);
  return characters > 2 || folded == "no" ? folded : key;
}

std::vector<std::string> find_categories(const io::Table& table, size_t column, std::span<const size_t> rows,
                                         size_t limit, io::Notes& notes) {
  std::unordered_map<std::string, std::string_view> chosen;
  std::vector<std::tuple<double, std::string, std::string_view>> sorted;
  bool merged = false;
  for (const Spelling& spelling : count_spellings(table, column, rows)) {
    const auto [entry, added] = chosen.try_emplace(category_key(spelling.text), spelling.text);
    if (added && sorted.size() < limit) {
      const std::optional<io::Quantity> number = io::parse_number(entry->first);
      sorted.emplace_back(number ? number->value : INFINITY, entry->first, spelling.text);
    }
    if (!added && !std::exchange(merged, true)) {
      notes.push_back(fmt::format("{}: {}: {} was taken for another spelling of {}.", table.path,
                                  table.place(spelling.first_row, column), io::quote(spelling.text),
                                  io::quote(entry->second)));
    }
  }
  if (chosen.size() > limit) {
    notes.push_back(fmt::format("column {} has {} categories; all but the {} commonest count as unseen.",
                                io::quote(table.names[column]), chosen.size(), limit));
  }
  std::ranges::sort(sorted);
  std::vector<std::string> categories;
  for (const auto& entry : sorted) categories.emplace_back(std::get<2>(entry));
  return categories;
}

std::vector<int64_t> read_categories(const io::Table& table, size_t column,
                                     const std::vector<std::string>& categories) {
  std::unordered_map<std::string, int64_t> positions;
  for (int64_t i = 0; i < std::ssize(categories); ++i) positions[category_key(categories[i])] = i;
  const MissingCells missing(table, column, categories);
  std::vector<int64_t> codes(table.size(), missing_category);
  for (size_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (missing.contains(row)) continue;
    const auto found = positions.find(category_key(cell));
    codes[row] = found == positions.end() ? unknown_category : found->second;
  }
  return codes;
}

}  // namespace weft::model
