#include <gmock/gmock.h>

#include <random>

#include "io/bytes.hpp"
#include "io/idx.hpp"
#include "io/numpy.hpp"
#include "io/safetensors.hpp"
#include "support/devices.hpp"
#include "support/npz.hpp"
#include "support/scratch_folder.hpp"
#include "weft/creation.hpp"
#include "weft/io.hpp"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;

WEFT_DEVICE_SUITE(SavedTensors);

TEST_P(SavedTensors, ComeBackWithTheirTypesShapesAndValues) {
  const ScratchFolder folder;
  TensorDict tensors{{"scalar", asarray(2.5)}, {"empty/é \"x\"", zeros({0, 3})}};
  for (const DType dtype : {bool_, uint8, int32, int64, float16, float32, float64}) {
    tensors[std::string(to_string(dtype))] = asarray({0, 1, 2, 3, 4, 250}, {2, 1, 3}, {.dtype = dtype});
  }
  for (const char* name : {"a.safetensors", "a.npz", "A.NPZ"}) {
    save(folder.path(name), tensors);
    const TensorDict loaded = load(folder.path(name), {.device = device()});
    ASSERT_EQ(loaded.size(), tensors.size());
    for (const auto& [key, tensor] : tensors) {
      EXPECT_TRUE(close(loaded.at(key), tensor, 0)) << name << ' ' << key;
      EXPECT_EQ(loaded.at(key).device(), device());
    }
  }
  save(folder.path("a.npy"), {{"x", tensors["int32"]}});
  EXPECT_TRUE(close(load(folder.path("a.npy")).at("arr_0"), tensors["int32"], 0));
}

TEST(Save, KeepsTheEarlierFileWhenTheFormatCannotHoldTheTensors) {
  const ScratchFolder folder;
  const Tensor half = ones({2}, {.dtype = bfloat16});
  EXPECT_TRUE(raises<TypeError>([&] { save(folder.write("a.npz", "old"), {{"x", half}}); }, {"bfloat16"}));
  EXPECT_TRUE(raises<ValueError>([&] { save(folder.write("a.npy", "old"), {}); }, {"one tensor"}));
  EXPECT_TRUE(raises<ValueError>([&] { save(folder.write("a", "old"), {{"\xff", half}}); }, {"UTF-8"}));
  EXPECT_TRUE(raises<ValueError>([&] { save(folder.path("a"), {{"__metadata__", half}}); }, {"reserves"}));
  for (const char* name : {"a.npz", "a.npy", "a"}) EXPECT_EQ(folder.read(name), "old");
}

TEST(Safetensors, MatchesTheSpecificationInBothDirections) {
  const ScratchFolder folder;
  const std::string bytes =
      safetensors(R"({"__metadata__":{"k":"v"},"a":{"data_offsets":[8,10],"dtype":"BF16","shape":[]},)"
                  R"("b":{"data_offsets":[0,8],"dtype":"F32","shape":[1,2]}} )",
                  raw<float>({1.5, -2}) + little(0x3f80, 2));
  const io::Archive archive = io::read_safetensors(folder.write("in", bytes));
  EXPECT_EQ(archive.metadata, (io::Metadata{{"k", "v"}}));
  EXPECT_EQ(archive.arrays.at("a").type, (Type{bfloat16, {}}));
  EXPECT_THAT(elements<float>(archive.arrays.at("b")), ElementsAre(1.5, -2));
  io::write_safetensors(folder.path("out"), archive);
  EXPECT_EQ(folder.read("out"), bytes);
}

