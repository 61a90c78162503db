#include "backends/gpu/dialects/glsl/dialect.hpp"

#include <fmt/format.h>

#include <charconv>

#include "backends/gpu/dialects/glsl/primitives.hpp"
#include "backends/gpu/dialects/glsl/signature.hpp"
#include "core/check.hpp"

namespace weft::gpu {
namespace {

// A pack is its bits, in one, two or four words. Shared memory is an array of words, since Metal's cannot be
// seen as several types; a pointer into it counts words.
int64_t words_in(DType dtype, int width) { return ceil_div(width * itemsize(dtype), 4); }

std::string word_of(const std::string& pack, int64_t words, int64_t word) {
  return words == 1 ? pack : fmt::format("{}[{}]", pack, word);
}

std::string first_word(const Pointer& pointer, const std::string& address) {
  const int64_t item = itemsize(pointer.dtype);
  const std::string_view scale = item == 8 ? " * 2" : (item == 4 ? "" : (item == 2 ? " >> 1" : " >> 2"));
  return fmt::format("{} + (int({}){})", pointer.name, address, scale);
}

std::string first_bit(const Pointer& pointer, const std::string& address) {
  return fmt::format("(int({}) * {} & 31)", address, 8 * itemsize(pointer.dtype));
}

std::string referenced(const Pointer& pointer, const std::string& address, int width, bool stores) {
  const int64_t item = itemsize(pointer.dtype);
  return fmt::format("{}({} + ULong(Long({}) * {})).at", glsl_reference(pointer.name, width * item, stores),
                     pointer.name, address, item);
}

std::string value_of_bits(DType dtype, const std::string& bits) {
  switch (dtype) {
    case bool_: return fmt::format("({} != 0)", bits);
    case uint8: return fmt::format("Byte({})", bits);
    case int32: return fmt::format("int({})", bits);
    case int64: return fmt::format("Long(packUint2x32({}))", bits);
    case float32: return fmt::format("uintBitsToFloat({})", bits);
    case float64: return fmt::format("as_double(packUint2x32({}))", bits);
    default: return fmt::format("w_from_{}({})", to_string(dtype), bits);
  }
}

std::string bits_of_value(DType dtype, const std::string& value) {
  switch (dtype) {
    case int64: return fmt::format("unpackUint2x32(ULong({}))", value);
    case float32: return fmt::format("floatBitsToUint({})", value);
    case float64: return fmt::format("unpackUint2x32(doubleBitsToUint64({}))", value);
    default:
      return is_half(dtype) ? fmt::format("w_to_{}({})", to_string(dtype), value)
                            : fmt::format("uint({})", value);
  }
}

class GlslDialect final : public Dialect {
 public:
  explicit GlslDialect(const GlslOptions& options) : options_(options) {}

  std::string primitive(ir::Op op, DType from, DType to,
                        const std::array<std::string, 3>& arguments) const override {
    return glsl_primitive(op, from, to, arguments);
  }
  std::string in_form(Expression::Form form, const std::string& x) const override {
    if (form == Expression::Form::rough_exp) return fmt::format("exp2({} * 1.44269504)", x);
    const bool is_sine = form == Expression::Form::near_sin || form == Expression::Form::far_sin;
    return glsl_primitive(is_sine ? ir::Op::sin : ir::Op::cos, float32, float32, {x});
  }
  std::string converted(std::string_view type, const std::string& value) const override {
    return fmt::format("{}({})", type, value);
  }
  std::string double_literal(double value) const override { return fmt::format("({:.16e}lf)", value); }
  std::string_view exact() const override { return "precise "; }

  std::string pack_type(DType dtype, int width) const override {
    const int64_t words = words_in(dtype, width);
    return words == 1 ? "uint" : fmt::format("uvec{}", words);
  }
  std::string empty_pack() const override { return "0"; }

  std::string load(const Pointer& pointer, const std::string& address, int width) const override {
    const int64_t bytes = width * itemsize(pointer.dtype);
    if (!pointer.shared)
      return fmt::format("{}({})", bytes < 4 ? "uint" : "", referenced(pointer, address, width, false));
    if (bytes >= 4) return fmt::format("w_load{}({})", bytes, first_word(pointer, address));
    return fmt::format("bitfieldExtract(w_load4({}), {}, {})", first_word(pointer, address),
                       first_bit(pointer, address), 8 * bytes);
  }

