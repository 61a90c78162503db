#include "backends/gpu/strategies/radix.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/strategies/choices.hpp"

namespace weft::gpu {
namespace {

using ir::calls::RadixPass;

static_assert(1 << radix_bits == radix_digits);
// A word holds the counts of two digits, 8 apart.
constexpr int local_bits = 4, counter_words = 8;

// Lowering takes the start of shared memory for the scans, of which three may be in use, with up to two
// totals each.
int64_t scan_bytes(const Target& target) {
  return 6 * round_up(4 * block_threads / target.shuffle_lanes, 16);
}

int64_t shared_for(int64_t tile, DType key, const Target& target) {
  return scan_bytes(target) + int64_t{4} * (counter_words + 1) * block_threads + tile * (itemsize(key) + 4);
}

class RadixStrategy final : public Strategy {
 public:
  RadixStrategy(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b),
        stage_(stage),
        pass_(*stage.operation->call_to<RadixPass>()),
        type_(stage.operation->inputs[0]),
        length_(type_.shape[1]),
        items_(static_cast<int>(pass_.tile / block_threads)),
        offset_(scan_bytes(target)) {
    b.kernel().blocks_at_once = 3;  // they hide each other's barriers
  }

  int64_t blocks() const override {
    return pass_.step == RadixPass::Step::sort ? ceil_div(type_.shape[0], pass_.tile / length_)
                                               : type_.shape[0] * tiles();
  }

  void build(const Value& block) override {
    b_.kernel().choices.push_back(radix_choice(pass_.low, pass_.high, items_));
    digits_ = shared("digits", int32, radix_digits);
    if (pass_.step == RadixPass::Step::sort) return sort_rows(block);
    const Value tile = b_.index(block % b_.size(tiles())), start = b_.index(tile * pass_.tile);
    const Value row = b_.index(block / b_.size(tiles()) * b_.size(length_));
    first_ = b_.index(row + start);
    valid_ = b_.index(least(pass_.tile, b_.size(length_) - start));
    pass_.step == RadixPass::Step::count ? count(block) : move(block, tile, row);
  }

 private:
  int64_t tiles() const { return ceil_div(length_, pass_.tile); }
  // What stands for a position may be any value of 4 bytes.
  DType carried() const { return stage_.inputs.size() == 3 ? stage_.operation->inputs[2].dtype : int32; }
  static Value striped(int item) { return thread() + item * block_threads; }
  Value word(const Value& value) { return b_.let(Scalar::int32, value); }
  Value digit(const Value& key) { return word((key >> pass_.low) & ((1 << (pass_.high - pass_.low)) - 1)); }

  Buffer shared(std::string_view hint, DType dtype, int64_t size) {
    const int64_t bytes = size * itemsize(dtype);
    return b_.shared(hint, dtype, std::exchange(offset_, offset_ + bytes), bytes);
  }

  // Past the end they have every bit set, so they stay last.
  Values load(int input) {
    const Buffer from = b_.operand(stage_.inputs[input]);
    Values values;
    for (int i = 0; i < items_; ++i)
      values.push_back(b_.let(KernelBuilder::element(from, first_ + least(striped(i), valid_ - 1))));
    for (int i = 0; i < items_; ++i)
      values[i] = b_.let(choose(striped(i) < valid_, values[i], convert(values[i]->type, -1)));
    return values;
  }

  void count(const Value& block) {
    const Values keys = load(0);
    b_.store(digits_, thread(), {word(0)});
    b_.barrier();
    for (int i = 0; i < items_; ++i)
      b_.when(striped(i) < valid_,
              [&] { b_.add({Store{digits_.pointer, digit(keys[i]), pack({int32, 1}, {word(1)}), true}}); });
    b_.barrier();
    b_.store(b_.operand(stage_.outputs[0]), block * radix_digits + thread(),
             {b_.let(KernelBuilder::element(digits_, thread()))});
  }

  void fill(const Values& keys, const std::function<Value(int)>& position) {
    counters_ = shared("counters", int32, int64_t{counter_words} * block_threads);
    keys_ = shared("keys", type_.dtype, pass_.tile);
    positions_ = shared("positions", carried(), pass_.tile);
    for (int i = 0; i < items_; ++i) {
      b_.store(keys_, striped(i), {keys[i]});
      b_.store(positions_, striped(i), {b_.let(scalar_of(carried()), position(i))});
    }
    b_.barrier();
  }

  // Turns each thread's counts, which have four bits each, into how many keys go before its own with that
  // digit.
  void scan_counters(const Value& counts) {
    const Value low = word(counts), high = word(counts >> 32);
    for (int i = 0; i < counter_words; ++i)
      b_.store(counters_, striped(i), {word(((low >> (4 * i)) & 15) + ((high >> (4 * i)) & 15) * 65536)});
    b_.barrier();
    Values words = b_.load(counters_, thread() * counter_words, counter_words);
    const Totals total = start_totals(b_, ir::Op::add, int32, 1),
                 before = start_totals(b_, ir::Op::add, int32, 1);
    for (Value& each : words) merge(b_, total, {std::exchange(each, b_.let(total.values[0]))});
    b_.add({Reduce{.totals = total, .count = block_threads, .before = before.values}});
    const Value start = word(before.values[0] + (total.values[0] & 65535) * 65536);
    for (Value& each : words) each = word(each + start);
    b_.store(counters_, thread() * counter_words, words);
    b_.barrier();
  }

