// Layers whose rows meet only in sums over all of them. A warpgroup takes 64 rows at a time through every
// nest, in its registers, and keeps the sums for its part of the rows. The weights stay in shared memory.
//
// All that the definition of such a call computes is (rows, width), but for those sums. Its nests are:
//
//   y[r,c] = f(x[r,c+d], x[r,d], anything else)    also without c
//   y[r,c] = f(sum(k: x[r,k] * w[c,k]))            of half types
//   s[r]   = f(sum(k: g(x[r,k])))                  or another reduction
//   t[p,c] = sum(r in part p: x[r,c])
//   t[p,m,n] = sum(r in part p: x[r,m] * y[r,n])   of half types
#pragma once

#include <optional>

#include "backends/gpu/tiles/factor.hpp"

namespace weft::gpu {

inline constexpr int64_t widest_row = 128;

struct RowsPlan {
  struct Step {
    enum Kind : uint8_t {
      map,
      layer,
      reduction,
      column_sum,
      outer_sum,  // also a column sum of a half type: its product with ones takes fewer registers
    };
    const ir::Node* node;
    Kind kind = map;
    ir::ValueIds reads;  // that the definition computes. Those of an outer sum are its factors
    int weights = -1;    // of a layer
    bool turns = false;  // those weights; or an outer sum's result, whose second factor then gives its rows
    bool synchronises = false;  // first, as it reads what other warps stored
    int stage = 0;              // how many layers come before it
  };
  struct Weights {
    Factor factor;
    int64_t count;
    SharedMatrix matrix;
  };
  struct Row {
    int64_t width = 1;
    int stage = 0, readers = 0;
    size_t last_use = 0;
    bool is_shared = false;  // between warps
    int64_t start = -1;      // of its copy in the warpgroup's shared memory, if it has one
    int columns() const { return static_cast<int>(round_up(width, 16)); }
    /// A late reader takes the copy, and spares the registers.
    bool is_reloaded(const Step& reader) const { return start >= 0 && reader.stage > stage + 1; }
  };

  DType dtype = bfloat16;  // of the factors
  int64_t rows = 0;
  std::vector<Step> steps;
  std::vector<Weights> weights;
  std::map<ir::ValueId, Row> values;
  int64_t ones_start = 0, common_bytes = 0, group_bytes = 0;
  int groups = 1, blocks_at_once = 1;
};

/// A read of x[r, c + shift], with zeros outside the row, or else of x[r, shift].
struct ColumnRead {
  int64_t shift = 0;
  bool moves = false;
};
/// In a nest whose first loops are r and any c, of rows of that width. Nothing for any other read.
std::optional<ColumnRead> column_read(const ir::Nest& nest, ir::ExprId read, int64_t width);

/// Nothing if it does not fit the card.
std::optional<RowsPlan> plan_rows(const ir::Graph& definition, const Target& target);

/// Puts such a call in place of the layers of an offered definition.
ir::Graph with_row_network(ir::Graph graph, const Target& target);

}  // namespace weft::gpu
