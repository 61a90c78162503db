#include "backends/gpu/dialects/cuda_intrinsics.hpp"

#include <fmt/ranges.h>

#include <array>

namespace weft::gpu {
namespace {

struct PtxRow {
  /// {type} is that of the factors, {depth} the steps that one instruction sums, and {results} lists them.
  std::string_view text;
  bool is_pure;  // it may be moved, or dropped if nothing uses it
};

// In the order of Intrinsic::Kind.
constexpr auto ptx_rows = std::to_array<PtxRow>({
    {"{{.reg .u64 a; cvta.to.shared.u64 a, %1; cvt.u32.u64 %0, a;}}", true},
    {"shfl.sync.idx.b32 %0, %1, 0, 31, -1;", false},
    {"cvt.rn.{type}x2.f32 %0, %2, %1;", true},
    {"{{.reg .b16 l, h; mov.b32 {{l, h}}, %2; {widen}}}", true},
    {"{{.reg .b32 t; cvt.rna.tf32.f32 t, %1; mov.b32 %0, t;}}", true},
    {"{{.reg .b32 t; cvt.rn.tf32.f32 t, %1; mov.b32 %0, t;}}", true},
    {"tanh.approx.f32 %0, %1;", true},
    {"cp.async.cg.shared.global [%0], [%1], 16, %2;", false},
    {"cp.async.commit_group;", false},
    {"cp.async.wait_group {size};", false},
    {"fence.proxy.async.shared::cta;", false},
    {"ldmatrix.sync.aligned.m8n8.x4{trans}.shared.b16 {{{results}}}, [%4];", false},
    {"stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {{%1, %2, %3, %4}};", false},
    {"st.shared.b32 [%0], %1;", false},
    {"mma.sync.aligned.m16n8k{depth}.row.col.f32.{type}.{type}.f32 {{{results}}}, {{%4, %5, %6, %7}}, "
     "{{%8, %9}}, {{{results}}};",
     true},
    {"wgmma.fence.sync.aligned;", false},
    // A descriptor's upper word says that eight lines take 1,024 bytes, with the swizzle of 128.
    {"{{.reg .b64 a, b; {describe} wgmma.mma_async.sync.aligned.m64n{size}k{depth}.f32.{type}.{type} "
     "{{{results}}}, {a}, b, {adds}, 1, 1{flags};}}",
     false},
    {"wgmma.commit_group.sync.aligned;", false},
    {"wgmma.wait_group.sync.aligned {size};", false},
    {"mbarrier.init.shared::cta.b64 [%0], {size};", false},
    {"mbarrier.arrive.shared::cta.b64 _, [%0];", false},
    {"mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], {size};", false},
    {"{{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}}", false},
    {"cp.async.bulk.tensor.{axes}d.shared::cluster.global.mbarrier::complete_tx::bytes "
     "[%0], [%1, {{{place}}}], [%2];",
     false},
    {"bar.sync %0, {size};", false},
    {"setmaxnreg.dec.sync.aligned.u32 {size};", false},
    {"setmaxnreg.inc.sync.aligned.u32 {size};", false},
});

std::string ptx_registers(size_t first, size_t count) {
  std::vector<std::string> names;
  for (size_t i = first; i < first + count; ++i) names.push_back(fmt::format("%{}", i));
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string ptx_of(const Intrinsic& each) {
  const size_t first = each.results.size(), count = each.operands.size();
  const size_t axes = each.kind == Intrinsic::copy_box ? count - 3 : 0;
  const bool a_is_shared = count == 2;
  const auto descriptor = [](char name, size_t operand) {
    return fmt::format("mov.b64 {}, {{%{}, 0x40000040}};", name, operand);
  };
  std::string flags;
  if (is_half(each.dtype))
    flags = a_is_shared ? fmt::format(", {:d}, {:d}", each.transposes_a, each.transposes_b)
                        : fmt::format(", {:d}", each.transposes_b);
  return fmt::format(
      fmt::runtime(ptx_rows.at(each.kind).text),
      fmt::arg("type", each.dtype == float32 ? "tf32" : (each.dtype == float16 ? "f16" : "bf16")),
      fmt::arg("depth", is_half(each.dtype) ? 16 : 8), fmt::arg("size", each.size),
      fmt::arg("results", ptx_registers(0, first)), fmt::arg("trans", each.transposes_a ? ".trans" : ""),
      fmt::arg("widen", each.dtype == float16 ? "cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;"
                                              : "shl.b32 %0, %2, 16; and.b32 %1, %2, 0xffff0000;"),
      fmt::arg("describe", (a_is_shared ? descriptor('a', first) : "") + descriptor('b', first + count - 1)),
      fmt::arg("a", a_is_shared ? "a" : "{" + ptx_registers(first, 4) + "}"),
      fmt::arg("adds", static_cast<int>(each.adds)), fmt::arg("flags", flags), fmt::arg("axes", axes),
      fmt::arg("place", ptx_registers(3, axes)));
}

}  // namespace

std::string cuda_intrinsic(const Intrinsic& intrinsic, std::span<const std::string> values) {
  const auto bound = [&](const Values& list, size_t first, std::string_view access) {
    std::vector<std::string> found;
    for (size_t i = 0; i < list.size(); ++i) {
      const char width =
          list[i]->type == Scalar::float32 ? 'f' : (list[i]->type == Scalar::uint64 ? 'l' : 'r');
      found.push_back(fmt::format(R"("{}{}"({}))", access, width, values[first + i]));
    }
    return fmt::format("{}", fmt::join(found, ", "));
  };
  const bool updates = intrinsic.kind == Intrinsic::warp_product ||
                       intrinsic.kind == Intrinsic::await_products ||
                       (intrinsic.kind == Intrinsic::group_product && intrinsic.adds);
  const bool is_pure = ptx_rows.at(intrinsic.kind).is_pure;
  return fmt::format(R"(asm{} ("{}" : {} : {}{});)", is_pure ? "" : " volatile", ptx_of(intrinsic),
                     bound(intrinsic.results, 0, updates ? "+" : "="),
                     bound(intrinsic.operands, intrinsic.results.size(), ""),
                     is_pure ? "" : R"( : "memory")");
}

}  // namespace weft::gpu
