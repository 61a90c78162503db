// Operations on 64-bit lanes that compilers do not vectorise: choices, comparisons, checks, counting and
// random bits. Each stores whole vectors, for which a temporary always has room.
#include <array>

#include "backends/cpu/interpreter/plain_steps.hpp"
#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "core/check.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/word_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

#define WEFT_INLINED __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using ir::Op;
using Word = int64_t;

// Calls `visit` for each run of so many vectors, with the first lane and a function that loads an operand's
// lanes.
template <int Vectors = 1, class Visit>
HWY_INLINE void for_lanes(int count, const Visit& visit) {
  int i = 0;
  for (; i + Vectors * lanes<Word> <= count; i += Vectors * lanes<Word>) {
    visit(i, [](const Word* operand, bool is_scalar, int first) WEFT_INLINED {
      return is_scalar ? load_scalar(operand) : hn::LoadU(Tag<Word>(), operand + first);
    });
  }
  if (i == count) return;
  visit(i, [count](const Word* operand, bool is_scalar, int first) WEFT_INLINED {
    if (is_scalar) return load_scalar(operand);
    return first < count ? load_first(operand + first, std::min(count - first, lanes<Word>))
                         : hn::Zero(Tag<Word>());
  });
}

template <int Scalars>
HWY_INLINE void select_words(const Step& step, Table table) {
  const Tag<Word> d;
  const auto* masks = step.a.as<int32_t>(table);
  const Word* if_true = step.b.as<Word>(table);
  const Word* if_false = step.c.as<Word>(table);
  Word* out = step.out.as<Word>(table);
  for_lanes(step.count, [&](int i, auto load) WEFT_INLINED {
    const Vec<Word> mask = (Scalars & 1) != 0
                               ? splat<Word>(*masks)
                               : hn::PromoteTo(d, hn::LoadU(hn::Rebind<int32_t, Tag<Word>>(), masks + i));
    hn::StoreU(
        hn::IfVecThenElse(mask, load(if_true, (Scalars & 2) != 0, i), load(if_false, (Scalars & 4) != 0, i)),
        d, out + i);
  });
}

#if HWY_TARGET < HWY_EMU128
// The masks of two vectors make one vector of booleans.
template <Op Comparison, class T, int Scalars>
HWY_INLINE void compare_words(const Step& step, Table table) {
  const Tag<int32_t> d;
  const Word *a = step.a.as<Word>(table), *b = step.b.as<Word>(table);
  int32_t* out = step.out.as<int32_t>(table);
  for_lanes<2>(step.count, [&](int i, auto load) WEFT_INLINED {
    const auto compared = [&](int first) WEFT_INLINED {
      const Vec<T> x = hn::BitCast(Tag<T>(), load(a, Scalars == 1, first));
      const Vec<T> y = hn::BitCast(Tag<T>(), load(b, Scalars == 2, first));
      if constexpr (Comparison == Op::le && std::is_floating_point_v<T>) {
        return hn::BitCast(d, hn::VecFromMask(Tag<T>(), hn::Not(x <= y)));
      } else {
        return hn::BitCast(d, hn::VecFromMask(Tag<T>(), Comparison == Op::lt   ? x < y
                                                        : Comparison == Op::le ? y < x
                                                                               : x == y));
      }
    };
    const Vec<int32_t> masks = hn::ConcatEven(d, compared(i + lanes<Word>), compared(i));
    hn::StoreU(Comparison == Op::ne || Comparison == Op::le ? hn::Not(masks) : masks, d, out + i);
  });
}

template <class T>
Jump find_comparison(const Step& step) {
  return with_constant<Op::eq, Op::ne, Op::lt, Op::le>(step.op, [&](auto op) {
    return std::array{inline_step<compare_words<op, T, 0>>(), inline_step<compare_words<op, T, 1>>(),
                      inline_step<compare_words<op, T, 2>>()}[step.scalars];
  });
}
#endif

[[noreturn]] HWY_NOINLINE void raise_first_fault(const Step& step, Table table) {
  check_indices(step, table);
  internal_error("a check that failed fails again");
}

