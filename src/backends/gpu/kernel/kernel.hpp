// The kernel IR: what lies between a fusion and its source. A strategy builds it, `lower_to_threads` replaces
// the statements about tiles and blocks, and a dialect prints it.
#pragma once

#include <array>

#include "backends/gpu/kernel/value.hpp"
#include "backends/gpu/target.hpp"
#include "compiler/program/program.hpp"

namespace weft::gpu {

struct Buffer {
  Pointer pointer;
  int alignment = 16;    // in bytes
  Value origin = 0;      // the address of its first element, where it holds only some rows
  bool guarded = false;  // a Variable's memory, which is not written once an index has failed its check

  DType dtype() const { return pointer.dtype; }
};

/// A step along each of a tile's three axes. For a product they are m, n and k.
using Point = std::array<int, 3>;

/// Values in a thread's registers. Along an axis with one step, they are the same at every point.
struct Tile {
  Point steps{1, 1, 1};
  Values values;

  size_t place(const Point& point) const;
  const Value& at(const Point& point) const { return values[place(point)]; }
};

/// All the points within `steps`. The last axis is the slowest, and the middle one the fastest.
std::vector<Point> points_within(const Point& steps);

/// Variables that each hold a partial result of one reduction.
struct Totals {
  ir::Op combine;
  DType dtype;
  /// With a rule, those for its first value come first. A value that is the same in several partial results,
  /// such as a count, has one variable for them all.
  Values values;
  const ir::MergeRule* rule = nullptr;
};

struct Statement;
using Statements = std::vector<Statement>;

struct Define {
  Value variable, value;
  /// The arithmetic that gives an `exact` variable its values is never rearranged.
  enum Use : uint8_t { constant, changing, exact } use = constant;
};
struct Assign {
  Value variable, value;
};
/// Names a place in shared memory, at a multiple of 16 bytes.
struct Allocate {
  Pointer pointer;
  Value offset;
};
struct Store {
  Pointer to;
  Value address, pack;
  bool adds = false;  // atomically: to an int32 in shared memory, or with Target::has_float_atomics
};
/// For For::unroll.
inline constexpr int fully = -1;
struct For {
  Value index, count;  // from 0
  int unroll = 0;      // so many times, or `fully`, or for 0 as the compiler likes
  Statements body;
};
struct While {
  Value condition;
  Statements body;
};
/// With a condition that is always true, it only ends the life of its variables.
struct If {
  Value condition;
  Statements body, otherwise;
};
struct Return {};

/// Every thread of the warp, the block or the cluster must reach it.
enum class Barrier : uint8_t {
  warp,  // keeps the assembler from moving earlier loads into a later branch
  block,
  specialised_warps,  // of a block whose warps come to it from different places
  cluster,
  cluster_arrive,  // the two halves of `cluster`, which order no memory
  cluster_wait,
  cluster_exit,  // keeps a block's shared memory until the others are done with it
};

/// The blocks of a cluster store into each other's shared memory and count the bytes at a mailbox there, so
/// that nothing waits for the stores to the device's memory. The first operand is the mailbox's address.
///
/// With Target::blocks_may_wait, any blocks can use the last three. Their mailboxes are int64s of the
/// device's memory that start as zeros, one for every 4 bytes.
struct Message {
  enum Kind : uint8_t {
    open,
    expect,       // (bytes), by one thread of the receiver
    await,        // (the parity of the round)
    send,         // (address, the receiver's rank, pack)
    take_ticket,  // (a variable, which gets the number of tickets taken before)
    publish,      // (pack)
    collect,      // (a variable, which gets that pack when it comes)
  } kind;
  Values operands;
};

/// The block copies whole arrays. All loads come before the first store, so that they are in flight together.
struct Copy {
  struct Array {
    Buffer from, to;
    int64_t size;
  };
  std::vector<Array> arrays;
};

/// totals += a * b, at every point within `steps`.
struct Multiply {
  Tile totals, a, b;
  Point steps;
};

/// Combines the totals of the threads whose numbers differ only in the `count` values of the bits above the
/// first `apart`, always in the same order. Every thread of their warps must reach it; beyond a warp, every
/// thread of the block, and it then takes shared memory from the start.
struct Reduce {
  Totals totals;
  int apart = 1, count = 1;
  bool only_first = false;  // the others have no use for the result
  /// And then those of the cluster's blocks, in which the first `apart` threads hold all the different
  /// totals. It may not be in a loop.
  bool across_cluster = false;
  /// For a sum within a block: if not empty, each of these variables gains the totals of the threads before
  /// its own.
  Values before;
};

/// One instruction of a card with tensor cores. kernel/matrices.hpp puts them together. An address is a
/// uint32 in shared memory, and so is a `pair` of half values.
struct Intrinsic {
  enum Kind : uint8_t {
    shared_address,  // of (an AddressOf)
    uniform,         // the warp's first (uint32), which the compiler then knows to be the same in all lanes
    pair,            // rounds (low, high)
    unpair,          // gives both
    to_tf32,         // ties away from zero
    to_even_tf32,    // on Hopper, where that is one instruction instead of four
    rough_tanh,      // within 2^-11 of its value
    start_copy,      // (address, AddressOf, how many of the 16 bytes are not zeros)
    end_copies,      // closes a group of them
    await_copies,    // until only `size` groups are left
    show_stores,     // to a warpgroup's products. A barrier must follow
    load_matrices,   // four of 8 by 8, from (the address of one line in each lane)
    store_matrices,  // (that address, four pairs), on Hopper
    store_pair,      // (address, pair)
    warp_product,    // 16 by 8 totals, from (four registers of a, two of b)
    open_products,   // of a warpgroup, after its registers were written
    group_product,   // 64 by `size` totals, from (four registers or a descriptor of a, a descriptor of b)
    end_products,
    await_products,  // until only `size` groups are left. Its results are their totals
    open_mailbox,    // (address). A phase ends after `size` arrivals, and the bytes that they expect
    arrive,          // (mailbox)
    expect_bytes,    // (mailbox): an arrival that announces `size` of them
    await_phase,     // (mailbox, parity)
    copy_box,        // (address, the AddressOf a TensorMap, mailbox, an index for each axis)
    team_barrier,    // (a number from 1 on), for `size` threads
    give_registers,  // so that each thread of the warpgroup has `size`
    take_registers,
  } kind;
  Values results;  // variables
  Values operands;
  DType dtype = float32;  // of the factors or the pair; float32 stands for TF32
  int size = 0;
  bool transposes_a = false, transposes_b = false;
  bool adds = true;  // to the totals
};

struct Statement {
  std::variant<Define, Assign, Allocate, Store, For, While, If, Return, Barrier, Message, Copy, Multiply,
               Reduce, Intrinsic>
      kind;
};

/// An operand of a half type as the copy engine sees it. That copies square boxes of the first two axes into
/// a SharedMatrix, with zeros beyond the extents.
struct TensorMap {
  static constexpr int box_side = 64;
  static constexpr size_t most_axes = 5;

