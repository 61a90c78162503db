#include "io/totals.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.hpp"
#include "io/numbers.hpp"

namespace weft::io {
namespace {

std::optional<Quantity> number_in(const Table& table, size_t row, size_t column) {
  const std::string_view cell = table.cell(row, column);
  const std::optional<Quantity> number = parse_number(cell, table.decimal_mark == ',' ? ',' : '.');
  return number ? number : parse_number(cell);
}

// Half of its numbers are enough, since a column of prices may end in their mean.
bool holds_sums(const Table& table, size_t last) {
  constexpr double rounding = 0.005;  // a sheet adds what it stores, and saves what it shows
  size_t numbers = 0, sums = 0;
  for (size_t column = 0; column < table.names.size(); ++column) {
    const std::optional<Quantity> total = number_in(table, last, column);
    if (!total) continue;
    double sum = 0;
    size_t terms = 0;
    for (size_t row = 0; row < last; ++row) {
      const double value = number_in(table, row, column).value_or(Quantity()).value;
      sum += value;
      terms += value != 0 ? 1 : 0;
    }
    if (terms < 2 && sum == total->value) continue;  // this tells nothing
    ++numbers;
    sums += std::abs(sum - total->value) <= rounding * std::abs(sum) + 1e-9 ? 1 : 0;
  }
  return sums > 0 && 2 * sums >= numbers;
}

}  // namespace

void drop_totals(Table& table, bool whatever_it_holds, Notes& notes) {
  static constexpr std::array<std::string_view, 5> words{"total", "totals", "grandtotal", "subtotal", "sum"};
  const size_t last = table.size() - 1;
  size_t column = 0;
  while (column + 1 < table.names.size() && table.cell(last, column).empty()) ++column;
  const std::string_view label = table.cell(last, column);
  if (last == 0 || std::ranges::find(words, loose_name(label)) == words.end()) return;
  for (size_t row = 0; row < last; ++row) {
    if (table.cell(row, column) == label) return;
  }
  const bool drops = whatever_it_holds || holds_sums(table, last);
  notes.push_back(fmt::format("{}: {}: {} {}.", table.path, table.place(last, column), quote(label),
                              drops ? "marks a row of totals, which was left out"
                                    : "is no sum of the rows above, so its row counts like any other"));
  if (drops) table.rows.pop_back();
}

}  // namespace weft::io
