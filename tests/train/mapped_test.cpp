#include <gmock/gmock.h>
#include <unistd.h>

#include "support/scratch_folder.hpp"
#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(MappedFiles);

Tensor mapped(const std::string& path) { return load(path, {.mmap = true}).at("arr_0"); }

/// Zero where the system does not tell.
int64_t resident_mebibytes() {
  int64_t all_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE) >> 20;
}

TEST_P(MappedFiles, TrainAsTheArraysInMemoryDo) {
  const ScratchFolder folder;
  for (const bool shuffle : {false, true}) {
    const data::LoaderOptions options{.batch_size = 5, .shuffle = shuffle};
    const Problem in_memory({GetParam()});
    const History expected =
        in_memory.trainer.fit(data::Loader({in_memory.x, in_memory.y}, options), {.epochs = 3});
    const Problem in_file({GetParam()});
    save(folder.path("x.npy"), {{"x", in_file.x}});
    const data::Loader loader({mapped(folder.path("x.npy")), in_file.y}, options);
    in_file.trainer.prepare(loader);
    EXPECT_THAT(in_file.trainer.fit(loader, {.epochs = 3}).loss,
                ::testing::Pointwise(::testing::DoubleNear(1e-5), expected.loss));
    EXPECT_EQ(in_file.trainer.compilations(), 2);
  }
}

TEST(MappedFile, GivesEveryRowOnceInALongEpoch) {
  const ScratchFolder folder;
  save(folder.path("x.npy"), {{"x", arange(150'001)}});
  std::vector<int64_t> rows;
  for (const Tensors& batch :
       data::Loader({mapped(folder.path("x.npy"))}, {.batch_size = 7000, .shuffle = true})) {
    std::ranges::copy(batch[0].to_vector<int64_t>(), std::back_inserter(rows));
  }
  EXPECT_FALSE(std::ranges::is_sorted(rows));
  std::ranges::sort(rows);
  EXPECT_TRUE(rows == arange(150'001).to_vector<int64_t>());
}

TEST(MappedFile, LargerThanTheMemoryTrainsWithoutGrowing) {
  if (resident_mebibytes() == 0) GTEST_SKIP() << "the system does not tell a process's size";
  const ScratchFolder folder;
  // 512 GiB of zeros, which take no room on the disk.
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (33554432, 4096), }";
  header.resize(128 - 10, ' ');
  const std::string path =
      folder.write("x.npy", std::string("\x93NUMPY\1\0", 8) + std::string{118, 0} + header);
  std::filesystem::resize_file(path, 128 + (uintmax_t{512} << 30));
  for (const bool shuffle : {false, true}) {
    const nn::Linear layer(4096, 1);
    const Trainer trainer(layer, [=](const Tensor& x) { return mean(square(layer(x) - 1)); },
                          optim::SGD(layer.parameters(), {.lr = 0.1}), {"cpu"});
    const data::Loader loader({mapped(path)}, {.batch_size = 32, .shuffle = shuffle});
    trainer.fit(loader, {.steps = 10});
    const int64_t before = resident_mebibytes();
    trainer.fit(loader, {.steps = 200});  // 100 MiB of rows
    EXPECT_LT(resident_mebibytes() - before, 20);
    EXPECT_TRUE(close(*layer.bias(), {1.0}));
  }
}

TEST(MappedFile, ThatCannotBeUsedAsItLiesIsRefused) {
  const ScratchFolder folder;
  save(folder.path("a.npy"), {{"x", arange(6)}});
  const std::string whole = folder.read("a.npy");
  const auto refused = [&](const std::string& bytes, const std::string& cause) {
    return raises<ValueError>([&] { mapped(folder.write("b.npy", bytes)); }, {"b.npy", cause});
  };
  EXPECT_TRUE(refused(whole.substr(0, whole.size() - 1), "truncated"));
  EXPECT_TRUE(refused(std::string(whole).replace(whole.find("<i8"), 1, ">"), "without mmap"));
  EXPECT_TRUE(refused(std::string(whole).replace(whole.find("False"), 5, "True "), "without mmap"));
  EXPECT_TRUE(raises<ValueError>([&] { mapped(folder.path("a.npz")); }, {".npy file"}));
}

}  // namespace
}  // namespace weft::testing