HWY_INLINE void check_words(const Step& step, Table table) {
  const Tag<Word> d;
  const Word* values = step.a.as<Word>(table);
  Word* out = step.out.as<Word>(table);
  const Vec<Word> size = splat(*step.b.as<Word>(table));
  const Vec<Word> wrap = step.op == Op::check_index ? size : hn::Zero(d);
  Vec<Word> signs = hn::Zero(d);
  for_lanes(step.count, [&](int i, auto load) WEFT_INLINED {
    const Vec<Word> value = load(values, false, i);
    const Vec<Word> index = value + (hn::BroadcastSignBit(value) & wrap);
    signs = signs | index | hn::Not(index - size);
    hn::StoreU(index, d, out + i);
  });
  if (!hn::AllFalse(d, signs < hn::Zero(d))) raise_first_fault(step, table);
}

HWY_INLINE void count_words(const Step& step, Table table) {
  const Tag<Word> d;
  Word* out = step.out.as<Word>(table);
  Vec<Word> value = hn::Iota(d, 0) + splat<Word>(step.a.value(table));
  for (int i = 0, count = step.count; i < count; i += lanes<Word>, value += splat<Word>(lanes<Word>)) {
    hn::StoreU(value, d, out + i);
  }
}

#if HWY_TARGET < HWY_EMU128
// ir::random_bits with one key. Each lane holds a 32-bit word at its bottom, and rubbish above it.
HWY_INLINE void random_words(const Step& step, Table table) {
  const Tag<uint64_t> d;
  const Tag<uint32_t> words;
  const uint64_t key = *step.a.as<uint64_t>(table);
  const uint64_t* counters = step.b.as<uint64_t>(table);
  uint64_t* out = step.out.as<uint64_t>(table);
  constexpr int chains = 4;  // to keep the multipliers busy
  int done = 0;
  for (const int count = step.count; done + chains * lanes<uint64_t> <= count;
       done += chains * lanes<uint64_t>) {
    Vec<uint64_t> low[chains], high[chains];
    WEFT_UNROLL for (int i = 0; i < chains; ++i) {
      low[i] = hn::LoadU(d, counters + done + i * lanes<uint64_t>);
      high[i] = hn::ShiftRight<32>(low[i] ^ hn::Set(d, key));
    }
    for (uint64_t round = 0; round < 10; ++round) {
      WEFT_UNROLL for (int i = 0; i < chains; ++i) {
        const auto product = hn::MulEven(hn::BitCast(words, low[i]), hn::Set(words, 0xd256d193));
        low[i] = hn::ShiftRight<32>(product) ^ hn::Set(d, key + round * 0x9e3779b9) ^ high[i];
        high[i] = product;
      }
    }
    WEFT_UNROLL for (int i = 0; i < chains; ++i) {
      hn::StoreU(hn::ShiftLeft<32>(high[i]) | (low[i] & hn::Set(d, 0xffffffff)), d,
                 out + done + i * lanes<uint64_t>);
    }
  }
  for (; done < step.count; ++done) out[done] = ir::random_bits(key, counters[done]);
}
#endif

template <int... Scalars>
Jump find_select(int scalars) {
  return std::array{inline_step<select_words<Scalars>>()...}[scalars];
}

Jump find_word_step(const Step& step) {
#if HWY_TARGET < HWY_EMU128
  if (step.op == Op::random && step.scalars == 1) return inline_step<random_words>();
  if (ir::is_comparison(step.op) && lane_bytes(step.from) == 8 && step.scalars < 3)
    return step.from == int64 ? find_comparison<Word>(step) : find_comparison<double>(step);
#endif
  if (step.op == Op::index) return inline_step<count_words>();
  if (step.op == Op::select) return find_select<0, 1, 2, 3, 4, 5, 6, 7>(step.scalars);
  return ir::is_check(step.op) && step.scalars == 2 ? inline_step<check_words>() : nullptr;
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_word_step);
Jump word_step(const Step& step) { return HWY_DYNAMIC_DISPATCH(find_word_step)(step); }

}  // namespace weft::cpu
#endif
