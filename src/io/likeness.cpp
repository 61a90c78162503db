#include "io/likeness.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "io/dates.hpp"
#include "io/numbers.hpp"

namespace weft::io {
namespace {

// No further from the column's other numbers than they are from each other.
bool is_near(const Records& records, std::span<const size_t> rows, size_t column, double value) {
  double low = INFINITY, high = -INFINITY;
  for (const size_t row : rows) {
    if (const std::optional<Quantity> number = parse_number(records.cell(row, column))) {
      low = std::min(low, number->value);
      high = std::max(high, number->value);
    }
  }
  return low <= high && value >= low - (high - low) && value <= high + (high - low);
}

// Years, wavelengths and the like name columns, and then they rise or lie apart from the data.
bool numbers_fit(const Records& records, size_t first, std::span<const size_t> below,
                 std::span<const size_t> typed) {
  size_t numbers = 0, near = 0, rising = 0;
  double previous = -INFINITY;
  for (const size_t column : typed) {
    const std::optional<Quantity> number = parse_number(records.cell(first, column));
    if (!number) continue;
    ++numbers;
    near += is_near(records, below, column, number->value) ? 1 : 0;
    rising +=
        std::exchange(previous, number->value) < number->value && previous == std::floor(previous) ? 1 : 0;
  }
  return 4 * near > 3 * numbers && rising < numbers;
}

struct Votes {
  size_t recurring = 0;  // columns of text in which the first row's cell comes again
  size_t alike = 0;      // those in which it comes again in another spelling
  size_t foreign = 0;    // columns of a few values, of which it is none
  size_t free = 0;       // columns of many values, of which it is none
};

void vote(const Records& records, std::string_view cell, std::span<const size_t> below, size_t column,
          Votes& votes) {
  std::unordered_set<std::string_view> values;
  size_t present = 0;
  for (const size_t row : below) {
    if (is_missing(records.cell(row, column))) continue;
    values.insert(records.cell(row, column));
    ++present;
  }
  if (!values.contains(cell)) {
    const std::string loose = loose_name(cell);
    const bool is_alike = !loose.empty() && values.size() > 1 &&
                          std::ranges::any_of(values, [&](auto value) { return loose_name(value) == loose; });
    ++(is_alike ? votes.alike : 2 * values.size() <= present ? votes.foreign : votes.free);
  } else if (values.size() > 1 ||
             present == below.size()) {  // a survey's column may hold its own name or nothing
    ++votes.recurring;
  }
}

}  // namespace

Likeness likeness_of(const Records& records, std::span<const size_t> rows, std::span<const size_t> typed) {
  const size_t first = rows[0];
  std::vector<size_t> below;
  std::ranges::copy_if(rows, std::back_inserter(below),
                       [&](size_t row) { return !records.same(row, first); });
  Votes votes;
  bool has_values = false;
  for (size_t column = 0; column < records.width(first); ++column) {
    const std::string_view cell = records.cell(first, column);
    if (!std::ranges::binary_search(typed, column)) {
      if (!is_missing(cell)) vote(records, cell, below, column, votes);
    } else if (is_date(cell) || parse_number(cell)) {
      has_values = true;
    } else if (!is_missing_number(cell)) {
      return Likeness::names;
    }
  }
  // Beside free text, one recurring cell may be a name, as "smoker" is above "smoker" and "never".
  const size_t needed = votes.free > 0 && !has_values ? 2 : 1;
  if (votes.recurring > votes.foreign && votes.recurring >= needed) return Likeness::data;
  if (votes.foreign + votes.free == 0 && votes.alike > (has_values ? 0 : 1)) return Likeness::data;
  if (has_values) {
    return votes.foreign + votes.free == 0 && numbers_fit(records, first, below, typed) ? Likeness::data
                                                                                        : Likeness::doubtful;
  }
  // Files that were joined repeat their names, but seldom in one row of twenty.
  const size_t copies = rows.size() - below.size() - 1;
  const bool repeats = typed.empty() && copies > 0 && 20 * copies >= rows.size();
  return repeats || (votes.recurring > 0 && votes.recurring >= votes.foreign) ? Likeness::doubtful
                                                                              : Likeness::names;
}

}  // namespace weft::io
