#include "core/bytes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <locale>
#include <sstream>

#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft {
namespace {

std::optional<double> unit_size(std::string unit) {
  std::ranges::transform(unit, unit.begin(), [](char c) { return std::tolower(c, std::locale::classic()); });
  if (unit.empty() || unit == "b") return 1;
  const size_t place = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (place == std::string_view::npos || (!rest.empty() && rest != "ib" && rest != "b")) return std::nullopt;
  return std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(place + 1));
}

}  // namespace

std::string bytes_text(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units[unit]);
}

std::optional<int64_t> environment_bytes(const char* name) {
  const std::string text = environment(name);
  if (text.empty()) return std::nullopt;
  const size_t end = std::min(text.find_first_not_of("0123456789. "), text.size());
  std::istringstream digits(text.substr(0, end));
  digits.imbue(std::locale::classic());
  double amount = 0;
  const std::optional<double> unit = unit_size(text.substr(end));
  if (!(digits >> amount) || !(digits >> std::ws).eof() || !unit || amount * *unit >= 0x1p63)
    fail<ValueError>(R"({} is "{}". Give a number of bytes, or a size such as 512MiB or 2.5GB.)", name, text);
  return static_cast<int64_t>(amount * *unit);
}

}  // namespace weft
