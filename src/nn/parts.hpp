#pragma once

#include <string_view>

#include "core/check.hpp"
#include "nn/module_state.hpp"

namespace weft::detail {

/// A layer's member, which is looked up at each call so that `add` can replace it.
template <class Part>
const Part& part_of(const nn::Module& owner, std::string_view name, std::string_view kind) {
  if (const auto* part = dynamic_cast<const Part*>(find_child(owner, name))) return *part;
  fail<TypeError>("{}: its member \"{}\" must be a {}.", owner.state().kind, name, kind);
}

}  // namespace weft::detail
