#include "ops/winners.hpp"

#include "ops/gather.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "weft/creation.hpp"
#include "weft/manipulation.hpp"
#include "weft/sorting.hpp"

namespace weft::detail {
namespace {

/// Sorts the updates by row. Each pass then lets every update stand for `radix` times as many before it.
Tensor winners_by_sorting(bool largest, const Tensor& rows, const Tensor& updates, int64_t height) {
  constexpr int64_t radix = 4;
  const int64_t count = rows.size(), width = updates.shape()[1];
  const Tensor order = argsort(rows);
  const Tensor sorted = gather_rows(rows, order);
  Tensor leaders = broadcast_to(reshape(order, {count, 1}), updates.shape());
  for (int64_t covered = 1; covered < count; covered *= radix) {
    TensorNest nest("row_winners");
    const ir::Expr i = nest.loop(count), column = nest.loop(width);
    ir::Expr leader = nest.at(leaders, {i, column});
    ir::Expr best = nest.at(updates, {leader, column});
    for (int64_t gap = covered; gap < radix * covered; gap += covered) {
      const ir::Expr place = ir::apply(ir::Op::max, i - gap, nest.integer(0));
      const ir::Expr rival = nest.at(leaders, {place, column});
      const ir::Expr value = nest.at(updates, {rival, column});
      const ir::Expr loses =
          (nest.at(sorted, {place}) == nest.at(sorted, {i})) & !beats(largest, best, value);
      leader = select(loses, rival, leader);
      best = select(loses, value, best);
    }
    leaders = nest.run({i, column}, leader, type_of(leaders));
  }
  const Tensor ends = searchsorted(sorted, arange(height), {.side = "right"});
  TensorNest nest("row_winners");
  const ir::Expr row = nest.loop(height), column = nest.loop(width);
  const ir::Expr last = ir::apply(ir::Op::max, nest.at(ends, {row}) - 1, nest.integer(0));
  const ir::Expr winner = select(nest.at(sorted, {last}) == row, nest.at(leaders, {last, column}), -1);
  return nest.run({row, column}, winner, {int64, {height, width}});
}

}  // namespace

ir::Expr beats(bool largest, ir::Expr later, ir::Expr earlier) {
  return (earlier == earlier) & !(largest ? later <= earlier : later >= earlier);
}

Tensor row_winners(bool largest, const Tensor& rows, const Tensor& updates, int64_t height) {
  const auto define = [=](const Tensors& inputs) {
    return Tensors{winners_by_sorting(largest, inputs[0], inputs[1], height)};
  };
  return call({ir::calls::ScatterExtremes{largest, height}, define}, {rows, updates})[0];
}

}  // namespace weft::detail
