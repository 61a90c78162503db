#include "backends/vulkan/metal.hpp"

#include <gmock/gmock.h>

#include "backends/vulkan/translate.hpp"
#include "core/environment.hpp"
#include "vulkan/support.hpp"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

WEFT_VULKAN_SUITE(Metal);

std::string broken_by(std::string_view declarations, std::string_view statement) {
  const std::string glsl = fmt::format(
      "#version 460\nlayout(binding = 0) buffer Out {{ float x[]; }};\n{}\nvoid main() {{ {} }}\n",
      declarations, statement);
  return vulkan::broken_metal_limit(vulkan::msl_of(vulkan::spirv_of(glsl)));
}

TEST_P(Metal, TheCheckNoticesEachLimit) {
  if (!environment_switch("WEFT_VULKAN_CHECK", false)) GTEST_SKIP() << "WEFT_VULKAN_CHECK is not set";
  const char* reads_shared = "weft_shared[gl_LocalInvocationIndex] = 1; x[0] = weft_shared[5];";
  EXPECT_EQ(broken_by("shared uint weft_shared[8192];", reads_shared), "");
  EXPECT_THAT(broken_by("shared uint weft_shared[8193];", reads_shared), HasSubstr("32772 bytes"));
  EXPECT_THAT(broken_by("", "x[0] = float(double(x[1]) * 0.1lf);"), HasSubstr("float64"));
  std::string buffers, sum = "x[0] = 0";
  for (int i = 1; i < 32; ++i) {
    buffers += fmt::format("layout(binding = {0}) buffer In{0} {{ float y{0}; }};\n", i);
    sum += fmt::format(" + y{}", i);
  }
  EXPECT_THAT(broken_by(buffers, sum + ";"), HasSubstr("31 buffers"));
}

TEST_P(Metal, Float64IsExactOrAnError) {
  if (!lacks_float64()) GTEST_SKIP() << "the device has float64";
  if (environment_switch("WEFT_SOFTWARE_FLOAT64", false)) GTEST_SKIP() << "WEFT_SOFTWARE_FLOAT64 is set";
  EXPECT_EQ((asarray({0.1, 1e300}, {.dtype = float64}) * 3).to_vector<double>(),
            (std::vector{0.1 * 3, 1e300 * 3}));
  EXPECT_TRUE(
      raises<TypeError>([] { ones({1234}, {.dtype = float64}) * 3; }, {"no float64", "1234", "float32"}));

  const nn::Linear layer(40, 30);
  nn::init::trunc_normal_(layer.parameters()[0]);
  nn::init::orthogonal_(layer.parameters()[0]);
  const Tensor weight = layer.parameters()[0];
  EXPECT_TRUE(close(matmul(weight, matrix_transpose(weight)), eye(30)));
}

}  // namespace
}  // namespace weft::testing
