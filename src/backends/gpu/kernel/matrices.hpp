// Products of tiles on tensor cores.
//
// Four warps, a *warpgroup*, hold 64 rows of totals. A thread has two rows, 8 apart, and of each 8 columns
// two neighbours: a *fragment*. Hopper multiplies with one instruction for the warpgroup. Earlier cards take
// the same matrices in shared memory, and give the same fragments, with instructions for each warp.
#pragma once

#include "backends/gpu/kernel/expressions.hpp"
#include "core/type.hpp"

namespace weft::gpu {

inline constexpr int group_threads = 128, group_rows = 64;

/// Lines of 128 bytes, whose pieces of 16 are permuted by the line's number, so that no access meets a bank
/// twice. What is wider continues after all the lines.
struct SharedMatrix {
  DType dtype = bfloat16;
  int lines = 0, width = 0;  // multiples of 8 lines, and of 16 bytes
  /// Its lines are the steps of the sum. Only for half types.
  bool transposed = false;
  Value start;  // in bytes, from the start of shared memory; a multiple of 1,024

  int64_t bytes() const { return int64_t{lines} * round_up(width * itemsize(dtype), 128); }
  /// Of an element, in bytes from `start`.
  Value offset(const Value& line, const Value& x) const;
  SharedMatrix turned() const { return {dtype, lines, width, !transposed, start}; }
  /// From that multiple of 64 along the axis that is not summed.
  SharedMatrix from(const Value& first) const;
};

/// A matrix in the device's memory, and how much of it a tile may read. Beyond that are zeros.
struct MatrixSource {
  struct Axis {
    int64_t stride;
    Value left;  // empty if it covers the tile
  };
  Buffer buffer;
  Value origin;
  int64_t multiple = 1;  // which divides the origin
  Axis line, x;
};

/// The rows or the columns of a thread's fragment.
struct FragmentAxis {
  Tiled tiled;
  Values indices;
  Values clamped;  // to the loop
};

class Matrices {
 public:
  /// The kernel must have its number of threads, and needs so much shared memory.
  Matrices(KernelBuilder& b, const Target& target, int64_t shared_bytes);

  const Value& group() const { return group_; }
  /// `first` is the warpgroup's. With `is_inside`, the tile is known to lie within the loop.
  FragmentAxis rows(int loop, const Value& first, int64_t extent, bool is_inside) const;
  FragmentAxis columns(int loop, const Value& first, int count, int64_t extent, bool is_inside) const;
  /// Variables that hold zeros.
  Tile totals(int columns) const;

  /// The block starts to copy. See `await_fetches`.
  void fetch(const SharedMatrix& to, const MatrixSource& from) const;
  void end_fetches() const { add({Intrinsic::end_copies}); }
  /// A barrier, after which products see all but so many of the last groups of fetches, and all plain stores.
  void await_fetches(int pending = 0) const;
  /// Products see this thread's plain stores after the next barrier.
  void show_stores() const;
  /// Shared memory, as an array for plain loads and stores.
  Buffer memory(DType dtype) const;
  /// Of that byte of shared memory, as an Intrinsic takes it.
  Value address(const Value& byte) const { return convert(Scalar::uint32, base_ + byte); }

  /// The left factor of a product is in shared memory, or is what `paired` gives.
  using Left = std::variant<SharedMatrix, Values>;
  Values paired(const Tile& fragment, DType dtype) const;
  Value rounded_to_tf32(const Value& x) const {
    return apply(has_groups_ ? Intrinsic::to_even_tf32 : Intrinsic::to_tf32, Scalar::float32, {x});
  }
  Tile unpaired(const Values& pairs, DType dtype) const;
  /// Between those and a matrix with a line for each of the warpgroup's rows.
  void store_pairs(const SharedMatrix& to, const Values& pairs) const;
  Values load_pairs(const SharedMatrix& from) const;

  /// totals += a * b over `depth` steps. Without `adds`, the totals must be new. It may only start: totals
  /// and factors must be left alone until `await_products`.
  struct Product {
    Tile totals;
    Left a;
    SharedMatrix b;
    int depth;
    bool adds = true;
  };
  void multiply(const std::vector<Product>& products) const;
  /// Until so many of the last calls of `multiply` are left. It must be given the totals that are then done.
  void await_products(const std::vector<Tile>& totals, int pending = 0) const;

  /// The one result of an instruction.
  Value apply(Intrinsic::Kind kind, Scalar type, Values operands, DType dtype = float32) const;

 private:
  void add(Intrinsic intrinsic) const { b_.add({std::move(intrinsic)}); }
  void fetch_piece(const SharedMatrix& to, const MatrixSource& from, const Value& offset, const Value& line,
                   const Value& x) const;
  Values load_square(const SharedMatrix& matrix, const Value& across, int step, bool is_left) const;
  void multiply_in_warps(const Product& product) const;
  void multiply_in_group(const Product& product) const;

  KernelBuilder& b_;
  bool has_groups_;
  Value base_, group_;
};

}  // namespace weft::gpu
