#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::testing {
namespace profiles {

WEFT_DEVICE_SUITE(Profiles);

struct Net : nn::Module {
  nn::Linear first = add("first", nn::Linear(3, 5));
  nn::Sequential rest = add("rest", nn::Sequential{nn::Linear(5, 1)});
  Tensor operator()(const Tensor& x) const { return rest(log(first(x) - 100)); }
};

TEST_P(Profiles, NameALayerByItsPathInTheTrainersModel) {
  const Net model;
  const Trainer trainer(model, [=](const Tensor& x) { return mean(model(x)); },
                        optim::SGD(model.parameters()), {.device = device().name()});
  const Tensor x = ones({4, 3});
  auto recorded = profile();
  trainer.step(x);
  recorded.stop();
  const std::string table = recorded.table();
  trainer.step(x);
  EXPECT_THAT(table, ::testing::HasSubstr("first: Linear"));
  EXPECT_EQ(recorded.table(), table);
}

TEST_P(Profiles, DetectNanEndsWithItsScope) {
  const Net model;
  const Tensor x = ones({4, 3});
  {
    const auto scope = detect_nan();
    EXPECT_TRUE(raises<NanError>([&] { model(x); }, {"\"log\" made a NaN", "(4, 5)"}));
  }
  EXPECT_TRUE(weft::all(isnan(model(x))).item<bool>());
}

}  // namespace profiles
}  // namespace weft::testing
