// Rows that are shared by a cluster of blocks. Their values are checked with the other row reductions.
#include "cuda/support.hpp"
#include "weft/weft.hpp"

namespace weft::cuda::testing {
namespace {

WEFT_CUDA_SUITE(Cluster, OnCuda);

bool softmax_uses_clusters(const Shape& shape, int axis) {
  const auto softmax = compile([axis](const Tensor& x) { return nn::functional::softmax(x, {axis}); });
  return softmax.explain({.stage = "source"}, ones(shape)).find("cluster_dims") != std::string::npos;
}

TEST_P(Cluster, SharesALongRowIfTheCardHasClusters) {
  const bool has_clusters = runtime().largest_cluster > 1;
  EXPECT_EQ(softmax_uses_clusters({3, 13'001}, 1), has_clusters);
  EXPECT_EQ(softmax_uses_clusters({900, 40}, 0), has_clusters);
}

TEST_P(Cluster, AWholeH100OrH200AllowsSixteenBlocks) {
  const Card card = card_at(0);
  if (card.architecture != 90 || card.multiprocessors < 132 || runtime().compiler.version() < 1201)
    GTEST_SKIP() << "it is another card";
  EXPECT_EQ(runtime().largest_cluster, 16);
}

TEST_P(Cluster, LeavesShortRowsToOneBlock) { EXPECT_FALSE(softmax_uses_clusters({300, 1000}, 1)); }

}  // namespace
}  // namespace weft::cuda::testing
