// The part of cuBLASLt's interface that we use.
#pragma once

#include "backends/cuda/driver/driver.hpp"

namespace weft::cuda {

/// The library's own types and constants.
namespace lt {

using Handle = struct HandleObject*;
using Operation = struct OperationObject*;  // cublasLtMatmulDesc_t
using Layout = struct LayoutObject*;
using Preference = struct PreferenceObject*;
using Algorithm = std::array<uint64_t, 8>;

/// cublasLtMatmulHeuristicResult_t.
struct Heuristic {
  Algorithm algorithm{};
  size_t workspace_bytes = 0;
  int status = 0;
  float waves = 0;
  std::array<int, 4> reserved{};
};

inline constexpr int real32 = 0, real64 = 1, real16 = 2, real_brain16 = 14;  // element types
inline constexpr int compute32 = 68, compute64 = 70;                         // at full accuracy
inline constexpr int compute_tf32 = 77;
inline constexpr int transpose_left = 3, transpose_right = 4;  // int32 attributes of an Operation
inline constexpr int batch_count = 5, batch_stride = 6;        // int32 and int64 attributes of a Layout
inline constexpr int max_workspace_bytes = 1;                  // uint64 attribute of a Preference
inline constexpr int reduction_schemes = 3, left_alignment = 5, right_alignment = 6, addend_alignment = 7,
                     out_alignment = 8;  // uint32 attributes of a Preference
inline constexpr uint32_t reduce_in_compute_type = 2;

// Attributes of an operation, and the epilogue that adds a vector to each column.
constexpr int epilogue = 7, bias_pointer = 8, add_bias = 4;

}  // namespace lt

struct CublasLt : Functions {
  explicit CublasLt(const std::string& path) : Functions(path, describe) {}

  static std::string describe(const Library& library, int status) {
    return reinterpret_cast<const char* (*)(int)>(library.symbol("cublasLtGetStatusString"))(status);
  }

  template <class Object>
  using Set = Function<Object, int, const void*, size_t>;

  Function<lt::Handle*> create = bind("cublasLtCreate");
  Function<lt::Operation*, int, int> create_operation = bind("cublasLtMatmulDescCreate");
  Set<lt::Operation> set_operation = bind("cublasLtMatmulDescSetAttribute");
  Function<lt::Operation> destroy_operation = bind("cublasLtMatmulDescDestroy");
  Function<lt::Layout*, int, uint64_t, uint64_t, int64_t> create_layout = bind("cublasLtMatrixLayoutCreate");
  Set<lt::Layout> set_layout = bind("cublasLtMatrixLayoutSetAttribute");
  Function<lt::Layout> destroy_layout = bind("cublasLtMatrixLayoutDestroy");
  Function<lt::Preference*> create_preference = bind("cublasLtMatmulPreferenceCreate");
  Set<lt::Preference> set_preference = bind("cublasLtMatmulPreferenceSetAttribute");
  Function<lt::Preference> destroy_preference = bind("cublasLtMatmulPreferenceDestroy");
  Function<lt::Handle, lt::Operation, lt::Layout, lt::Layout, lt::Layout, lt::Layout, lt::Preference, int,
           lt::Heuristic*, int*>
      suggest = bind("cublasLtMatmulAlgoGetHeuristic");
  /// out = alpha * left * right + beta * addend. Each matrix is followed by its layout.
  Function<lt::Handle, lt::Operation, const void*, const void*, lt::Layout, const void*, lt::Layout,
           const void*, const void*, lt::Layout, void*, lt::Layout, const lt::Algorithm*, void*, size_t,
           cu::Stream>
      matmul = bind("cublasLtMatmul");
};

}  // namespace weft::cuda
