// Highway sorts unsigned words, and not stably. So keys become words in the same order, and the result itself
// holds them meanwhile.
#include "backends/cpu/kernels/sort.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "backends/cpu/run/denormals.hpp"
#include "backends/cpu/simd/product_kernels.hpp"
#include "backends/cpu/simd/sort_kernels.hpp"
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
    real_ = ~Word{0};
    infinity_ = std::bit_cast<Word>(std::numeric_limits<Real>::infinity());
    least_ = FlushDenormals::is_on() ? std::bit_cast<Word>(std::numeric_limits<Real>::min()) : 1;
  }

  // Without branches, so that loops vectorise.
  Word word(Word key) const {
    const Word magnitude = key & ~top;
    key &= ~sign_mask(magnitude - least_);
    return ((key ^ ((sign_mask(key) & real_) | top)) | sign_mask(infinity_ - magnitude)) ^ flip_;
  }
  Word key(Word word) const {
    word ^= flip_;
    return word ^ ((~sign_mask(word) & real_) | top);
  }
  /// The words that stand for several keys: those of zero and of NaN.
  std::vector<Word> shared() const {
    return real_ != 0 ? std::vector{word(0), word(~top)} : std::vector<Word>();
  }

 private:
  static constexpr Word top = Word{1} << (8 * sizeof(Word) - 1);
  static Word sign_mask(Word bits) { return Word{0} - (bits >> (8 * sizeof(Word) - 1)); }

  Word flip_;
  Word real_ = 0, least_ = 0, infinity_ = ~top;
};

// A loop of fixed length needs no remainder, which is what compilers ask for before they vectorise at -O2.
template <class Visit>
void for_positions(int64_t n, const Visit& visit) {
  constexpr int64_t group = 16;
  int64_t first = 0;
  for (; first + group <= n; first += group) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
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
class PositionWords {
 public:
  PositionWords(const Word* keys, const Ranking<Word>& ranking, int64_t n, int word_bits)
      : keys_(keys),
        ranking_(ranking),
        n_(n),
        position_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(n - 1)))) {
    if constexpr (sizeof(Word) == 8) {
      uint64_t greatest = least_ = ranking.word(keys[0]);
      for (int64_t i = 1; i < n; ++i) {
        least_ = std::min(least_, ranking.word(keys[i]));
        greatest = std::max(greatest, ranking.word(keys[i]));
      }
      dropped_ =
          std::max(static_cast<int>(std::bit_width(greatest - least_)) + position_bits_ - word_bits, 0);
    }
  }

  uint64_t operator[](uint64_t i) const { return packed(i, dropped_); }

  /// From sorted words to positions.
  void unpack(uint64_t* words) const {
    const uint64_t position_mask = (uint64_t{1} << position_bits_) - 1;
    for (int64_t first = 0, last = 1; dropped_ > 0 && last < n_; first = last++) {
      while (last < n_ && (words[last] ^ words[first]) <= position_mask) ++last;
      if (last - first == 1) continue;
      // The leading bits that are shifted out are equal throughout.
      for (int64_t i = first; i < last; ++i) words[i] = packed(words[i] & position_mask, 0);
      if (!std::is_sorted(words + first, words + last)) sort_words(words + first, last - first);
    }
    for_positions(n_, [&](int64_t i) { words[i] &= position_mask; });
  }

 private:
  uint64_t packed(uint64_t i, int shift) const {
    return (ranking_.word(keys_[i]) - least_) >> shift << position_bits_ | i;
  }

  const Word* keys_;
  Ranking<Word> ranking_;
  int64_t n_;
  int position_bits_, dropped_ = 0;
  uint64_t least_ = 0;
};

constexpr int64_t longest_network = 256;

