// Products with epilogues on tensor cores, and split products of float32, against float64.
#include <fmt/format.h>

#include <cmath>
#include <random>

#include "cuda/tiles.hpp"
#include "weft/weft.hpp"

namespace weft::cuda::testing {
namespace tile_product {

namespace F = nn::functional;

WEFT_CUDA_SUITE(TileProducts, WithTensorCores);

TEST_P(TileProducts, AnEpilogueWithTwoResultsAndTheSumsOfItsColumns) {
  const auto layer = [](const Tensors& t) {
    const Tensor y = F::linear(t[0], t[1], t[2]), gated = F::gelu(y) * t[3];
    return Tensors{y, gated, sum(gated, {.axis = 0})};
  };
  check_on_tiles("product", layer,
                 {noise({300, 264}, bfloat16), noise({136, 264}, bfloat16), noise({136}, bfloat16),
                  noise({300, 136}, bfloat16)},
                 1e-2);
}

TEST_P(TileProducts, AResidualJoinsItsProductButAVariablesUpdateDoesNot) {
  const Tensors operands{noise({300, 264}, bfloat16), noise({264, 136}, bfloat16),
                         noise({300, 136}, bfloat16)};
  const auto residual = [](const Tensors& t) { return Tensors{tanh(t[2] + matmul(t[0], t[1]) / 16)}; };
  check_on_tiles("product", residual, operands, 1e-2);
  const auto offered = [&](const TensorFunction& function) {
    return compile([&](const Tensors& t) { return function(t); })
        .explain({.stage = "offer_products"}, operands);
  };
  Variable state(operands[2]);
  const std::string joined = offered(residual), apart = offered([&](const Tensors& t) {
                                                  state.assign(residual({t[0], t[1], state.value()})[0]);
                                                  return Tensors{};
                                                });
  EXPECT_EQ(occurrences(joined, "tanh"), 0) << joined;
  EXPECT_EQ(occurrences(apart, "tanh"), 1) << apart;
}

TEST_P(TileProducts, RandomFormulasAtRaggedSizes) {
  const bool is_emulated = card_at(0).name.find("emulator") != std::string::npos;
  for (unsigned seed = 0; seed < (is_emulated ? 6U : 18U); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 generator(seed);
    const auto draw = [&](int64_t least) {
      return round_up(least + static_cast<int64_t>(generator() % (is_emulated ? 60 : 700)),
                      seed % 4 < 2 ? 8 : 1);
    };
    const int64_t m = draw(24), n = draw(24), k = draw(96);
    const DType dtype = std::array{float32, bfloat16, float16}[seed % 3];
    const bool turns_a = generator() % 2 == 0, turns_b = generator() % 2 == 0;
    const std::string text = fmt::format("y[p,i,j] := {}(a[p,{}]) * b[{}]", seed % 6 == 3 ? "tanh" : "",
                                         turns_a ? "k,i" : "i,k", turns_b ? "k,j" : "j,k");
    const auto product = [&](const Tensors& t) {
      return Tensors{formula(text, {{"a", t[0]}, {"b", t[1]}}) / 8 * t[2]};
    };
    check_on_tiles("product", product,
                   {noise({2, turns_a ? k : m, turns_a ? m : k}, dtype),
                    noise({turns_b ? k : n, turns_b ? n : k}, dtype), noise({m, 1}, dtype)},
                   dtype == float32 ? 1e-6 : 1e-2);
  }
}

// Every block gets several tiles, and their steps go round the ring more than once.
TEST_P(TileProducts, TeamsTakeTurnsInEveryLayout) {
  const int64_t m = 64 * card_at(0).multiprocessors + 40, n = 264, k = 136;
  for (const int layout : {0, 1, 2, 3}) {
    SCOPED_TRACE(layout);
    const bool turns_a = layout / 2 == 1, turns_b = layout % 2 == 1;
    const DType dtype = turns_a ? float16 : bfloat16;
    const auto layer = [&](const Tensors& t) {
      const Tensor y =
          matmul(turns_a ? matrix_transpose(t[0]) : t[0], turns_b ? matrix_transpose(t[1]) : t[1]) / 8 *
          reshape(t[2], {m, n});
      return layout == 0 ? Tensors{y, sum(y, {.axis = 0})} : Tensors{y};
    };
    Shape right{turns_b ? n : k, turns_b ? k : n};
    if (layout == 3) right.insert(right.begin(), 2);
    const Tensors operands{noise({turns_a ? k : m, turns_a ? m : k}, dtype), noise(right, dtype),
                           noise({m * n}, dtype)};
    check_on_tiles("product", layer, operands, 1e-2);
    const runtime::ForcedCandidate forced("tiles");
    const ScopedVariable groups("WEFT_CUDA_WARPGROUPS", "1");
    const std::string source =
        compile([&](const Tensors& t) { return layer(t); }).explain({.stage = "source"}, operands);
    EXPECT_EQ(occurrences(source, "cp.async.bulk.tensor") > 0, card_at(0).architecture == 90);
  }
}

TEST_P(TileProducts, FactorsAreNoFinerThanTheirResultNeeds) {
  const auto wave = [](const Tensors& t) {
    return Tensors{-formula("y[i,j] := sin(a[i,k]) * b[k,j]", {{"a", t[0]}, {"b", t[1]}})};
  };
  const auto products_in = [&](DType dtype, double tolerance, std::string_view type) {
    const Tensors operands{noise({72, 100}, dtype), noise({100, 56}, dtype)};
    check_on_tiles("product", wave, operands, tolerance);
    const runtime::ForcedCandidate forced("tiles");
    const ScopedVariable groups("WEFT_CUDA_WARPGROUPS", "0");
    const std::string source =
        compile([&](const Tensors& t) { return wave(t); }).explain({.stage = "source"}, operands);
    return occurrences(source, fmt::format(".f32.{0}.{0}.f32", type));
  };
  const int split = products_in(float32, 1e-6, "tf32");
  EXPECT_GT(split, 0);
  EXPECT_EQ(products_in(float16, 2e-3, "tf32"), split / 3);
  EXPECT_EQ(products_in(bfloat16, 1e-2, "bf16"), split / 6);
  const PrecisionScope allowed("tf32");
  EXPECT_EQ(products_in(float32, 2e-3, "tf32"), split / 3);
}

TEST_P(TileProducts, ALongSumIsCutIntoParts) {
  check_on_tiles(
      "product", [](const Tensors& t) { return Tensors{tanh(matmul(matrix_transpose(t[0]), t[1]) / 64)}; },
      {noise({1024, 24}, float32), noise({1024, 40}, float32)}, 1e-6);
}

TEST_P(TileProducts, ALastWaveOfFewSplitTilesIsEvenedOutInEveryLayout) {
  const int64_t m = 128 * card_at(0).multiprocessors + 4, n = 128, k = 2048;
  for (const bool turns : {false, true}) {
    const auto product = [&](const Tensors& t) {
      return Tensors{
          tanh(matmul(turns ? matrix_transpose(t[0]) : t[0], turns ? t[1] : matrix_transpose(t[1])) / 64)};
    };
    check_on_tiles(
        "product", product,
        {noise({turns ? k : m, turns ? m : k}, float32), noise({turns ? k : n, turns ? n : k}, float32)},
        1e-6);
  }
}

// Minus the product, in float32 and in the order of a library's kernel.
Tensor summed_in_turn(const Tensor& a, const Tensor& b) {
  const std::vector<float> left = a.to_vector<float>(), right = b.to_vector<float>();
  const int64_t rows = a.shape()[0], depth = a.shape()[1], columns = b.shape()[1];
  std::vector<float> sums(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    for (int64_t k = 0; k < depth; ++k)
      sums[i] = std::fma(-left[i / columns * depth + k], right[k * columns + i % columns], sums[i]);
  }
  return reshape(asarray(sums), {rows, columns});
}

TEST_P(TileProducts, SplittingIsAsAccurateAsFloat32AtAnyScale) {
  const Tensor scales =
      astype(pow(10.0, reshape(arange(64, {.dtype = float64}), {64, 1}) - 32), float32).to("cuda");
  for (const int64_t depth : {96, 512}) {
    const Tensors operands{noise({64, depth}, float32) * scales, noise({depth, 48}, float32)};
    const auto product = [](const Tensors& t) { return Tensors{-matmul(t[0], t[1])}; };
    const Tensor exact = run_exactly(product, operands)[0];
    const auto error = [&](const Tensor& found) {
      return sqrt(mean(square((astype(found.to("cpu"), float64) - exact) / scales.to("cpu")))).item<double>();
    };
    const double plain = error(summed_in_turn(operands[0], operands[1]));
    for (const Tensors& results : on_tiles("product", product, operands))
      EXPECT_LE(error(results[0]), plain) << depth;
  }
}

TEST_P(TileProducts, SplittingKeepsInfinitiesAndNaNs) {
  std::vector<double> a(size_t{32} * 96, 1.0001);
  a[5] = INFINITY;
  a[96 + 9] = NAN;
  a[192] = -INFINITY;
  a[193] = INFINITY;
  a[288 + 7] = 3.4028e38;
  const Tensor b = abs(noise({96, 32}, float32)) / 8;
  const Tensors operands{reshape(asarray(a, {.dtype = float32}), {32, 96}).to("cuda"), b};
  for (const Tensors& results :
       on_tiles("product", [](const Tensors& t) { return Tensors{-matmul(t[0], t[1])}; }, operands)) {
    const std::vector<double> found = results[0].to_vector<double>();
    for (size_t j = 0; j < 32; ++j) {
      EXPECT_EQ(found[j], -INFINITY);
      EXPECT_TRUE(std::isnan(found[32 + j]) && std::isnan(found[64 + j]) && std::isfinite(found[96 + j]));
    }
  }
}

}  // namespace tile_product
}  // namespace weft::cuda::testing