TEST(Safetensors, RefusesAHeaderThatDisagreesWithTheFile) {
  const ScratchFolder folder;
  const auto entry = [](const std::string& name, const std::string& shape, const std::string& offsets) {
    return '"' + name + R"(":{"dtype":"U8","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
  };
  for (const auto& [header, cause] : std::vector<std::pair<std::string, std::string>>{
           {entry("a", "1000000000000", "0,1000000000000"), "truncated"},
           {entry("a", "3", "0,4"), "needs 3 bytes"},
           {entry("a", "-4", "0,4"), "not a list of sizes"},
           {entry("a", "4294967296,4294967296", "0,0"), "more elements"},
           {entry("a", "4", "0,4") + ',' + entry("b", "4", "0,4"), "overlaps"},
           {entry("a", "4", "0,4") + ',' + entry("a", "4", "0,4"), "twice"},
           {R"("a":)" + std::string(100'000, '['), "nested"},
           {R"("a":{"dtype":"F8_E4M3"})", "F8_E4M3"}}) {
    const std::string path = folder.write("bad", safetensors('{' + header + '}', "1234"));
    EXPECT_TRUE(raises<ValueError>([&] { io::read_safetensors(path); }, {path, cause}));
  }
}

TEST(Npy, ReadsFortranOrderBigEndianAndNarrowIntegers) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& bytes) { return io::read_npy(folder.write("a.npy", bytes)); };
  const HostArray turned =
      read(npy("'<i4'", "(2, 3, 2)", raw<int32_t>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}), true));
  EXPECT_THAT(elements<int32_t>(turned), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  EXPECT_THAT(elements<float>(read(npy("'>f4'", "(1,)", big(0x3fc00000, 4)))), ElementsAre(1.5));
  EXPECT_THAT(elements<int16_t>(read(npy("'>i2'", "(2,)", big(0xfffe, 2) + big(300, 2)))),
              ElementsAre(-2, 300));
  EXPECT_THAT(elements<uint32_t>(read(npy("'<u4'", "()", little(4'000'000'000, 4)))),
              ElementsAre(4'000'000'000));
  EXPECT_THAT(elements<uint8_t>(read(npy("'|b1'", "(2,)", little(0x0700, 2)))), ElementsAre(0, 1));
}

TEST(Npy, NamesWhatItCannotRead) {
  const ScratchFolder folder;
  for (const auto& [bytes, cause] :
       std::vector<std::pair<std::string, std::string>>{{npy("'|O'", "(1,)", "\x80\x04."), "pickled"},
                                                        {npy("'<U3'", "(0,)", ""), "text"},
                                                        {npy("'<c32'", "(0,)", ""), "<c32"},
                                                        {npy("[('a', '<f4')]", "(0,)", ""), "record array"},

                                                        {npy("'<f8'", "(1000000000000,)", ""), "truncated"},
                                                        {npy("'<f8'", "(-1,)", ""), "negative"},
                                                        {npy("'|u1'", "(1,)", "12"), "more data"}}) {
    const std::string path = folder.write("a.npy", bytes);
    EXPECT_TRUE(raises<ValueError>([&] { io::read_npy(path); }, {path, cause}));
  }
}

TEST(Npz, UnpacksLargeMembersAndDistrustsTheirHeaders) {
  const ScratchFolder folder;
  std::vector<int32_t> values(700'000);
  values.back() = 7;
  const auto read = [&](const std::string& shape) {
    return read_npz(folder.write("a.npz", zipped("x.npy", npy("'<i4'", shape, raw(values)))));
  };
  EXPECT_EQ(elements<int32_t>(read("(700000,)").at("x")), values);
  EXPECT_TRUE(raises<ValueError>([&] { read("(700001,)"); }, {"truncated"}));
  EXPECT_TRUE(raises<ValueError>([&] { read("(70000000000,)"); }, {"truncated"}));
}

TEST(Npz, NoticesAChangedByte) {
  const ScratchFolder folder;
  save(folder.path("a.npz"), {{"x", asarray({'q', 'r', 's'}, {.dtype = uint8})}});
  std::string bytes = folder.read("a.npz");
  bytes[bytes.find("qrs")] = 'Q';
  EXPECT_TRUE(raises<ValueError>([&] { load(folder.write("a.npz", bytes)); }, {"checksum"}));
}

TEST(Idx, ReadsPlainAndGzippedFiles) {
  const ScratchFolder folder;
  const std::string bytes = idx(0x0c, {2, 1}, big(1, 4) + big(70'000, 4));
  for (const std::string& form :
       {bytes, deflated(bytes, true), deflated(bytes.substr(0, 7), true) + deflated(bytes.substr(7), true)}) {
    const HostArray array = io::read_idx(folder.write("a", form));
    EXPECT_EQ(array.type, (Type{int32, {2, 1}}));
    EXPECT_THAT(elements<int32_t>(array), ElementsAre(1, 70'000));
    EXPECT_THAT(load(folder.write("a-idx2-ubyte.gz", form)).at("arr_0").to_vector<int32_t>(),
                ElementsAre(1, 70'000));
  }
  const std::string huge = folder.write("a", deflated(idx(8, {1'000'000, 1000, 1000}, "1234"), true));
  EXPECT_TRUE(raises<ValueError>([&] { io::read_idx(huge); }, {"truncated", "1000000000000 bytes"}));
}

TEST(Readers, RefuseEveryTruncationAndSurviveRandomDamage) {
  const ScratchFolder folder;
  const std::string array = npy("'<i4'", "(3, 1)", raw<int32_t>({1, 2, 3}));
  save(folder.path("a.npz"), {{"x", ones({2})}, {"y", ones({1})}});
  save(folder.path("a.safetensors"), {{"x", ones({2})}, {"y", ones({1})}});
  const std::vector<std::pair<std::string, std::function<void(const std::string&)>>> samples{
      {array, io::read_npy},
      {zipped("x.npy", array), read_npz},
      {folder.read("a.npz"), read_npz},
      {folder.read("a.safetensors"), io::read_safetensors},
      {idx(8, {2, 2}, "1234"), io::read_idx},
      {deflated(idx(8, {2, 2}, "1234"), true), io::read_idx}};
  std::mt19937 generator(1);
  for (const auto& [bytes, read] : samples) {
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_THROW(read(folder.write("cut", bytes.substr(0, size))), ValueError)
          << size << " of " << bytes.size();
    }
    for (int trial = 0; trial < 300; ++trial) {
      std::string changed = bytes;
      changed[generator() % changed.size()] = static_cast<char>(generator());
      try {
        read(folder.write("changed", changed));
      } catch (const ValueError& error) {
        EXPECT_THAT(error.what(), ::testing::HasSubstr(folder.path("changed")));
      }
    }
  }
}

}  // namespace
}  // namespace weft::testing
