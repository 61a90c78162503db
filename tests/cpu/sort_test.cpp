#include <algorithm>

#include "backends/cpu/simd/sort_kernels.hpp"
#include "cpu/support.hpp"

namespace weft::cpu::testing {
namespace {

WEFT_TARGET_SUITE(SortingNetwork);

TEST_P(SortingNetwork, SortsEachLaneAtEveryLength) {
  Example e;
  for (int64_t n = 1; n <= 256; ++n) {
    std::vector<NetworkLanes> items(n);
    std::array<std::vector<double>, network_rows> expected, found;
    for (NetworkLanes& item : items) {
      for (int lane = 0; lane < network_rows; ++lane)
        item[lane] = expected[lane].emplace_back(static_cast<double>(e.below(n << lane)));
    }
    run_network(items.data(), n);
    for (int lane = 0; lane < network_rows; ++lane) {
      std::ranges::sort(expected[lane]);
      for (const NetworkLanes& item : items) found[lane].push_back(item[lane]);
    }
    ASSERT_EQ(found, expected) << n;
  }
}

}  // namespace
}  // namespace weft::cpu::testing