  std::string store(const Pointer& pointer, const std::string& address, int width,
                    const std::string& pack) const override {
    const int64_t bytes = width * itemsize(pointer.dtype);
    if (!pointer.shared) {
      return fmt::format("{} = {}({});", referenced(pointer, address, width, true),
                         bytes < 4 ? fmt::format("uint{}_t", 8 * bytes) : "", pack);
    }
    if (bytes >= 4) return fmt::format("w_store{}({}, {});", bytes, first_word(pointer, address), pack);
    return fmt::format("w_store_bits({}, {}, {}, {});", first_word(pointer, address),
                       first_bit(pointer, address), 8 * bytes, pack);
  }

  std::string atomic_add(const Pointer& pointer, const std::string& address,
                         const std::string& pack) const override {
    return fmt::format("atomicAdd(weft_shared[{}], {});", first_word(pointer, address), pack);
  }

  std::string unpack(DType dtype, int width, const std::string& pack, int element) const override {
    const int64_t item = itemsize(dtype);
    if (width == 1) return value_of_bits(dtype, pack);
    if (item == 8) return value_of_bits(dtype, pack + (element == 0 ? ".xy" : ".zw"));
    const std::string word = word_of(pack, words_in(dtype, width), element * item / 4);
    return value_of_bits(dtype, item == 4 ? word
                                          : fmt::format("bitfieldExtract({}, {}, {})", word,
                                                        8 * (element * item % 4), 8 * item));
  }

  std::string pack(DType dtype, std::span<const std::string> values) const override {
    std::string list = bits_of_value(dtype, values[0]);
    for (int i = 1; i < std::ssize(values); ++i) {
      const int64_t shift = 8 * (i * itemsize(dtype) % 4);
      const std::string bits = bits_of_value(dtype, values[i]);
      list += shift == 0 ? ", " + bits : fmt::format(" | {} << {}", bits, shift);
    }
    return converted(pack_type(dtype, static_cast<int>(values.size())), list);
  }

  std::string allocate(const Pointer& pointer, const std::string& offset) const override {
    return fmt::format("const int {} = (int({}) >> 4) * 4;", pointer.name, offset);
  }

  // GLSL can only ask to unroll all of a loop, so a part is a loop of its own.
  std::string loop(std::string_view type, const std::string& name, const std::string& count,
                   int unroll) const override {
    std::string plain = fmt::format("for ({2} {0} = 0; {0} < {1}; ++{0})", name, count, type);
    int64_t steps = 0;
    const char* end = count.data() + count.size();
    if (!options_.unrolls || unroll == 0 || std::from_chars(count.data(), end, steps).ptr != end)
      return plain;
    if (unroll == fully || steps <= unroll) return "[[unroll]] " + plain;
    int part = unroll;
    while (steps % part != 0) --part;
    const bool divides = 2 * part > unroll;
    return fmt::format(
        "[[dont_unroll]] for (Index {0}_first = 0; {0}_first < {1}; {0}_first += {2})\n"
        "[[unroll]] for (Index {0}_step = 0, {0} = {0}_first; {0}_step < {2}; ++{0}_step, ++{0}){3}",
        name, count, divides ? part : unroll, divides ? "" : fmt::format(" if ({} < {})", name, count));
  }

  std::string_view barrier(Barrier scope) const override {
    if (scope == Barrier::warp) return "";
    expect(scope == Barrier::block, "only CUDA has clusters and specialised warps");
    return "w_barrier";
  }
  std::string_view message(Message::Kind /*kind*/) const override {
    internal_error("only on CUDA do blocks send messages");
  }

  // Metal shuffles nothing wider than a word.
  std::string shuffle(DType dtype, const std::string& value, int distance) const override {
    const DType type = compute_type(dtype);
    return value_of_bits(type,
                         fmt::format("subgroupShuffleXor({}, {})", bits_of_value(type, value), distance));
  }

  std::string kernel(const Kernel& kernel, const std::string& body) const override {
    return glsl_kernel(options_, kernel, body);
  }

 private:
  GlslOptions options_;
};

}  // namespace

std::unique_ptr<Dialect> make_glsl_dialect(const GlslOptions& options) {
  return std::make_unique<GlslDialect>(options);
}

}  // namespace weft::gpu
