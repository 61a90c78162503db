#include "io/file.hpp"

#include "support/devices.hpp"
#include "support/full_disk.hpp"
#include "support/scratch_folder.hpp"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;

auto file_count(const ScratchFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

TEST(OutputFile, ChangesNothingUntilItIsCommitted) {
  const ScratchFolder folder;
  const std::string path = folder.write("a", "old");
  io::OutputFile(path).write("abandoned");
  io::check_writable(path);
  EXPECT_EQ(file_count(folder), 1);

  io::OutputFile file(path);
  file.write("new");
  EXPECT_EQ(folder.read("a"), "old");
  file.commit();
  EXPECT_EQ(folder.read("a"), "new");
}

TEST(OutputFile, KeepsTheEarlierFileWhenThereIsNoRoom) {
  const ScratchFolder folder;
  const std::string path = folder.write("a", "old");
  const auto write_without_room = [&] {
    const FullDisk full(100);
    io::write_file(path, std::string(1000, 'x'));
  };
  EXPECT_TRUE(raises<IoError>(write_without_room, {path}));
  EXPECT_EQ(folder.read("a"), "old");
  EXPECT_EQ(file_count(folder), 1);
}

TEST(OutputFile, FollowsALinkAndKeepsPermissions) {
  const ScratchFolder folder;
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.write("a", "old"), owner_only);
  fs::create_symlink("a", folder.path("link"));
  io::write_file(folder.path("link"), "new");
  EXPECT_TRUE(fs::is_symlink(folder.path("link")));
  EXPECT_EQ(folder.read("a"), "new");
  EXPECT_EQ(fs::status(folder.path("a")).permissions(), owner_only);
}

TEST(Files, ThatCannotBeUsedAreNamedWithTheReason) {
  const ScratchFolder folder;
  const std::string absent = folder.path("no/such");
  EXPECT_TRUE(raises<IoError>([&] { io::InputFile{absent}; }, {absent, "No such file"}));
  EXPECT_TRUE(raises<IoError>([&] { io::InputFile{folder.path()}; }, {"directory"}));
  EXPECT_TRUE(raises<IoError>([&] { io::check_writable(absent); }, {absent, "No such file"}));
  EXPECT_TRUE(raises<IoError>([&] { io::check_writable(folder.path()); }, {"directory"}));
  const std::string large = folder.write("large", "");
  fs::resize_file(large, 3 << 20);
  EXPECT_TRUE(raises<ValueError>([&] { io::InputFile(large).read_all(2 << 20); }, {"limit of 2 MiB"}));
}

}  // namespace
}  // namespace weft::testing
