// What a call can be. Its kind and its inputs' types determine its definition and its derivative.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "weft/dtype.hpp"

namespace weft::ir {
namespace calls {

/// There are `count` windows on an axis of `size` elements. Some of their taps may lie outside it.
struct Window {
  int64_t size = 1, taps = 1, stride = 1, dilation = 1, before = 0, count = 1;

  int64_t span() const { return (taps - 1) * dilation + 1; }
  template <class Index>
  Index element(Index window, Index tap) const {
    return window * stride + tap * dilation - before;
  }
  bool operator==(const Window&) const = default;
};

/// An input (N, C, sizes...) and a weight (O, C / groups, taps...) give an output (N, O, counts...).
struct Convolution {
  /// What is computed from the other two: (input, weight), (output, weight) or (input, output). The last two
  /// are the gradients of the first.
  enum class Result : uint8_t { output, input, weight };

  int64_t batch = 0, groups = 1;
  int64_t inputs = 0, outputs = 0;  // the channels of one group
  std::vector<Window> windows;
  Result result = Result::output;
  bool operator==(const Convolution&) const = default;
};

/// Along one axis. The gradient takes the input, the output and its cotangent.
struct Pooling {
  enum class Statistic : uint8_t { maximum, mean, mean_with_padding };

  Statistic statistic = Statistic::maximum;
  int64_t axis = 0;
  Window window;
  bool is_gradient = false;
  bool operator==(const Pooling&) const = default;
};

/// Over `axes` neighbouring axes. The gradient takes the output and its cotangent.
struct Softmax {
  enum class Form : uint8_t {
    plain,
    masked,  // a row of -inf gives zeros
    logarithm,
    weighted,  // masked, and times the row's element of a second input. That is the gradient of logsumexp
  };

  Form form = Form::plain;
  int64_t first_axis = 0, axes = 0;
  bool is_gradient = false;
  bool operator==(const Softmax&) const = default;
};

/// Takes the query, the key, the value, any mask and any seed. Gives the result, and the logarithm of each
/// row's sum of exponentials. The gradient takes all those and the cotangent.
struct Attention {
  /// The result; the gradients of the query, the key and the value; or that of the mask too.
  enum class Result : uint8_t { output, gradients, gradients_with_mask };

  double scale = 1, dropout = 0;
  bool is_causal = false;
  int64_t block = 0;  // the most queries that the definition takes at a time
  int64_t bands = 1;  // of queries, each of which it gives only the keys that a causal mask leaves them
  Result result = Result::output;
  bool operator==(const Attention&) const = default;
};

/// One direction of a recurrent layer: (x, W_ih, W_hh, state..., both biases or none) give (y, state...).
struct Recurrence {
  enum class Cell : uint8_t { tanh, relu, gru, lstm };
  /// A mirrored layer runs forward. It stands between two flips, for one that runs in reverse.
  enum class Direction : uint8_t { forward, reverse, mirrored };

