#include "weft/device.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/check.hpp"

namespace weft {

namespace {

constexpr std::array<std::string_view, 4> kind_names{"cpu", "cuda", "vulkan", "metal"};

}  // namespace

Device::Device(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  const auto* const found = std::ranges::find(kind_names, kind);
  if (found != kind_names.end()) {
    kind_ = static_cast<Kind>(found - kind_names.begin());
    if (kind == name) return;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + kind.size() + 1, end, index_);
    if (kind_ != Kind::cpu && error == std::errc() && stop == end && index_ >= 0) return;
  }
  fail<ValueError>(
      "there is no device named \"{}\". Names are cpu, cuda, vulkan and metal, or cuda:N and the like.",
      name);
}

std::string Device::name() const {
  const std::string kind(kind_names.at(static_cast<size_t>(kind_)));
  return index_ == 0 || kind_ == Kind::cpu ? kind : kind + ":" + std::to_string(index_);
}

}  // namespace weft
