#include "weft/tree.hpp"

#include "core/check.hpp"

namespace weft::detail {

void check_same_form(const std::vector<int64_t>& first, const std::vector<int64_t>& other) {
  if (first != other) fail<ValueError>("tree_map: the trees must have the same lengths, keys and constants.");
}

}  // namespace weft::detail