template <class Word>
void sort_short_rows(const Word* keys, const Ranking<Word> ranking, int64_t rows, int64_t n, uint64_t* out) {
  // With this added, a word of 62 bits is a normal float64, and every processor has minima of those.
  constexpr uint64_t bias = uint64_t{1} << 61;
  alignas(sizeof(NetworkLanes)) std::array<NetworkLanes, longest_network> items;
  std::array<std::optional<PositionWords<Word>>, network_rows> words;
  if (rows < network_rows) std::fill_n(items.begin(), n, NetworkLanes{});
  for (int64_t row = 0; row < rows; ++row) {
    const PositionWords<Word> own = words[row].emplace(keys + row * n, ranking, n, 62);
    for (int64_t i = 0; i < n; ++i) items[i][row] = std::bit_cast<double>(own[i] + bias);
  }
  run_network(items.data(), n);
  for (int64_t row = 0; row < rows; ++row, out += n) {
    for (int64_t i = 0; i < n; ++i) out[i] = std::bit_cast<uint64_t>(items[i][row]) - bias;
    words[row].value().unpack(out);
  }
}

bool suits_network(int64_t rows, int64_t n) { return n <= longest_network * rows / network_rows; }

template <class Word>
void sort_as(const std::byte* bytes, DType dtype, int64_t rows, int64_t n, ir::calls::Sort sort,
             std::byte* result) {
  const auto* keys = reinterpret_cast<const Word*>(bytes);
  const Ranking<Word> ranking(dtype, sort.descending);
  auto* positions = reinterpret_cast<uint64_t*>(result);
  if (suits_network(rows, n)) return sort_short_rows(keys, ranking, rows, n, positions);
  for (int64_t first = 0; first < rows * n; first += n) {
    if (sort.gives_values) {
      sort_keys(keys + first, ranking, n, reinterpret_cast<Word*>(result) + first);
      continue;
    }
    const PositionWords<Word> words(keys + first, ranking, n, 64);
    for_positions(n, [&](int64_t i) { positions[first + i] = words[i]; });
    sort_words(positions + first, n);
    words.unpack(positions + first);
  }
}

template <int64_t Size>
void take_in_order(const std::byte* keys, const int64_t* order, int64_t rows, int64_t n, std::byte* result) {
  for (int64_t first = 0; first < rows * n; first += n) {
    for (int64_t i = first; i < first + n; ++i)
      std::memcpy(result + i * Size, keys + (first + order[i]) * Size, Size);
  }
}

}  // namespace

int64_t rows_sorted_together(int64_t n) { return n <= longest_network ? network_rows : 1; }

void sort_rows(const std::byte* keys, DType dtype, int64_t rows, int64_t n, ir::calls::Sort sort,
               std::byte* result) {
  const int64_t size = itemsize(dtype);
  if (n == 0) return;
  if (sort.gives_values && (size < 4 || suits_network(rows, n))) {
    std::vector<int64_t> order(rows * n);
    sort_rows(keys, dtype, rows, n, {sort.descending}, reinterpret_cast<std::byte*>(order.data()));
    const auto take = size == 8   ? take_in_order<8>
                      : size == 4 ? take_in_order<4>
                      : size == 2 ? take_in_order<2>
                                  : take_in_order<1>;
    return take(keys, order.data(), rows, n, result);
  }
  if (size >= 4)
    return (size == 8 ? sort_as<uint64_t> : sort_as<uint32_t>)(keys, dtype, rows, n, sort, result);
  const DType wide = is_floating(dtype) ? float32 : int32;
  std::vector<std::byte> widened(round_up(rows * n * itemsize(wide), 64));  // whole vectors
  if (wide == float32) {
    product_kernels(dtype).pack(keys, 0, 1, 1, rows * n, widened.data(), 0);
  } else {
    for (int64_t i = 0; i < rows * n; ++i) store(widened.data(), wide, i, load(keys, dtype, i));
  }
  sort_as<uint32_t>(widened.data(), wide, rows, n, sort, result);
}

}  // namespace weft::cpu
