// Operations on 64-bit lanes that compilers do not vectorise: choices, checks, counting and random bits.
// Each stores whole vectors, for which a temporary always has room.
#include <array>

#include "backends/cpu/interpreter/plain_steps.hpp"
#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "core/check.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/word_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using ir::Op;
using Word = int64_t;

// The lanes of an operand from `first` on.
HWY_INLINE Vec<Word> lanes_from(const Word* operand, bool is_scalar, int first, int count) {
  if (is_scalar) return load_scalar(operand);
  if (first + lanes<Word> <= count) return hn::LoadU(Tag<Word>(), operand + first);
  return load_first(operand + first, count - first);
}

template <int Scalars>
HWY_INLINE void select_words(const Step& step, Table table) {
  const Tag<Word> d;
  const auto* masks = step.a.as<int32_t>(table);
  const Word* if_true = step.b.as<Word>(table);
  const Word* if_false = step.c.as<Word>(table);
  Word* out = step.out.as<Word>(table);
  for (int i = 0, count = step.count; i < count; i += lanes<Word>) {
    const Vec<Word> mask = (Scalars & 1) != 0
                               ? splat<Word>(*masks)
                               : hn::PromoteTo(d, hn::LoadU(hn::Rebind<int32_t, Tag<Word>>(), masks + i));
    hn::StoreU(hn::IfVecThenElse(mask, lanes_from(if_true, (Scalars & 2) != 0, i, count),
                                 lanes_from(if_false, (Scalars & 4) != 0, i, count)),
               d, out + i);
  }
}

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
  for (int i = 0, count = step.count; i < count; i += lanes<Word>) {
    const Vec<Word> value = lanes_from(values, false, i, count);
    const Vec<Word> index = value + (hn::BroadcastSignBit(value) & wrap);
    signs = signs | index | hn::Not(index - size);
    hn::StoreU(index, d, out + i);
  }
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
