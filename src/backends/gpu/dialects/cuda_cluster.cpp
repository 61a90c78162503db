#include "backends/gpu/dialects/cuda_cluster.hpp"

namespace weft::gpu {

const std::string_view cuda_cluster_functions = R"cuda(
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
F void w_cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
F void w_cluster_exit() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }
F void w_cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
F void w_cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
F void w_expect(void* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(w_near(barrier)), "r"(bytes)
               : "memory");
}
F void w_await(void* barrier, int parity) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
               "@!done bra again; }" ::"r"(w_near(barrier)), "r"(parity) : "memory");
}
#define SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
#define SEND_ONE(T, suffix, kind) F void w_send(void* barrier, void* to, int rank, T v) { \
  asm volatile(SEND suffix " [%0], %2, [%1];" ::"r"(w_far(to, rank)), "r"(w_far(barrier, rank)), kind(v) \
               : "memory"); }
SEND_ONE(float, ".f32", "f") SEND_ONE(double, ".f64", "d") SEND_ONE(int, ".s32", "r") SEND_ONE(Long, ".s64", "l")
F void w_send(void* barrier, void* to, int rank, Pack<float, 4> v) {
  asm volatile(SEND ".v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(w_far(to, rank)), "r"(w_far(barrier, rank)),
               "f"(v.at[0]), "f"(v.at[1]), "f"(v.at[2]), "f"(v.at[3]) : "memory");
}
#else
F void w_open(void*) {}
F void w_cluster_sync() { __cluster_sync(); }
F void w_cluster_exit() { __cluster_sync(); }
F void w_cluster_arrive() {}
F void w_cluster_wait() { __cluster_sync(); }
F void w_expect(void*, int) {}
F void w_await(void*, int) { __cluster_sync(); }
template <class T> F void w_send(void*, void* to, int rank, T v) { *(T*)__cluster_map_shared_rank(to, rank) = v; }
#endif
)cuda";

}  // namespace weft::gpu
