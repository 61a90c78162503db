#include "backends/gpu/dialects/cuda.hpp"

#include <fmt/ranges.h>

#include "backends/gpu/dialects/cuda_cluster.hpp"
#include "backends/gpu/dialects/cuda_intrinsics.hpp"
#include "backends/gpu/dialects/cuda_primitives.hpp"

namespace weft::gpu {
namespace {

std::string_view type_in_memory(DType dtype) {
  if (is_half(dtype)) return "unsigned short";
  return value_type(dtype == bool_ ? uint8 : dtype);
}

std::string parameters_of(const Kernel& kernel) {
  std::string text = "Fault* fault, Long repeats";
  for (size_t i = 0; i < kernel.operands.size(); ++i) {
    const compiler::Operand& operand = kernel.operands[i];
    if (operand.local) continue;
    text += fmt::format(",\n    {}{}* {}", operand.written ? "" : "const ", type_in_memory(operand.dtype),
                        operand_name(i));
  }
  for (int i = 0; i < std::ssize(kernel.scalars); ++i) text += fmt::format(", Long a{}", i);
  for (size_t i = 0; i < kernel.maps.size(); ++i)
    text += ", const __grid_constant__ TensorMap " + map_name(i);
  return text;
}

std::string opening_of(const Kernel& kernel) {
  std::string text =
      fmt::format(R"(  extern __shared__ __align__({}) unsigned char weft_shared[];
  [[maybe_unused]] int* const stopped = {};
  [[maybe_unused]] const int thread = threadIdx.x;
  [[maybe_unused]] const Index block_number = blockIdx.x;
)",
                  kernel.shared_alignment, kernel.keeps_fault_flag ? "(int*)weft_shared" : "nullptr");
  if (!kernel.waits_for_previous) return text;
  // Were the next kernel let in any sooner, its blocks would crowd onto the multiprocessors that are idle
  // now.
  return text + R"(#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
)";
}

class CudaDialect final : public Dialect {
 public:
  std::string primitive(ir::Op op, DType from, DType to,
                        const std::array<std::string, 3>& arguments) const override {
    return cuda_primitive(op, from, to, arguments);
  }
  std::string in_form(Expression::Form form, const std::string& x) const override {
    constexpr std::array names{"w_rough_exp(", "w_near_sin(0, ", "w_near_sin(1, ", "w_far_sin(",
                               "w_far_cos("};
    return fmt::format("{}{})", names.at(static_cast<size_t>(form)), x);
  }
  std::string converted(std::string_view /*type*/, const std::string& value) const override { return value; }
  std::string double_literal(double value) const override { return fmt::format("({:.16e})", value); }
  std::string_view exact() const override { return ""; }

  std::string pack_type(DType dtype, int width) const override {
    if (width == 1) return std::string(type_in_memory(dtype));
    return fmt::format("Pack<{}, {}>", type_in_memory(dtype), width);
  }
  std::string empty_pack() const override { return "{}"; }
  std::string load(const Pointer& pointer, const std::string& address, int width) const override {
    return place("const ", pointer, address, width);
  }
  std::string store(const Pointer& pointer, const std::string& address, int width,
                    const std::string& pack) const override {
    return fmt::format("{} = {};", place("", pointer, address, width), pack);
  }
  std::string atomic_add(const Pointer& pointer, const std::string& address,
                         const std::string& pack) const override {
    return fmt::format("atomicAdd(&{}[{}], {});", pointer.name, address, pack);
  }

  std::string unpack(DType dtype, int width, const std::string& pack, int element) const override {
    return cuda_widened(dtype, width == 1 ? pack : fmt::format("{}.at[{}]", pack, element));
  }
  std::string pack(DType dtype, std::span<const std::string> values) const override {
    if (is_half(dtype) && values.size() > 1) {
      return fmt::format("w_pack_{}<{}>({{float({})}})", to_string(dtype), values.size(),
                         fmt::join(values, "), float("));
    }
    std::string list;
    for (const std::string& value : values) list += (list.empty() ? "" : ", ") + cuda_narrowed(dtype, value);
    if (values.size() == 1) return list;
    return fmt::format("{}{{{{{}}}}}", pack_type(dtype, static_cast<int>(values.size())), list);
  }
  std::string allocate(const Pointer& pointer, const std::string& offset) const override {
    return fmt::format("{0}* const {1} = ({0}*)(weft_shared + {2});", type_in_memory(pointer.dtype),
                       pointer.name, offset);
  }

  std::string loop(std::string_view type, const std::string& name, const std::string& count,
                   int unroll) const override {
    std::string hint;
    if (unroll != 0) hint = fmt::format("#pragma unroll {}\n", unroll == fully ? "" : std::to_string(unroll));
    return fmt::format("{0}for ({3} {1} = 0; {1} < {2}; ++{1})", hint, name, count, type);
  }
  std::string_view barrier(Barrier scope) const override {
    constexpr std::array names{"__syncwarp",       "__syncthreads",  "w_any_barrier", "w_cluster_sync",
                               "w_cluster_arrive", "w_cluster_wait", "w_cluster_exit"};
    return names.at(static_cast<size_t>(scope));
  }
  std::string_view message(Message::Kind kind) const override {
    return std::array{"w_open", "w_expect", "w_await", "w_send", "w_take_ticket", "w_publish", "w_collect"}
        .at(kind);
  }
  std::string intrinsic(const Intrinsic& intrinsic, std::span<const std::string> values) const override {
    return cuda_intrinsic(intrinsic, values);
  }
  std::string shuffle(DType /*dtype*/, const std::string& value, int distance) const override {
    return fmt::format("__shfl_xor_sync(0xffffffffu, +{}, {})", value, distance);
  }

  std::string kernel(const Kernel& kernel, const std::string& body) const override {
    const std::string definitions(kernel.cluster > 1 ? cuda_cluster_functions : ""),
        parameters = parameters_of(kernel);
    return fmt::format(
        "typedef {0} Index;\ntypedef unsigned {0} Natural;\n{1}"
        "extern \"C\" __global__ void {7}__launch_bounds__({2}, {3}) weft_kernel({4}) {{\n{5}{6}}}\n",
        kernel.wide_indices ? "long long" : "int",
        cuda_prelude(definitions + parameters + body) + definitions, kernel.threads, kernel.blocks_at_once,
        parameters, opening_of(kernel), body,
        kernel.cluster > 1 ? fmt::format("__cluster_dims__({}, 1, 1) ", kernel.cluster) : "");
  }

 private:
  std::string place(std::string_view qualifier, const Pointer& pointer, const std::string& address,
                    int width) const {
    const std::string element = fmt::format("{}[{}]", pointer.name, address);
    return width == 1 ? element
                      : fmt::format("*({}{}*)&{}", qualifier, pack_type(pointer.dtype, width), element);
  }
};

}  // namespace

const Dialect& cuda_dialect() {
  static const CudaDialect dialect;
  return dialect;
}

}  // namespace weft::gpu
