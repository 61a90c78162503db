// A unit's parts of the factor lie together if they fill a vector. Either way a warp's stores have no gaps,
// which would slow them on their way to another block. Four neighbouring lanes read the same elements of the
// factor, and have neighbouring columns.
#include "backends/gpu/strategies/recurrent/product.hpp"

#include "backends/gpu/kernel/totals.hpp"

namespace weft::gpu {

static_assert(tile_side == 4);

OnChipProduct::OnChipProduct(KernelBuilder& b, const Cell& cell, const LoopPlan& plan, size_t product,
                             const Value& first_unit)
    : b_(b),
      plan_(plan),
      product_(cell.products[product]),
      cut_(plan.products[product]),
      units_(static_cast<int>(cell.units)),
      parts_in_(static_cast<int>(product_.factor.size())),
      depth_(4 * cut_.tiles * cut_.splits),
      multipliers_(cut_.columns / 4 * cut_.splits),
      pitch_(cut_.columns | 16),
      buffers_(plan.cluster > 1 ? 2 : 1),
      width_(product_.dtype == float32 && parts_in_ % 4 == 0 ? 4 : 1),
      own_(b.let(Scalar::uint32, convert(Scalar::uint32, thread()) - plan.first_multiplier)),
      mailboxes_(b.shared("mailbox", int64, cut_.factor, 16)),
      factor_(b.shared("factor", product_.dtype, cut_.factor + 16, cut_.partials - cut_.factor - 16)),
      partials_(b.shared("partials", product_.dtype, cut_.partials, cut_.spilled - cut_.partials)),
      spilled_(b.shared("spilled", product_.dtype, cut_.spilled,
                        (cut_.tiles - cut_.kept) * itemsize(product_.dtype) * 16 * multipliers_)) {
  const Scalar type = scalar_of(product_.dtype);
  for (int i = 0; i < cut_.kept; ++i) {
    Tile& tile = kept_.emplace_back(Tile{{1, 4, 4}, Values(16)});
    for (Value& weight : tile.values) weight = b.variable(type, 0, "weight");
  }
  b.when(own_ < multipliers_, [&] {
    const Value part = b.let(column() / plan.share), unit = b.let(first_unit + column() % plan.share);
    for (int i = 0; i < cut_.tiles; ++i) {
      const Values weights = fetch_tile(i, part, unit).values;
      for (size_t at = 0; at < weights.size() && i < cut_.kept; ++at)
        b.assign(kept_[i].values[at], weights[at]);
      for (int k = 0; k < 4 && i >= cut_.kept; ++k)
        b.store(spilled_, spilled_at(i, k), {weights.begin() + 4L * k, weights.begin() + 4L * (k + 1)});
    }
  });
  const int size = buffers_ * plan.rows * depth_;
  b.loop(ceil_div(size, plan.threads), 0, [&](const Value& turn) {
    const Value at = b.index(turn * plan.threads + thread());
    b.store(factor_, at, {literal({}, type)}, at < size);
  });
  if (plan.cluster > 1)
    b.when(thread() < 2,
           [&] { b.add({Message{Message::open, {KernelBuilder::address_of(mailboxes_, thread())}}}); });
}

// Weights past the last column or the last step of the sum are zeros.
Tile OnChipProduct::fetch_tile(int tile, const Value& part, const Value& unit) const {
  const int parts_out = static_cast<int>(product_.sums.size());
  // Otherwise a tile is wholly inside or outside, and can be fetched in vectors.
  const bool is_ragged = units_ % 4 != 0;
  const Value first = b_.let(4 * (tile * cut_.splits + split()));
  const auto has_column = [&](int c) {
    return (cut_.columns == parts_out * plan_.share ? truth(true) : part < parts_out) &&
           (units_ == plan_.cluster * plan_.share ? truth(true) : unit + (is_ragged ? c : 0) < units_);
  };
  const auto has_k = [&](int k) {
    return depth_ == parts_in_ * units_ ? truth(true) : first + (is_ragged ? k : 0) < parts_in_ * units_;
  };
  const auto clamped = [&](const Value& is_inside, const Value& start, int step) {
    const Value outside = literal({}, Scalar::uint32);
    return is_ragged ? choose(is_inside, start + step, outside) : choose(is_inside, start, outside) + step;
  };
  const auto address = [&](int c, int k) {
    const Value at = b_.let(Scalar::uint32, clamped(has_k(k), first, k));
    const Value step = width_ == 1 ? at : (at / 4 / units_ * 4 + at % 4) * units_ + at / 4 % units_;
    return product_.offset +
           convert(Scalar::index, clamped(has_column(c), part * units_ + unit, c)) * product_.column_stride +
           convert(Scalar::index, step) * product_.k_stride;
  };
  const auto runs_along = [&](int64_t own, int64_t other) {
    return !is_ragged && own == 1 && other % 4 == 0 && product_.offset % 4 == 0;
  };
  const int axis = width_ == 1 && runs_along(product_.k_stride, product_.column_stride) ? 2 : 1;
  const int run = axis == 2 || runs_along(product_.column_stride, product_.k_stride) ? 4 : 1;
  const Scalar type = scalar_of(product_.dtype);
  Tile found{{1, 4, 4}, Values(16)};
  for (Point point : points_within(found.steps)) {
    if (point[axis] % run != 0) continue;
    for (const Value& weight : b_.load(b_.operand(product_.weights), address(point[1], point[2]), run)) {
      found.values[found.place(point)] =
          choose(has_column(point[1]) && has_k(point[2]), convert(type, weight), literal({}, type));
      ++point[axis];
    }
  }
  return found;
}

void OnChipProduct::publish(const Value& step, const Value& row, const Value& unit,
                            const Values& parts) const {
  for (int part = 0; part < parts_in_; part += width_) {
    Values run;
    for (int i = 0; i < width_; ++i) run.push_back(convert(scalar_of(product_.dtype), parts[part + i]));
    const Value to = b_.index(factor_of(step) + row * depth_ + part * units_ + unit * width_);
    if (plan_.cluster == 1) b_.store(factor_, to, run);
    for (int rank = 0; rank < plan_.cluster && plan_.cluster > 1; ++rank) {
      b_.add({Message{Message::send,
                      {KernelBuilder::address_of(mailboxes_, step % 2),
                       KernelBuilder::address_of(factor_, to), rank, pack({product_.dtype, width_}, run)}}});
    }
  }
}

void OnChipProduct::await(const Value& step) const {
  if (plan_.cluster == 1) return;
  const Value mailbox = KernelBuilder::address_of(mailboxes_, step % 2);
  const Value bytes = itemsize(product_.dtype) * plan_.rows * units_ * parts_in_;
  b_.when(thread() == plan_.threads - 1, [&] { b_.add({Message{Message::expect, {mailbox, bytes}}}); });
  b_.add({Message{Message::await, {mailbox, step / 2 % 2}}});
}

void OnChipProduct::multiply(const Value& step) const {
  b_.when(own_ < multipliers_, [&] {
    const Value from = b_.let(Scalar::uint32, factor_of(step) + split() * 4);
    std::vector<Tile> totals;
    for (int row = 0; row < plan_.rows; ++row)
      totals.push_back({{1, 4, 1}, start_totals(b_, ir::Op::add, product_.dtype, 4).values});
    for (int i = 0; i < cut_.tiles; ++i) {
      Tile weights = i < cut_.kept ? kept_[i] : Tile{{1, 4, 4}};
      for (int k = 0; k < 4 && i >= cut_.kept; ++k) {
        for (const Value& weight : b_.load(spilled_, spilled_at(i, k), 4)) weights.values.push_back(weight);
      }
      for (int row = 0; row < plan_.rows; ++row) {
        const Tile factor{
            {1, 1, 4},
            b_.load(factor_, convert(Scalar::int32, from) + (row * cut_.tiles + i) * cut_.splits * 4, 4)};
        b_.add({Multiply{totals[row], factor, weights, weights.steps}});
      }
    }
    for (int row = 0; row < plan_.rows; ++row)
      b_.store(partials_, (row * cut_.splits + split()) * pitch_ + column(), totals[row].values);
  });
}

// Four sums side by side shorten the chain of additions.
Value OnChipProduct::sum(const Value& row, const Value& column) const {
  Values sums(4, literal({}, scalar_of(product_.dtype)));
  for (int i = 0; i < cut_.splits; ++i) {
    const Value partial = KernelBuilder::element(partials_, (row * cut_.splits + i) * pitch_ + column);
    sums[i % 4] = b_.let(i < 4 ? partial : sums[i % 4] + partial);
  }
  return b_.let((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

}  // namespace weft::gpu
