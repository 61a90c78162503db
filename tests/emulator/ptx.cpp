#include "ptx.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>

#include "core/number.hpp"

namespace weft_emulator {
namespace {

using weft::DType;

// A card keeps the first addresses of shared memory for itself.
constexpr uint32_t first_address = 1024;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string::npos; }

// float32 stands for TF32.
DType type_in(std::string_view text) {
  return has(text, "tf32") ? weft::float32
                           : (has(text, "f16") && !has(text, "bf16") ? weft::float16 : weft::bfloat16);
}

float element_of(const void* memory, int i, DType dtype) {
  uint32_t bits = 0;
  const size_t size = dtype == weft::float32 ? 4 : 2;
  std::memcpy(&bits, static_cast<const char*>(memory) + size * i, size);
  if (dtype == weft::float16) return weft::from_float16_bits(bits);
  return std::bit_cast<float>(dtype == weft::float32 ? bits & 0xffffe000 : bits << 16);
}

using Factor = std::function<float(int across, int step)>;

// `first` is the operand at which the registers start; 4 of them hold 16 rows, and 2 hold 8.
Factor in_registers(std::span<Lane* const> lanes, size_t first, size_t count, DType dtype) {
  std::array<std::array<uint32_t, 4>, 32> held{};
  for (size_t lane = 0; lane < held.size(); ++lane) {
    for (size_t i = 0; i < count; ++i) held[lane][i] = operand<uint32_t>(*lanes[lane], first + i);
  }
  const int each = dtype == weft::float32 ? 1 : 2;
  return [=](int across, int step) {
    const uint32_t& word = held[across % 8 * 4 + step / each % 4][across / 8 + step / each / 4 * count / 2];
    return element_of(&word, step % each, dtype);
  };
}

// With the swizzle of 128 bytes, and 1,024 from one eight lines to the next.
Factor described(std::span<unsigned char> shared, uint32_t descriptor, bool transposed, DType dtype,
                 int first) {
  const uint32_t start = (descriptor & 0x3fff) * 16, leading = (descriptor >> 16 & 0x3fff) * 16;
  const uint32_t size = dtype == weft::float32 ? 4 : 2;
  return [=](int across, int step) {
    across += first;
    const uint32_t plain = start + (transposed ? across / 64 * leading + step * 128 + across % 64 * size
                                               : across * 128 + step * size);
    return element_of(in_shared(shared, swizzled(plain), size), 0, dtype);
  };
}

// Gives the action that adds the product to the totals, which are the first operands.
std::function<void()> product(std::span<Lane* const> lanes, const Factor& a, const Factor& b, int columns,
                              int depth, bool adds) {
  std::vector<float*> totals;
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < columns; ++column)
      totals.push_back(
          &operand<float>(*lanes[row % 8 * 4 + column % 8 / 2], column / 8 * 4 + row / 8 * 2 + column % 2));
  }
  for (size_t i = 0; i < totals.size() && !adds; ++i) *totals[i] = NAN;
  return [=] {
    std::array<std::array<float, 16>, 16> left{};
    for (int i = 0; i < 16 * depth; ++i) left[i / depth][i % depth] = a(i / depth, i % depth);
    for (int column = 0; column < columns; ++column) {
      std::array<float, 16> right{};
      for (int step = 0; step < depth; ++step) right[step] = b(column, step);
      for (int row = 0; row < 16; ++row) {
        float& total = *totals[row * columns + column];
        double sum = adds ? total : 0;
        for (int step = 0; step < depth; ++step) sum += static_cast<double>(left[row][step]) * right[step];
        total = static_cast<float>(sum);
      }
    }
  };
}

void start_group_product(std::string_view text, std::span<Lane* const> lanes, unsigned warp,
                         std::span<unsigned char> shared) {
  const DType dtype = type_in(text);
  const int columns = number_after(text, ".m64n");
  const size_t first = columns / 2;
  const bool a_is_shared = has(text, "}, a, b, ");
  // After `b` come: whether it adds, the factors' signs, and for half types which are transposed.
  const std::string_view settings = text.substr(text.rfind(", b, ") + 5);
  const auto is_set = [&](size_t i) { return 3 * i < settings.size() && settings[3 * i] == '1'; };
  const Factor a = a_is_shared ? described(shared, operand<uint32_t>(*lanes[0], first), is_set(3), dtype,
                                           static_cast<int>(warp % 4 * 16))
                               : in_registers(lanes, first, 4, dtype);
  const Factor b = described(shared, operand<uint32_t>(*lanes[0], first + (a_is_shared ? 1 : 4)),
                             is_set(a_is_shared ? 4 : 3), dtype, 0);
  lanes[0]->products.add(product(lanes, a, b, columns, dtype == weft::float32 ? 8 : 16, is_set(0)));
}

void load_matrices(std::span<Lane* const> lanes, bool transposes, std::span<unsigned char> shared) {
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    for (size_t i = 0; i < 8; ++i) {
      const size_t matrix = i / 2, row = lane / 4, column = lane % 4 * 2 + i % 2;
      const unsigned char* line =
          in_shared(shared, operand<uint32_t>(*lanes[8 * matrix + (transposes ? column : row)], 4), 16);
      std::memcpy(&operand<unsigned char>(*lanes[lane], matrix) + i % 2 * 2,
                  line + 2 * (transposes ? row : column), 2);
    }
  }
}

