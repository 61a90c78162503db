#include <gmock/gmock.h>

#include "backends/registry.hpp"
#include "data/loader.hpp"
#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Streaming);

/// Leaves a device this much room for as long as it lives.
class Room {
 public:
  Room(Device device, int64_t bytes) : pool_(backend_for(device).pool()) {
    pool_.set_limit(0);  // gives back what is idle
    pool_.set_limit(pool_.stats().in_use + bytes);
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() { pool_.set_limit(Pool::no_limit); }

 private:
  Pool& pool_;
};

TEST_P(Streaming, DataThatDoesNotFitTrainsAsIfItDid) {
  set_default_device("cpu");
  // 4 MiB as float32, which a CPU needs a copy for too.
  const auto train = [&](int64_t room) {
    const Problem problem({GetParam()}, 1020, 1024);
    const data::Loader loader({astype(problem.x, float64), problem.y}, {.batch_size = 32, .shuffle = true});
    const Room limit(device(), room);
    std::vector<double> losses = problem.trainer.fit(loader, {.epochs = 2}).loss;
    losses.push_back(problem.trainer.evaluate(loader).at("loss"));
    return std::pair(losses, loader.state().resident.arrays.empty());
  };
  const auto [expected, streamed_with_room] = train(64 << 20);
  const auto [losses, streamed] = train(3 << 20);
  EXPECT_FALSE(streamed_with_room);
  EXPECT_TRUE(streamed);
  EXPECT_THAT(losses, ::testing::Pointwise(::testing::DoubleNear(1e-3), expected));
}

TEST_P(Streaming, BatchesThatTravelAheadArriveWholeAndInOrder) {
  set_default_device("cpu");
  std::vector<Tensors> batches;
  double expected = 0;
  for (int i = 0; i < 12; ++i) {
    const int64_t size = i < 5 ? 40'001 : 90'003;
    batches.push_back({astype(arange(size) % 7 == i % 7, float32) * i, asarray(i)});
    expected = expected / 2 + sum(batches.back()[0]).item<double>() * i;
  }
  // With too little room for the landing places, batches are uploaded plainly.
  for (const int64_t room : {64 << 20, 600 << 10}) {
    nn::Module model;
    const nn::Parameter w = model.add("w", nn::Parameter(zeros({})));
    const Variable total = model.add("total", Variable(zeros({}, {.dtype = float64})));
    const auto loss = [=](const Tensor& x, const Tensor& number) {
      total.assign(total / 2 + astype(sum(x), float64) * astype(number, float64));
      return w * 0;
    };
    const Trainer trainer(model, loss, optim::SGD({w}), {GetParam()});
    const Room limit(device(), room);
    trainer.fit(batches);
    EXPECT_EQ(total.value().item<double>(), expected);
  }
}

}  // namespace
}  // namespace weft::testing
