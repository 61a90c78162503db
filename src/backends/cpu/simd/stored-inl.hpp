// Loads and stores of arrays, which widen and round the narrow types. Included once for each target.
#if defined(WEFT_CPU_STORED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_STORED_INL
#undef WEFT_CPU_STORED_INL
#else
#define WEFT_CPU_STORED_INL
#endif

#include "backends/cpu/simd/registers-inl.hpp"
#include "core/number.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

/// As load_first and store_first, for elements of one or two bytes.
template <class D>
HWY_INLINE hn::Vec<D> load_few(D d, const hn::TFromD<D>* from, int count) {
  if constexpr (HWY_TARGET == HWY_AVX3) return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  hn::TFromD<D> buffer[lanes<float>] = {};
  std::memcpy(buffer, from, count * sizeof(*from));
  return hn::LoadU(d, buffer);
}

template <class D>
HWY_INLINE void store_few(hn::Vec<D> value, D d, hn::TFromD<D>* to, int count) {
  if constexpr (HWY_TARGET == HWY_AVX3) return hn::BlendedStore(value, hn::FirstN(d, count), d, to);
  hn::TFromD<D> buffer[lanes<float>];
  hn::StoreU(value, d, buffer);
  std::memcpy(to, buffer, count * sizeof(*to));
}

template <DType Type>
struct Stored {
  static constexpr bool is_half = itemsize(Type) == 2;
  using Real = std::conditional_t<Type == float64, double, float>;
  using Element = std::conditional_t<is_half, uint16_t, Real>;

  static HWY_INLINE Real widen(Element element) {
    if constexpr (Type == float16) return from_float16_bits(element);
    if constexpr (Type == bfloat16) return from_bfloat16_bits(element);
    if constexpr (!is_half) return element;
  }

  static HWY_INLINE Element round(Real value) {
    if constexpr (Type == float16) return to_float16_bits(value);
    if constexpr (Type == bfloat16) return to_bfloat16_bits(value);
    if constexpr (!is_half) return value;
  }

  static HWY_INLINE Vec<Real> load(const Element* from) {
    if constexpr (is_half) return widen(hn::LoadU(halves, from));
    if constexpr (!is_half) return hn::LoadU(Tag<Real>(), from);
  }

  static HWY_INLINE void store(Vec<Real> value, Element* to) {
    if constexpr (is_half) hn::StoreU(round(value), halves, to);
    if constexpr (!is_half) hn::StoreU(value, Tag<Real>(), to);
  }

  /// The first `count` elements, then zeros. Nothing after them is touched.
  static HWY_INLINE Vec<Real> load(const Element* from, int count) {
    if constexpr (is_half) return widen(load_few(halves, from, count));
    if constexpr (!is_half) return load_first(from, count);
  }

  static HWY_INLINE void store(Vec<Real> value, Element* to, int count) {
    if constexpr (is_half) store_few(round(value), halves, to, count);
    if constexpr (!is_half) store_first<Real>(value, to, count);
  }

  /// The nearest values that a half type holds.
  static HWY_INLINE Vec<float> nearest(Vec<float> value) {
#if HWY_TARGET < HWY_EMU128
    if constexpr (Type == bfloat16)
      return hn::BitCast(Tag<float>(), rounded_bits(value) & splat(0xffff0000U));
#endif
    return widen(round(value));
  }

 private:
  static constexpr hn::Rebind<uint16_t, Tag<float>> halves{};
  using Halves = hn::Vec<hn::Rebind<uint16_t, Tag<float>>>;

#if HWY_TARGET < HWY_EMU128
  static constexpr Tag<uint32_t> words{};
  static constexpr hn::Rebind<hwy::float16_t, Tag<float>> half_floats{};

  static HWY_INLINE Vec<float> widen(Halves bits) {
    if constexpr (Type == float16) return hn::PromoteTo(Tag<float>(), hn::BitCast(half_floats, bits));
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
  }

  static HWY_INLINE Halves round(Vec<float> value) {
    if constexpr (Type == float16) return hn::BitCast(halves, hn::DemoteTo(half_floats, value));
    return hn::TruncateTo(halves, hn::ShiftRight<16>(rounded_bits(value)));
  }

  // The upper half is the nearest bfloat16.
  static HWY_INLINE Vec<uint32_t> rounded_bits(Vec<float> value) {
    const Vec<uint32_t> bits = hn::BitCast(words, value);
    return hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value)), bits | splat(0x400000U),
                          bits + splat(0x7fffU) + (hn::ShiftRight<16>(bits) & splat(1U)));
  }
#else
  static Vec<float> widen(Halves bits) {
    uint16_t elements[lanes<float>];
    float values[lanes<float>];
    hn::StoreU(bits, halves, elements);
    for (int i = 0; i < lanes<float>; ++i) values[i] = widen(elements[i]);
    return hn::LoadU(Tag<float>(), values);
  }

  static Halves round(Vec<float> value) {
    uint16_t elements[lanes<float>];
    float values[lanes<float>];
    hn::StoreU(value, Tag<float>(), values);
    for (int i = 0; i < lanes<float>; ++i) elements[i] = round(values[i]);
    return hn::LoadU(halves, elements);
  }
#endif
};

/// What Stored is for the half types, for bool and uint8.
template <DType Type>
struct StoredBytes {
  using Real = uint32_t;
  using Element = uint8_t;

  static HWY_INLINE Vec<Real> load(const Element* from) { return widen(hn::LoadU(bytes, from)); }
  static HWY_INLINE void store(Vec<Real> value, Element* to) { hn::StoreU(narrow(value), bytes, to); }

  static HWY_INLINE Vec<Real> load(const Element* from, int count) {
    return widen(load_few(bytes, from, count));
  }

  static HWY_INLINE void store(Vec<Real> value, Element* to, int count) {
    store_few(narrow(value), bytes, to, count);
  }

 private:
  static constexpr Tag<uint32_t> words{};
  static constexpr hn::Rebind<uint8_t, Tag<uint32_t>> bytes{};
  using Bytes = hn::Vec<hn::Rebind<uint8_t, Tag<uint32_t>>>;

  static HWY_INLINE Vec<Real> widen(Bytes given) {
    const Vec<Real> value = hn::PromoteTo(words, given);
    return Type == uint8 ? value : hn::Not(hn::VecFromMask(words, value == hn::Zero(words)));
  }

  static HWY_INLINE Bytes narrow(Vec<Real> value) {
    return hn::TruncateTo(bytes, Type == bool_ ? value & splat(1U) : value);
  }
};

/// Calls `choose` with the Stored or StoredBytes of a type of one or two bytes.
template <class Choose>
auto with_narrow(DType dtype, const Choose& choose) {
  switch (dtype) {
    case bool_: return choose(StoredBytes<bool_>());
    case uint8: return choose(StoredBytes<uint8>());
    case float16: return choose(Stored<float16>());
    default: return choose(Stored<bfloat16>());
  }
}

/// Calls `choose` with the Stored of a floating type.
template <class Choose>
auto with_stored(DType dtype, const Choose& choose) {
  switch (dtype) {
    case float16: return choose(Stored<float16>());
    case bfloat16: return choose(Stored<bfloat16>());
    case float64: return choose(Stored<float64>());
    default: return choose(Stored<float32>());
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
