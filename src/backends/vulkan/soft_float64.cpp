#include "backends/vulkan/soft_float64.hpp"

#define SPV_ENABLE_UTILITY_CODE
#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>
#include <spirv/unified1/spirv.hpp>
#include <utility>
#include <vector>

#include "core/check.hpp"

namespace weft::vulkan {
namespace {

using Words = std::vector<uint32_t>;
using Instruction = std::span<const uint32_t>;

constexpr size_t header_words = 5, bound_word = 3;

spv::Op opcode(Instruction instruction) { return static_cast<spv::Op>(instruction[0] & spv::OpCodeMask); }

// Empty for an instruction that only moves its operands.
std::string_view soft_name(Instruction instruction, bool gives_double) {
  switch (opcode(instruction)) {
    case spv::OpFAdd: return "add";
    case spv::OpFSub: return "subtract";
    case spv::OpFMul: return "multiply";
    case spv::OpFDiv: return "divide";
    case spv::OpFNegate: return "negate";
    case spv::OpFOrdEqual: return "equal";
    case spv::OpFUnordNotEqual: return "unequal";
    case spv::OpFOrdLessThan: return "less";
    case spv::OpFOrdGreaterThan: return "greater";
    case spv::OpFOrdLessThanEqual: return "at_most";
    case spv::OpFOrdGreaterThanEqual: return "at_least";
    case spv::OpIsNan: return "is_nan";
    case spv::OpIsInf: return "is_inf";
    case spv::OpFConvert: return gives_double ? "from_float" : "to_float";
    case spv::OpConvertSToF: return "from_signed";
    case spv::OpConvertUToF: return "from_unsigned";
    case spv::OpConvertFToS:
    case spv::OpConvertFToU: return "to_integer";
    case spv::OpExtInst: break;
    default: return "";
  }
  switch (instruction[4]) {
    case GLSLstd450FAbs: return "abs";
    case GLSLstd450Floor: return "floor";
    case GLSLstd450Ceil: return "ceil";
    case GLSLstd450Trunc: return "trunc";
    case GLSLstd450RoundEven: return "round";
    case GLSLstd450Sqrt: return "sqrt";
    default: internal_error("a kernel uses only the functions of float64 that software can replace");
  }
}

class Softener {
 public:
  explicit Softener(const Words& module) : out_(module.begin(), module.begin() + header_words) {
    for (size_t at = header_words; at < module.size(); at += instructions_.back().size())
      study(instructions_.emplace_back(&module[at], module[at] >> spv::WordCountShift));
  }

  Words rewritten() {
    for (const Instruction instruction : instructions_) {
      if (!replace_declaration(instruction) && !replace_operation(instruction))
        out_.insert(out_.end(), instruction.begin(), instruction.end());
    }
    return out_;
  }

 private:
  void study(Instruction instruction) {
    bool has_result = false, has_type = false;
    spv::HasResultAndType(opcode(instruction), &has_result, &has_type);
    if (has_result && has_type) type_of_[instruction[2]] = instruction[1];
    if (opcode(instruction) == spv::OpName) {
      const std::string_view name = reinterpret_cast<const char*>(&instruction[2]);
      if (name.starts_with("soft_")) functions_[name.substr(5, name.find('(') - 5)] = instruction[1];
    } else if (opcode(instruction) == spv::OpTypeFloat && instruction[2] == 64) {
      double_ = instruction[1];
    } else if (opcode(instruction) == spv::OpTypeInt) {
      integer_bits_[instruction[1]] = instruction[2];
      if (instruction[2] == 64 && instruction[3] == 0) bits_ = instruction[1];
    }
  }

  uint32_t new_id() { return out_[bound_word]++; }
  bool is_double(uint32_t value) { return double_ != 0 && type_of_[value] == double_; }

