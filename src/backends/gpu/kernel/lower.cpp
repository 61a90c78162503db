#include "backends/gpu/kernel/lower.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/gpu/kernel/totals.hpp"
#include "core/overloaded.hpp"
#include "core/type.hpp"

namespace weft::gpu {
namespace {

// Narrower totals travel between blocks as 32 bits.
DType sent_type(DType dtype) { return itemsize(dtype) >= 4 ? dtype : (is_floating(dtype) ? float32 : int32); }

class ThreadLowering {
 public:
  ThreadLowering(Kernel& kernel, const Target& target) : b_(kernel), kernel_(kernel), target_(target) {}

  void run() {
    Statements tasks = std::exchange(kernel_.body, {});
    open_mailboxes(tasks);
    if (!mailboxes_.empty()) b_.barrier(Barrier::cluster_arrive);
    for (Statement& task : tasks) {
      busy_begin_ = busy_end_ = 0;
      lower(task);
    }
  }

 private:
  struct Mailbox {
    Buffer count, totals;
  };

  Statements lowered(Statements& statements) {
    return b_.capture([&] {
      for (Statement& statement : statements) lower(statement);
    });
  }

  void lower(Statement& statement) {
    std::visit(Overloaded{[&](Copy& each) { copy(each); }, [&](Multiply& each) { multiply(each); },
                          [&](Reduce& each) { reduce(each); }, [&](For& each) { loop(each); },
                          [&](While& each) { b_.add({While{each.condition, lowered(each.body)}}); },
                          [&](If& each) {
                            b_.add({If{each.condition, lowered(each.body), lowered(each.otherwise)}});
                          },
                          [&](auto&) { b_.add(std::move(statement)); }},
               statement.kind);
  }

  Statement reduction_barrier() const {
    if (kernel_.team_threads == 0) return {Barrier::block};
    const Value number = convert(Scalar::uint32, thread() / kernel_.team_threads + 1);
    return {Intrinsic{.kind = Intrinsic::team_barrier, .operands = {number}, .size = kernel_.team_threads}};
  }

  void loop(For& each) {
    const int before = block_reductions_;
    each.body = lowered(each.body);
    if (block_reductions_ > before) {
      // So that the body's first reduction can come again.
      each.body.push_back(reduction_barrier());
      busy_begin_ = busy_end_ = 0;
    }
    b_.add({std::move(each)});
  }

  void copy(const Copy& each) {
    Statements stores;
    for (const Copy::Array& array : each.arrays) {
      const DType dtype = array.from.dtype();
      const int64_t aligned = std::min(array.from.alignment, array.to.alignment) / itemsize(dtype);
      const auto width = static_cast<int>(std::gcd(array.size, std::max<int64_t>(aligned, 1)));
      const int64_t count = array.size / width;
      for (int64_t first = 0; first < count; first += kernel_.threads) {
        const Value takes_part =
            first + kernel_.threads > count ? thread() < b_.size(count - first) : truth(true);
        const Value address = (thread() + first) * width, held = b_.pack_variable({dtype, width}, "copy");
        b_.when(takes_part, [&] { b_.assign(held, KernelBuilder::load_pack(array.from, address, width)); });
        stores.push_back({If{takes_part, {{Store{array.to.pointer, address, held}}}}});
      }
    }
    for (Statement& store : stores) b_.add(std::move(store));
  }

  void multiply(const Multiply& each) {
    for (const Point& point : points_within(each.steps))
      b_.assign(each.totals.at(point), each.totals.at(point) + each.a.at(point) * each.b.at(point));
  }

  void reduce(const Reduce& each) {
    const int in_warp = std::clamp(target_.shuffle_lanes / each.apart, 1, each.count);
    shuffle(each, in_warp);
    if (in_warp < each.count) reduce_across_warps(each, in_warp);
    if (each.across_cluster) reduce_across_blocks(each);
  }

  void shuffle(const Reduce& each, int count) {
    for (int round = 1; round < count; round *= 2) {
      const int distance = each.before.empty() ? count / 2 / round : round;
      Values others;
      for (const Value& total : each.totals.values)
        others.push_back(b_.let(
            Value({Expression::Shuffle{distance * each.apart, each.totals.dtype}, total->type, {total}})));
      add_before(each, field(thread(), distance * each.apart, 2) != 0, others);
      merge(b_, each.totals, others);
    }
  }

  void add_before(const Reduce& each, const Value& condition, const Values& others) {
    if (!each.before.empty())
      b_.when(condition, [&] { merge(b_, {each.totals.combine, each.totals.dtype, each.before}, others); });
  }

  // Takes the first of `count` partial results as the totals, and merges the others into them.
  void gather(const Totals& totals, int count, int unroll,
              const std::function<Value(int64_t, const Value&)>& partial) {
    for (int64_t i = 0; i < std::ssize(totals.values); ++i) b_.assign(totals.values[i], partial(i, 0));
    b_.loop(count - 1, unroll, [&](const Value& turn) {
      Values others;
      for (int64_t i = 0; i < std::ssize(totals.values); ++i)
        others.push_back(b_.let(totals.values[i]->type, partial(i, turn + 1)));
      merge(b_, totals, others);
    });
  }

