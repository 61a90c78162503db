// Builds one of cuDNN's graphs of operations.
#pragma once

#include "backends/cuda/cudnn/descriptor.hpp"
#include "backends/cuda/cudnn/session.hpp"
#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda::dnn {

DataType data_type(DType dtype);

struct Array {
  Descriptor descriptor;
  ir::Layout layout;
};

class Graph {
 public:
  /// Where an array that is not virtual lies: in one of the job's slots, in the workspace, or on the host.
  struct Binding {
    int64_t id;
    compiler::Place place;
    std::optional<float> number;
  };

  using Factors = std::array<float, 2>;

  Graph(const Session& session, const Job& job) : session_(session), job_(job) {}

  const Session& session() const { return session_; }
  const std::vector<Binding>& bindings() const { return bindings_; }
  /// Tells apart graphs whose arrays differ.
  const std::string& signature() const { return signature_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }

  /// One of the job's inputs or outputs.
  Array operand(int slot, const ir::Layout& layout);
  /// Row-major float32 in the workspace.
  Array scratch(const Shape& shape);
  /// Virtual: it passes from one operation to another.
  Array intermediate(const ir::Layout& layout, DataType type = data_float);
  /// For operations on four axes.
  Array number(float value);

  void add(const Descriptor& operation) { operations_.push_back(operation.finalized()); }

  /// These compute in float32. Without `out`, the result is an intermediate.
  Array pointwise(Pointwise mode, const std::vector<Array>& inputs, const std::optional<Array>& out = {});
  Array add_scaled(const std::vector<Array>& terms, Factors factors, const Array& out);
  Array matmul(const Array& left, const Array& right, const std::optional<Array>& out = {});
  /// Along the last axis, which stays with a size of 1.
  Array reduce(Reduction mode, const Array& input);
  /// Of the last two axes.
  Array transpose(const Array& input, DataType type);
  /// Whether each element of `like` lies on or below the diagonal of the last two axes.
  Array lower_triangle(const Array& like);

  Descriptor finalized() const;

 private:
  enum class Storage { device, host, none };
  Array make(const ir::Layout& layout, DataType type, Storage storage, int64_t alignment = 16);
  Array apply(Descriptor function, Pointwise mode, const std::vector<Array>& inputs, const Array& out,
              std::optional<Factors> factors = {});

  const Session& session_;
  const Job& job_;
  int64_t last_id_ = 0;
  std::vector<Binding> bindings_;
  std::string signature_;
  int64_t scratch_bytes_ = 0;
  std::vector<Descriptor> operations_;
};

ir::Layout row_major(const Shape& shape);
/// With its last two axes swapped.
ir::Layout transposed(ir::Layout layout);

}  // namespace weft::cuda::dnn
