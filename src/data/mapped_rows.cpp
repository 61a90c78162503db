#include "data/mapped_rows.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tensor/state.hpp"

namespace weft::detail {
namespace {

/// Touching one byte may map a whole huge page around it.
constexpr uintptr_t mapped_at_once = 2 << 20;
/// How many rows are copied before their pages are dropped.
constexpr size_t rows_between_drops = 256;

/// For the pages that hold the array's bytes from `first` to `end`, and their neighbours.
void advise(const Tensor& array, int64_t first, int64_t end, int advice) {
  static const auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  const Buffer& buffer = *array.state().buffer;
  const auto start = reinterpret_cast<uintptr_t>(buffer.data());
  const uintptr_t from = std::max<uintptr_t>(start & ~(page - 1), (start + first) & ~(mapped_at_once - 1));
  const uintptr_t to =
      std::min<uintptr_t>(start + buffer.bytes(), ((start + end - 1) | (mapped_at_once - 1)) + 1);
  ::madvise(buffer.data() + static_cast<intptr_t>(from - start), to - from, advice);
}

void drop_pages(const Tensor& array, std::vector<int64_t> rows, int64_t row_bytes) {
  std::ranges::sort(rows);
  for (size_t first = 0, next = 1; next <= rows.size(); ++next) {
    const bool is_near =
        next < rows.size() && (rows[next] - rows[next - 1] - 1) * row_bytes < 8 * int64_t{mapped_at_once};
    if (is_near) continue;
    advise(array, rows[first] * row_bytes, (rows[next - 1] + 1) * row_bytes, MADV_DONTNEED);
    first = next;
  }
}

}  // namespace

Tensor take_mapped_rows(const Tensor& array, std::span<const int64_t> rows) {
  Type type = type_of(array);
  const int64_t row_bytes = type.bytes() / type.shape[0];
  type.shape[0] = std::ssize(rows);
  Tensor batch = allocate_tensor(type, placement_of(array));
  std::byte* next = batch.state().buffer->data();
  while (!rows.empty() && row_bytes > 0) {
    const std::span group = rows.first(std::min(rows.size(), rows_between_drops));
    for (const int64_t row : group) {
      std::memcpy(next, array.state().buffer->data() + row * row_bytes, row_bytes);
      next += row_bytes;
    }
    drop_pages(array, {group.begin(), group.end()}, row_bytes);
    rows = rows.subspan(group.size());
  }
  return batch;
}

void expect_order(const Tensor& array, bool shuffled) {
  const int64_t bytes = type_of(array).bytes();
  if (bytes > 0) advise(array, 0, bytes, shuffled ? MADV_RANDOM : MADV_NORMAL);
}

}  // namespace weft::detail