  int operand = 0;
  int64_t offset = 0;
  Shape extents, strides;  // in elements. The first stride is 1, and the others are whole 16 bytes
};

/// Its parameters are the IndexFault, `repeats`, the operands that are not local, the scalars and the maps.
struct Kernel {
  std::vector<compiler::Operand> operands;
  std::vector<uint64_t> scalars;
  std::vector<TensorMap> maps;
  /// Sizes, strides and constants are scalars, so that one text serves many shapes.
  bool sizes_as_arguments = false;
  /// Its strategies prefer the plans that suit the most shapes.
  bool is_eager = false;
  Statements body;
  int variables = 0;
  std::vector<std::string> choices;  // what each strategy decided, for reading

  int64_t blocks = 0;
  int threads = block_threads;
  int team_threads = 0;    // if not 0, a Reduce waits only for so many neighbouring threads
  int cluster = 1;         // blocks in each
  int blocks_at_once = 1;  // for which a multiprocessor must have registers
  int64_t shared_bytes = 0;
  int shared_alignment = 16;
  bool wide_indices = false;
  /// A failed check also sets `stopped_flag`, which later steps of the same launch see.
  bool keeps_fault_flag = false;
  /// A thread may read from the device's memory what another one wrote before a barrier.
  bool rereads = false;
  /// If its one scalar is 1, its blocks take their parts from the last to the first.
  bool reversible = false;
  /// It may start as the blocks of the one ahead of it end, and waits for their stores by itself.
  bool waits_for_previous = false;
};

inline std::string operand_name(size_t number) { return "p" + std::to_string(number); }
inline std::string map_name(size_t number) { return "map" + std::to_string(number); }

/// Of a reversible kernel.
inline Value runs_backwards() { return Value({Expression::Argument{0}, Scalar::int64}) != 0; }

/// An int32 in the first 16 bytes of shared memory.
inline Buffer stopped_flag() { return {{"stopped", int32, true}}; }

}  // namespace weft::gpu