  // Sorts the tile by bits of what `number` makes of each key and position. An odd number of them spreads a
  // warp's own keys over the banks.
  void sort_tile(int low, int high, const std::function<Value(const Value&, const Value&)>& number) {
    b_.loop(ceil_div(high - low, local_bits), 1, [&](const Value& turn) {
      const Value shift = word(turn * local_bits + low), counts = b_.variable(Scalar::int64, 0, "counts");
      Values keys, positions, digits, ranks;
      for (int i = 0; i < items_; ++i) {
        keys.push_back(b_.let(KernelBuilder::element(keys_, thread() * items_ + i)));
        positions.push_back(b_.let(KernelBuilder::element(positions_, thread() * items_ + i)));
        digits.push_back(word((number(keys[i], positions[i]) >> shift) & 15));
        ranks.push_back(word((counts >> (digits[i] * 4)) & 15));
        const Value one = primitive(ir::Op::shift_left, int64, int64,
                                    {convert(Scalar::int64, 1), convert(Scalar::int64, digits[i] * 4)});
        b_.assign(counts, primitive(ir::Op::add, int64, int64, {counts, one}));
      }
      scan_counters(counts);
      for (int i = 0; i < items_; ++i) {
        const Value both = KernelBuilder::element(counters_, (digits[i] & 7) * block_threads + thread());
        ranks[i] = word(ranks[i] + ((both >> ((digits[i] & 8) * 2)) & 65535));
      }
      for (int i = 0; i < items_; ++i) {
        b_.store(keys_, ranks[i], {keys[i]});
        b_.store(positions_, ranks[i], {positions[i]});
      }
      b_.barrier();
    });
  }

  void sort_by_keys() {
    sort_tile(pass_.low, pass_.high, [](const Value& key, const Value&) { return key; });
  }

  void store_position(const Value& address, const Value& position, int item) {
    const Buffer to = b_.operand(stage_.outputs[0]);
    b_.store(to, address, {convert(scalar_of(to.dtype()), position)}, striped(item) < valid_);
  }

  // A tile of several rows is then sorted by row, which brings each together again.
  void sort_rows(const Value& block) {
    const int64_t rows = std::min(pass_.tile / length_, type_.shape[0]);
    const Value length = word(b_.size(length_)), size = b_.size(pass_.tile / length_ * length_);
    first_ = b_.index(block * size);
    valid_ = b_.index(least(size, b_.size(type_.size()) - first_));
    fill(load(0), [&](int item) { return least(striped(item), valid_ - 1); });
    sort_by_keys();
    if (rows > 1)
      sort_tile(0, std::bit_width(static_cast<uint64_t>(rows - 1)),
                [&](const Value&, const Value& position) { return position / length; });
    for (int i = 0; i < items_; ++i)
      store_position(first_ + striped(i), KernelBuilder::element(positions_, striped(i)) % length, i);
  }

  void move(const Value& block, const Value& tile, const Value& row) {
    const Values keys = load(0), given = stage_.inputs.size() == 3 ? load(2) : Values();
    // Each thread works out how far the keys with its digit go, from their places in the sorted tile.
    const auto counted = [&](const Value& up_to) {
      return KernelBuilder::element(b_.operand(stage_.inputs[1]), up_to * radix_digits + thread());
    };
    const Value earlier = word(choose(0 < tile, counted(block - 1), convert(Scalar::int32, 0)));
    const Totals totals = start_totals(b_, ir::Op::add, int32, 2),
                 before = start_totals(b_, ir::Op::add, int32, 2);
    merge(b_, totals, {word(counted(block - tile + b_.size(tiles()) - 1)), word(counted(block) - earlier)});
    b_.add({Reduce{.totals = totals, .count = block_threads, .before = before.values}});
    b_.store(digits_, thread(), {word(before.values[0] + earlier - before.values[1])});
    fill(keys, [&](int item) { return given.empty() ? first_ - row + striped(item) : given[item]; });
    sort_by_keys();
    for (int i = 0; i < items_; ++i) {
      const Value key = b_.let(KernelBuilder::element(keys_, striped(i)));
      const Value address = b_.index(row + striped(i) + KernelBuilder::element(digits_, digit(key)));
      store_position(address, KernelBuilder::element(positions_, striped(i)), i);
      if (stage_.outputs.size() > 1)
        b_.store(b_.operand(stage_.outputs[1]), address, {key}, striped(i) < valid_);
    }
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const RadixPass& pass_;
  const Type& type_;
  int64_t length_;
  int items_;
  int64_t offset_;
  Buffer digits_, counters_, keys_, positions_;
  Value first_, valid_;  // the tile's keys
};

}  // namespace

int64_t radix_tile(const Type& keys, const Target& target) {
  const int64_t room = std::min<int64_t>(target.shared_bytes, 64 << 10);
  std::vector<int64_t> tiles;
  for (const int64_t items : {3, 7, 11, 15}) {
    if (tiles.empty() || shared_for(items * block_threads, keys.dtype, target) <= room)
      tiles.push_back(items * block_threads);
  }
  // The smallest that holds a row if one does, and then a larger one if the blocks still fill the card.
  auto tile = std::ranges::lower_bound(tiles, keys.shape[1]);
  const bool holds_rows = tile != tiles.end();
  if (!holds_rows) tile = tiles.begin();
  const auto filling = [&](int64_t size) {
    return holds_rows ? size / keys.shape[1] * keys.shape[1] * 16 / size : 0;
  };
  for (auto larger = tile + 1; larger != tiles.end(); ++larger) {
    if (keys.size() >= *larger * target.processors && filling(*larger) >= filling(*tile)) tile = larger;
  }
  return *tile;
}

std::unique_ptr<Strategy> plan_radix(KernelBuilder& b, const compiler::Stage& stage, const Target& target) {
  return std::make_unique<RadixStrategy>(b, stage, target);
}

}  // namespace weft::gpu