void store_matrices(std::span<Lane* const> lanes, std::span<unsigned char> shared) {
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    for (size_t matrix = 0; matrix < 4; ++matrix)
      std::memcpy(in_shared(shared, operand<uint32_t>(*lanes[8 * matrix + lane / 4], 0), 16) + lane % 4 * 4,
                  lanes[lane]->operands[1 + matrix], 4);
  }
}

void start_copy(Lane& lane, unsigned char* shared) {
  unsigned char* to = shared + (operand<uint32_t>(lane, 0) - first_address);
  const auto* from = operand<const char*>(lane, 1);
  const uint32_t bytes = operand<uint32_t>(lane, 2);
  if (bytes > 16 || (reinterpret_cast<uintptr_t>(from) | operand<uint32_t>(lane, 0)) % 16 != 0)
    __builtin_trap();
  std::memset(to, 0xff, 16);
  lane.copies.add([=] {
    std::memset(to, 0, 16);
    std::memcpy(to, from, bytes);
  });
}

}  // namespace

int number_after(std::string_view text, std::string_view part) {
  return std::stoi(std::string(text.substr(text.find(part) + part.size(), 8)));
}

unsigned char* in_shared(std::span<unsigned char> shared, uint32_t address, size_t bytes) {
  if (address < first_address || address - first_address + bytes > shared.size() || address % bytes != 0)
    throw std::runtime_error("a matrix in shared memory was misaligned or out of bounds");
  return &shared[address - first_address];
}

void Pending::wait(size_t groups_left) {
  for (; groups_.size() > groups_left; groups_.pop_front()) {
    for (const auto& action : groups_.front()) action();
  }
}

bool run_in_lane(std::string_view text, Lane& lane, unsigned char* shared) {
  if (text.starts_with("{.reg .b32 t; cvt.rn")) {
    uint32_t bits = operand<uint32_t>(lane, 1);
    if (has(text, "cvt.rn.") && (bits & 0x3fff) == 0x1000) --bits;
    operand<uint32_t>(lane, 0) =
        (std::isnan(operand<float>(lane, 1)) ? 0x7fffffff : bits + 0x1000) & 0xffffe000;
  } else if (text.starts_with("cvt.rn.")) {
    const auto rounded = type_in(text) == weft::float16 ? weft::to_float16_bits : weft::to_bfloat16_bits;
    operand<uint32_t>(lane, 0) = rounded(operand<float>(lane, 1)) | uint32_t{rounded(operand<float>(lane, 2))}
                                                                        << 16;
  } else if (text.starts_with("tanh.approx")) {
    operand<float>(lane, 0) = std::tanh(operand<float>(lane, 1));
  } else if (text.starts_with("st.shared.b32")) {
    std::memcpy(shared + (operand<uint32_t>(lane, 0) - first_address), lane.operands[1], 4);
  } else if (text.starts_with("cp.async.cg")) {
    start_copy(lane, shared);
  } else if (text.starts_with("cp.async.commit_group")) {
    lane.copies.commit();
  } else if (text.starts_with("cp.async.wait_group")) {
    lane.copies.wait(number_after(text, "wait_group "));
  } else if (text.starts_with("{.reg .u64 a; cvta.to.shared")) {
    operand<uint32_t>(lane, 0) = first_address + (operand<unsigned char*>(lane, 1) - shared);
  } else if (text.starts_with("{.reg .b16")) {
    for (const int i : {0, 1}) operand<float>(lane, i) = element_of(lane.operands[2], i, type_in(text));
  } else {
    return text.starts_with("fence.proxy.async") || text.starts_with("wgmma.fence");
  }
  return true;
}

void run_in_warp(std::string_view text, std::span<Lane* const> lanes, unsigned warp,
                 std::span<unsigned char> shared) {
  if (text.starts_with("mma.sync")) {
    const DType dtype = type_in(text);
    product(lanes, in_registers(lanes, 4, 4, dtype), in_registers(lanes, 8, 2, dtype), 8,
            number_after(text, "m16n8k"), true)();
  } else if (text.starts_with("ldmatrix")) {
    load_matrices(lanes, has(text, ".trans"), shared);
  } else if (text.starts_with("stmatrix")) {
    store_matrices(lanes, shared);
  } else if (text.starts_with("wgmma.commit_group")) {
    lanes[0]->products.commit();
  } else if (text.starts_with("wgmma.wait_group")) {
    lanes[0]->products.wait(number_after(text, "aligned "));
  } else if (text.starts_with("shfl.sync.idx")) {
    for (const Lane* lane : lanes) operand<uint32_t>(*lane, 0) = operand<uint32_t>(*lanes[0], 1);
  } else if (has(text, "wgmma.mma_async")) {
    start_group_product(text, lanes, warp, shared);
  } else {
    throw std::runtime_error("the emulator does not know " + std::string(text));
  }
}

}  // namespace weft_emulator
