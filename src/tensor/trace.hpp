// The Graph that a traced function is building.
#pragma once

#include <unordered_map>

#include "tensor/context.hpp"

namespace weft::detail {

class Trace {
 public:
  explicit Trace(std::string_view transform);

  uint64_t id() const { return id_; }
  const ir::Graph& graph() const { return traced_.graph; }

  Tensor add_argument(const TensorState& like);
  Tensors add(const ir::OperationPtr& operation, std::span<const Tensor> inputs, Placement placement,
              bool weak);
  Tensor rename(const Tensor& tensor, Placement placement);

  Tensor read(const Variable& variable);
  void write(const Variable& variable, const Tensor& value);
  void note(const Setting& setting, int64_t value);

  /// Defined in the trace of a vmap.
  const Tensor& lane() const { return lane_; }
  void set_lane(const Tensor& lane) { lane_ = lane; }

  Traced finish(const Tensors& results);

 private:
  struct Slot {
    Variable variable;
    ir::ValueId input;
    Tensor current;
    bool written = false;
  };

  Tensor stand_in(ir::ValueId value, Placement placement, bool weak) const;
  ir::ValueId value_of(const Tensor& tensor);
  Slot& slot_of(const Variable& variable);
  void require(Placement placement);

  std::string_view transform_;
  uint64_t id_;
  Traced traced_;
  Tensor lane_;
  ir::ValueIds capture_inputs_;
  std::unordered_map<const TensorState*, ir::ValueId> captured_;
  std::vector<Slot> slots_;
  std::unordered_map<const VariableState*, size_t> slot_places_;
};

/// What `apply` and Variables do under this thread's stack.
class Context {
 public:
  static std::vector<Frame>& frames();

  static Tensors apply(const ir::OperationPtr& operation, std::span<const Tensor> inputs, Placement placement,
                       bool weak);
  /// A new name for the values, with that placement.
  static Tensor rename(const Tensor& tensor, Placement placement);
  static Tensor read(const Variable& variable);
  static void write(const Variable& variable, const Tensor& value);

 private:
  /// On the tapes from that frame on.
  static void note(const ir::OperationPtr& operation, std::span<const Tensor> inputs, const Tensors& outputs,
                   size_t first_frame = 0);
  /// The results, if a forward tape follows an input.
  static std::optional<Tensors> pushed(const ir::OperationPtr& operation, std::span<const Tensor> inputs,
                                       Placement placement, bool weak);
};

/// Raises the error for a stand-in that is used after its trace has ended, unless the tensor can be used.
void check_alive(const Tensor& tensor);

}  // namespace weft::detail
