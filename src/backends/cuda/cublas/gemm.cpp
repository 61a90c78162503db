#include "backends/cuda/cublas/gemm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "ir/analysis.hpp"
#include "ir/contraction.hpp"

namespace weft::cuda {
namespace {

using Axis = ir::Contraction::Axis;

// Generated kernels use no tensor cores, so the library wins far sooner where it can.
double fewest_multiplications(bool tensor_cores) { return tensor_cores ? 1 << 24 : 1 << 27; }

constexpr int64_t largest_size = std::numeric_limits<int32_t>::max();

struct Side {
  int64_t extent, stride;
};

// Fills in the shape of a matrix whose rows or columns are contiguous and do not overlap.
bool lay_out(Gemm::Matrix& matrix, Side rows, Side columns) {
  const auto is_column_major = [](Side down, Side across) {
    return (down.extent == 1 || down.stride == 1) && (across.extent == 1 || across.stride >= down.extent);
  };
  matrix.transposed = !is_column_major(rows, columns);
  if (matrix.transposed) std::swap(rows, columns);
  matrix.rows = rows.extent;
  matrix.columns = columns.extent;
  matrix.leading = columns.extent == 1 ? rows.extent : columns.stride;
  return is_column_major(rows, columns) && matrix.batch_stride >= 0 &&
         std::max(matrix.leading, matrix.columns) <= largest_size;
}

// The batch loops as one, if each runs on from the next.
std::optional<Axis> join_batches(const std::vector<Axis>& batches) {
  Axis joined;
  for (const Axis& inner : batches) {
    const bool runs_on = joined.a == inner.a * inner.extent && joined.b == inner.b * inner.extent &&
                         joined.out == inner.out * inner.extent;
    if (joined.extent > 1 && !runs_on) return std::nullopt;
    joined = {joined.extent * inner.extent, inner.a, inner.b, inner.out};
  }
  return joined;
}

// The input, if the whole epilogue adds a vector along the domain's last loop.
std::optional<int> bias_of(const ir::Operation& operation, const ir::Contraction& match) {
  const ir::Nest& nest = *operation.nest();
  const auto& [op, dtype, args, payload] = nest.code[nest.results[0]];
  if (op != ir::Op::add || (args[0] == match.sum) == (args[1] == match.sum)) return std::nullopt;
  const ir::ExprId added = args[args[0] == match.sum ? 1 : 0];
  if (nest.code[added].op != ir::Op::read || nest.rank == 0 || !match.batches.empty()) return std::nullopt;
  const ir::Read& read = nest.read_at(added);
  const ir::Strided address = strided_address(nest, read);
  Shape along_last(nest.extents.size());
  along_last[nest.rank - 1] = 1;
  const bool fits = !read.padded && address.offset == 0 && address.indirect.empty() &&
                    address.strides == along_last && match.n.extent == nest.extents[nest.rank - 1] &&
                    operation.inputs[read.input].dtype == operation.outputs[0].dtype;
  return fits ? std::optional(read.input) : std::nullopt;
}

}  // namespace

double Gemm::multiplications() const {
  return static_cast<double>(batches * out.rows * out.columns) * static_cast<double>(depth());
}

std::string to_string(const Gemm& gemm) {
  const auto factor = [](const Gemm::Matrix& matrix) {
    std::string text = fmt::format("({}, {})", matrix.columns, matrix.rows);
    if (matrix.leading != matrix.rows) text += fmt::format(" in rows of {}", matrix.leading);
    if (matrix.batch_stride != 0) text += fmt::format(" every {}", matrix.batch_stride);
    if (matrix.offset != 0) text += fmt::format(" from {}", matrix.offset);
    return fmt::format("{}input {} {}", matrix.transposed ? "transposed " : "", matrix.operand, text);
  };
  std::string text = fmt::format("{} product of {} and {}", gemm.tf32 ? "TF32" : to_string(gemm.left.dtype),
                                 factor(gemm.right), factor(gemm.left));
  if (gemm.batches > 1) text += fmt::format(", in a batch of {}", gemm.batches);
  if (gemm.out.leading != gemm.out.rows) text += fmt::format(", into rows of {}", gemm.out.leading);
  return gemm.bias ? fmt::format("{}, plus input {}", text, *gemm.bias) : text;
}

bool is_near_threshold(const Gemm& gemm) {
  const bool is_thin = std::min({gemm.out.rows, gemm.out.columns, gemm.depth()}) < 16;
  return is_thin || (!gemm.uses_tensor_cores() && gemm.multiplications() < 2 * fewest_multiplications(false));
}

std::optional<Gemm> as_large_gemm(const ir::Operation& operation, const compiler::Numerics& numerics) {
  const ir::Nest* nest = operation.nest();
  if (nest == nullptr || nest->reductions.size() != 1 || operation.outputs.size() != 1) return std::nullopt;
  const std::optional<ir::Contraction> match = ir::match_contraction(*nest);
  // Products of two vectors, such as a norm's sums of squares, are better joined to their neighbours.
  if (!match || !match->outer_k.empty() || match->m.extent * match->n.extent == 1) return std::nullopt;
  const DType dtype = operation.inputs[match->a_input].dtype;
  const bool tf32 = numerics.tf32 && dtype == float32;
  // Generated kernels also read a long sum with few results poorly, as a narrow layer's gradient is.
  const bool is_long = match->k.extent >= 1 << 14 && std::min(match->m.extent, match->n.extent) > 1;
  if (match->multiplications() * (is_long ? 4 : 1) < fewest_multiplications(tf32 || is_half(dtype)))
    return std::nullopt;

  const std::optional<int> bias = bias_of(operation, *match);
  if (match->has_epilogue && !bias) return std::nullopt;

  const DType out_dtype = operation.outputs[0].dtype;
  if (operation.inputs[match->b_input].dtype != dtype) return std::nullopt;
  if (nest->code[match->sum].dtype != compute_type(dtype)) return std::nullopt;
  if (out_dtype != dtype && out_dtype != compute_type(dtype)) return std::nullopt;
  const std::optional<Axis> batch = join_batches(match->batches);
  if (!batch || batch->extent > largest_size) return std::nullopt;

  // Row-major out[m, n] = a[m, k] b[k, n] is column-major out[n, m] = b[n, k] a[k, m].
  const Axis &m = match->m, &n = match->n, &k = match->k;
  Gemm gemm{.left = {.operand = match->b_input,
                     .dtype = dtype,
                     .offset = match->b_offset,
                     .batch_stride = batch->b},
            .right = {.operand = match->a_input,
                      .dtype = dtype,
                      .offset = match->a_offset,
                      .batch_stride = batch->a},
            .out = {.dtype = out_dtype, .batch_stride = batch->out},
            .batches = batch->extent,
            .bias = bias,
            .tf32 = tf32};
  const bool fits = lay_out(gemm.left, {n.extent, n.b}, {k.extent, k.b}) &&
                    lay_out(gemm.right, {k.extent, k.a}, {m.extent, m.a}) &&
                    lay_out(gemm.out, {n.extent, n.out}, {m.extent, m.out});
  if (!fits || gemm.out.transposed) return std::nullopt;
  return gemm;
}

}  // namespace weft::cuda