  void reduce_across_warps(const Reduce& each, int in_warp) {
    const auto& [totals, apart, count, only_first, across_cluster, before] = each;
    const int warps = count / in_warp, pitch = kernel_.threads / in_warp, span = apart * count;
    const int64_t number = std::ssize(totals.values);
    // A place apart from the last reduction's, which slower threads may still be reading, saves a barrier.
    const int64_t bytes = round_up(pitch * number * itemsize(totals.dtype), 16);
    busy_begin_ = bytes <= busy_begin_ ? 0 : busy_end_;
    busy_end_ = busy_begin_ + bytes;
    ++block_reductions_;
    const Buffer partials = b_.shared("partials", totals.dtype, mailbox_bytes_ + busy_begin_, bytes);

    const Value first =
        b_.let(Scalar::int32,
               field(thread(), span, kernel_.threads / span) * (warps * apart) + field(thread(), 1, apart));
    const auto place = [&](int64_t total, const Value& warp) {
      return first + warp * each.apart + total * pitch;
    };
    for (int64_t i = 0; i < number; ++i)
      b_.store(partials, place(i, field(thread(), apart * in_warp, warps)), {totals.values[i]},
               field(thread(), apart, in_warp) == 0);
    b_.add(reduction_barrier());

    if (!before.empty()) {
      for (const Value& total : totals.values) b_.assign(total, literal({}, total->type));
      return b_.loop(warps, 8, [&](const Value& warp) {
        Values others;
        for (int64_t i = 0; i < number; ++i)
          others.push_back(b_.let(KernelBuilder::element(partials, place(i, warp))));
        add_before(each, warp < field(thread(), each.apart * in_warp, warps), others);
        merge(b_, each.totals, others);
      });
    }
    const int readers = only_first || warps * number <= 8 ? 1 : std::min(in_warp, warps);
    b_.when(only_first ? field(thread(), apart, count) == 0 : truth(true), [&] {
      gather(each.totals, warps / readers, 8, [&](int64_t total, const Value& turn) {
        return KernelBuilder::element(partials,
                                      place(total, turn * readers + field(thread(), each.apart, readers)));
      });
    });
    shuffle(each, readers);
  }

  // Each reduction has a mailbox of its own, so a block that runs ahead overwrites nothing.
  void open_mailboxes(const Statements& statements) {
    for (const Statement& statement : statements) {
      if (const If* task = std::get_if<If>(&statement.kind)) open_mailboxes(task->body);
      const Reduce* each = std::get_if<Reduce>(&statement.kind);
      if (each == nullptr || !each->across_cluster) continue;
      const DType sent = sent_type(each->totals.dtype);
      const int64_t bytes = std::ssize(each->totals.values) * kernel_.cluster * each->apart * itemsize(sent);
      const Buffer count = b_.shared("mailbox", int64, mailbox_bytes_, 16);
      mailboxes_.push_back({count, b_.shared("mail", sent, mailbox_bytes_ + 16, bytes)});
      mailbox_bytes_ += 16 + round_up(bytes, 16);
      b_.when(thread() == 0,
              [&] { b_.add({Message{Message::open, {KernelBuilder::address_of(count, 0)}}}); });
    }
  }

  void reduce_across_blocks(const Reduce& each) {
    if (cluster_reductions_ == 0) b_.barrier(Barrier::cluster_wait);
    const Mailbox& box = mailboxes_[cluster_reductions_++];
    const Value mailbox = KernelBuilder::address_of(box.count, 0);
    const Values& totals = each.totals.values;
    const int cluster = kernel_.cluster, rows = each.apart;
    const DType sent = box.totals.dtype();
    const auto place = [&](int64_t total, const Value& sender) {
      return (total * cluster + sender) * rows + field(thread(), 1, rows);
    };
    const Value bytes = std::ssize(totals) * cluster * rows * itemsize(sent);
    b_.when(thread() == 0, [&] { b_.add({Message{Message::expect, {mailbox, bytes}}}); });
    for (int64_t i = 0; i < std::ssize(totals); ++i) {
      const Value to =
          KernelBuilder::address_of(box.totals, place(i, field(builtin(Builtin::block), 1, cluster)));
      b_.when(thread() < cluster * rows, [&] {
        b_.add({Message{Message::send,
                        {mailbox, to, field(thread(), rows, cluster), convert(scalar_of(sent), totals[i])}}});
      });
    }
    b_.add({Message{Message::await, {mailbox, 0}}});
    gather(each.totals, cluster, fully, [&](int64_t total, const Value& sender) {
      return KernelBuilder::element(box.totals, place(total, sender));
    });
  }

  KernelBuilder b_;
  Kernel& kernel_;
  const Target& target_;
  std::vector<Mailbox> mailboxes_;
  int64_t mailbox_bytes_ = 0;  // they come first in shared memory
  int64_t busy_begin_ = 0, busy_end_ = 0;
  int block_reductions_ = 0, cluster_reductions_ = 0;
};

}  // namespace

Kernel lower_to_threads(Kernel kernel, const Target& target) {
  ThreadLowering(kernel, target).run();
  return kernel;
}

}  // namespace weft::gpu
