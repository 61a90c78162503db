#include "io/zip.hpp"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "core/check.hpp"

namespace weft::io {
namespace {

constexpr std::string_view local_mark = "PK\3\4";
constexpr std::string_view entry_mark = "PK\1\2";
constexpr std::string_view end_mark = "PK\5\6";
constexpr std::string_view end64_mark = "PK\6\6";
constexpr std::string_view locator_mark = "PK\6\7";
constexpr int64_t local_size = 30, entry_size = 46, end_size = 22, end64_size = 56, locator_size = 20;
constexpr int64_t max_directory_bytes = 100'000'000;
constexpr int64_t see_zip64 = 0xffffffff;  // in place of a size or an offset
constexpr int64_t zip64_tag = 1;
constexpr int64_t zip64_version = 45;

// A record's bytes, with every access checked.
struct Record {
  const std::string& path;
  std::span<const std::byte> bytes;

  Record part(int64_t offset, int64_t size) const {
    if (offset + size > std::ssize(bytes)) damaged(path, "its zip directory is damaged.");
    return {path, bytes.subspan(offset, size)};
  }
  int64_t field(int64_t offset, int64_t size) const {
    return static_cast<int64_t>(little_endian(part(offset, size).bytes));
  }
  void require(std::string_view mark) const {
    if (!as_text(bytes).starts_with(mark)) damaged(path, "its zip directory is damaged.");
  }
};

Bytes read_directory(const InputFile& file) {
  const int64_t tail_size = std::min(file.size(), locator_size + end_size + 0xffff);
  const Bytes tail = file.read(file.size() - tail_size, tail_size, "the zip directory");
  const auto at = static_cast<int64_t>(as_text(tail).rfind(end_mark));
  if (at < 0 || at + end_size > tail_size) {
    damaged(file.path(), "it is truncated, or not an .npz file: it has no zip directory.");
  }
  const Record end{file.path(), tail};
  int64_t size = end.field(at + 12, 4);
  int64_t offset = end.field(at + 16, 4);
  if (at >= locator_size && as_text(tail).substr(at - locator_size).starts_with(locator_mark)) {
    const Bytes bytes = file.read(end.field(at - locator_size + 8, 8), end64_size, "the zip directory");
    const Record end64{file.path(), bytes};
    end64.require(end64_mark);
    size = end64.field(40, 8);
    offset = end64.field(48, 8);
  }
  if (size > max_directory_bytes) damaged(file.path(), "its zip directory is over the limit of 100 MB.");
  return file.read(offset, size, "the zip directory");
}

ZipMember read_member(const InputFile& file, const Record& entry) {
  const int64_t name_size = entry.field(28, 2);
  const std::string name(as_text(entry.part(entry_size, name_size).bytes));
  const int64_t method = entry.field(10, 2);
  if ((entry.field(8, 2) & 1) != 0 || (method != 0 && method != 8)) {
    damaged(file.path(), fmt::format("\"{}\" is encrypted, or not compressed as NumPy does it.", name));
  }
  int64_t unpacked = entry.field(24, 4), packed = entry.field(20, 4), offset = entry.field(42, 4);
  const Record extras = entry.part(entry_size + name_size, entry.field(30, 2));
  for (int64_t at = 0; at + 4 <= std::ssize(extras.bytes); at += 4 + extras.field(at + 2, 2)) {
    if (extras.field(at, 2) != zip64_tag) continue;
    int64_t next = at + 4;
    for (int64_t* value : {&unpacked, &packed, &offset}) {
      if (*value == see_zip64) *value = extras.field(std::exchange(next, next + 8), 8);
    }
  }
  if (packed < 0 || packed > file.size() || unpacked < 0 || unpacked / max_deflate_ratio > packed) {
    damaged(file.path(), "its zip directory is damaged.");
  }
  const Bytes bytes = file.read(offset, local_size, name);
  const Record local{file.path(), bytes};
  local.require(local_mark);
  return {name,
          {.offset = offset + local_size + local.field(26, 2) + local.field(28, 2),
           .size = packed,
           .coding = method == 0 ? Coding::stored : Coding::deflate,
           .checksum = static_cast<uint32_t>(entry.field(16, 4)),
           .unpacked = unpacked}};
}

// Each field is a value and its size in bytes.
std::string pack(std::initializer_list<std::pair<uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [value, size] : fields) append_little_endian(bytes, value, size);
  return bytes;
}

}  // namespace

