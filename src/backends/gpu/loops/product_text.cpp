#include "backends/gpu/loops/product_text.hpp"

namespace weft::gpu {

// A unit's parts of the factor lie together if they fill a vector. Either way a warp's stores have no gaps,
// which would slow them on their way to another block. Four neighbouring lanes read the same elements of the
// factor, and have neighbouring columns.
const std::string_view held_text = R"cuda(
// Warps with different work come here from different places.
F void w_meet() {
#ifdef __CUDA_ARCH__
  asm volatile("bar.sync 0;" ::: "memory");
#else
  __syncthreads();
#endif
}

template <class T, int parts_in, int parts_out, int columns, int splits, int tiles, int kept>
struct Held {
  struct alignas(16) Four { T at[4]; };
  static constexpr int depth = 4 * tiles * splits, multipliers = columns / 4 * splits, pitch = columns | 16;
  static constexpr int buffers = team > 1 ? 2 : 1, width = sizeof(T) == 4 && parts_in % 4 == 0 ? 4 : 1;
  unsigned long long* barriers;
  T* partials;
  Four* spilled;
  unsigned thread;
  Four weights[kept > 0 ? kept : 1][4];

  F unsigned split() const { return thread / 4 % splits; }
  F unsigned column() const { return thread / 4 / splits * 16 + thread % 4 * 4; }
  F T* factor(unsigned count) const { return (T*)(barriers + 2) + count % buffers * rows * depth; }

  F void clear() const {
    for (int i = threadIdx.x; i < buffers * rows * depth; i += threads) factor(0)[i] = 0;
#if TEAM > 1
    if (threadIdx.x < 2) w_open(barriers + threadIdx.x);
#endif
  }

  template <class Weight> F void load(unsigned first_unit, Weight weight) {
    if (thread >= multipliers) return;
    const unsigned part = column() / share, unit = first_unit + column() % share;
#pragma unroll
    for (int i = 0; i < tiles; ++i) {
#pragma unroll
      for (unsigned k = 0; k < 4; ++k) {
        Four four;
#pragma unroll
        for (unsigned c = 0; c < 4; ++c) {
          // A tile that is wholly inside or outside is fetched in vectors.
          constexpr unsigned ragged = units % 4 != 0;
          const unsigned first = 4 * (i * splits + split());
          const bool has_column = (columns == parts_out * share || part < parts_out) &&
                                  (units == team * share || unit + ragged * c < units);
          const bool has_k = depth == parts_in * units || first + ragged * k < parts_in * units;
          const unsigned at = (has_k ? first : 0) + (has_k || !ragged ? k : 0);
          const T value = weight((has_column ? part * units + unit : 0) + (has_column || !ragged ? c : 0),
                                 width == 1 ? at : (at / 4 / units * 4 + at % 4) * units + at / 4 % units);
          four.at[c] = has_column && has_k ? value : 0;
        }
        if (i < kept) weights[i][k] = four;
        else spilled[((i - kept) * 4 + k) * multipliers + thread] = four;
      }
    }
  }

  F void publish(unsigned count, int row, int unit, const T (&values)[parts_in]) const {
#pragma unroll
    for (int part = 0; part < parts_in; part += width) {
      Pack<T, width> pack;
#pragma unroll
      for (int i = 0; i < width; ++i) pack.at[i] = values[part + i];
      T* const to = factor(count) + row * depth + part * units + unit * width;
#if TEAM > 1
#pragma unroll
      for (int rank = 0; rank < team; ++rank) w_send(to, barriers + count % 2, rank, pack);
#else
      *(Pack<T, width>*)to = pack;
#endif
    }
  }

  F void await(unsigned count) const {
#if TEAM > 1
    if (threadIdx.x == threads - 1) w_expect(barriers + count % 2, sizeof(T) * rows * units * parts_in);
    w_await(barriers + count % 2, count / 2 % 2);
#endif
  }

  F void multiply(unsigned count) const {
    if (thread >= multipliers) return;
    const Four* const from = (const Four*)factor(count) + split();
    Four totals[rows] = {};
#pragma unroll
    for (int i = 0; i < tiles; ++i) {
      Four tile[4];
#pragma unroll
      for (int k = 0; k < 4; ++k)
        tile[k] = i < kept ? weights[i][k] : spilled[((i - kept) * 4 + k) * multipliers + thread];
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        const Four values = from[(row * tiles + i) * splits];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
#pragma unroll
          for (int c = 0; c < 4; ++c) totals[row].at[c] += values.at[k] * tile[k].at[c];
        }
      }
    }
#pragma unroll
    for (int row = 0; row < rows; ++row) *(Four*)&partials[(row * splits + split()) * pitch + column()] = totals[row];
  }

  F T sum(int row, int place) const {
    T totals[4] = {};
#pragma unroll
    for (int i = 0; i < splits; ++i) {
      const T value = partials[(row * splits + i) * pitch + place];
      totals[i % 4] = i < 4 ? value : totals[i % 4] + value;
    }
    return (totals[0] + totals[1]) + (totals[2] + totals[3]);
  }
};
)cuda";

}  // namespace weft::gpu
