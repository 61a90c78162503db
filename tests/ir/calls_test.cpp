#include "ir/calls.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace weft::ir {
namespace {

// The autotuner's choice for one call must never serve another.
TEST(Calls, ThatDifferInOneSettingHaveOtherKeysAndHashes) {
  using namespace calls;
  const std::vector<CallKind> kinds{
      Convolution{.windows = {{}}},
      Convolution{.windows = {{}, {}}},
      Convolution{.windows = {{.stride = 2}}},
      Convolution{.windows = {{.dilation = 2}}},
      Convolution{.groups = 2, .windows = {{}}},
      Convolution{.windows = {{}}, .result = Convolution::Result::input},
      Pooling{},
      Pooling{.statistic = Pooling::Statistic::mean},
      Pooling{.window = {.before = 1}},
      Softmax{.axes = 1},
      Softmax{.first_axis = 1},
      Attention{},
      Attention{.scale = 1 + 1e-15},
      Attention{.result = Attention::Result::gradients},
      Attention{.result = Attention::Result::gradients_with_mask},
      Recurrence{},
      Recurrence{.direction = Recurrence::Direction::mirrored},
      Sort{},
      Sort{true},
      Sort{.gives_values = true},
      RadixPass{},
      RadixPass{.high = 8},
      UpdateRows{},
      UpdateRows{true},
      UpdateRows{true, true},
      RunningSum{},
      RunningSum{.part = 64},
      RunningSum{.part = 64, .looks_back = true},
      PairSums{.over_rows = {false, true}},
      PairSums{.over_rows = {true, false}},
      ScatterExtremes{},
      Factorisation{},
      Factorisation{.is_complex = true},
      TriangularSolve{},
      TriangularSolve{.adjoint = true},
      Fourier{},
      Fourier{.length = 8},
      Collective{},
      Collective{.bucket = 1},
      WithEpilogue{},
      Tiles{},
      Tiles{.form = Tiles::Form::pairs},
      Tiles{.rows = 64},
      Tiles{.columns = 64},
      Labelled{"argsort", {0}},
      Labelled{"split", {0}},
  };
  std::set<std::string> keys;
  std::set<uint64_t> hashes;
  for (const CallKind& kind : kinds) {
    EXPECT_EQ(std::ranges::count(kinds, kind), 1) << key_text(kind);
    keys.insert(key_text(kind));
    hashes.insert(hash_of(kind));
  }
  EXPECT_EQ(keys.size(), kinds.size());
  EXPECT_EQ(hashes.size(), kinds.size());
}

}  // namespace
}  // namespace weft::ir
