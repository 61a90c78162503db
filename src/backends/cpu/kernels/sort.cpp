// Highway sorts unsigned words, and not stably. So keys become words in the same order, and the result itself
// holds them meanwhile.
#include "backends/cpu/kernels/sort.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <vector>

#include "backends/cpu/run/denormals.hpp"
#include "core/number.hpp"
#include "core/type.hpp"

namespace weft::cpu {
namespace {

template <class Word>
void sort_words(Word* words, int64_t n) {
  constexpr int64_t fewest = 6;
  if (n < fewest) return std::sort(words, words + n);
  thread_local const hwy::Sorter sorter;
  sorter(words, n, hwy::SortAscending());
}

/// The bits of a key, and the word that stands for it.
template <class Word>
class Ranking {
 public:
  Ranking(DType dtype, bool descending) : flip_(descending ? ~Word{0} : 0) {
    using Real = std::conditional_t<sizeof(Word) == 4, float, double>;
    if (!is_floating(dtype)) return;
    is_real_ = true;
    infinity_ = std::bit_cast<Word>(std::numeric_limits<Real>::infinity());
    least_ = FlushDenormals::is_on() ? std::bit_cast<Word>(std::numeric_limits<Real>::min()) : 1;
  }

  Word word(Word key) const {
    if (!is_real_) return key ^ top ^ flip_;
    const Word magnitude = key & ~top;
    const Word number = magnitude < least_ ? top : key ^ (sign_mask(key) | top);
    return (magnitude > infinity_ ? ~Word{0} : number) ^ flip_;
  }
  Word key(Word word) const {
    word ^= flip_;
    return word ^ (is_real_ ? ~sign_mask(word) | top : top);
  }
  /// The words that stand for several keys: those of zero and of NaN.
  std::vector<Word> shared() const {
    return is_real_ ? std::vector{word(0), word(~top)} : std::vector<Word>();
  }

 private:
  static constexpr Word top = Word{1} << (8 * sizeof(Word) - 1);
  static Word sign_mask(Word bits) { return Word{0} - (bits >> (8 * sizeof(Word) - 1)); }

  Word flip_;
  bool is_real_ = false;
  Word least_ = 0, infinity_ = 0;
};

// A loop of fixed length needs no remainder, which is what compilers ask for before they vectorise at -O2.
template <class Visit>
void for_positions(int64_t n, const Visit& visit) {
  constexpr int64_t group = 16;
  int64_t first = 0;
  for (; first + group <= n; first += group) {
#pragma GCC ivdep
    for (int64_t i = 0; i < group; ++i) visit(first + i);
  }
  for (; first < n; ++first) visit(first);
}

template <class Word>
void sort_keys(const Word* keys, const Ranking<Word> ranking, int64_t n, Word* out) {
  Word changed = 0;
  for_positions(n, [&](int64_t i) {
    out[i] = ranking.word(keys[i]);
    changed |= ranking.key(out[i]) ^ keys[i];
  });
  sort_words(out, n);
  std::vector<std::pair<Word, Word*>> places;
  for (const Word word : changed != 0 ? ranking.shared() : std::vector<Word>())
    places.emplace_back(word, std::lower_bound(out, out + n, word));
  for_positions(n, [&](int64_t i) { out[i] = ranking.key(out[i]); });
  for (const auto& [word, place] : places)
    std::copy_if(keys, keys + n, place, [&, own = word](Word key) { return ranking.word(key) == own; });
}

// A position shares a word with as many of its key's leading bits as fit. Where those agree, the other bits
// take their place.
template <class Word>
void sort_positions(const Word* keys, const Ranking<Word> ranking, int64_t n, uint64_t* out) {
  const int position_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(n - 1)));
  const uint64_t position_mask = (uint64_t{1} << position_bits) - 1;
  uint64_t least = 0;
  int dropped = 0;
  if constexpr (sizeof(Word) == 8) {
    uint64_t greatest = least = ranking.word(keys[0]);
    for (int64_t i = 1; i < n; ++i) {
      least = std::min(least, ranking.word(keys[i]));
      greatest = std::max(greatest, ranking.word(keys[i]));
    }
    dropped = std::max(static_cast<int>(std::bit_width(greatest - least)) + position_bits - 64, 0);
  }
  const auto packed = [&](uint64_t i, int shift) {
    return (ranking.word(keys[i]) - least) >> shift << position_bits | i;
  };
  for_positions(n, [&](int64_t i) { out[i] = packed(i, dropped); });
  sort_words(out, n);
  for (int64_t first = 0, last = 1; dropped > 0 && last < n; first = last++) {
    while (last < n && (out[last] ^ out[first]) <= position_mask) ++last;
    if (last - first == 1) continue;
    // The leading bits that are shifted out are equal throughout.
    for (int64_t i = first; i < last; ++i) out[i] = packed(out[i] & position_mask, 0);
    if (!std::is_sorted(out + first, out + last)) sort_words(out + first, last - first);
  }
  for_positions(n, [&](int64_t i) { out[i] &= position_mask; });
}

template <class Word>
void sort_as(const std::byte* bytes, DType dtype, int64_t n, ir::calls::Sort sort, std::byte* result) {
  const auto* keys = reinterpret_cast<const Word*>(bytes);
  const Ranking<Word> ranking(dtype, sort.descending);
  if (sort.gives_values) return sort_keys(keys, ranking, n, reinterpret_cast<Word*>(result));
  sort_positions(keys, ranking, n, reinterpret_cast<uint64_t*>(result));
}

void sort_narrow(const std::byte* keys, DType dtype, int64_t n, ir::calls::Sort sort, std::byte* result) {
  const DType wide = is_floating(dtype) ? float32 : int32;
  const int64_t size = itemsize(dtype);
  std::vector<std::byte> widened(n * itemsize(wide));
  for (int64_t i = 0; i < n; ++i) store(widened.data(), wide, i, load(keys, dtype, i));
  if (!sort.gives_values) return sort_as<uint32_t>(widened.data(), wide, n, sort, result);
  std::vector<int64_t> order(n);
  sort_as<uint32_t>(widened.data(), wide, n, {sort.descending}, reinterpret_cast<std::byte*>(order.data()));
  for (int64_t i = 0; i < n; ++i) std::memcpy(result + i * size, keys + order[i] * size, size);
}

}  // namespace

void sort_row(const std::byte* keys, DType dtype, int64_t n, ir::calls::Sort sort, std::byte* result) {
  const int64_t size = itemsize(dtype);
  if (n > 0)
    (size == 8   ? sort_as<uint64_t>
     : size == 4 ? sort_as<uint32_t>
                 : sort_narrow)(keys, dtype, n, sort, result);
}

}  // namespace weft::cpu