std::vector<ZipMember> list_zip(const InputFile& file) {
  const Bytes directory = read_directory(file);
  std::vector<ZipMember> members;
  for (std::span<const std::byte> rest = directory; !rest.empty();) {
    const Record next{file.path(), rest};
    next.require(entry_mark);
    const Record entry = next.part(0, entry_size + next.field(28, 2) + next.field(30, 2) + next.field(32, 2));
    check_array_count(file.path(), std::ssize(members) + 1);
    members.push_back(read_member(file, entry));
    rest = rest.subspan(entry.bytes.size());
  }
  std::ranges::sort(members, {}, [](const ZipMember& member) { return member.extent.offset; });
  for (size_t i = 1; i < members.size(); ++i) {
    if (members[i].extent.offset - members[i - 1].extent.offset < members[i - 1].extent.size) {
      damaged(file.path(), fmt::format("\"{}\" overlaps \"{}\".", members[i - 1].name, members[i].name));
    }
  }
  return members;
}

// Sizes always go in the 64-bit fields, so small and huge files take one path.
void ZipWriter::add(const std::string& name, std::string_view head, std::string_view body) {
  if (name.size() > 0xffff) fail<ValueError>("a name in an .npz file may have at most 65,535 bytes.");
  constexpr uint64_t utf8_names = 0x800;
  constexpr uint64_t first_day = 0x21;  // 1980-01-01: equal arrays give equal files
  const uint64_t size = head.size() + body.size();
  const uint64_t offset = file_.size();
  const std::string common = pack({{zip64_version, 2},
                                   {utf8_names, 2},
                                   {0, 2},
                                   {0, 2},
                                   {first_day, 2},
                                   {update_checksum(update_checksum(0, head), body), 4},
                                   {see_zip64, 4},
                                   {see_zip64, 4},
                                   {name.size(), 2}});
  file_.write(std::string(local_mark) + common + pack({{20, 2}}) + name +
              pack({{zip64_tag, 2}, {16, 2}, {size, 8}, {size, 8}}));
  file_.write(head);
  file_.write(body);
  directory_ += std::string(entry_mark) + pack({{zip64_version, 2}}) + common +
                pack({{28, 2}, {0, 2}, {0, 2}, {0, 2}, {0, 4}, {see_zip64, 4}}) + name +
                pack({{zip64_tag, 2}, {24, 2}, {size, 8}, {size, 8}, {offset, 8}});
  ++members_;
}

void ZipWriter::commit() {
  const uint64_t start = file_.size();
  file_.write(directory_);
  // NumPy recognises an empty archive only by an end record at its very start.
  if (members_ == 0) {
    file_.write(std::string(end_mark) + std::string(end_size - end_mark.size(), '\0'));
  } else {
    file_.write(std::string(end64_mark) +
                pack({{end64_size - 12, 8},
                      {zip64_version, 2},
                      {zip64_version, 2},
                      {0, 8},
                      {members_, 8},
                      {members_, 8},
                      {directory_.size(), 8},
                      {start, 8}}) +
                std::string(locator_mark) + pack({{0, 4}, {start + directory_.size(), 8}, {1, 4}}) +
                std::string(end_mark) +
                pack({{0, 4}, {0xffff, 2}, {0xffff, 2}, {see_zip64, 4}, {see_zip64, 4}, {0, 2}}));
  }
  file_.commit();
}

}  // namespace weft::io
