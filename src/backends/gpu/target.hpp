// What planning needs to know about a GPU: the facts that its driver gives, and what things cost on it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weft::gpu {

/// A block has this many threads, unless a row reduction or a recurrent loop has the kernel to itself.
inline constexpr int block_threads = 256;
inline constexpr int warp_threads = 32;

/// Kernels are compiled to leave registers for this many blocks on a multiprocessor. Left to itself, the
/// compiler saves registers by waiting for each load, which makes small kernels a third slower.
inline constexpr int blocks_at_once = 2;

/// A tiling's time is the sum of these, each times how often it occurs. The same struct holds those counts.
struct TileCosts {
  double memory_latency = 0, shared_latency = 0, shuffle_latency = 0, barrier_latency = 0;
  double block_start = 0, step = 0, guarded_step = 0;
  double issue = 0, request = 0, fetched_byte = 0, own_instruction = 0;

  struct Term {
    std::string_view name;
    double TileCosts::* member;
  };
  static const std::array<Term, 11> terms;

  double cycles(const TileCosts& counts) const;
};

/// The values are those of a Hopper card. `bench/calibrate` fits the first, and WEFT_COSTS overrides any.
struct Costs {
  /// In clock cycles. Costs overlap, so most are less than one.
  TileCosts tiles{.memory_latency = 210,
                  .shared_latency = 30,
                  .shuffle_latency = 25,
                  .barrier_latency = 30,
                  .block_start = 60,
                  .step = 12,
                  .guarded_step = 30,
                  .issue = 0.12,
                  .request = 0.75,
                  .fetched_byte = 0.007,
                  .own_instruction = 1.5};
  /// What each multiprocessor can fetch while all do, in bytes a cycle.
  double bandwidth = 2500.0 / 132;

  /// A launch that waits for another: in cycles, and as what one block gets through in that time, in the
  /// units of ir::work, in bytes, and in steps of a reduction.
  double launch_cycles = 3000, launch_work = 400'000, launch_bytes = 136 << 10, launch_steps = 32768;

  /// Of a reduction through shared-memory tiles, in the time of one instruction in every thread of a block.
  double tile_load = 3, tile_fetch = 4, tile_block = 300, tile_result = 8, tile_launch = 2000,
         tile_partial_byte = 4e-4;

  /// Of a recurrent loop, in cycles: an exchange within a block, one within a cluster, and what each of the
  /// cluster's blocks adds to that.
  double block_exchange = 260, cluster_exchange = 350, cluster_member = 17;

  /// What a multiprocessor gets through in a cycle: multiplications of half types on tensor cores, in our
  /// kernels and in a library's, and other instructions.
  double tensor_rate = 1400, library_tensor_rate = 1600, instruction_rate = 120;
  /// Fewer multiplications are not worth a kernel of their own on tensor cores.
  double least_tensor_work = 1 << 24;
  /// The elements of a large table that are worked on at once.
  double table_block = 1 << 25;
};

/// Who multiplies tiles together: a warp, from Ampere on, or four of them, on Hopper.
enum class TensorCores : uint8_t { none, warp, warpgroup };

struct Target {
  int processors = 0;                       // multiprocessors
  int64_t shared_bytes = 0;                 // that a block can have
  int largest_cluster = 1;                  // of blocks that can reach each other's shared memory
  int64_t cache_bytes = int64_t{48} << 20;  // of the last level, where the driver tells
  int shuffle_lanes = warp_threads;         // how many neighbouring threads can shuffle: a power of two
  bool has_float64 = true;
  bool has_float_atomics = false;
  bool blocks_may_wait = false;  // for one that has started, since that always goes on
  bool sizes_blocks = true;      // a block may have any power of two from 32 to 1024 threads
  TensorCores tensor_cores = TensorCores::none;
  Costs costs;
};

/// With the costs that WEFT_COSTS now sets.
Target with_cost_overrides(Target target);

}  // namespace weft::gpu
