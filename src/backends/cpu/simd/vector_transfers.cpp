// Vector forms of three kinds of transfer: consecutive elements of the types that are stored narrower than
// their lanes, elements that lie close together, and a row that ends in padding.
#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/vector_transfers.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/stored-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// Only whole vectors are stored, because the step that loads one would have to wait for smaller pieces.
template <class T, int Stride>
void read_window(const Step& step, Table table) {
  const Tag<T> d;
  const int64_t* window = step.b.as<int64_t>(table);
  const int count = step.count;
  const auto within = [&](int64_t lane) { return static_cast<T>(std::clamp<int64_t>(lane, 0, count)); };
  const Vec<T> before = splat<T>(Stride * within(window[0]) - 1);
  const Vec<T> after = splat<T>(Stride * (within(window[1]) - 1) + 1);
  const T* from = step.a.as<T>(table);
  T* to = step.out.as<T>(table);
  Vec<T> place = hn::Iota(d, 0);
  for (int i = 0; i < count; i += lanes<T>) {
    Vec<T> parts[Stride];
    for (Vec<T>& part : parts) {
      part = hn::MaskedLoad(hn::And(before < place, place < after), d, from);
      from += lanes<T>;
      place = place + splat<T>(lanes<T>);
    }
    hn::StoreU(Stride == 1 ? parts[0] : hn::ConcatEven(d, parts[Stride - 1], parts[0]), d, to + i);
  }
}

Plain find_window(DType stored, int64_t stride) {
  const int64_t size = itemsize(stored);
  if (size < 4 || (stride != size && stride != 2 * size)) return nullptr;
  if (size == 4) return stride == size ? read_window<int32_t, 1> : read_window<int32_t, 2>;
  return stride == size ? read_window<int64_t, 1> : read_window<int64_t, 2>;
}
#else
Plain find_window(DType, int64_t) { return nullptr; }
#endif

#if HWY_TARGET < HWY_EMU128
constexpr Tag<uint32_t> words;

template <class S, class T = typename S::Real>
void read(const Step& step, Table table) {
  const auto* from = step.a.as<typename S::Element>(table);
  T* to = step.out.as<T>(table);
  int count = step.count;
  for (; count >= lanes<T>; count -= lanes<T>, from += lanes<T>, to += lanes<T>)
    hn::StoreU(S::load(from), Tag<T>(), to);
  if (count > 0) hn::StoreU(S::load(from, count), Tag<T>(), to);
}

struct Shuffle {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    const T* from = step.a.as<T>(table);
    const ShuffleLoad* load = step.b.as<ShuffleLoad>(table);
    WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] = hn::Zero(words);
    for (int left = step.count; left > 0; --left) {
      WEFT_UNROLL for (int i = 0; i < Width; ++i, ++load) {
        const auto order = hn::IndicesFromVec(words, StoredBytes<uint8>::load(load->lanes.data()));
        r[i] = hn::IfThenElse(hn::LoadMaskBits(words, load->mask.data()),
                              hn::TableLookupLanes(hn::LoadU(words, from + load->offset), order), r[i]);
      }
    }
  }
};

Jump find_shuffle(int width) { return step_of_width<Shuffle, uint32_t>(width); }

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// The other column is not touched, as another thread may be writing it.
void write_column(const Step& step, Table table) {
  constexpr int half = lanes<uint32_t> / 2;
  const uint32_t* from = step.a.as<uint32_t>(table);
  uint32_t* to = step.out.as<uint32_t>(table);
  const Vec<uint32_t> lane = hn::Iota(words, 0);
  const auto twice = hn::IndicesFromVec(words, hn::ShiftRight<1>(lane));
  const auto even = (lane & splat(1U)) == hn::Zero(words);
  for (int i = 0, count = step.count; i < count; i += half) {
    const int own = std::min(half, count - i);
    hn::BlendedStore(hn::TableLookupLanes(load_first(from + i, own), twice),
                     hn::And(even, hn::FirstN(words, 2 * own)), words, to + 2 * i);
  }
}
#else
constexpr Plain write_column = nullptr;
#endif

Plain find_widening(DType stored) {
  return with_narrow(stored, []<class S>(S) -> Plain { return read<S>; });
}

Plain find_write(DType stored, int64_t stride) {
  return itemsize(stored) == 4 && stride == 8 ? write_column : nullptr;
}
#else
Plain find_widening(DType) { return nullptr; }
Plain find_write(DType, int64_t) { return nullptr; }
Jump find_shuffle(int) { return nullptr; }
#endif

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_widening);
Plain vector_widening(DType stored) { return HWY_DYNAMIC_DISPATCH(find_widening)(stored); }

HWY_EXPORT(find_write);
Plain vector_write(DType stored, int64_t stride) { return HWY_DYNAMIC_DISPATCH(find_write)(stored, stride); }

HWY_EXPORT(find_shuffle);
Jump shuffle_step(int width) { return HWY_DYNAMIC_DISPATCH(find_shuffle)(width); }

HWY_EXPORT(find_window);
Plain vector_window(DType stored, int64_t stride) {
  return HWY_DYNAMIC_DISPATCH(find_window)(stored, stride);
}

}  // namespace weft::cpu
#endif
