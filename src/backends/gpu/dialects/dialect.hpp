// What differs between the languages in which kernels are written: CUDA's C++ and GLSL.
//
// All other text keeps to what the two have in common:
//
// - The types are bool, Byte, int, uint, Long, ULong, float and double, and Index and Natural, which are
//   signed and unsigned and wide enough for any address. Arrays of them have a constant size.
// - A cast is written `Long(x)`. Nothing narrows by itself, and a bool is no number.
// - There are no pointers. Memory is reached through a Storage.
// - `thread` (an int) and `block_number` (an Index) say who is running, and `repeats` how often.
// - `least(a, b)` takes two of Index, `both(a, b)` is && without a branch, `as_float` and `as_double` read
//   bits, and `fault_raised()` says whether an index has failed its check.
// - GLSL reserves some plain words, such as input, output, sample, filter, half, shared and active.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "compiler/program/program.hpp"

namespace weft::gpu {

/// A block has this many threads, unless a sweep has the kernel to itself.
inline constexpr int block_threads = 256;
inline constexpr int warp_threads = 32;

/// The type in which values are computed.
std::string_view value_type(DType dtype);

/// Where a stage finds an operand.
struct Storage {
  std::string pointer;  // pN for the kernel's operand N, or a name from Writer::place_in_shared
  DType dtype = float32;
  int alignment = 16;  // in bytes
  bool shared = false;
  std::string bias;      // appended to each address, where only some rows are held
  bool guarded = false;  // written only while `sound` holds
};

/// What surrounds a kernel's statements.
struct Frame {
  std::span<const compiler::Operand> operands;  // those that are not local are passed
  int scalars = 0;                              // of type Long, named a0, a1 and so on
  int threads = block_threads;
  int shared_bytes = 0;
  bool wide_indices = false;
  /// A failed check then also sets `stopped`, an int32 at the start of shared memory.
  bool resident = false;
  /// Whether a thread reads from the device's memory what another one wrote before a barrier.
  bool rereads = false;
  int blocks_at_once = 1;  // for which a multiprocessor must have registers
  /// If not 0, the kernel waits for the one ahead of it, and lets the next start early if it has at most
  /// this many blocks.
  int overlapping_blocks = 0;
  // For kernels that only CUDA has.
  int cluster = 1;               // blocks that can reach each other's shared memory
  std::string_view definitions;  // that come before the kernel
};

class Dialect {
 public:
  virtual ~Dialect() = default;

  /// How many neighbouring threads can shuffle: a power of two, from 1 to `warp_threads`.
  virtual int shuffle_lanes() const = 0;
  virtual bool has_float64() const = 0;
  /// Whether Frame::threads may be any power of two from 32 to 1024.
  virtual bool sizes_blocks() const { return false; }

  /// Any primitive from `cast` on, applied to named values. `from` is the first one's type.
  virtual std::string primitive(ir::Op op, DType from, DType to,
                                const std::array<std::string, 3>& arguments) const = 0;
  /// A float32 exponential that may be off by a rounding of its argument.
  virtual std::string rough_exp(const std::string& x) const = 0;
  /// What may initialise a variable of that type, given a value of any.
  virtual std::string converted(std::string_view type, const std::string& value) const = 0;
  /// A normal number, or zero.
  virtual std::string double_literal(double value) const = 0;

  /// A pack is `width` neighbouring elements as they are stored: a power of two, of 16 bytes at most.
  /// Its address counts elements, and must be a multiple of `width`.
  virtual std::string pack_type(DType dtype, int width) const = 0;
  /// Initialises a pack of any type with zeros.
  virtual std::string empty_pack() const = 0;
  virtual std::string load_pack(const Storage& storage, const std::string& address, int width) const = 0;
  /// One statement.
  virtual std::string store_pack(const Storage& storage, const std::string& address, int width,
                                 const std::string& pack) const = 0;
  /// Between packs and values, which widens and rounds the half types. A pack that is wider than 1 is named.
  virtual std::string unpacked(DType dtype, int width, const std::string& pack, int element) const = 0;
  virtual std::string packed(DType dtype, std::span<const std::string> values) const = 0;
  /// The declaration of a name for shared memory, from `offset` bytes on, which is a multiple of 16.
  virtual std::string shared_pointer(const Storage& storage, const std::string& offset) const = 0;

  /// The head of a loop of `name` from 0 to `count`. `unroll` is as in Writer::open_loop.
  virtual std::string loop(const std::string& name, const std::string& count, int unroll) const = 0;
  /// A statement that every thread of the block must reach.
  virtual std::string_view barrier() const = 0;
  /// The value in the thread whose number differs by xor with `distance`, which is below `shuffle_lanes()`.
  /// Every thread of the warp must reach it.
  virtual std::string shuffle_xor(DType dtype, const std::string& value, int distance) const = 0;

  /// The whole text of a kernel, with the definitions that `body` uses.
  virtual std::string kernel(const Frame& frame, const std::string& body) const = 0;
};

/// A definition that a kernel gets only if it mentions the name.
struct Helper {
  std::string_view name, definition;
};

/// The definitions that `body` needs. A helper must come after those that it uses.
std::string helpers_for(std::span<const Helper> helpers, const std::string& body);

}  // namespace weft::gpu
