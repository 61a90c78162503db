#include "backends/gpu/writer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/type.hpp"

namespace weft::gpu {
namespace {

std::string integer_literal(int64_t value) {
  if (value == INT64_MIN) return "(-9223372036854775807L - 1)";
  const std::string digits = fmt::format("{}{}", value, std::abs(value) > INT32_MAX ? "L" : "");
  return value < 0 ? "(" + digits + ")" : digits;
}

}  // namespace

void Writer::add_line(const std::string& line) {
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = line.find('\n', start);
    text_.append(2 * static_cast<size_t>(depth_), ' ').append(line, start, end - start) += '\n';
  }
}

std::string Writer::open_loop(const std::string& count, int unroll) {
  std::string name = new_name("i");
  open("{}", dialect_.loop(name, count, unroll));
  return name;
}

void Writer::close() {
  --depth_;
  add_line("}");
}

std::string Writer::new_name(std::string_view prefix) { return fmt::format("{}{}", prefix, names_++); }

std::string Writer::let(std::string_view type, const std::string& value) {
  std::string name = new_name("v");
  line("const {} {} = {};", type, name, dialect_.converted(type, value));
  return name;
}

std::string Writer::variable(std::string_view type, const std::string& value, std::string_view prefix) {
  std::string name = new_name(prefix);
  line("{} {} = {};", type, name, dialect_.converted(type, value));
  return name;
}

void Writer::combine(ir::Op op, DType dtype, const std::string& total, const std::string& term) {
  line("{} = {};", total, dialect_.primitive(op, dtype, dtype, {total, term}));
}

void Writer::place_in_shared(const Storage& storage, int64_t offset) {
  line("{}", dialect_.shared_pointer(storage, size(offset)));
}

std::string Writer::element(const Storage& storage, const std::string& address) const {
  return dialect_.unpacked(storage.dtype, 1, dialect_.load_pack(storage, address, 1), 0);
}

std::vector<std::string> Writer::load(const Storage& storage, const std::string& address, int width,
                                      const std::string& condition) {
  const std::string type = dialect_.pack_type(storage.dtype, width);
  const std::string loaded = dialect_.load_pack(storage, address, width);
  const std::string pack =
      condition.empty() ? let(type, loaded) : variable(type, dialect_.empty_pack(), "pack");
  if (!condition.empty()) line("if ({}) {} = {};", condition, pack, loaded);
  std::vector<std::string> values(width);
  for (int i = 0; i < width; ++i) values[i] = dialect_.unpacked(storage.dtype, width, pack, i);
  return values;
}

void Writer::store(const Storage& storage, const std::string& address, const std::vector<std::string>& values,
                   const std::string& condition) {
  line("{}{}", condition.empty() ? "" : "if (" + condition + ") ",
       dialect_.store_pack(storage, address, static_cast<int>(values.size()),
                           dialect_.packed(storage.dtype, values)));
}

// A kernel's parameters take at most 4 KiB.
bool Writer::takes_arguments() const { return sizes_as_arguments_ && arguments_.size() < 140; }

// Equal values share an argument. That keeps them few, at the price of a text for each pattern of equalities.
std::string Writer::argument(uint64_t bits) {
  const auto place = std::ranges::find(arguments_, bits) - arguments_.begin();
  if (place == std::ssize(arguments_)) arguments_.push_back(bits);
  return fmt::format("a{}", place);
}

std::string Writer::size(int64_t value) {
  if (value == 0 || value == 1) return std::to_string(value);
  return takes_arguments() ? fmt::format("Index({})", argument(value)) : integer_literal(value);
}

std::string Writer::constant(Number value, DType dtype) {
  if (dtype == bool_) return value.integer != 0 ? "true" : "false";
  const bool is_plain =
      is_floating(dtype) ? value.real == 0 || value.real == 1 : value.integer == 0 || value.integer == 1;
  const bool is_argument = takes_arguments() && !is_plain;
  if (!is_floating(dtype))
    return fmt::format("{}({})", value_type(dtype),
                       is_argument ? argument(value.integer) : integer_literal(value.integer));
  if (dtype == float64) {
    const auto bits = std::bit_cast<int64_t>(value.real);
    if (is_argument) return fmt::format("as_double({})", argument(bits));
    if (std::isnormal(value.real) || value.real == 0) return dialect_.double_literal(value.real);
    return fmt::format("as_double(Long({}))", integer_literal(bits));
  }
  const auto narrow = static_cast<float>(value.real);
  const auto bits = std::bit_cast<uint32_t>(narrow);
  if (is_argument) return fmt::format("as_float(uint({}))", argument(bits));
  if (std::isnormal(narrow) || narrow == 0) return fmt::format("({:.8e}f)", narrow);
  return fmt::format("as_float({:#x}u)", bits);
}

}  // namespace weft::gpu
