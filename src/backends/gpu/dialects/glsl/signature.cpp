#include "backends/gpu/dialects/glsl/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "backends/gpu/dialects/glsl/math.hpp"
#include "backends/gpu/dialects/glsl/primitives.hpp"
#include "backends/gpu/dialects/glsl/soft_float64.hpp"

namespace weft::gpu {
namespace {

constexpr std::string_view heading = R"(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_shuffle : require
#define Byte uint8_t
#define Long int64_t
#define ULong uint64_t
#define as_float(bits) uintBitsToFloat(uint(bits))
#define as_double(bits) uint64BitsToDouble(ULong(bits))
layout(buffer_reference, std430, buffer_reference_align = 8) buffer Fault {
  uint raised, unused;
  Long value, size;
};
)";

// Lavapipe leaves every loop at once when a thread has been through 65,535 iterations.
constexpr std::string_view loop_probe = R"(  int turns = 0;
  [[dont_unroll]] for (uint i = 0; i < min(repeats, 1u) + 2; ++i) turns += turns + 1;
  if (turns != 7) Fault(given.fault).raised = 2;
)";
static_assert(loop_abandoned == 2);

bool mentions(const std::string& text, std::string_view word) { return text.find(word) != std::string::npos; }

std::string execution_modes(const GlslOptions& options, bool uses_float64) {
  std::string text;
  const auto add = [&](int capability, int mode, int bits) {
    text += fmt::format("spirv_execution_mode(capabilities = [{}], {}, {});\n", capability, mode, bits);
  };
  for (int wide = 0; wide < (uses_float64 && options.has_float64 ? 2 : 1); ++wide) {
    if (options.keeps_specials[wide]) add(4466, 4461, 32 << wide);   // SignedZeroInfNanPreserve
    if (options.keeps_denormals[wide]) add(4464, 4459, 32 << wide);  // DenormPreserve
  }
  return text;
}

struct References {
  std::string text;
  bool any_coherent = false;
};

References declare_references(const Kernel& kernel, const std::string& body) {
  constexpr std::array<std::string_view, 5> stored{"uint8_t", "uint16_t", "uint", "uvec2", "uvec4"};
  References found;
  std::set<std::string> declared;
  for (size_t i = 0; i < kernel.operands.size(); ++i) {
    const std::string pointer = operand_name(i);
    const bool written = kernel.operands[i].written;
    const bool is_coherent = written && kernel.rereads && mentions(body, fmt::format("from_{}_", pointer));
    const std::string_view qualifier = is_coherent ? "coherent" : (written ? "" : "readonly");
    found.any_coherent |= is_coherent;
    for (int size = 0; size < std::ssize(stored); ++size) {
      for (const bool stores : {false, true}) {
        const std::string name = glsl_reference(pointer, 1 << size, stores);
        if (!mentions(body, name + "(")) continue;
        const std::string type = fmt::format("Bytes{}{}", 1 << size, qualifier);
        if (declared.insert(type).second) {
          found.text += fmt::format(
              "layout(buffer_reference, std430, buffer_reference_align = {}) {} buffer {} {{ {} at; }};\n",
              1 << size, qualifier, type, stored.at(size));
        }
        found.text += fmt::format("#define {} {}\n", name, type);
      }
    }
  }
  return found;
}

struct Arguments {
  std::string blocks, names;
};

Arguments declare_arguments(const GlslOptions& options, const Kernel& kernel) {
  std::vector<std::string> words;
  for (size_t i = 0; i < kernel.operands.size(); ++i) {
    if (!kernel.operands[i].local) words.push_back(operand_name(i));
  }
  for (int i = 0; i < std::ssize(kernel.scalars); ++i) words.push_back(fmt::format("a{}", i));
  const int pushed = pushed_words(options, static_cast<int>(words.size()));
  Arguments found;
  std::array<std::string, 2> members;
  for (int i = 0; i < std::ssize(words); ++i) {
    const std::string_view type = words[i][0] == 'p' ? "ULong" : "Long";
    members.at(i < pushed ? 0 : 1) += fmt::format(" {} {};", type, words[i]);
    found.names += fmt::format("  const {0} {1} = {2}.{1};\n", type, words[i],
                               i < pushed ? "given" : "Table(given.table)");
  }
  if (!members[1].empty()) {
    found.blocks = fmt::format(
        "layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer Table {{{} }};\n",
        members[1]);
    members[0].insert(0, " ULong table;");
  }
  found.blocks += fmt::format(
      "layout(push_constant) uniform Given {{ uint first_block, repeats; ULong fault;{} }} given;\n",
      members[0]);
  return found;
}

// A text that serves many shapes must not change with each one's need.
int declared_shared_bytes(const GlslOptions& options, const Kernel& kernel) {
  const auto bytes = static_cast<int>(kernel.shared_bytes);
  if (kernel.scalars.empty()) return bytes;
  const auto rounded = static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(bytes, 2048))));
  return std::min(rounded, options.shared_bytes);
}

}  // namespace

int pushed_words(const GlslOptions& options, int words) {
  const int room = (options.push_bytes - static_cast<int>(sizeof(PushHeader))) / 8;
  return words <= room ? words : room - 1;
}

std::string glsl_reference(const std::string& pointer, int64_t bytes, bool stores) {
  return fmt::format("{}_{}_{}", stores ? "to" : "from", pointer, bytes);
}

std::string glsl_kernel(const GlslOptions& options, const Kernel& kernel, const std::string& body) {
  std::string helpers = glsl_math_for(body, options.is_software);
  const bool uses_float64 = mentions(body, "double") || mentions(body, "Double") || mentions(body, "lf)") ||
                            mentions(helpers, "double");
  if (uses_float64 && !options.has_float64) helpers += soft_float64_functions();
  helpers.insert(0, glsl_helpers_for(helpers + body));

  const References references = declare_references(kernel, body);
  const Arguments arguments = declare_arguments(options, kernel);
  std::string text = std::string(heading) + execution_modes(options, uses_float64);
  text += fmt::format("layout(local_size_x = {}) in;\n", block_threads);
  text += kernel.wide_indices ? "#define Index Long\n#define Natural ULong\n"
                              : "#define Index int\n#define Natural uint\n";
  text += fmt::format("#define w_barrier() {}barrier()\n",
                      references.any_coherent ? "groupMemoryBarrier(), " : "");
  text += references.text + arguments.blocks;
  if (kernel.shared_bytes > 0)
    text +=
        fmt::format("shared uint weft_shared[{}];\n", ceil_div(declared_shared_bytes(options, kernel), 4));
  if (kernel.keeps_fault_flag) text += "#define PERSISTENT\nconst int stopped = 0;\n";
  // Only this numbering is sure to put neighbouring threads in one subgroup.
  const std::string_view thread = mentions(body, "subgroupShuffle")
                                      ? "gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID"
                                      : "gl_LocalInvocationIndex";
  return text + fmt::format(R"({}void run(const uint repeats) {{
  const int thread = int({});
  const Index block_number = Index(given.first_block + gl_WorkGroupID.x);
{}{}}}
void main() {{
  const uint repeats = given.repeats;
  run(repeats);
{}}}
)",
                            helpers, thread, arguments.names, body, options.is_software ? loop_probe : "");
}

}  // namespace weft::gpu
