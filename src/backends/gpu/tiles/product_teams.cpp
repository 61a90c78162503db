// A product with more tiles than the card has multiprocessors, on Hopper. A block stays for many tiles, whose
// factors pass through a Ring, so that one tile's epilogue runs beside the next one's multiplications.
#include <fmt/format.h>

#include <algorithm>

#include "backends/gpu/kernel/ring.hpp"
#include "backends/gpu/tiles/product_tile.hpp"
#include "backends/gpu/tiles/strategies.hpp"

namespace weft::gpu {
namespace {

constexpr int box = TensorMap::box_side, boxes_in_factor = 2, team_tile = boxes_in_factor * box;
constexpr int64_t box_bytes = int64_t{2} * box * box, ring_stage_bytes = box_bytes * 2 * boxes_in_factor;

// Its axes are those of the factor's lines, and then the batch's loops along which it moves.
std::optional<TensorMap> map_of(const KernelBuilder& b, const compiler::Stage& stage, const ProductTile& tile,
                                int side) {
  const Factor factor = tile.factor(side);
  TensorMap map{stage.inputs[factor.input],
                factor.offset,
                {factor.depth, tile.extent(side)},
                {factor.depth_stride, factor.stride}};
  if (factor.tile(box).transposed) {
    std::ranges::reverse(map.extents);
    std::ranges::reverse(map.strides);
  }
  for (size_t axis = 0; axis < factor.batch_strides.size(); ++axis) {
    if (factor.batch_strides[axis] == 0) continue;
    map.extents.push_back(tile.nest().extents[tile.form().batch[axis]]);
    map.strides.push_back(factor.batch_strides[axis]);
  }
  const bool has_whole_pieces = std::all_of(map.strides.begin() + 1, map.strides.end(),
                                            [](int64_t stride) { return stride > 0 && stride % 8 == 0; });
  if (map.extents.size() > TensorMap::most_axes || std::ranges::max(map.extents) > INT32_MAX ||
      map.strides[0] != 1 || !has_whole_pieces || map.offset % 8 != 0 ||
      b.operand(map.operand).alignment < 16)
    return std::nullopt;
  return map;
}

class TeamProduct final : public Strategy {
 public:
  TeamProduct(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b), target_(target), tile_(b, stage) {}

  int64_t blocks() const override { return target_.processors; }

  void build(const Value& block) override {
    Kernel& kernel = b_.kernel();
    kernel.team_threads = tile_.threads();
    kernel.threads = Ring::threads(tile_.threads());
    kernel.blocks_at_once = 1;
    start_ = ProductTile::epilogue_bytes(Ring::teams * tile_.threads());
    const auto stages =
        static_cast<int>((target_.shared_bytes - start_ - Ring::mailbox_bytes) / ring_stage_bytes);
    kernel.choices.push_back(fmt::format(
        "a product on tensor cores, in tiles of {0} by {0}, by teams that share a ring of {1} stages",
        team_tile, stages));
    const Matrices m(b_, target_, start_ + Ring::mailbox_bytes + stages * ring_stage_bytes);
    const Ring ring(b_, b_.let(m.address(start_)), stages, ring_stage_bytes);
    block_ = block;
    steps_ = b_.size(ceil_div(tile_.depth(), box));
    const Value turns = b_.index((b_.size(tile_.count() + blocks() - 1) - block) / blocks());
    ring.run(
        m.group(), [&] { b_.loop(turns, 1, [&](const Value& turn) { produce(ring, turn); }); },
        [&](const Value& team) {
          b_.loop((turns + (Ring::teams - 1) - team) / Ring::teams, 1, [&](const Value& round) {
            move_to(round * Ring::teams + team);
            tile_.finish(m, true, [&] { return multiply(m, ring, team, round); });
          });
        });
  }

 private:
  void move_to(const Value& turn) {
    const Value number = b_.index(turn * blocks() + block_);
    tile_.move_to(b_.kernel().reversible
                      ? b_.index(choose(runs_backwards(), tile_.count() - 1 - number, number))
                      : number);
  }

  void produce(const Ring& ring, const Value& turn) {
    move_to(turn);
    b_.loop(steps_, 1, [&](const Value& step) {
      std::vector<Ring::Box> boxes;
      for (int i = 0; i < 2 * boxes_in_factor; ++i) {
        const int side = i / boxes_in_factor;
        const Factor factor = tile_.factor(side);
        Values place{step * box, tile_.first(side) + i % boxes_in_factor * box};
        if (factor.tile(box).transposed) std::ranges::reverse(place);
        for (size_t axis = 0; axis < tile_.batch().size(); ++axis) {
          if (factor.batch_strides[axis] != 0) place.push_back(tile_.batch()[axis]);
        }
        boxes.push_back({side, i * box_bytes, place});
      }
      ring.fill(b_.index(turn * steps_ + step), boxes);
    });
  }

  Tile multiply(const Matrices& m, const Ring& ring, const Value& team, const Value& round) const {
    const Tile totals = m.totals(team_tile);
    const Value first = b_.index((round * Ring::teams + team) * steps_);
    ring.await_turn(team, round);
    b_.loop(steps_, 1, [&](const Value& i) {
      const Value step = b_.index(first + i), stage = b_.index(start_ + ring.stage_of(step));
      const auto matrix = [&](int side) {
        SharedMatrix found = tile_.factor(side).tile(team_tile, box);
        found.start = stage + side * ring_stage_bytes / 2;
        return found;
      };
      ring.await_filled(step);
      m.multiply({{totals, matrix(0).from((m.group() & 1) * group_rows), matrix(1), box}});
      m.await_products({}, 1);
      b_.when(0 < i, [&] { ring.release(step - 1); });
    });
    ring.end_turn(team);
    m.await_products({totals});
    ring.release(b_.index(first + steps_ - 1));
    return totals;
  }

  KernelBuilder& b_;
  const Target& target_;
  ProductTile tile_;
  int64_t start_ = 0;  // of the ring, in shared memory
  Value block_, steps_;
};

}  // namespace

std::unique_ptr<Strategy> plan_team_product(KernelBuilder& b, const compiler::Stage& stage,
                                            const Target& target) {
  const ProductTile tile(b, stage);
  if (target.tensor_cores != TensorCores::warpgroup || tile.form().is_computed || tile.size(0) != team_tile ||
      tile.size(1) != team_tile || tile.count() <= target.processors)
    return nullptr;
  const std::optional<TensorMap> rows = map_of(b, stage, tile, 0), columns = map_of(b, stage, tile, 1);
  if (!rows || !columns) return nullptr;
  b.kernel().maps = {*rows, *columns};
  return std::make_unique<TeamProduct>(b, stage, target);
}

}  // namespace weft::gpu
