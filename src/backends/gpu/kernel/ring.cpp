#include "backends/gpu/kernel/ring.hpp"

#include "backends/gpu/kernel/matrices.hpp"

namespace weft::gpu {
namespace {

constexpr int producer_registers = 24;

Value is_first_lane() { return field(thread(), 1, warp_threads) == 0; }

}  // namespace

// Only a whole warpgroup can give up its registers.
int Ring::threads(int team_threads) { return teams * team_threads + group_threads; }

Ring::Ring(KernelBuilder& b, const Value& address, int stages, int64_t stage_bytes)
    : b_(b), address_(address), stages_(stages), stage_bytes_(stage_bytes) {
  b.when(thread() < stages, [&] {
    for (const Kind kind : {filled, released, turn}) {
      b.add({Intrinsic{.kind = Intrinsic::open_mailbox,
                       .operands = {mailbox(kind, thread())},
                       .size = kind == filled ? 1 : b.kernel().team_threads / warp_threads}});
    }
    b.add({Intrinsic{Intrinsic::show_stores}});
  });
  b.barrier();
}

void Ring::run(const Value& group, const KernelBuilder::Body& producer,
               const std::function<void(const Value&)>& reader) const {
  const int team_groups = b_.kernel().team_threads / group_threads, readers = teams * team_groups;
  const int at_start = 65536 / b_.kernel().threads / 8 * 8;
  const int registers = (at_start * (readers + 1) - producer_registers) / readers / 8 * 8;
  b_.when(
      group < readers,
      [&] {
        b_.add({Intrinsic{.kind = Intrinsic::take_registers, .size = registers}});
        reader(b_.index(group / team_groups));
      },
      [&] {
        b_.add({Intrinsic{.kind = Intrinsic::give_registers, .size = producer_registers}});
        b_.when(thread() < readers * group_threads + warp_threads, producer);
      });
}

void Ring::fill(const Value& step, const std::vector<Box>& boxes) const {
  await(mailbox(released, step % stages_), step / stages_ + 1);
  const Value done = b_.let(mailbox(filled, step % stages_));
  b_.when(is_first_lane(), [&] {
    b_.add({Intrinsic{
        .kind = Intrinsic::expect_bytes, .operands = {done}, .size = static_cast<int>(stage_bytes_)}});
    for (const Box& box : boxes) {
      Values operands{convert(Scalar::uint32, address_ + stage_of(step) + box.offset),
                      KernelBuilder::address_of({{map_name(box.map) + ".words"}}, 0), done};
      for (const Value& index : box.place) operands.push_back(convert(Scalar::int32, index));
      b_.add({Intrinsic{Intrinsic::copy_box, {}, operands}});
    }
  });
}

// The phase before the first counts as over.
void Ring::await_turn(const Value& team, const Value& round) const {
  await(mailbox(turn, team), round + 1 - team);
}

Value Ring::mailbox(Kind kind, const Value& number) const {
  return convert(Scalar::uint32, address_ + (number + kind * stages_) * 8);
}

void Ring::await(const Value& mailbox, const Value& phase) const {
  b_.add({Intrinsic{Intrinsic::await_phase, {}, {mailbox, convert(Scalar::uint32, phase & 1)}}});
}

void Ring::arrive(const Value& mailbox) const {
  b_.when(is_first_lane(), [&] { b_.add({Intrinsic{Intrinsic::arrive, {}, {mailbox}}}); });
}

}  // namespace weft::gpu
