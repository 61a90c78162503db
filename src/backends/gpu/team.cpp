#include "backends/gpu/team.hpp"

#include "core/type.hpp"

namespace weft::gpu {

const std::string_view team_text = R"cuda(
#ifdef __CUDA_ARCH__
F unsigned w_near(const void* pointer) { return (unsigned)__cvta_generic_to_shared(pointer); }
F unsigned w_far(const void* pointer, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(w_near(pointer)), "r"(rank));
  return address;
}
F void w_open(void* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(w_near(barrier)) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
F void w_meet_team() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
F void w_leave_team() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }
F void w_greet_team() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
F void w_await_team() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
F void w_expect(void* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(w_near(barrier)), "r"(bytes)
               : "memory");
}
F void w_await(void* barrier, int parity) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
               "@!done bra again; }" ::"r"(w_near(barrier)), "r"(parity) : "memory");
}
#define SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
#define SEND_ONE(T, suffix, kind) F void w_send(void* to, void* barrier, int rank, Pack<T, 1> v) { \
  asm volatile(SEND suffix " [%0], %2, [%1];" ::"r"(w_far(to, rank)), "r"(w_far(barrier, rank)), kind(v.at[0]) \
               : "memory"); }
SEND_ONE(float, ".f32", "f") SEND_ONE(double, ".f64", "d") SEND_ONE(int, ".s32", "r") SEND_ONE(Long, ".s64", "l")
F void w_send(void* to, void* barrier, int rank, Pack<float, 4> v) {
  asm volatile(SEND ".v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(w_far(to, rank)), "r"(w_far(barrier, rank)),
               "f"(v.at[0]), "f"(v.at[1]), "f"(v.at[2]), "f"(v.at[3]) : "memory");
}
#else
F void w_open(void*) {}
F void w_meet_team() { __cluster_sync(); }
F void w_leave_team() { __cluster_sync(); }
F void w_greet_team() {}
F void w_await_team() { __cluster_sync(); }
F void w_expect(void*, int) {}
F void w_await(void*, int) { __cluster_sync(); }
template <class T> F void w_send(void* to, void*, int rank, T v) { *(T*)__cluster_map_shared_rank(to, rank) = v; }
#endif
)cuda";

TeamMeetings::TeamMeetings(Writer& out, int team, int rows, int meetings, int totals)
    : out_(out), team_(team), rows_(rows), meetings_(meetings), totals_(totals) {}

// Each meeting has a barrier and then room for everyone's totals. Neither is used again, so a block that
// runs ahead overwrites nothing.
int64_t TeamMeetings::mailbox(int meeting) const {
  return meeting * (16 + int64_t{8} * team_ * rows_ * totals_);
}

void TeamMeetings::write_opening() {
  if (team_ == 1 || meetings_ == 0) return;
  for (int i = 0; i < meetings_; ++i) out_.line("if (thread == 0) w_open(weft_shared + {});", mailbox(i));
  out_.line("w_greet_team();");
}

void TeamMeetings::write(ir::Op combine, DType dtype, const Texts& totals) {
  if (team_ == 1) return;
  if (held_ == 0) out_.line("w_await_team();");
  const std::string barrier = fmt::format("weft_shared + {}", mailbox(held_));
  const DType sent = itemsize(dtype) >= 4 ? dtype : (is_floating(dtype) ? float32 : int32);
  const Storage mail{.pointer = out_.new_name("mail"), .dtype = sent, .shared = true};
  out_.place_in_shared(mail, mailbox(held_++) + 16);
  const auto place = [&](size_t total, const std::string& sender) {
    return fmt::format("({} + {}) * {} + {}", total * team_, sender, rows_, field("thread", 1, rows_));
  };
  out_.line("if (thread == 0) w_expect({}, {});", barrier,
            std::ssize(totals) * team_ * rows_ * itemsize(sent));
  for (size_t i = 0; i < totals.size(); ++i) {
    out_.line("if (thread < {}) w_send(&{}[{}], {}, {}, Pack<{}, 1>{{{{{}}}}});", team_ * rows_, mail.pointer,
              place(i, field("block", 1, team_)), barrier, field("thread", rows_, team_), value_type(sent),
              totals[i]);
  }
  out_.line("w_await({}, 0);", barrier);
  for (size_t i = 0; i < totals.size(); ++i) {
    out_.line("{} = {};", totals[i], out_.element(mail, place(i, "0")));
    for (int sender = 1; sender < team_; ++sender) {
      out_.combine(combine, dtype, totals[i],
                   out_.let(value_type(dtype), out_.element(mail, place(i, std::to_string(sender)))));
    }
  }
}

}  // namespace weft::gpu
