#include "runtime/disk_cache.hpp"

#include <thread>

#include "cuda/support.hpp"
#include "support/scratch_folder.hpp"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;
using cuda::testing::ScopedVariable;

class DiskCacheTest : public ::testing::Test {
 protected:
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder.path()), {}}; }

  weft::testing::ScratchFolder folder;
  DiskCache cache{folder.path()};
};

TEST_F(DiskCacheTest, KeepsAnyBytesUnderTheirOwnKey) {
  const std::string bytes("a\0\n\xff", 4);
  cache.store("x*3", bytes);
  cache.store("x+7", "");
  const DiskCache later(folder.path());
  EXPECT_EQ(later.find("x*3"), bytes);
  EXPECT_EQ(later.find("x+7"), "");
  EXPECT_EQ(later.find("x*"), std::nullopt);
}

TEST_F(DiskCacheTest, AnEntryWithAnyByteChangedOrCutOffIsAMissAndCanBeRebuilt) {
  cache.store("key", "value");
  const std::string name = files().at(0).filename();
  const std::string whole = folder.read(name);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, at), whole + "more"}) {
      folder.write(name, damaged);
      EXPECT_EQ(cache.find("key"), std::nullopt) << damaged;
    }
  }
  cache.store("key", "value");
  EXPECT_EQ(cache.find("key"), "value");
}

TEST_F(DiskCacheTest, IsPrivateAndDistrustsWhatOthersCouldWrite) {
  const std::string inner = folder.path("new/folder");
  DiskCache nested(inner);
  nested.store("key", "value");
  const fs::path entry = *fs::directory_iterator(inner);
  EXPECT_EQ(fs::status(inner).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entry).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(nested.find("key"), std::nullopt);
}

TEST_F(DiskCacheTest, AFolderThatCannotBeWrittenOnlyMisses) {
  for (const std::string& unusable : {folder.write("file", "") + "/below", std::string()}) {
    DiskCache nowhere(unusable);
    nowhere.store("key", "value");
    EXPECT_EQ(nowhere.find("key"), std::nullopt);
  }
}

TEST_F(DiskCacheTest, StaysWithinItsLimitByDroppingWhatWasUsedLongestAgo) {
  constexpr int64_t limit = 10'000;
  const std::string value(900, 'v');
  folder.write("notes.txt", "");
  DiskCache small(folder.path(), limit);
  small.store("favourite", value);
  for (int i = 0; i < 30; ++i) {
    // The clock of a file system may be too coarse to order these.
    for (const fs::path& file : files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    ASSERT_EQ(small.find("favourite"), value);
    small.store(std::to_string(i), value);
    int64_t total = 0;
    for (const fs::path& file : files()) total += static_cast<int64_t>(fs::file_size(file));
    EXPECT_LE(total, limit);
  }
  EXPECT_EQ(small.find("29"), value);
  EXPECT_EQ(small.find("0"), std::nullopt);
  EXPECT_TRUE(fs::exists(folder.path("notes.txt")));
}

TEST_F(DiskCacheTest, ReadersAlwaysSeeAWholeEntryWhileOthersReplaceIt) {
  const auto value_of = [](char letter) { return std::string(1000 * (letter - 'a' + 1), letter); };
  cache.store("key", value_of('a'));
  std::vector<std::jthread> users;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    users.emplace_back([&, letter] {
      DiskCache own(folder.path());
      for (int i = 0; i < 50; ++i) {
        own.store("key", value_of(letter));
        const std::string found = own.find("key").value_or("a miss");
        EXPECT_EQ(found, value_of(found[0]));
      }
    });
  }
  users.clear();
  EXPECT_EQ(files().size(), 1);
}

TEST(CacheFolder, IsTheChosenOneOrElseTheUsers) {
  const ScopedVariable home("HOME", "/home/ada"), no_base("XDG_CACHE_HOME", ""),
      no_choice("WEFT_CACHE_DIR", "");
  EXPECT_EQ(cache_folder(), "/home/ada/.cache/weft");
  const ScopedVariable base("XDG_CACHE_HOME", "/fast");
  EXPECT_EQ(cache_folder(), "/fast/weft");
  const ScopedVariable choice("WEFT_CACHE_DIR", "kernels");
  EXPECT_EQ(cache_folder(), "kernels");
}

}  // namespace
}  // namespace weft::runtime
