#include "backends/gpu/meeting.hpp"

#include <algorithm>

namespace weft::gpu {

void Meetings::write(const Party& party, ir::Op combine, DType dtype, const Texts& totals) {
  const auto shuffle = [&](int count) {
    for (int distance = count / 2; distance > 0; distance /= 2) {
      for (const std::string& total : totals) {
        const std::string other = out_.dialect().shuffle_xor(dtype, total, distance * party.apart);
        out_.combine(combine, dtype, total, out_.let(value_type(dtype), other));
      }
    }
  };
  const int in_warp = std::clamp(out_.dialect().shuffle_lanes() / party.apart, 1, party.count);
  shuffle(in_warp);
  const int warps = party.count / in_warp;
  if (warps == 1) return;

  // A place apart from the last meeting's saves a second barrier.
  const int pitch = threads_ / in_warp;
  const int64_t bytes = round_up(pitch * std::ssize(totals) * itemsize(dtype), 16);
  busy_begin_ = bytes <= busy_begin_ ? 0 : busy_end_;
  busy_end_ = busy_begin_ + bytes;
  shared_bytes_ = std::max(shared_bytes_, busy_end_);
  const Storage partials{.pointer = out_.new_name("partials"), .dtype = dtype, .shared = true};
  out_.place_in_shared(partials, taken_ + busy_begin_);

  const int span = party.apart * party.count;
  const std::string first =
      out_.let("int", fmt::format("{} * {} + {}", field("thread", span, threads_ / span), warps * party.apart,
                                  field("thread", 1, party.apart)));
  const auto place = [&](size_t total, const std::string& warp) {
    return fmt::format("{} + ({}) * {} + {}", first, warp, party.apart, total * pitch);
  };
  for (size_t i = 0; i < totals.size(); ++i) {
    out_.store(partials, place(i, field("thread", party.apart * in_warp, warps)), {totals[i]},
               field("thread", party.apart, in_warp) + " == 0");
  }
  out_.barrier();

  const int readers = party.only_first || warps * std::ssize(totals) <= 8 ? 1 : std::min(in_warp, warps);
  const std::string reader = field("thread", party.apart, readers);
  const Guard is_wanted(out_, {party.only_first ? field("thread", party.apart, party.count) + " == 0" : ""});
  for (size_t i = 0; i < totals.size(); ++i)
    out_.line("{} = {};", totals[i], out_.element(partials, place(i, reader)));
  const std::string turn = out_.open_loop(std::to_string(warps / readers - 1), 8);
  const std::string warp = fmt::format("({} + 1) * {} + {}", turn, readers, reader);
  for (size_t i = 0; i < totals.size(); ++i)
    out_.combine(combine, dtype, totals[i],
                 out_.let(value_type(dtype), out_.element(partials, place(i, warp))));
  out_.close();
  is_wanted.close();
  shuffle(readers);
}

void Meetings::write_repeat() {
  if (busy_end_ > 0) out_.barrier();
  busy_begin_ = busy_end_ = 0;
}

}  // namespace weft::gpu