  Cell cell = Cell::lstm;
  Direction direction = Direction::forward;
  bool operator==(const Recurrence&) const = default;
};

/// The order of each row of a matrix, or its values in that order.
struct Sort {
  bool descending = false;
  bool gives_values = false;
  bool operator==(const Sort&) const = default;
};

/// Part of a radix sort of each row of integer keys, by their bits from `low` up to `high` as an unsigned
/// number.
struct RadixPass {
  enum class Step : uint8_t {
    count,  // (keys) give (rows, tiles, digits): how many keys of each tile have each digit
    move,   // (keys, those counts summed along the tiles, any positions or other values of 4 bytes) give the
            // positions or values in order, and any keys
    sort,   // (keys) give the positions in order, where a tile holds whole rows
  };
  Step step = Step::sort;
  int low = 0, high = 0;
  int64_t tile = 0;
  bool operator==(const RadixPass&) const = default;
};

/// Along the middle one of three axes.
struct RunningSum {
  bool reverse = false;
  /// If not 0, a second input has the running sums of the totals of parts of this length.
  int64_t part = 0;
  /// Instead, the parts tell each other their totals. They do so in a first input of zeros, which comes back
  /// as a first output that means nothing.
  bool looks_back = false;
  bool operator==(const RunningSum&) const = default;
};

/// Its definition's first node is a nest of terms over (batch..., rows, columns). Each output has the totals
/// of some of them over parts of the rows or of the columns: (parts, terms, batch..., the other side).
struct PairSums {
  std::vector<bool> over_rows;    // for each output
  int64_t held_rows = 1;          // by a thread
  int64_t rows = 0, columns = 0;  // of a part
  bool operator==(const PairSums&) const = default;
};

/// From a matrix, rows (n,) in range and updates (n, width): the matrix with the sum of each row's updates
/// added to it, or the last one in its place. A back end that bids for it finds the first input in the
/// output's memory.
struct UpdateRows {
  /// Of a smaller matrix, a pass over the whole costs no more, and can join its neighbours.
  static constexpr int64_t least_elements = 16384;
  bool adds = false;
  /// The inputs after the matrix are instead those of the definition's first node, a nest that gives an
  /// element's address and its update at each point. They are added or stored in any order.
  bool computes_entries = false;
  bool operator==(const UpdateRows&) const = default;
};

/// A scatter-add of rows that another array names. It takes rows (n,), a table of rows of the output's width,
/// sources (n,) in range, and any factors (n, parts), one for each equal part of a row.
struct GatheredSum {
  bool zero_hides = false;  // the product is an `Op::scale`
  bool operator==(const GatheredSum&) const = default;
};

/// From rows (n,) and updates (n, width): for each element of (height, width), the update that is its
/// greatest or least, or -1.
struct ScatterExtremes {
  bool largest = true;
  int64_t height = 0;
  bool operator==(const ScatterExtremes&) const = default;
};

/// These three work on each matrix or signal in their operands' last axes. Complex numbers are a further axis
/// of 2, and a matrix is column-major, as the libraries have it: its shape is (columns, rows).
struct Factorisation {
  enum class Method : uint8_t {
    cholesky,  // gives the lower factor, with anything above it, and an int32 that is 0 unless it failed
    lu,        // gives both factors in one matrix, and the int32 row, from 1, that each step swapped with
    qr,        // has at least as many rows as columns. Gives Q, and a matrix whose upper triangle is R
    eigh,      // reads the lower triangle. Gives the ascending values, and any vectors
    svd,       // has at least as many rows as columns. Gives the descending values, and any U and Vh
  };
  Method method = Method::cholesky;
  bool is_complex = false;
  bool gives_vectors = true;
  bool operator==(const Factorisation&) const = default;
};

/// From a and b, the solution of a x = b, or of a^H x = b. If a is one matrix, b may be any number.
struct TriangularSolve {
  bool upper = false, adjoint = false, unit_diagonal = false, is_complex = false;
  bool operator==(const TriangularSolve&) const = default;
};

/// Without normalisation.
struct Fourier {
  enum class Form : uint8_t {
    forward,
    backward,
    from_real,  // forward, to the first length / 2 + 1 frequencies
    to_real,    // backward, from those. The imaginary parts that such a spectrum cannot have are zero
  };
  Form form = Form::forward;
  int64_t length = 0;
  bool operator==(const Fourier&) const = default;
};

/// The start or the finish of a sum over processes; see compiler/passes/collectives.hpp.
struct Collective {
  int64_t bucket = 0;  // counts the starts
  int64_t pieces = 0;  // the arrays, all of one floating type
  bool is_start = false;
  bool operator==(const Collective&) const = default;
};

/// Its definition is two nodes: another call, and the elementwise nest that reads it.
struct WithEpilogue {
  bool operator==(const WithEpilogue&) const = default;
};

/// Nests that a GPU runs as one kernel on tensor cores. A pass leaves them in the definition, in the form
/// that the header of that name in backends/gpu/tiles describes.
struct Tiles {
  enum class Form : uint8_t { product, pairs, rows };

  Form form = Form::product;
  /// Of a block's tile. Without them, the back end times some against a library.
  int64_t rows = 0, columns = 0;
  /// What a product's factors may be rounded to: bfloat16, or float32 for TF32.
  std::optional<DType> rounding;
  bool operator==(const Tiles&) const = default;
};

/// A call that no back end has a kernel for. It carries a derivative, or makes one program in eager use.
struct Labelled {
  std::string label;
  std::vector<int64_t> settings;  // a double goes by its bits
  bool operator==(const Labelled&) const = default;
};

}  // namespace calls

using CallKind = std::variant<calls::Labelled, calls::Convolution, calls::Pooling, calls::Softmax,
                              calls::Attention, calls::Recurrence, calls::Sort, calls::RadixPass,
                              calls::RunningSum, calls::PairSums, calls::UpdateRows, calls::GatheredSum,
                              calls::ScatterExtremes, calls::Factorisation, calls::TriangularSolve,
                              calls::Fourier, calls::Collective, calls::WithEpilogue, calls::Tiles>;

/// Whether the kind holds as it is when every operand gets another axis in front.
inline bool takes_batch_axes(const CallKind& kind) {
  return std::holds_alternative<calls::Factorisation>(kind) ||
         std::holds_alternative<calls::TriangularSolve>(kind) || std::holds_alternative<calls::Fourier>(kind);
}

/// For people, in plans, profiles and messages. Nothing is decided by it.
std::string name_of(const CallKind& kind);

/// The name and every setting. Two kinds have the same text only if they are equal, in every process.
std::string key_text(const CallKind& kind);

uint64_t hash_of(const CallKind& kind);

}  // namespace weft::ir