  void add(spv::Op op, const Words& operands) {
    out_.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
    out_.insert(out_.end(), operands.begin(), operands.end());
  }
  uint32_t add_value(spv::Op op, uint32_t type, Words operands) {
    const uint32_t id = new_id();
    operands.insert(operands.begin(), {type, id});
    add(op, operands);
    return id;
  }

  bool replace_declaration(Instruction instruction) {
    const spv::Op op = opcode(instruction);
    if (op == spv::OpCapability) return instruction[1] == spv::CapabilityFloat64;
    if (op == spv::OpDecorate)
      return instruction[2] == spv::DecorationNoContraction && is_double(instruction[1]);
    if ((op == spv::OpTypeInt || op == spv::OpTypeFloat) && instruction[2] == 64) {
      if (instruction[1] != bits_ && instruction[1] != double_) return false;
      if (std::exchange(has_types_, true)) return true;
      add(spv::OpTypeInt, {bits_, 64, 0});
      if (double_ != 0) add(spv::OpTypeStruct, {double_, bits_});
      return true;
    }
    if (op != spv::OpConstant || instruction[1] != double_) return false;
    const uint32_t bits = add_value(spv::OpConstant, bits_, {instruction[3], instruction[4]});
    add(spv::OpConstantComposite, {double_, instruction[2], bits});
    return true;
  }

  // An integer or a float64 as 64 bits; anything else as it is.
  uint32_t as_argument(uint32_t value, bool is_signed) {
    if (is_double(value)) return add_value(spv::OpCompositeExtract, bits_, {value, 0});
    const auto integer = integer_bits_.find(type_of_[value]);
    if (integer == integer_bits_.end() || integer->first == bits_) return value;
    const spv::Op widen = is_signed ? spv::OpSConvert : spv::OpUConvert;
    return add_value(integer->second == 64 ? spv::OpBitcast : widen, bits_, {value});
  }

  void define_from_bits(uint32_t type, uint32_t id, uint32_t bits) {
    spv::Op op = spv::OpCompositeConstruct;
    if (type != double_) op = integer_bits_.at(type) == 64 ? spv::OpBitcast : spv::OpSConvert;
    add(type == bits_ ? spv::OpCopyObject : op, {type, id, bits});
  }

  bool replace_operation(Instruction instruction) {
    const spv::Op op = opcode(instruction);
    bool has_result = false, has_type = false;
    spv::HasResultAndType(op, &has_result, &has_type);
    if (!has_type || instruction.size() < 4) return false;
    const uint32_t type = instruction[1], id = instruction[2];
    const Instruction operands = instruction.subspan(op == spv::OpExtInst ? 5 : 3);
    if (type != double_ && !is_double(operands[0])) return false;
    if (op == spv::OpBitcast) {
      define_from_bits(type, id, as_argument(operands[0], false));
      return true;
    }
    const std::string_view name = soft_name(instruction, type == double_);
    if (name.empty()) return false;
    Words call{functions_.at(name)};
    for (const uint32_t operand : operands) call.push_back(as_argument(operand, op == spv::OpConvertSToF));
    if (type_of_[call[0]] == bits_) {
      define_from_bits(type, id, add_value(spv::OpFunctionCall, bits_, call));
    } else {
      call.insert(call.begin(), {type, id});
      add(spv::OpFunctionCall, call);
    }
    return true;
  }

  std::vector<Instruction> instructions_;
  std::map<uint32_t, uint32_t> type_of_, integer_bits_;
  std::map<std::string_view, uint32_t> functions_;
  uint32_t double_ = 0, bits_ = 0;  // the types
  bool has_types_ = false;
  Words out_;
};

}  // namespace

std::string with_soft_float64(const std::string& spirv) {
  Words module(spirv.size() / 4);
  std::memcpy(module.data(), spirv.data(), spirv.size());
  const Words result = Softener(module).rewritten();
  return {reinterpret_cast<const char*>(result.data()), 4 * result.size()};
}

}  // namespace weft::vulkan
